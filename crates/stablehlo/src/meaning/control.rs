//! Loops, branches, tuples and custom calls.

use litesmith_ir::eval::{Planner, control};
use litesmith_ir::{Analysis, Fact, Meaning, Op, OpRef, Result, bail, ensure, error};
use litesmith_ops::control::{Planned, loop_blocks};
use litesmith_tensor::{DType, Tensor};

use super::DynamicWindow;
use crate::assertions;

pub(crate) fn repeat(op: OpRef, planner: &mut Planner) -> Planned {
    litesmith_ops::control::repeat(planner.region(op, 0)?, planner.region(op, 1)?)
}

/// A carried value has the shape that its type declares, narrowed by the shape that it starts with:
/// StableHLO requires that no iteration changes it.
pub(crate) fn loop_facts(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    let module = analysis.module;
    let mut carried: Vec<Fact> = inputs.iter().map(|input| input.like(input.dtype)).collect();
    let (condition, body) = loop_blocks(module, op, inputs.len())?;
    ensure!(
        module.results(op).len() == inputs.len(),
        "it must give the {} values that it carries",
        inputs.len()
    );
    ensure!(module.yielded(condition).len() == 1, "its condition must give one value");
    let next = analysis.block(body, &carried);
    if carried.iter().zip(&next).any(|(first, next)| first.clone().unify(next).is_none()) {
        carried = module.results(op).iter().map(|&result| Fact::of_value(module, result)).collect();
        analysis.block(body, &carried);
    }
    analysis.block(condition, &carried);
    Ok(carried)
}

/// `if` takes its first region when the operand is true, and `case` its last when the index is outside.
pub(crate) fn branch(op: OpRef, planner: &mut Planner) -> Planned {
    let count = op.module.regions(op.id).len();
    ensure!(count > 0, "it has no branch");
    let branches = (0..count).map(|index| planner.region(op, index)).collect::<Result<Vec<_>>>()?;
    control(move |inputs, run| {
        let choice = inputs[0].to_i64()?;
        let index = if inputs[0].dtype() == DType::Bool { 1 - choice } else { choice };
        run.call(&branches[(index as usize).min(count - 1)], Vec::new())
    })
}

pub(crate) fn tuple(_: OpRef, _: &mut Planner) -> Planned {
    control(|elements, _| Ok(vec![Tensor::from_object(elements)]))
}

pub(crate) fn tuple_element(op: OpRef, _: &mut Planner) -> Planned {
    let index = op.size("index")?;
    control(move |inputs, _| {
        let element = inputs[0].object::<Vec<Tensor>>().and_then(|elements| elements.get(index));
        Ok(vec![element.ok_or_else(|| error!("the operand has no element {index}"))?.clone()])
    })
}

pub(crate) fn custom_call_facts(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    let op = analysis.module.op(op);
    match op.str("call_target_name")? {
        DynamicWindow::TARGET => DynamicWindow::of(op)?.infer(inputs),
        assertions::TARGET => assertions::check(op, inputs).map(|()| Vec::new()),
        _ => Ok(op.results().iter().map(|&result| Fact::of_value(op.module, result)).collect()),
    }
}

pub(crate) fn custom_call(op: OpRef, _: &mut Planner) -> Planned {
    let target = op.str("call_target_name")?;
    if target == DynamicWindow::TARGET {
        let window = DynamicWindow::of(op)?;
        return control(move |inputs, _| window.eval(&inputs));
    }
    if target != assertions::TARGET {
        bail!("litesmith cannot compute the custom call `{}`", target.escape_debug());
    }
    let message = assertions::message(op);
    control(move |inputs, _| {
        let values = inputs.iter().map(Tensor::to_i64).collect::<Result<Vec<_>, _>>()?;
        let Some((0, sizes)) = values.split_first() else { return Ok(Vec::new()) };
        bail!("{}", assertions::fill_in(&message, sizes.iter().copied().map(Some)))
    })
}
