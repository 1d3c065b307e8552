//! New tensors, and copies in another type.

use std::f64::consts::TAU;

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{Attrs, Meaning, OpDef, Type};
use litesmith_lower::toolkit::slicing::diagonal_offsets;
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_ops::Cast;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::call::Call;
use super::table::{Row, one};

/// Up to this length, a sequence is computed now, in float64 as PyTorch does.
const MAX_STORED_LEN: i64 = 1 << 16;

pub static ROWS: &[Row] = &[
    one(
        &[
            "alias",
            "clone",
            "contiguous",
            "detach",
            "lift_fresh",
            "positive",
            "requires_grad",
            "resolve_conj",
            "resolve_neg",
        ],
        |c| c.x(),
    ),
    one(&["to", "_to_copy", "type_as"], convert),
    one(&["copy"], |c| c.term_as("src", c.x()?.dtype)?.broadcast(&c.x()?.dims()?)),
    // Any value will do for what is not initialized.
    one(
        &[
            "zeros",
            "new_zeros",
            "zeros_like",
            "zero",
            "empty",
            "new_empty",
            "empty_like",
            "empty_strided",
            "empty_permuted",
        ],
        |c| {
            c.ignore(&["stride", "physical_layout"]);
            c.e.number(c.e.result_dtype()?, 0.0).broadcast(&new_dims(c)?)
        },
    ),
    one(&["ones", "new_ones", "ones_like"], |c| {
        c.e.number(c.e.result_dtype()?, 1.0).broadcast(&new_dims(c)?)
    }),
    one(&["full", "new_full", "full_like", "fill"], |c| {
        c.term_as(c.either(&["fill_value", "value"]), c.e.result_dtype()?)?.broadcast(&new_dims(c)?)
    }),
    one(&["scalar_tensor"], |c| c.term("s")),
    one(&["arange"], arange),
    one(&["linspace"], linspace),
    one(&["logspace"], |c| {
        let exponents = linspace(c)?;
        Ok(c.e.number(exponents.dtype, c.float("base", 10.0)?).pow(exponents))
    }),
    one(&["eye"], |c| {
        let rows = c.size("n")?;
        Ok(diagonal_offsets(c.e, rows, c.maybe_size("m")?.unwrap_or(rows))?.eq(0))
    }),
    one(&["one_hot"], |c| {
        let (x, classes) =
            (c.term_as("self", DType::I32)?, c.maybe_size("num_classes")?.unwrap_or(Size::Known(-1)));
        let largest = || x.flatten()?.reduce(&tfl::REDUCE_MAX, &[0]);
        let classes = if classes.is(-1) { Size::of(largest()? + 1) } else { classes };
        Ok(x.with_axis(x.rank()?)?.eq(c.e.count(classes, 0, 1)?))
    }),
    one(&["hann_window"], |c| cosine_window(c, &[0.5, -0.5])),
    one(&["hamming_window"], |c| cosine_window(c, &[c.float("alpha", 0.54)?, -c.float("beta", 0.46)?])),
    one(&["blackman_window"], |c| cosine_window(c, &[0.42, -0.5, 0.08])),
    one(&["rand", "rand_like"], |c| random(c, &tfl::RANDOM_UNIFORM)),
    one(&["randn", "randn_like"], |c| random(c, &tfl::RANDOM_STANDARD_NORMAL)),
];

/// The sizes that are given, or else those of the first argument.
fn new_dims<'e>(c: &Call<'e>) -> Match<Vec<Size<'e>>> {
    let like = c.maybe_tensor("self")?;
    if c.has("size") { c.dims("size") } else { like.or_skip()?.dims() }
}

fn convert<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    c.ignore(&["other"]);
    let (x, to) = (c.x()?, c.e.result_dtype()?);
    // Later ops may need the constant: LiteRT has no kernels for the float64 that tables are often computed in.
    match x.data().filter(|data| {
        to != x.dtype && (to.size() <= 2 * x.dtype.size() || data.len() as i64 <= MAX_STORED_LEN)
    }) {
        Some(data) => {
            Ok(c.e.constant(Tensor::deferred(to, data.shape(), vec![data.clone()], move |sources| {
                let mut cast = Cast { to }
                    .eval(sources)
                    .map_err(|error| litesmith_tensor::Error(error.message().into()))?;
                Ok(cast.swap_remove(0))
            })))
        }
        None => c.term_as("self", to),
    }
}

fn arange<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (dtype, step) = (c.dtype()?, c.float("step", 1.0)?);
    require(step != 0.0, "its step is zero")?;
    let start = if c.has("start") { c.known("start") } else { Some(0.0) };
    if let (Some(start), Some(end)) = (start, c.known("end")) {
        let len = (((end - start) / step).ceil() as i64).max(0);
        require(start.abs().max(end.abs()) < 2f64.powi(53), "its bounds are too large")?;
        if len <= MAX_STORED_LEN {
            let values: Vec<f64> = (0..len).map(|index| start + index as f64 * step).collect();
            return Ok(c.e.constant(Tensor::from_f64s(dtype, &[values.len()], &values)));
        }
    }
    let is_whole = step.fract() == 0.0 && c.promoted(&["end", c.either(&["start", "end"])])? == DType::I64;
    let fits = |name| c.known(name).is_none_or(|bound| bound.abs() <= i32::MAX.into());
    let counted = if !is_whole {
        DType::F32
    } else if fits("start") && fits("end") {
        DType::I32
    } else {
        DType::I64
    };
    let start = if c.has("start") { c.term_as("start", counted)? } else { c.e.number(counted, 0.0) };
    let bounds = [start, c.term_as("end", counted)?, c.e.number(counted, step)];
    if is_whole {
        return c.e.build(&tfl::RANGE, &bounds, Attrs::new());
    }
    // The kernel adds its step up, and the rounding errors with it.
    let len = Size::of(((bounds[1] - start) / step).ceil().cast(DType::I32));
    Ok(c.e.count(len, 0, 1)?.cast(DType::F32) * step + start)
}

/// Its second half counts from the end, which is then exact.
fn linspace<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let dtype = if c.known("start").and(c.known("end")).is_some()
        && c.known("steps").is_some_and(|steps| steps <= 1024.0)
    {
        DType::F64
    } else {
        DType::F32
    };
    let (start, end) = (c.term_as("start", dtype)?, c.term_as("end", dtype)?);
    let steps = c.size("steps")?;
    let (positions, last) = (c.e.count(steps, 0, 1)?, (steps - Size::Known(1)).term(c.e));
    let step = (end - start) / last.max(1).cast(dtype);
    let (from_start, from_end) =
        (start + positions.cast(dtype) * step, end - (last - positions).cast(dtype) * step);
    Ok(from_start.when((positions * 2).le(last), from_end))
}

/// The sum of cosines with these weights, for 0, 1, … periods over the window.
fn cosine_window<'e>(c: &Call<'e>, weights: &[f64]) -> Match<Term<'e>> {
    let len = c.int("window_length", None)?;
    require((0..=MAX_STORED_LEN).contains(&len), "its window is too long")?;
    let period = (len - i64::from(!c.flag("periodic", true)?)) as f64;
    let value = |index: i64| {
        let waves = (0..)
            .zip(weights)
            .map(|(periods, weight)| weight * (TAU * f64::from(periods) * index as f64 / period).cos());
        if len == 1 { 1.0 } else { waves.sum() }
    };
    Ok(c.e.constant(Tensor::from_f64s(c.dtype()?, &[len as usize], &(0..len).map(value).collect::<Vec<_>>())))
}

fn random<'e>(c: &Call<'e>, def: &'static OpDef) -> Match<Term<'e>> {
    let dims = new_dims(c)?;
    let shape: Vec<i64> = dims.iter().map(|size| size.declared()).collect();
    c.e.build_as(def, &[c.e.vector(&dims)?], Attrs::new(), Type::tensor(DType::F32, &shape))
}
