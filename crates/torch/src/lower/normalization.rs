//! Batch, instance, group, layer and weight normalization.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::norm::{BatchNorm, moments, rms_normalize, standardize, standardize_groups};
use litesmith_lower::toolkit::statistics::{norm, variance};
use litesmith_lower::toolkit::term::{Size, Term, product};
use litesmith_tfl::ops as tfl;

use super::TRAINING_MODE;
use super::call::Call;
use super::products::with_bias;
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    many(
        &[
            "batch_norm",
            "native_batch_norm",
            "_native_batch_norm_legit",
            "_native_batch_norm_legit_functional",
            "_native_batch_norm_legit_no_training",
            "_batch_norm_no_update",
        ],
        batch_norm,
    ),
    one(&["instance_norm"], |c| {
        let (x, running) = (c.input()?, running_statistics(c)?);
        match running.filter(|_| !c.flag("use_input_stats", true).is_ok_and(|uses| uses)) {
            Some([mean, variance]) => learnt(c, x)?.with_statistics(x, mean, variance),
            None => {
                require(c.flag("use_input_stats", true)?, "it has no running statistics")?;
                per_channel(c, x, |x| standardize(x, &Vec::from_iter(1..x.rank()? - 1), epsilon(c)?))
            }
        }
    }),
    many(&["group_norm", "native_group_norm"], group_norm),
    many(&["layer_norm", "native_layer_norm"], |c| {
        let (x, axes) = (c.input()?, last_axes(c)?);
        let normalized = affine(c, standardize(x, &axes, epsilon(c)?)?)?;
        with_statistics(c, normalized, x, &axes, true)
    }),
    one(&["rms_norm", "_fused_rms_norm"], |c| {
        affine(c, rms_normalize(c.input()?, &last_axes(c)?, c.float("eps", f64::from(f32::EPSILON))?)?)
    }),
    one(&["_weight_norm", "_weight_norm_interface"], |c| {
        let (direction, kept) = (c.term("v")?, c.int("dim", 0)?);
        let others: Vec<usize> = (0..direction.rank()?).filter(|&axis| axis as i64 != kept).collect();
        require(kept >= -1, "its axis counts from the end")?;
        Ok(direction * (c.term("g")? / norm(direction, &others, 2.0, true)?))
    }),
];

fn epsilon(c: &Call) -> Match<f64> {
    c.float("eps", 1e-5)
}

fn affine<'e>(c: &Call<'e>, x: Term<'e>) -> Match<Term<'e>> {
    with_bias(c, c.maybe_term("weight")?.map_or(x, |weight| x * weight))
}

/// Applies `normalize`, and then the weight and the bias, with the channels last.
fn per_channel<'e>(
    c: &Call<'e>,
    x: Term<'e>,
    normalize: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    require(x.rank()? >= 2, "its input has no channels")?;
    Channels::First.apply(x, |x| affine(c, normalize(x)?))
}

fn last_axes(c: &Call) -> Match<Vec<usize>> {
    let rank = c.x()?.rank()?;
    let first = rank.checked_sub(c.sizes("normalized_shape")?.len()).or_miss("its input has too few axes")?;
    Ok((first..rank).collect())
}

/// The `native_` forms also give the mean and one over the deviation.
fn with_statistics<'e>(
    c: &Call<'e>,
    normalized: Term<'e>,
    x: Term<'e>,
    axes: &[usize],
    keeps_axes: bool,
) -> Match<Vec<Term<'e>>> {
    if !c.is_used(1) && !c.is_used(2) {
        return Ok(vec![normalized]);
    }
    let inverse_deviation = (variance(x, axes, 0.0, keeps_axes)? + epsilon(c)?).unary(&tfl::RSQRT);
    Ok(vec![normalized, x.reduce_over(&tfl::MEAN, axes, keeps_axes)?, inverse_deviation])
}

fn running_statistics<'e>(c: &Call<'e>) -> Match<Option<[Term<'e>; 2]>> {
    Ok(c.maybe_term("running_mean")?.zip(c.maybe_term("running_var")?).map(Into::into))
}

fn learnt<'e>(c: &Call<'e>, x: Term<'e>) -> Match<BatchNorm<'e>> {
    require(x.rank()? >= 2, "its input has no channels")?;
    let vector = |name, usual| {
        c.maybe_term(name)?.map_or_else(|| c.e.number(x.dtype, usual).broadcast(&[x.dim(1)?]), Ok)
    };
    Ok(BatchNorm {
        scale: vector("weight", 1.0)?,
        offset: vector("bias", 0.0)?,
        epsilon: epsilon(c)?,
        axis: 1,
        rank: x.rank()?,
    })
}

fn batch_norm<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    let (x, layer) = (c.input()?, learnt(c, c.input()?)?);
    match (running_statistics(c)?, c.flag("training", false)?) {
        (Some([mean, variance]), false) => Ok(vec![layer.with_statistics(x, mean, variance)?]),
        (Some(_), true) => None.or_miss(TRAINING_MODE),
        // A layer that tracks no statistics uses those of the batch in inference too.
        (None, _) => {
            let others: Vec<usize> = (0..layer.rank).filter(|&axis| axis != 1).collect();
            with_statistics(c, layer.with_moments(&moments(x, 1, layer.rank)?)?, x, &others, false)
        }
    }
}

fn group_norm<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    // The shape of the input says all that these do.
    c.ignore(&["N", "C", "HxW"]);
    let (x, groups) = (c.input()?, c.positive(c.either(&["num_groups", "group"]), None)?);
    let normalized = per_channel(c, x, |x| standardize_groups(x, groups, epsilon(c)?))?;
    let (dims, groups) = (x.dims()?, Size::Known(groups));
    let by_group = x.reshape(&[dims[0], groups, dims[1].floor_div(groups) * product(&dims[2..])])?;
    with_statistics(c, normalized, by_group, &[2], false)
}
