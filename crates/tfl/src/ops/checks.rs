//! Checks that rows name, beyond those that they can declare.

use litesmith_ir::{DYNAMIC, Fact, OpRef, Result, Type, bail, ensure};
use litesmith_tensor::{DType, Granularity};

/// The most axes that the kernels for padding take.
const MAX_PADDED_AXES: i64 = 5;
/// The most axes of a strided slice, with those that it adds.
const MAX_SLICED_AXES: usize = 6;

fn size(op: OpRef, (operand, axis): (usize, usize)) -> Option<i64> {
    op.operand_type(operand).shape()?.get(axis).copied().filter(|&size| size != DYNAMIC)
}

fn ints(op: OpRef, operand: usize) -> Option<Vec<i64>> {
    op.constant_operand(operand)?.to_i64s().ok()
}

/// Two sizes, each given as an operand and an axis, are equal where they are known.
pub fn same_size(op: OpRef, a: (usize, usize), b: (usize, usize)) -> Result<()> {
    let Some((first, second)) = size(op, a).zip(size(op, b)) else { return Ok(()) };
    let axis =
        |(operand, axis): (usize, usize)| format!("axis {axis} of `{}`", op.def().operands[operand].name);
    ensure!(first == second, "{} has size {first}, but {} has {second}", axis(a), axis(b));
    Ok(())
}

pub fn equal_shapes(op: OpRef) -> Result<()> {
    let first = op.operand_type(0);
    for ty in op.module.types(op.operands()) {
        ensure!(ty.shape_is_compatible_with(first), "the kernel does not broadcast {first} and {ty}");
    }
    Ok(())
}

pub fn ranked(op: OpRef, operands: &[usize]) -> Result<()> {
    for &operand in operands {
        ensure!(
            op.operand_type(operand).rank().is_some(),
            "`{}` must have a known rank",
            op.def().operands[operand].name
        );
    }
    Ok(())
}

pub fn operand_count(op: OpRef, count: usize) -> Result<()> {
    ensure!(op.operands().len() == count, "it has {} operands, but takes {count}", op.operands().len());
    Ok(())
}

pub fn no_kernel(_: OpRef) -> Result<()> {
    bail!("the schema has this op, but LiteRT has no kernel for it")
}

pub fn comparable_scales(op: OpRef) -> Result<()> {
    let [left, right] = [0, 1].map(|index| op.operand_type(index));
    ensure!(
        left.storage() != Some(DType::I16) || left.element() == right.element(),
        "the 16-bit kernel compares stored values, and so needs one scale for both operands"
    );
    let scales = op.operands().iter().filter_map(|&operand| op.module.ty(operand).quantization());
    ensure!(
        scales.flat_map(|parameters| &parameters.scales).all(|&scale| scale < 1.0),
        "the kernel takes only scales below 1"
    );
    Ok(())
}

/// A table that is turned into floats has no zero point.
pub fn symmetric_table(op: OpRef) -> Result<()> {
    let table = op.operand_type(1).quantization();
    let has_offset =
        table.is_some_and(|parameters| parameters.zero_points.iter().any(|&zero_point| zero_point != 0));
    ensure!(
        !has_offset || op.result_type(0)?.dtype() != Some(DType::F32),
        "the table's zero point must be 0"
    );
    Ok(())
}

pub fn is_blockwise(op: OpRef, operand: usize) -> bool {
    let parameters = op.operand_type(operand).quantization();
    parameters.is_some_and(|parameters| matches!(parameters.granularity, Granularity::Blocks(_)))
}

/// The operands suit the op's meaning. The result's type may be anything.
pub fn operands_fit(op: OpRef) -> Result<()> {
    op.meaning()?.infer(&Fact::of_operands(op)).map(drop)
}

pub fn pack(op: OpRef) -> Result<()> {
    operand_count(op, op.size("values_count")?)?;
    operands_fit(op)
}

pub fn reshape(op: OpRef) -> Result<()> {
    let open = ints(op, 1).map_or(0, |shape| shape.iter().filter(|&&size| size == DYNAMIC).count());
    ensure!(open <= 1, "the shape leaves {open} sizes open, but only one can be worked out");
    Ok(())
}

pub fn fully_connected(op: OpRef) -> Result<()> {
    let filter = op.operand_type(1);
    let Some(shape) = filter.shape() else { return Ok(()) };
    let &[outputs, inputs] = shape else { bail!("the filter is {filter}, but must have two axes") };
    let rows = |ty: Type, width: i64| -> Result<Option<usize>> {
        let Some(count) = ty.element_count().filter(|_| width > 0) else { return Ok(None) };
        ensure!(count.is_multiple_of(width as usize), "{ty} is not made of rows of {width}");
        Ok(Some(count / width as usize))
    };
    if let Some((taken, given)) = rows(op.operand_type(0), inputs)?.zip(rows(op.result_type(0)?, outputs)?) {
        ensure!(taken == given, "it takes {taken} rows, but gives {given}");
    }
    Ok(())
}

/// The first operand holds the result's shape.
pub fn gives_requested_shape(op: OpRef) -> Result<()> {
    let (Some(requested), result) = (ints(op, 0), op.result_type(0)?) else { return Ok(()) };
    ensure!(
        result.shape_is_compatible_with(result.with_shape(&requested)),
        "it gives {result}, but `output_shape` is {requested:?}"
    );
    Ok(())
}

pub fn paddings(op: OpRef) -> Result<()> {
    let Some(rows) = size(op, (1, 0)) else { return Ok(()) };
    ensure!(rows <= MAX_PADDED_AXES, "the kernel pads at most {MAX_PADDED_AXES} axes");
    let input = op.operand_type(0);
    ensure!(
        input.rank().is_none_or(|rank| rank as i64 == rows),
        "`padding` has {rows} rows, but the input is {input}"
    );
    Ok(())
}

pub fn new_axes(op: OpRef) -> Result<()> {
    let rank =
        op.operand_type(0).rank().unwrap_or(0) + (op.int("new_axis_mask")? as u32).count_ones() as usize;
    ensure!(
        rank <= MAX_SLICED_AXES,
        "with the new axes it has {rank}, but the kernel takes {MAX_SLICED_AXES}"
    );
    Ok(())
}

pub fn adjacent_axes(op: OpRef) -> Result<()> {
    let (Some(mut axes), Some(rank @ 1..)) = (ints(op, 1), op.operand_type(0).rank()) else { return Ok(()) };
    axes.iter_mut().for_each(|axis| *axis = axis.rem_euclid(rank as i64));
    axes.sort_unstable();
    ensure!(
        axes.is_sorted_by(|a, b| a + 1 == *b),
        "the kernel reverses only neighbouring axes, not {axes:?}"
    );
    Ok(())
}

pub fn strings_are_a_list(op: OpRef) -> Result<()> {
    let ty = op.operand_type(0);
    ensure!(
        ty.dtype() != Some(DType::Str) || ty.rank() <= Some(1),
        "the kernel gathers strings only from a list, not {ty}"
    );
    Ok(())
}

/// The permutation has an entry for each axis, and the axis that has the scales moves with the data.
pub fn transposition(op: OpRef) -> Result<()> {
    if let Some((entries, rank)) = size(op, (1, 0)).zip(op.operand_type(0).rank()) {
        ensure!(entries == rank as i64, "`perm` has {entries} entries, but the input has {rank} axes");
    }
    let granularity = |ty: Type| ty.quantization().map(|parameters| parameters.granularity);
    if let (Some(Granularity::Axis(before)), Some(Granularity::Axis(after)), Some(order)) =
        (granularity(op.operand_type(0)), granularity(op.result_type(0)?), ints(op, 1))
    {
        ensure!(
            order.get(after) == Some(&(before as i64)),
            "the scales of axis {before} do not end up on axis {after}"
        );
    }
    Ok(())
}
