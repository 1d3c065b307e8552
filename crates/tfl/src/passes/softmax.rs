//! XNNPACK's softmax goes row by row, and a short row takes longer to start than to compute.

use litesmith_ir::Pass;
use litesmith_ir::rewrite::Driver;

use super::support::*;

pub static SPEED_UP_SOFTMAX: Pass = Pass {
    rewrites: &[rewrites![spell_out_short_softmax: [SOFTMAX]]],
    ..Pass::new(
        "Compute a float softmax of many short rows with ops on whole columns",
        |module, config, session| Driver::new(config.rewrites).run(module, session),
    )
};

const MAX_ROW_LENGTH: i64 = 16;
const MIN_ROWS: i64 = 1024;

/// As over the classes of each pixel, or the bins of each side of a detector's boxes.
fn spell_out_short_softmax(ir: &mut Rewriter, op: Op) -> Match {
    let (x, shape) = (ir.operand(op, 0), ir.shape(ir.operand(op, 0))?);
    let (&length, others) = shape.split_last().or_skip()?;
    expect(ir.ty(x).dtype() == Some(DType::F32) && ir.op(op).float("beta")? == 1.0)?;
    expect((1..=MAX_ROW_LENGTH).contains(&length) && count(others) >= MIN_ROWS)?;

    let rows = reshape(ir, x, &[count(others), length])?;
    let columns = transpose(ir, rows, &[1, 0])?;
    let axes = make_axes(ir, &[0])?;
    let peaks = ir.build(&REDUCE_MAX, &[columns, axes], attrs!["keep_dims" => true])?;
    let shifted = ir.build(&SUB, &[columns, peaks], attrs![])?;
    let powers = ir.build(&EXP, &[shifted], attrs![])?;
    let totals = ir.build(&SUM, &[powers, axes], attrs!["keep_dims" => true])?;
    let shares = ir.build(&DIV, &[powers, totals], attrs![])?;
    let rows = transpose(ir, shares, &[1, 0])?;
    replace_reshaped(ir, op, rows)
}
