//! Layer, group and RMS normalization in 16 bits.
//!
//! A few rows of a trained transformer are hundreds of times as large as the others, so no 16-bit range holds the
//! squares of both. But a normalization gives the same for any multiple of a row. So each row is first divided
//! by about its largest magnitude, which need not be exact, and its variance is taken from what is left.

use litesmith_tfl::passes::support::*;

use super::builder::Builder;
use super::roots::{MAX_INVERSE_ROOT, inverse_root};
use crate::calibration::HEADROOM;
use crate::params::Range;
use crate::precision::Precision;

/// What is added to a row's peak, as a share of the largest. It covers a step of the 8-bit peak, and keeps the
/// lookup of its root out of the table's first interval.
const PEAK_OFFSET: f64 = 1.0 / 256.0;
/// A smaller term vanishes in a 16-bit variance from 0 to 1.
const NEGLIGIBLE: f64 = 1.0 / 65536.0;
/// Bounds the deviations from the mean in a row of unknown length.
const MAX_DEVIATIONS: f64 = 256.0;

/// `rsqrt(weight * mean(deviations²) + epsilon)`
struct Normalization {
    data: Value,
    centre: Centre,
    /// The reshapes and transposes between the squares and their mean, in order.
    moves: Vec<Op>,
    axes: Value,
    /// The number of elements in a row.
    count: Option<f64>,
    weight: f64,
    epsilon: f64,
}

/// What the deviations are measured from.
#[derive(Clone, Copy)]
enum Centre {
    Zero,
    /// A value that broadcasts against the data.
    Given(Value),
    /// The data's own mean, as this op's result has it in some shape.
    Mean(Op),
}

/// Replaces the factor that `op` gives, and the products with it that normalize.
pub(super) fn normalize_in_stages(builder: &mut Builder, op: Op) -> Match {
    let normalization = Normalization::of(&builder.ir, op)?;
    let mut factor = builder.ir.result(op);
    while let Some(user) = builder.ir.only_user(factor).filter(|&user| builder.ir.is(user, &RESHAPE)) {
        factor = builder.ir.result(user);
    }
    let (deviations, twins) = normalization.deviations(builder)?;
    let (rough, shrunk, rest) = normalization.factors(builder, deviations)?;
    let (rough, rest) = (builder.shaped_like(rough, factor)?, builder.shaped_like(rest, factor)?);
    let shrunk = if normalization.moves.is_empty()
        && builder.ir.shape(rough)?.len() == builder.ir.shape(shrunk)?.len()
    {
        Some(shrunk)
    } else {
        builder.product([deviations, rough], -1.0..1.0).ok()
    };
    let whole = builder.ir.build(&MUL, &[rough, rest], attrs![])?;

    twins.into_iter().for_each(|twin| builder.replace(twin, deviations));
    let reach = normalization.count.map_or(MAX_DEVIATIONS, f64::sqrt) / normalization.weight.sqrt();
    for user in builder.ir.users(factor).collect::<Vec<_>>() {
        // The whole factor spans as wide a range as the rows do, so products do better without it.
        _ = shrunk.map(|shrunk| multiply_parts(builder, user, [deviations, factor], [shrunk, rest], reach));
    }
    builder.replace(factor, whole);
    Ok(())
}

/// d * f  =>  y * g, and d * (f * gain)  =>  (y * g) * gain, where `old` is `[d, f]` and `new` is `[y, g]`
fn multiply_parts(builder: &mut Builder, user: Op, old: [Value; 2], new: [Value; 2], reach: f64) -> Match {
    let [deviations, factor] = old;
    expect(builder.ir.is(user, &MUL))?;
    let other_factor = |ir: &Rewriter, product: Op, known: Value| {
        ir.either_order(product, |first, second| expect(first == known).map(|()| second))
    };
    let gain = other_factor(&builder.ir, user, factor)?;
    if gain == deviations {
        builder.ir.set_operands(user, &new);
        return Ok(());
    }
    let scale = builder.ir.result(user);
    let product = builder.ir.only_user(scale).filter(|&product| builder.ir.is(product, &MUL)).or_skip()?;
    expect(is_bare(&builder.ir, user) && other_factor(&builder.ir, product, scale)? == deviations)?;
    let normalized = builder.product(new, -reach..reach)?;
    builder.ir.set_operands(product, &[normalized, gain]);
    Ok(())
}

fn before_reshapes(ir: &Rewriter, mut value: Value) -> Value {
    while let Ok(reshape) = ir.producer(value, &RESHAPE) {
        value = ir.operand(reshape, 0);
    }
    value
}

/// The `x` of `x * x`, however it is written.
fn base_of_square(ir: &Rewriter, value: Value) -> Match<Value> {
    let op = ir.defining_op(value).filter(|&op| is_bare(ir, op)).or_skip()?;
    let base = *ir.operands(op).first().or_skip()?;
    let is_square = ir.is(op, &SQUARE)
        || ir.is(op, &MUL) && ir.operands(op) == [base, base]
        || ir.is(op, &POW) && with_number(ir, op)?.1 == 2.0;
    expect(is_square).map(|()| base)
}

/// A mean or a sum, seen through the ops that only move its input.
struct Reduction {
    op: Op,
    source: Value,
    moves: Vec<Op>,
    axes: Value,
    count: Option<f64>,
}

impl Reduction {
    fn of(ir: &Rewriter, value: Value) -> Match<Self> {
        let op = ir.defining_op(before_reshapes(ir, value)).or_skip()?;
        expect(ir.is(op, &MEAN) || ir.is(op, &SUM))?;
        let ReduceOp { input, axes, .. } = ir.view(op)?;
        let shape = ir.shape(input)?;
        let sizes = named_axes(ir, axes, shape.len())?.into_iter().map(|axis| shape[axis]);
        let count = sizes.map(|size| (size > 0).then_some(size as f64)).product();
        let (mut source, mut moves) = (input, Vec::new());
        while let Ok(mover) = ir.producer(source, &RESHAPE).or_else(|_| ir.producer(source, &TRANSPOSE)) {
            source = ir.operand(mover, 0);
            moves.insert(0, mover);
        }
        Ok(Self { op, source, moves, axes, count })
    }
}

impl Normalization {
    fn of(ir: &Rewriter, root: Op) -> Match<Self> {
        let Affine { base, scale, offset: epsilon } =
            Affine::of(ir, before_reshapes(ir, ir.operand(root, 0)));
        expect(ir.dtype(base)? == DType::F32 && scale > 0.0 && epsilon >= 0.0)?;
        let variance = before_reshapes(ir, base);
        let (reduction, data, centre) = match ir.producer(variance, &SUB) {
            Ok(difference) => Self::of_moments(ir, difference)?,
            Err(_) => Self::of_squares(ir, variance)?,
        };
        let Reduction { op, moves, axes, count, .. } = reduction;
        let terms = if ir.is(op, &SUM) { count.or_miss("the length of a row is not known")? } else { 1.0 };
        Ok(Self { data, centre, moves, axes, count, weight: scale * terms, epsilon })
    }

    /// mean((x - centre)²)
    fn of_squares(ir: &Rewriter, variance: Value) -> Match<(Reduction, Value, Centre)> {
        let reduction = Reduction::of(ir, variance)?;
        let (data, centre) = match operands_of(ir, reduction.source, &SQUARED_DIFFERENCE) {
            Ok([data, centre]) => (data, Centre::Given(centre)),
            Err(_) => (base_of_square(ir, reduction.source)?, Centre::Zero),
        };
        Ok((reduction, data, centre))
    }

    /// mean(x²) - mean(x)²
    fn of_moments(ir: &Rewriter, difference: Op) -> Match<(Reduction, Value, Centre)> {
        expect(matches!(activation_of(ir, difference), Fused::None | Fused::Relu))?;
        let [mean_square, squared_mean] = ir.inputs(difference)?;
        let second = Reduction::of(ir, mean_square)?;
        let first = Reduction::of(ir, base_of_square(ir, before_reshapes(ir, squared_mean))?)?;
        let data = base_of_square(ir, second.source)?;
        expect(ir.is(first.op, &MEAN) && ir.is(second.op, &MEAN) && second.moves.is_empty())?;
        expect(ir.operand(first.op, 0) == data && ir.ints(first.axes)? == ir.ints(second.axes)?)?;
        Ok((second, data, Centre::Mean(first.op)))
    }

    /// The deviations, and the values of the model that equal them.
    fn deviations(&self, builder: &mut Builder) -> Match<(Value, Vec<Value>)> {
        let (centre, original) = match self.centre {
            Centre::Zero => return Ok((self.data, Vec::new())),
            Centre::Given(centre) => (centre, before_reshapes(&builder.ir, centre)),
            Centre::Mean(op) => {
                let mean = builder.ir.build(&MEAN, &[self.data, self.axes], attrs!["keep_dims" => true])?;
                let original = builder.ir.result(op);
                builder.statistics.copy(original, mean);
                (mean, original)
            }
        };
        let ir = &builder.ir;
        let is_twin = |&value: &Value| {
            operands_of(ir, value, &SUB).is_ok_and(|[data, other]| {
                data == self.data && before_reshapes(ir, other) == original && ir.ty(other) == ir.ty(centre)
            })
        };
        let results = ir.users(self.data).flat_map(|user| ir.results(user)).copied();
        let twins: Vec<Value> = results.filter(is_twin).collect();
        let range = match twins.first() {
            Some(&twin) => builder.observed(twin)?,
            None => Range::around_zero(
                builder.observed(self.data)?.magnitude() + builder.observed(centre)?.magnitude(),
            ),
        };
        let deviations = builder.ir.build(&SUB, &[self.data, centre], attrs![])?;
        builder.statistics.set_range(deviations, range);
        Ok((deviations, twins))
    }

    /// A rough factor for each row, the rows times that, and the rest of the normalizing factor.
    fn factors(&self, builder: &mut Builder, deviations: Value) -> Match<(Value, Value, Value)> {
        let largest = builder.observed(deviations)?.magnitude() * HEADROOM;
        require(largest > 0.0, "the rows are constant")?;
        let mut rows = deviations;
        for &mover in &self.moves {
            let (parameter, shape) =
                (builder.ir.operand(mover, 1), builder.ir.shape(builder.ir.result(mover))?);
            rows = rebuild(&mut builder.ir, mover, &[rows, parameter], shape)?;
            builder.statistics.copy(deviations, rows);
        }
        let least_deviation = (self.epsilon / self.weight).sqrt();
        let offset = (largest * PEAK_OFFSET).max(least_deviation);
        let keeps_dims = || attrs!["keep_dims" => true];

        let magnitudes = builder.bounded(&ABS, &[rows], attrs![], 0.0..largest)?;
        let peaks = builder.bounded(&REDUCE_MAX, &[magnitudes, self.axes], keeps_dims(), 0.0..largest)?;
        // Microcontrollers have this kernel only in 8 bits, which are enough.
        let search = builder.ir.producer(peaks, &REDUCE_MAX)?;
        Precision::Int8.set(&mut builder.ir, search);
        let padded = builder.with_number(&ADD, peaks, offset, offset..largest + offset)?;
        let root = builder.bounded(&RSQRT, &[padded], attrs![], 0.0..offset.sqrt().recip())?;
        let rough = builder.product([root, root], 0.0..offset.recip())?;
        let shrunk = builder.product([rows, rough], -1.0..1.0)?;

        let squares = builder.product([shrunk, shrunk], 0.0..1.0)?;
        let mut variance = builder.bounded(&MEAN, &[squares, self.axes], keeps_dims(), 0.0..1.0)?;
        let share = least_deviation / offset;
        if share * share > NEGLIGIBLE {
            let least = builder.with_number(&MUL, rough, least_deviation, 0.0..share)?;
            let epsilon = builder.product([least, least], 0.0..share * share)?;
            variance = builder.bounded(&ADD, &[variance, epsilon], attrs![], 0.0..1.0)?;
        }
        let mut rest = inverse_root(builder, variance)?;
        if self.weight != 1.0 {
            let gain = self.weight.sqrt().recip();
            rest = builder.with_number(&MUL, rest, gain, 0.0..MAX_INVERSE_ROOT * gain)?;
        }
        Ok((rough, shrunk, rest))
    }
}
