//! Building float ops together with the ranges of their results.

use litesmith_ir::Module;
use litesmith_tfl::passes::support::*;

use crate::calibration::Statistics;
use crate::params::Range;

pub(super) struct Builder<'a> {
    pub ir: Rewriter<'a>,
    pub statistics: &'a mut Statistics,
}

impl<'a> Builder<'a> {
    pub fn before(module: &'a mut Module, statistics: &'a mut Statistics, op: Op) -> Self {
        Self { ir: Rewriter::before(module, op), statistics }
    }

    /// The least and the greatest of what `value` took.
    pub fn observed(&self, value: Value) -> Match<Range> {
        let is_ordinary = !self.statistics.has_extremes(value);
        let range = self.statistics.observed(value).or(self.statistics.assumed);
        range.filter(|_| is_ordinary).or_miss("its values are not known")
    }

    /// An op whose result cannot leave `bounds`.
    pub fn bounded(
        &mut self,
        def: &'static OpDef,
        operands: &[Value],
        attrs: Attrs,
        bounds: impl Into<Range>,
    ) -> Match<Value> {
        let result = self.ir.build(def, operands, attrs)?;
        self.statistics.set_bounds(result, bounds.into());
        Ok(result)
    }

    pub fn product(&mut self, factors: [Value; 2], bounds: impl Into<Range>) -> Match<Value> {
        self.bounded(&MUL, &factors, attrs![], bounds)
    }

    pub fn with_number(
        &mut self,
        def: &'static OpDef,
        value: Value,
        number: f64,
        bounds: impl Into<Range>,
    ) -> Match<Value> {
        let number = self.ir.make_scalar(DType::F32, number)?;
        self.bounded(def, &[value, number], attrs![], bounds)
    }

    /// `value` in the shape of `like`, which has as many elements.
    pub fn shaped_like(&mut self, value: Value, like: Value) -> Match<Value> {
        let shape = self.ir.shape(like)?;
        if self.ir.shape(value)? == shape {
            return Ok(value);
        }
        let reshaped = reshape(&mut self.ir, value, shape)?;
        self.statistics.copy(value, reshaped);
        Ok(reshaped)
    }

    /// Lets `new` stand for `old`, with its statistics and its name.
    pub fn replace(&mut self, old: Value, new: Value) {
        let location = self.ir.value_location(old).clone();
        self.ir.set_value_location(new, location);
        self.statistics.copy(old, new);
        self.ir.replace_uses(old, new);
    }
}
