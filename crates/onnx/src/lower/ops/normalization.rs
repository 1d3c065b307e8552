//! Normalizations.

use litesmith_ir::attrs;
use litesmith_lower::toolkit::norm::{BatchNorm, rms_normalize, standardize, standardize_groups};
use litesmith_lower::toolkit::slicing::windows;
use litesmith_lower::toolkit::statistics;

use super::pooling::on_channels_last;
use super::prelude::*;

const USUAL_EPSILON: f64 = 1e-5;

pub static OPERATORS: &[Operator] = &[
    one("BatchNormalization", |n| {
        require(!n.flag("training_mode", false)?, "the model was exported in training mode")?;
        require(n.flag("spatial", true)?, "it has statistics for each position")?;
        let (x, rank) = (n.x()?, n.x()?.rank()?.max(2));
        let norm = BatchNorm { scale: n.term(1)?, offset: n.term(2)?, epsilon: epsilon(n)?, axis: 1, rank };
        n.terms(1)?.into_iter().try_for_each(|vector| dims_of::<1>(vector).map(drop))?;
        norm.with_statistics(x, n.term(3)?, n.term(4)?)
    }),
    one("InstanceNormalization", |n| {
        on_channels_last(n.x()?, |x| {
            Ok(standardize(x, &Vec::from_iter(1..x.rank()? - 1), epsilon(n)?)? * n.term(1)? + n.term(2)?)
        })
    }),
    one("GroupNormalization", |n| {
        let groups = n.count("num_groups", None)?;
        on_channels_last(n.x()?, |x| {
            let (standard, channels) = (standardize_groups(x, groups, epsilon(n)?)?, x.len(x.rank()? - 1)?);
            // Before opset 21, there is a scale and a bias for each group.
            let per_channel = |vector: Term<'_>| vector.len(0).map(|len| channels / len.max(1));
            let spread = |index: usize| {
                let vector = n.term(index)?;
                vector.gather(0, n.e.count(Size::Known(channels), 0, 1)? / per_channel(vector)?.max(1), 0)
            };
            Ok(standard * spread(1)? + spread(2)?)
        })
    }),
    many("LayerNormalization", |n| {
        let (x, axes) = trailing_axes(n)?;
        let mean = x.reduce_over(&tfl::MEAN, &axes, true)?;
        let spread = (statistics::variance(x, &axes, 0.0, true)? + epsilon(n)?).unary(&tfl::RSQRT);
        Ok(vec![plus(standardize(x, &axes, epsilon(n)?)? * n.term(1)?, n.optional(2)?), mean, spread])
    }),
    one("RMSNormalization", root_mean_square),
    one("SimplifiedLayerNormalization", root_mean_square),
    one("LpNormalization", |n| {
        let (x, axis) = n.along(-1)?;
        let norm = statistics::norm(x, &[axis], n.count("p", 2)? as f64, true)?;
        Ok(x / norm.max(f64::from(f32::MIN_POSITIVE)))
    }),
    one("MeanVarianceNormalization", |n| {
        let (x, listed) = (n.x()?, n.ints("axes")?.unwrap_or(vec![0, 2, 3]));
        let axes =
            if listed.is_empty() { Vec::from_iter(0..x.rank()?) } else { axes_among(&listed, x.rank()?)? };
        let deviation = statistics::variance(x, &axes, 0.0, true)?.sqrt();
        Ok((x - x.reduce_over(&tfl::MEAN, &axes, true)?) / (deviation + n.float("epsilon", 1e-9)?))
    }),
    one("LRN", local_response),
];

fn epsilon(n: &Node) -> Match<f64> {
    n.float("epsilon", USUAL_EPSILON)
}

fn trailing_axes<'e>(n: &Node<'e>) -> Match<(Term<'e>, Vec<usize>)> {
    let (x, first) = n.along(-1)?;
    Ok((x, Vec::from_iter(first..x.rank()?)))
}

fn root_mean_square<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, axes) = trailing_axes(n)?;
    Ok(rms_normalize(x, &axes, epsilon(n)?)? * n.term(1)?)
}

fn local_response<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (size, bias, beta) = (n.count("size", None)?, n.float("bias", 1.0)?, n.float("beta", 0.75)?);
    let alpha = n.float("alpha", 1e-4)? / size as f64;
    on_channels_last(n.x()?, |x| {
        let last = x.rank()? - 1;
        if last == 3 && size % 2 == 1 {
            let attrs = attrs!["radius" => size as i32 / 2, "bias" => bias as f32, "alpha" => alpha as f32, "beta" => beta as f32];
            return n.e.build(&tfl::LOCAL_RESPONSE_NORMALIZATION, &[x], attrs);
        }
        let mut amounts = vec![[0; 3]; last];
        amounts.push([(size - 1) / 2, size / 2, 0]);
        let squares = (x * x).pad(&amounts, n.e.number(x.dtype, 0.0))?;
        let sums = windows(squares, last, size, 1, 1)?.reduce(&tfl::SUM, &[last + 1])?;
        Ok(x / (sums * alpha + bias).pow(beta))
    })
}
