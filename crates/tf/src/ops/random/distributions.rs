//! From a generator's words to random numbers, as TensorFlow's kernels for a CPU make them.

use std::f64::consts::TAU;

use litesmith_ir::rewrite::{Match, Miss, require};
use litesmith_tensor::{DType, Tensor};

use super::philox::{BLOCK_WORDS, Philox, unsigned};
use crate::ops::expr::Expr;
use crate::ops::{MAX, PROD};

/// Keeps the logarithm of Box and Muller's method finite.
const LEAST_UNIFORM: f64 = 1e-7;
/// In standard deviations.
pub(super) const TRUNCATION: f64 = 2.0;
/// Each four truncated numbers have this many blocks of the generator to themselves.
const RESERVED_BLOCKS: f64 = 256.0;
/// Of these, so many are tried. Fewer than four of their 16 numbers are inside twice in 10^15 times.
const TRIED_BLOCKS: i64 = 4;

/// Gives `count` numbers of a type.
pub(super) type Distribution = for<'g> fn(Philox<'g>, Expr<'g>, DType) -> Match<Expr<'g>>;

pub(super) fn element_count(shape: Expr) -> Expr {
    shape.cast(DType::I32).reduce(&PROD, &[0])
}

/// The low `bits` of each word, as a fraction of 1.
fn fraction(words: Expr, bits: i32) -> Expr {
    words.floor_mod(2f64.powi(bits)).cast(DType::F32) * 2f64.powi(-bits)
}

fn mantissa_bits(dtype: DType) -> Match<i32> {
    match dtype {
        DType::F32 => Ok(23),
        DType::F16 => Ok(10),
        DType::BF16 => Ok(7),
        _ => Err(Miss::because(format!("LiteRT does not compute with {dtype}"))),
    }
}

pub(super) fn uniform<'g>(philox: Philox<'g>, count: Expr<'g>, dtype: DType) -> Match<Expr<'g>> {
    Ok(fraction(philox.words(count), mantissa_bits(dtype)?).cast(dtype))
}

/// Two normal numbers for each two words.
fn box_muller(words: Expr) -> Expr {
    let pairs = fraction(words, 23).reshape_to(&[-1, 2]);
    let radius = (pairs.column(0).max(LEAST_UNIFORM).log() * -2.0).sqrt();
    let angle = pairs.column(1) * TAU;
    words.g.pack(&[angle.sin() * radius, angle.cos() * radius], 1).flatten()
}

pub(super) fn normal<'g>(philox: Philox<'g>, count: Expr<'g>, dtype: DType) -> Match<Expr<'g>> {
    mantissa_bits(dtype)?;
    Ok(box_muller(philox.words(count + count.floor_mod(2.0))).before(count).cast(dtype))
}

pub(super) fn truncated_normal<'g>(philox: Philox<'g>, count: Expr<'g>, dtype: DType) -> Match<Expr<'g>> {
    mantissa_bits(dtype)?;
    let g = count.g;
    let groups = (count + (BLOCK_WORDS - 1) as f64).floor_div(BLOCK_WORDS as f64);
    let starts = groups.count().cast(DType::I64).with_axis(1) * RESERVED_BLOCKS;
    let blocks = philox.blocks((starts + g.int(TRIED_BLOCKS).count().cast(DType::I64)).flatten());
    let candidates = box_muller(blocks).reshape_to(&[-1, 1, TRIED_BLOCKS * BLOCK_WORDS]);
    Ok(first_inside(candidates, BLOCK_WORDS).before(count).cast(dtype))
}

/// The first `kept` of each row of `[rows, 1, candidates]` that the truncation leaves, as one vector.
pub(super) fn first_inside(candidates: Expr, kept: i64) -> Expr {
    let is_inside = candidates.abs().lt(TRUNCATION);
    let ordinals = is_inside.cast(DType::I32).running_sum(2);
    let is_chosen = is_inside & ordinals.eq(candidates.g.int(kept).count().with_axis(1) + 1.0);
    (candidates * is_chosen.cast(DType::F32)).sum(2).flatten()
}

/// Integers of which every bit is random.
pub(super) fn bits<'g>(philox: Philox<'g>, count: Expr<'g>, dtype: DType) -> Match<Expr<'g>> {
    require(dtype.is_integer() && dtype.size() >= 4, "its integers are not of 32 or 64 bits")?;
    Ok(match dtype.size() {
        4 => philox.words(count).bitcast(dtype),
        _ => philox.words(count * 2.0).reshape_to(&[-1, 2]).bitcast(dtype),
    })
}

/// Integers from `low` up to, but without, `high`.
pub(super) fn between<'g>(
    philox: Philox<'g>,
    count: Expr<'g>,
    low: Expr<'g>,
    high: Expr<'g>,
) -> Match<Expr<'g>> {
    let dtype = low.dtype();
    let (random, low) = (bits(philox, count, dtype)?, low.cast(DType::I64));
    let range = high.cast(DType::I64) - low;
    let offsets =
        if dtype.size() == 4 { unsigned(random).floor_mod(range) } else { unsigned_mod(random, range) };
    Ok((low + offsets).cast(dtype))
}

/// The remainder of int64 numbers that both stand for uint64 ones.
fn unsigned_mod<'g>(dividend: Expr<'g>, divisor: Expr<'g>) -> Expr<'g> {
    // A negative dividend stands for itself less twice the least int64.
    let modulus = divisor.max(1.0);
    let least = divisor.g.constant(Tensor::new(&[], vec![i64::MIN])).floor_mod(modulus);
    let plain = dividend.floor_mod(modulus);
    let wrapped = ((plain - least).floor_mod(modulus) - least).floor_mod(modulus);
    // A divisor of 2^63 or more fits at most once.
    let by_huge = dividend.unless(dividend.lt(0.0) & dividend.ge(divisor), dividend - divisor);
    wrapped.when(dividend.lt(0.0), plain).unless(divisor.lt(0.0), by_huge)
}

/// `draws` classes for each row of `logits`.
pub(super) fn categorical<'g>(philox: Philox<'g>, logits: Expr<'g>, draws: Expr<'g>) -> Expr<'g> {
    const GREATEST_FRACTION: f64 = 1.0 - f32::EPSILON as f64 / 2.0;
    let (g, rows, logits) = (logits.g, logits.dim(0), logits.cast(DType::F32));
    // TensorFlow makes a float64 of 20 bits of one word, and all of the next.
    let pairs = philox.words(rows * draws * 2.0).reshape_to(&[-1, 2]);
    let fractions =
        fraction(pairs.column(0), 20) + unsigned(pairs.column(1)).cast(DType::F32) * 2f64.powi(-52);
    let fractions = fractions.min(GREATEST_FRACTION).reshape(g.pack(&[rows, draws, g.int(1)], 0));

    let weights = (logits - logits.reduce(&MAX, &[1]).with_axis(1)).exp();
    let totals = weights.running_sum(1).with_axis(1);
    let targets = fractions * totals.reduce(&MAX, &[2]).with_axis(2);
    totals.le(targets).cast(DType::I32).sum(2)
}
