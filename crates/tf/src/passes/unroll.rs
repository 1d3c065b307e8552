//! Unrolling short loops whose count is known, which spares the runtime its calls and copies.

use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attrs, Block, Module, Op, Pass, Value, rewrites};
use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::simplify::loop_blocks;
use crate::ops::*;

pub static UNROLL_LOOPS: Pass = Pass {
    rewrites: &[rewrites![unroll_short_loop: [WHILE_REGION], pack_written_rows: [TENSOR_SCATTER_UPDATE]]],
    ..Pass::new("Unroll short loops with a known count", |module, config, session| {
        Driver::new(config.rewrites).with_constants(&CONST).run(module, session)
    })
};

const MAX_TURNS: usize = 64;
/// What an op and its result take in a file.
const BYTES_PER_OP: usize = 160;
/// The file may grow by this much, and by this part of the weights that the loop uses.
const SPARE_BYTES: usize = 2 << 10;
const WEIGHTS_PER_SPARE_BYTE: usize = 50;

fn unroll_short_loop(ir: &mut Rewriter, op: Op) -> Match {
    let [condition, body] = loop_blocks(ir, op)?;
    require(
        ir.ops_in(condition).all(|inner| ir.effect(inner) == litesmith_ir::def::Effect::Pure),
        "its condition has effects",
    )?;
    let turns = count_turns(ir, op, condition, body).or_miss("its count is not known, or is large")?;
    let used = ir.walk(op).into_iter().flat_map(|inner| ir.operands(inner).to_vec());
    let weights: usize = used.filter_map(|value| ir.constant(value)).map(Tensor::byte_len).sum();
    let growth = turns.saturating_sub(1) * ir.walk(op).len() * BYTES_PER_OP;
    require(growth <= SPARE_BYTES + weights / WEIGHTS_PER_SPARE_BYTE, "the file would grow")?;
    let mut carried = ir.operands(op).to_vec();
    for _ in 0..turns {
        carried = ir.inline_block(body, &carried, op);
    }
    ir.replace_op(op, &carried);
    Ok(())
}

/// Runs the loop on just those values that follow from constants.
fn count_turns(module: &Module, op: Op, condition: Block, body: Block) -> Option<usize> {
    let mut carried: Vec<_> =
        module.operands(op).iter().map(|&value| small_constant(module, value)).collect();
    for turn in 0..=MAX_TURNS {
        if follow(module, condition, &carried).pop()??.to_f64().ok()? == 0.0 {
            return Some(turn);
        }
        carried = follow(module, body, &carried);
    }
    None
}

fn small_constant(module: &Module, value: Value) -> Option<Tensor> {
    module.constant(value).filter(|data| data.len() <= 1).cloned()
}

/// What the block yields, as far as it follows from scalars.
fn follow(module: &Module, block: Block, arguments: &[Option<Tensor>]) -> Vec<Option<Tensor>> {
    let given = module.arguments(block).iter().zip(arguments);
    let mut known: FxHashMap<Value, Tensor> =
        given.filter_map(|(&value, data)| Some((value, data.clone()?))).collect();
    let look_up = |known: &FxHashMap<Value, Tensor>, value: &Value| {
        known.get(value).cloned().or_else(|| small_constant(module, *value))
    };
    for op in module
        .ops_in(block)
        .map(|op| module.op(op))
        .filter(|op| op.def().has(litesmith_ir::def::traits::ELEMENTWISE))
    {
        let operands: Option<Vec<_>> = op.operands().iter().map(|value| look_up(&known, value)).collect();
        let results = operands.and_then(|operands| op.meaning().ok()?.eval(&operands).ok());
        known.extend(op.results().iter().copied().zip(results.into_iter().flatten()));
    }
    module.yielded(block).iter().map(|value| look_up(&known, value)).collect()
}

/// Updates of single rows that together write every row  =>  concat(rows)
fn pack_written_rows(ir: &mut Rewriter, op: Op) -> Match {
    let len = ir.shape(ir.operand(op, 0))?.first().and_then(|&len| usize::try_from(len).ok()).or_skip()?;
    expect((1..=MAX_TURNS).contains(&len))?;
    let (mut rows, mut write) = (vec![None; len], op);
    for _ in 0..MAX_TURNS {
        let [base, indices, row] = ir.inputs(write)?;
        expect(ir.shape(indices)? == [1, 1])?;
        rows.get_mut(ir.ints(indices)?[0] as usize).or_skip()?.get_or_insert(row);
        if let Some(mut parts) = rows.iter().copied().collect::<Option<Vec<Value>>>() {
            parts.push(ir.make_scalar(litesmith_tensor::DType::I32, 0.0)?);
            let whole = if len == 1 { parts[0] } else { ir.build(&CONCAT_V2, &parts, Attrs::new())? };
            return ir.replace(op, whole);
        }
        write = ir.producer(base, &TENSOR_SCATTER_UPDATE)?;
    }
    expect(false)
}
