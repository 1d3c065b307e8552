//! Loops that run a fixed number of times, as a recurrent layer's does, written out for accelerators.

use litesmith_ir::def::Effect;
use litesmith_ir::{Block, ValueMap};

use super::build::*;

pub static REWRITES: &[Rewrite] = rewrites![unroll_loop: [WHILE]];

/// Beyond this, the file grows by more than a small model's weights.
const MAX_OPS: usize = 5000;

fn unroll_loop(ir: &mut Rewriter, op: Op) -> Match {
    let (condition, body) = ir.entry(op, 0).zip(ir.entry(op, 1)).or_skip()?;
    require(ir.effect(op) == Effect::Pure, "it reads or changes state")?;
    let mut values = ir.operands(op).to_vec();
    for _ in 0..MAX_OPS / ir.ops_in(body).count().max(1) {
        let goes_on = *write_out(ir, condition, &values)?.first().or_skip()?;
        let goes_on = ir.constant(goes_on).or_miss("its number of steps depends on the inputs")?;
        if goes_on.to_f64()? == 0.0 {
            return ir.replace_all(op, &values);
        }
        values = write_out(ir, body, &values)?;
    }
    Err(Miss::because("it has too many steps to write out"))
}

/// Copies the ops of `block`, folding those on constants, and returns what the copy yields.
fn write_out(ir: &mut Rewriter, block: Block, arguments: &[Value]) -> Match<Vec<Value>> {
    let mut map: ValueMap = ir.arguments(block).iter().copied().zip(arguments.iter().copied()).collect();
    let mapped = |map: &ValueMap, values: &[Value]| {
        Vec::from_iter(values.iter().map(|own| *map.get(own).unwrap_or(own)))
    };
    for op in ir.ops_in(block).filter(|&op| Some(op) != ir.terminator(block)).collect::<Vec<_>>() {
        let (place, operands) = (ir.place, mapped(&map, ir.operands(op)));
        if ir.def(op).has(traits::CONSTANT) {
            // Once it is out of the loop, all steps share it.
            ir.insert(op, place);
        } else if let Some(constants) = folded(ir, op, &operands) {
            let constants: Vec<_> = constants.into_iter().map(|data| ir.make_constant(data)).collect();
            map.extend(ir.results(op).iter().copied().zip(constants));
        } else {
            ir.clone_op(op, place, &mut map);
        }
    }
    Ok(mapped(&map, ir.yielded(block)))
}

/// The results of `op` on `operands`, if those are constants and the results are no larger.
fn folded(ir: &Rewriter, op: Op, operands: &[Value]) -> Option<Vec<Tensor>> {
    let data =
        |&value: &Value| if ir.ty(value).is_none() { Some(Tensor::absent()) } else { ir.tensor(value).ok() };
    let inputs: Vec<_> = operands.iter().map(data).collect::<Option<_>>()?;
    let given = inputs.iter().map(Tensor::len).sum();
    let is_small = |ty: &Type| ty.dtype().is_some() && ty.element_count().is_some_and(|len| len <= given);
    let folds = !ir.def(op).has(traits::NEVER_FOLDS) && ir.types(ir.results(op)).iter().all(is_small);
    folds.then(|| ir.op(op).meaning().ok()?.eval(&inputs).ok())?
}
