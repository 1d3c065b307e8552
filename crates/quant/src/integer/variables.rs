//! Storing variables in integers, so that a streaming model converts its state in no call.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Config, Module, Op, Pass, Result, Session, Type, Value};
use litesmith_tensor::Quantization;
use litesmith_tfl::ops::{ASSIGN_VARIABLE, QUANTIZE, READ_VARIABLE, VAR_HANDLE, WHILE};
use rustc_hash::FxHashMap;

use super::states::carry_rounded;
use crate::constants;
use crate::pairs::{self, float_constant, is_float};
use crate::params::{Range, covering};

pub static QUANTIZE_VARIABLES: Pass<QuantizeVariables> =
    Pass::new("Store in integers the variables that integer ops read and write", run);

#[derive(Clone, Default)]
pub struct QuantizeVariables {
    /// Also where that costs accuracy, and the states of loops too.
    pub integers_only: bool,
    /// The states of loops, even where floats are allowed.
    pub loop_states: bool,
}

/// Where floats are allowed, a variable may have steps this many times those of the ops around it.
const MAX_COARSENING: f64 = 1.5;

/// The uses of one variable, in all functions.
#[derive(Default)]
pub(crate) struct Variable {
    pub reads: Vec<Op>,
    pub writes: Vec<Op>,
    /// Whether its handle goes to any other op, such as a loop.
    pub escapes: bool,
}

fn run(module: &mut Module, config: &Config<QuantizeVariables>, _: &mut Session) -> Result<()> {
    for variable in variables(module)? {
        if let Some(params) = variable.params(module, config.integers_only)? {
            variable.store_in(module, &params)?;
        }
    }
    for op in module.all_ops() {
        if (config.integers_only || config.loop_states) && module.is(op, &WHILE) {
            (0..module.operands(op).len())
                .for_each(|index| _ = carry_rounded(&mut Rewriter::before(module, op), op, index));
        }
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

pub(crate) fn variables(module: &Module) -> Result<Vec<Variable>> {
    let (mut all, mut positions) = (Vec::<Variable>::new(), FxHashMap::default());
    for handle in module.all_ops().into_iter().filter(|&op| module.is(op, &VAR_HANDLE)) {
        let name = (module.op(handle).str("container")?, module.op(handle).str("shared_name")?);
        let position = *positions.entry(name).or_insert(all.len());
        all.resize_with(all.len().max(position + 1), Variable::default);
        for user in module.users(module.result(handle)) {
            match module.def(user) {
                def if def == &READ_VARIABLE => all[position].reads.push(user),
                def if def == &ASSIGN_VARIABLE => all[position].writes.push(user),
                _ => all[position].escapes = true,
            }
        }
    }
    Ok(all)
}

fn written(module: &Module, write: Op) -> Value {
    module.operand(write, 1)
}

impl Variable {
    /// The parameters that hold all its values, if it is to be stored in integers.
    fn params(&self, module: &Module, integers_only: bool) -> Result<Option<Quantization>> {
        let read = self.reads.iter().map(|&op| module.result(op));
        let mut values = read.clone().chain(self.writes.iter().map(|&op| written(module, op)));
        if self.escapes || !values.all(|value| is_float(module, value)) {
            return Ok(None);
        }
        let (quantizing, others): (Vec<Op>, Vec<Op>) =
            read.flat_map(|value| module.users(value)).partition(|&user| module.is(user, &QUANTIZE));
        let read_as: Vec<_> =
            quantizing.iter().filter_map(|&op| module.ty(module.result(op)).quantization()).collect();
        let (mut neighbours, mut initial, mut is_rounded) = (read_as.clone(), Range::ZERO, true);
        for value in self.writes.iter().map(|&op| written(module, op)) {
            if let Some(data) = float_constant(module, value) {
                let (range, has_extremes) = constants::range(&data)?;
                if has_extremes {
                    return Ok(None);
                }
                initial = initial.union(range);
            } else {
                is_rounded &= pairs::params_before(module, value).is_some();
                neighbours.extend(pairs::params_before(module, value));
            }
        }
        let Some((&first, covering)) = read_as.first().zip(covering(neighbours.iter().copied(), initial))
        else {
            return Ok(None);
        };
        // What every read rounds alike may as well be rounded when it is written.
        if others.is_empty() && read_as.iter().all(|&params| params == first) {
            return Ok(Some(first.clone()));
        }
        let loses_little = |params: &&Quantization| covering.scales[0] <= MAX_COARSENING * params.scales[0];
        let is_harmless = (is_rounded || others.is_empty()) && neighbours.iter().all(loses_little);
        Ok((is_harmless || integers_only).then_some(covering))
    }

    fn store_in(&self, module: &mut Module, params: &Quantization) -> Result<()> {
        let element = Type::quantized(params.clone());
        for &write in &self.writes {
            let value = written(module, write);
            let stored = pairs::converted(&mut Rewriter::before(module, write), value, params)?;
            module.set_operand(write, 1, stored);
        }
        for &read in &self.reads {
            let value = module.result(read);
            let float_uses: Vec<_> =
                module.uses(value).filter(|used| !module.is(used.op, &QUANTIZE)).collect();
            module.set_type(value, module.ty(value).with_element(element));
            let real = pairs::dequantize(&mut pairs::after(module, value), value);
            float_uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), real));
            for user in module.users(value).collect::<Vec<_>>() {
                if module.is(user, &QUANTIZE) && module.ty(module.result(user)).element() == element {
                    module.replace_op(user, &[value]);
                }
            }
        }
        Ok(())
    }
}
