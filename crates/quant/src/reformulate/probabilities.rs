//! Attention over long sequences, where most probabilities are less than a step of 8 bits.
//!
//! The softmax gets more bits, so that its result can have a range of its own. Where a few large probabilities
//! still set that range, the product is taken twice: of the parts below a threshold, on a fine scale, and of the
//! parts above it. Both products keep their 8-bit kernels, which are all that accelerators have for them.

use litesmith_ir::def::QuantRule;
use litesmith_tfl::passes::support::*;

use super::builder::Builder;
use crate::precision::{Precision, Wide, inherit};

/// Probabilities that rounding leaves this signal-to-noise ratio, in decibels, are left alone.
const ENOUGH_DB: f64 = 24.0;
const LEVELS: f64 = 255.0;
const REASON: &str = "8 bits cannot hold the probabilities of a long sequence";

pub(super) fn refine(builder: &mut Builder, softmax: Op, wide: Wide) -> Match {
    let (ir, mut probabilities) = (&builder.ir, builder.ir.result(softmax));
    let seen = builder.statistics.activations.get(&probabilities).or_skip()?.whole();
    let (mean, variance) = seen.moments(0);
    let snr_db = |largest: f64| 10.0 * (12.0 * (variance + mean * mean) / (largest / LEVELS).powi(2)).log10();
    require(snr_db(1.0) < ENOUGH_DB, "8 bits hold the probabilities")?;

    let mut path = vec![softmax];
    let mut product = ir.only_user(probabilities).or_skip()?;
    while ir.def(product).quant == QuantRule::SameScale && ir.results(product).len() == 1 {
        path.push(product);
        probabilities = ir.result(product);
        product = ir.only_user(probabilities).or_skip()?;
    }
    expect(ir.is(product, &BATCH_MATMUL))?;
    require(
        Precision::of(ir, product).is_none_or(|own| own == Precision::Int8),
        "the product has more bits",
    )?;

    let largest = seen.range().max;
    if snr_db(largest) < ENOUGH_DB {
        builder.ir.place = Place::Before(product);
        path.extend(split_product(builder, product, probabilities, (mean * largest).sqrt(), largest)?);
    }
    for op in path {
        if Precision::of(&builder.ir, op).is_none() {
            wide.set(&mut builder.ir, op, REASON);
        }
    }
    Ok(())
}

/// product(p, v)  =>  product(minimum(p, t), v) + product(relu(p - t), v). Returns the ops that split `p`.
fn split_product(
    builder: &mut Builder,
    product: Op,
    probabilities: Value,
    threshold: f64,
    largest: f64,
) -> Match<[Op; 2]> {
    let context = builder.ir.result(product);
    let range = builder.observed(context)?;
    let bound = builder.ir.make_scalar(DType::F32, threshold)?;
    // An unseen sample may put all weight on one position.
    let reach = (largest * crate::calibration::HEADROOM).min(1.0) - threshold;
    let high =
        builder.bounded(&SUB, &[probabilities, bound], attrs![ACTIVATION => Fused::Relu], 0.0..reach)?;
    let low = builder.bounded(&SUB, &[probabilities, high], attrs![], 0.0..threshold)?;

    let mut terms = Vec::new();
    for part in [low, high] {
        let swap = |&operand: &Value| if operand == probabilities { part } else { operand };
        let operands: Vec<Value> = builder.ir.operands(product).iter().map(swap).collect();
        let shape = builder.ir.shape(context)?;
        let term = rebuild(&mut builder.ir, product, &operands, shape)?;
        builder.statistics.set_range(term, range);
        terms.push(term);
    }
    let sum = builder.ir.build_as(&ADD, &terms, attrs![], builder.ir.ty(context))?;
    let addition = builder.ir.producer(sum, &ADD)?;
    inherit(&mut builder.ir, product, addition);
    builder.replace(context, sum);
    Ok([builder.ir.producer(high, &SUB)?, builder.ir.producer(low, &SUB)?])
}
