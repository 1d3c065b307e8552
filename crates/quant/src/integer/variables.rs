//! Storing variables in integers, so that a streaming model converts its state in no call.

use litesmith_ir::{Config, Module, Op, Pass, Result, Session, Type, Value};
use litesmith_tensor::{Granularity, Quantization};
use litesmith_tfl::ops::{ASSIGN_VARIABLE, QUANTIZE, READ_VARIABLE, VAR_HANDLE};
use rustc_hash::FxHashMap;

use crate::constants;
use crate::pairs::{self, float_constant, is_float};
use crate::params::{Format, Range};

pub static QUANTIZE_VARIABLES: Pass<QuantizeVariables> =
    Pass::new("Store in integers the variables that integer ops read and write", run);

#[derive(Clone, Default)]
pub struct QuantizeVariables {
    /// Also where that rounds a value once more.
    pub integers_only: bool,
}

/// The uses of one variable, in all functions.
#[derive(Default)]
struct Variable {
    reads: Vec<Op>,
    writes: Vec<Op>,
    /// Whether its handle goes to any other op, such as a loop.
    escapes: bool,
}

fn run(module: &mut Module, config: &Config<QuantizeVariables>, _: &mut Session) -> Result<()> {
    for variable in variables(module)? {
        if let Some(params) = variable.params(module, config.integers_only)? {
            variable.store_in(module, &params)?;
        }
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

fn variables(module: &Module) -> Result<Vec<Variable>> {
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
        let (mut neighbours, mut initial, mut is_exact) = (Vec::new(), Range::ZERO, true);
        for user in read.flat_map(|value| module.users(value)) {
            let params = module.is(user, &QUANTIZE).then(|| module.ty(module.result(user)).quantization());
            is_exact &= params.is_some();
            neighbours.extend(params.flatten());
        }
        let read_as = neighbours.clone();
        for value in self.writes.iter().map(|&op| written(module, op)) {
            if let Some(data) = float_constant(module, value) {
                let (range, has_extremes) = constants::range(&data)?;
                if has_extremes {
                    return Ok(None);
                }
                initial = initial.union(range);
            }
            neighbours.extend(pairs::params_before(module, value));
        }
        let is_plain = |params: &&Quantization| params.granularity == Granularity::Tensor && params.signed;
        let Some(&first) = read_as.first().filter(|_| neighbours.iter().all(is_plain)) else {
            return Ok(None);
        };
        // What every read rounds alike may as well be rounded when it is written.
        if is_exact && read_as.iter().all(|&params| params == first) {
            return Ok(Some(first.clone()));
        }
        let range = neighbours.iter().map(|params| Range::of(params)).fold(initial, Range::union);
        let bits = neighbours.iter().map(|params| params.bits).fold(first.bits, u32::max);
        Ok(integers_only.then(|| Format::activations(bits, true).params(range)))
    }

    fn store_in(&self, module: &mut Module, params: &Quantization) -> Result<()> {
        let element = Type::quantized(params.clone());
        for &write in &self.writes {
            let value = written(module, write);
            let source = pairs::source(module, value).unwrap_or(value);
            let (data, ty) = (float_constant(module, value), module.ty(value).with_element(element));
            let ir = &mut litesmith_ir::rewrite::Rewriter::before(module, write);
            let stored = match data {
                Some(data) => pairs::quantized_constant(ir, ty, params.quantize(&data.forced()?)?)?,
                None if ir.ty(source).element() == element => source,
                None => pairs::quantize(ir, source, params.clone()),
            };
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
