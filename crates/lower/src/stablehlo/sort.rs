//! Sorts. LiteRT's top-k keeps equal elements in their order, so taking all of them is a stable sort.

use litesmith_ir::rewrite::{Match, OrMiss, expect, require};
use litesmith_ops::Relation;
use litesmith_stablehlo::meaning::{comparison, inverse, other_axes, sort_axis, sorting_network};
use litesmith_stablehlo::ops as hlo;
use litesmith_tensor::DType;

use super::likeness::is_same_function;
use super::region::Region;
use crate::toolkit::scalar::order_key;
use crate::toolkit::sort::{largest, reversing_order};
use crate::toolkit::term::{Emitter, Size, Term};

/// Each round of a sorting network stores two lists of this length.
const LONGEST_NETWORK: usize = 1 << 18;

pub(super) fn top_k<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    largest(e.operands::<1>()?[0], Size::Known(e.read(|op| op.int("k"))?))
}

/// LiteRT's kernel has no place for a NaN.
pub(super) fn top_k_with_nan<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ([input], k) = (e.operands()?, e.read(|op| op.int("k"))?);
    expect(input.dtype.is_float())?;
    let (positions, last) = (largest(order_key(input)?, Size::Known(k))?[1], input.rank()? - 1);
    Ok(vec![input.gather(last, positions, last)?, positions])
}

pub(super) fn sort<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    sorted(e, false)
}

pub(super) fn sort_with_nan<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    sorted(e, true)
}

fn sorted<'e>(e: &'e Emitter<'e>, keeps_nan: bool) -> Match<Vec<Term<'e>>> {
    let (operands, region, axis) = (e.all_operands()?, Region::of(e, 0)?, e.read(sort_axis)?);
    let last = operands[0].rank()? - 1;
    let order = [other_axes(last + 1, &[axis])?, vec![axis]].concat();
    let lines = operands.iter().map(|operand| operand.transpose(&order)).collect::<Match<Vec<_>>>()?;
    let key = descending_key(e, region, &lines, keeps_nan)?;
    let ranked = key.map(|key| largest(key, key.dims()?[last])).transpose()?;
    let positions =
        ranked.as_ref().map_or_else(|| positions_by_network(region, &lines), |ranked| Ok(ranked[1]))?;
    let is_count = |operand: &Term| super::reduce::counts_along(*operand, axis);
    let sorted = |(line, operand): (&Term<'e>, _)| match key.zip(ranked.as_ref()) {
        Some((key, ranked)) if key.value == line.value => Ok(ranked[0]),
        _ if is_count(operand) => Ok(positions),
        _ => line.gather(last, positions, last),
    };
    lines.iter().zip(&operands).map(|pair| sorted(pair)?.transpose(&inverse(&order))).collect()
}

/// If the region is `f(a) < f(b)` or `f(a) > f(b)`: numbers that are largest for what comes first.
fn descending_key<'e>(
    e: &'e Emitter<'e>,
    region: Region<'e>,
    lines: &[Term<'e>],
    keeps_nan: bool,
) -> Match<Option<Term<'e>>> {
    let found = e.with_ir(|ir| {
        let root = ir.producer(ir.yielded(region.block)[0], &hlo::COMPARE).ok()?;
        let (compare, [left, right]) = (comparison(ir.op(root)).ok()?, ir.inputs(root).ok()?);
        let pairs = ir.arguments(region.block).as_chunks::<2>().0;
        let is_twin = |a, b| pairs.contains(&[a, b]);
        let is_ordering = matches!(compare.relation, Relation::Less | Relation::Greater);
        (is_ordering && is_same_function((ir, left), (ir, right), &mut { is_twin }))
            .then_some((compare, left))
    });
    let Some((compare, left)) = found else { return Ok(None) };
    let mut key = region
        .compute(&lines.iter().flat_map(|&line| [line, line]).collect::<Vec<_>>(), &[left])?[0]
        .widened();
    if keeps_nan && compare.total_order && key.dtype.is_float() {
        key = order_key(key)?;
    }
    if compare.relation == Relation::Less {
        key = reversing_order(key);
    }
    Ok(Some(key).filter(|key| key.ty().rank() == lines[0].ty().rank()))
}

/// For any comparator: each round of the network compares every element with its partner.
fn positions_by_network<'e>(region: Region<'e>, lines: &[Term<'e>]) -> Match<Term<'e>> {
    let (e, dims) = (lines[0].e, lines[0].dims()?);
    let (last, len) = (dims.len() - 1, dims[dims.len() - 1]);
    let count = len.known().or_miss("a sort by several keys needs a known length")? as usize;
    require(count <= LONGEST_NETWORK, "a sort by several keys takes at most 262,144 elements")?;
    let mut positions = e.count(len, last, last + 1)?.broadcast(&dims)?;
    for round in sorting_network(count) {
        let (mut partners, mut is_low): (Vec<usize>, Vec<i32>) = ((0..count).collect(), vec![0; count]);
        for [low, high] in round {
            (partners[low], partners[high], is_low[low]) = (high, low, 1);
        }
        let other = positions.gather(last, e.list(&partners), 0)?;
        // Asking whether the later element comes first leaves equal ones in their first order.
        let (later, earlier) = (positions.max(other), positions.min(other));
        let arguments = lines.iter().flat_map(|line| [later, earlier].map(|at| line.gather(last, at, last)));
        let swaps = region.apply(&arguments.collect::<Match<Vec<_>>>()?)?[0];
        positions = later.when(swaps.eq(e.list(&is_low).cast(DType::Bool)), earlier);
    }
    Ok(positions)
}
