//! Loops and branches.

use litesmith_ir::eval::{Body, Loop, control};
use litesmith_ir::{Analysis, Block, Dim, Fact, Module, Op, Result, ensure, error};
use litesmith_tensor::Tensor;

use super::Planned;

fn is_true(condition: Option<&Tensor>) -> Result<bool> {
    Ok(condition.ok_or_else(|| error!("there is no condition"))?.to_f64()? != 0.0)
}

/// Runs `body` on the operands, and then on its own results, while `condition` holds for them.
pub fn repeat(condition: Body, body: Body) -> Planned {
    Ok(Box::new(Loop::new(condition, body)))
}

/// The first operand chooses, and the others are passed on.
pub fn branch(if_true: Body, if_false: Body) -> Planned {
    control(move |inputs, run| {
        let chosen = if is_true(inputs.first())? { &if_true } else { &if_false };
        run.call(chosen, inputs[1..].to_vec())
    })
}

/// Runs `body` unless the state shows that something of this `name` has run.
pub fn once(name: &str, body: Body) -> Planned {
    let key = format!("ran {name}");
    control(move |_, run| match run.state.insert(key.clone(), Tensor::absent()) {
        Some(_) => Ok(Vec::new()),
        None => run.call(&body, Vec::new()),
    })
}

/// The condition and the body of a loop, which must carry `count` values.
pub fn loop_blocks(module: &Module, op: Op, count: usize) -> Result<(Block, Block)> {
    let (condition, body) =
        module.entry(op, 0).zip(module.entry(op, 1)).ok_or_else(|| error!("a region is empty"))?;
    let lists = [module.arguments(condition), module.arguments(body), module.yielded(body)];
    ensure!(lists.iter().all(|list| list.len() == count), "its regions must carry {count} values");
    Ok((condition, body))
}

/// For an op whose regions are a condition and a body: what holds of its values in every turn.
pub fn loop_facts(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    let (condition, body) = loop_blocks(analysis.module, op, inputs.len())?;
    let known =
        |fact: &Fact| fact.dims().map(|dims| dims.iter().filter(|dim| !matches!(dim, Dim::Unknown)).count());
    let mut carried: Vec<Fact> = inputs.iter().map(|input| input.like(input.dtype)).collect();
    // Each round that is not the last forgets a size or a rank, so this ends.
    loop {
        let next = analysis.block(body, &carried);
        let widened: Vec<_> = carried.iter().zip(&next).map(|(fact, next)| fact.either(next)).collect();
        if widened.iter().map(known).eq(carried.iter().map(known)) {
            analysis.block(condition, &carried);
            return Ok(carried);
        }
        carried = widened;
    }
}

/// For an op that runs one of its regions, which take no arguments.
pub fn branch_facts(analysis: &mut Analysis, op: Op, _: &[Fact]) -> Result<Vec<Fact>> {
    let (module, mut results) = (analysis.module, None::<Vec<Fact>>);
    for index in 0..module.regions(op).len() {
        let facts = analysis.block(module.entry(op, index).ok_or_else(|| error!("a region is empty"))?, &[]);
        ensure!(facts.len() == module.results(op).len(), "branch {index} gives {} values", facts.len());
        results =
            Some(results.as_ref().unwrap_or(&facts).iter().zip(&facts).map(|(a, b)| a.either(b)).collect());
    }
    results.ok_or_else(|| error!("it has no branch"))
}
