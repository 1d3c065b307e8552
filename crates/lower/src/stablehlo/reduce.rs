//! Reductions: by LiteRT's own where the region is one of them, and otherwise as a tree.

use litesmith_ir::def::traits;
use litesmith_ir::rewrite::{Match, OrMiss, expect};
use litesmith_ir::{Attrs, OpDef};
use litesmith_ops::BinaryFn;
use litesmith_stablehlo::meaning::{Scalar, other_axes, pick};
use litesmith_stablehlo::ops as hlo;
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops as tfl;

use super::region::Region;
use crate::toolkit::scalar;
use crate::toolkit::term::{Emitter, Size, Term, product};

/// The value that `function` leaves others unchanged with.
fn identity(function: BinaryFn, dtype: DType) -> Option<f64> {
    let (least, most) = match dtype {
        DType::Bool => (0.0, 1.0),
        _ if dtype.is_float() => (f64::NEG_INFINITY, f64::INFINITY),
        _ => {
            let (least, most) = Quantization::full_range(dtype.size() as u32 * 8, dtype.is_signed_integer());
            (least as f64, most as f64)
        }
    };
    match function {
        BinaryFn::Add | BinaryFn::Or | BinaryFn::Xor => Some(0.0),
        BinaryFn::Mul => Some(1.0),
        BinaryFn::Max => Some(least),
        BinaryFn::Min => Some(most),
        BinaryFn::And => Some(if dtype.is_signed_integer() { -1.0 } else { most }),
        _ => None,
    }
}

pub(super) fn is_identity(function: BinaryFn, initial: Term) -> bool {
    initial.uniform().is_some_and(|value| Some(value) == identity(function, initial.dtype))
}

fn kernel(function: BinaryFn, dtype: DType) -> Option<&'static OpDef> {
    Some(match (dtype, function) {
        (DType::C64, _) => return None,
        (DType::Bool, BinaryFn::Or | BinaryFn::Add | BinaryFn::Max) => &tfl::REDUCE_ANY,
        (DType::Bool, BinaryFn::And | BinaryFn::Mul | BinaryFn::Min) => &tfl::REDUCE_ALL,
        (_, BinaryFn::Add) => &tfl::SUM,
        (_, BinaryFn::Mul) => &tfl::REDUCE_PROD,
        (_, BinaryFn::Max) => &tfl::REDUCE_MAX,
        (_, BinaryFn::Min) => &tfl::REDUCE_MIN,
        _ => return None,
    })
}

/// The inputs and the initial values, in the region's types.
pub(super) fn inputs_and_initial<'e>(e: &'e Emitter<'e>) -> Match<(Vec<Term<'e>>, Vec<Term<'e>>)> {
    let mut inputs = Region::of(e, 0)?.promote(&e.all_operands()?)?;
    let initial = inputs.split_off(inputs.len() / 2);
    Ok((inputs, initial))
}

pub(super) fn reduce<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ((inputs, initial), region) = (inputs_and_initial(e)?, Region::of(e, 0)?);
    let mut axes = e.read(|op| op.sizes("dimensions"))?;
    axes.sort_unstable();
    let (dims, kept) = (inputs[0].dims()?, other_axes(inputs[0].rank()?, &axes)?);
    let (rows, shape) = (product(&pick(&dims, &axes)), pick(&dims, &kept));
    if rows.is(0) {
        return initial.iter().map(|value| value.broadcast(&shape)).collect();
    }
    if let Some((function, def)) =
        region.function().and_then(|function| Some((function, kernel(function, inputs[0].dtype)?)))
    {
        let total = if rows.is(1) { inputs[0].reshape(&shape)? } else { inputs[0].reduce(def, &axes)? };
        return Ok(vec![if is_identity(function, initial[0]) {
            total
        } else {
            scalar::binary(function, total, initial[0])?
        }]);
    }
    let mut rows = rows.known().or_miss("the sizes of the reduced axes must be known")?;
    let table = |input: &Term<'e>| {
        input.transpose(&[&axes[..], &kept].concat())?.reshape(&[Size::Known(rows), product(&shape)])
    };
    let mut tables = inputs.iter().map(table).collect::<Match<Vec<_>>>()?;
    while rows > 1 {
        tables = halve(region, &tables, rows)?;
        rows -= rows / 2;
    }
    let starts = initial.iter().map(|value| value.broadcast(&shape));
    region.apply(&starts.chain(tables.iter().map(|table| table.reshape(&shape))).collect::<Match<Vec<_>>>()?)
}

/// Combines neighbouring rows, and keeps an odd last one.
fn halve<'e>(region: Region<'e>, tables: &[Term<'e>], rows: i64) -> Match<Vec<Term<'e>>> {
    let paired = rows - rows % 2;
    let every_other = |first| tables.iter().map(move |table| table.slice_axis(0, [first, paired, 2]));
    let pairs = region.apply(&every_other(0).chain(every_other(1)).collect::<Match<Vec<_>>>()?)?;
    let with_odd_row = |(pairs, table): (Term<'e>, &Term<'e>)| match paired < rows {
        true => table.e.concat(&[pairs, table.slice_axis(0, [paired, rows, 1])?], 0),
        false => Ok(pairs),
    };
    pairs.into_iter().zip(tables).map(with_odd_row).collect()
}

/// A reduction of values and their positions that finds the first largest or smallest.
struct Search<'e> {
    values: Term<'e>,
    axis: usize,
    is_largest: bool,
    /// Whether a NaN beats every number.
    prefers_nan: bool,
}

impl<'e> Search<'e> {
    fn find(e: &'e Emitter<'e>) -> Match<Self> {
        let ([values, positions, worst, first], axes) = (e.operands()?, e.read(|op| op.sizes("dimensions"))?);
        let (&[axis], 4) = (&axes[..], e.read(|op| op.operands().len())) else { return None.or_skip() };
        expect(counts_along(positions, axis) && first.uniform() == Some(0.0) && values.shape()?[axis] != 0)?;
        let is_largest = is_identity(BinaryFn::Max, worst);
        expect((is_largest || is_identity(BinaryFn::Min, worst)) && only_orders(Region::of(e, 0)?, e))?;
        // Such a region sees nothing but the order of its arguments, so one case of each order proves it.
        let region = e.read(|op| Scalar::of(op, 0, (4, 2)))?;
        let picks_first = |a: f64, b: f64| {
            let scalar = |term: Term, value| Tensor::from_f64s(term.dtype, &[], &[value]);
            let pair = vec![
                scalar(values, a)?,
                scalar(positions, 0.0)?,
                scalar(values, b)?,
                scalar(positions, 1.0)?,
            ];
            let [value, position] = &region.combine(pair)?[..] else { return None.or_skip() };
            let (value, is_first) = (value.to_f64()?, position.to_f64()? == 0.0);
            expect(value.is_nan() || a.is_nan() || b.is_nan() || value == if is_first { a } else { b })
                .map(|()| is_first)
        };
        expect(
            picks_first(1.0, 0.0)? == is_largest
                && picks_first(0.0, 1.0)? != is_largest
                && picks_first(1.0, 1.0)?,
        )?;
        let prefers_nan =
            values.dtype.is_float() && picks_first(f64::NAN, 0.0)? && !picks_first(0.0, f64::NAN)?;
        Ok(Self { values, axis, is_largest, prefers_nan })
    }

    /// The value and its position.
    fn emit(&self) -> Match<Vec<Term<'e>>> {
        let (function, def) =
            if self.is_largest { (BinaryFn::Max, &tfl::ARG_MAX) } else { (BinaryFn::Min, &tfl::ARG_MIN) };
        let (e, values, axis) = (self.values.e, self.values, self.axis);
        let best = values.reduce(kernel(function, values.dtype).or_skip()?, &[axis])?;
        let position = match values.widened() {
            // The kernels lack 64 bits.
            wide if wide.dtype == DType::I64 => first_true(values.eq(best.with_axis(axis)?), axis)?,
            wide => e.build(def, &[wide, e.list(&[axis])], Attrs::new())?,
        };
        Ok(vec![best, position])
    }
}

fn first_true(flags: Term, axis: usize) -> Match<Term> {
    flags.e.build(&tfl::ARG_MAX, &[flags.cast(DType::I32), flags.e.list(&[axis])], Attrs::new())
}

pub(super) fn search<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    Search::find(e)?.emit()
}

/// LiteRT's search passes over a NaN.
pub(super) fn search_with_nan<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let search = Search::find(e)?;
    expect(search.prefers_nan)?;
    let (found, is_nan) = (search.emit()?, search.values.is_nan());
    let has_nan = is_nan.reduce(&tfl::REDUCE_ANY, &[search.axis])?;
    Ok(vec![found[0].unless(has_nan, f64::NAN), found[1].unless(has_nan, first_true(is_nan, search.axis)?)])
}

/// Whether the region only compares its arguments and chooses among them.
fn only_orders(region: Region, e: &Emitter) -> bool {
    let allowed = [&hlo::COMPARE, &hlo::SELECT, &hlo::AND, &hlo::OR, &hlo::NOT, &hlo::MAXIMUM, &hlo::MINIMUM];
    e.with_ir(|ir| {
        ir.ops_in(region.block).all(|op| {
            let is_local = ir.operands(op).iter().all(|&operand| ir.constant(operand).is_none());
            is_local && (allowed.contains(&ir.def(op)) || ir.def(op).has(traits::TERMINATOR))
        })
    })
}

/// Whether each element is its own index along `axis`.
pub(super) fn counts_along(term: Term, axis: usize) -> bool {
    let (Ok(whole), source) = (term.shape(), term.unbroadcast()) else { return false };
    let Ok(shape) = source.shape() else { return false };
    let Some(own) = (axis + shape.len()).checked_sub(whole.len()).filter(|&own| shape[own] == whole[axis])
    else {
        return whole[axis] == 1 && source.uniform() == Some(0.0);
    };
    if let Some(values) = source.data().and_then(|data| data.to_i64s().ok()) {
        let step: i64 = shape[own + 1..].iter().product();
        return values.into_iter().zip(0..).all(|(value, place)| value == place / step % shape[own]);
    }
    let mut line = source;
    while let Ok([inner]) = line.made_by(&tfl::RESHAPE).or_else(|_| line.made_by(&tfl::CAST)) {
        line = inner;
    }
    let is_range = |[start, _, step]: [Term; 3]| (start.uniform(), step.uniform()) == (Some(0.0), Some(1.0));
    let is_line = (0..shape.len()).all(|other| other == own || shape[other] == 1);
    is_line && source.dtype.size() >= 4 && line.made_by(&tfl::RANGE).is_ok_and(is_range)
}
