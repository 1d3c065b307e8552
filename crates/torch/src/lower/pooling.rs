//! Pools, and the inverse of a max pool.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::general_pool::{Coverage, Divisor, PoolWindow, adaptive_pool};
use litesmith_lower::toolkit::indexing::put_along;
use litesmith_lower::toolkit::pool::Pooling;
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::term::{Term, product};

use super::call::Call;
use super::convolution::{channels_last, slides};
use super::indexing::indices;
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    many(
        &[
            "max_pool1d",
            "max_pool2d",
            "max_pool3d",
            "max_pool1d_with_indices",
            "max_pool2d_with_indices",
            "max_pool3d_with_indices",
        ],
        |c| {
            let window = window(c)?;
            maxima(c, |x| window.max(x), |x| window.coverage(x))
        },
    ),
    many(&["adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d"], |c| {
        let counts = c.dims("output_size")?;
        maxima(
            c,
            |x| adaptive_pool(Pooling::Max, x, &counts),
            |x| Coverage::adaptive(x, &c.ints("output_size")?),
        )
    }),
    one(&["avg_pool1d", "avg_pool2d", "avg_pool3d"], |c| {
        let divisor = match (c.maybe_int("divisor_override")?, c.flag("count_include_pad", true)?) {
            (Some(count), _) => Divisor::Fixed(count),
            (None, true) => Divisor::WithPadding,
            (None, false) => Divisor::WithoutPadding,
        };
        require(c.dtype()?.is_float(), "it averages integers")?;
        channels_last(c.input()?, c.spatial_rank()?, |x| window(c)?.average(x, divisor))
    }),
    one(
        &[
            "adaptive_avg_pool1d",
            "adaptive_avg_pool2d",
            "adaptive_avg_pool3d",
            "_adaptive_avg_pool2d",
            "_adaptive_avg_pool3d",
        ],
        |c| {
            channels_last(c.input()?, c.spatial_rank()?, |x| {
                adaptive_pool(Pooling::Average, x, &c.dims("output_size")?)
            })
        },
    ),
    one(&["max_unpool2d", "max_unpool3d"], unpool),
];

fn window(c: &Call) -> Match<PoolWindow> {
    let sizes = c.per_axis("kernel_size", c.spatial_rank()?, 1)?;
    let strides =
        if c.ints("stride")?.is_empty() { sizes.clone() } else { c.per_axis("stride", sizes.len(), 1)? };
    Ok(PoolWindow { slides: slides(c, &sizes, &strides)?, rounds_up: c.flag("ceil_mode", false)? })
}

/// The maxima and, where the program uses them, their positions.
fn maxima<'e>(
    c: &Call<'e>,
    pool: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
    coverage: impl FnOnce(Term<'e>) -> Match<Coverage>,
) -> Match<Vec<Term<'e>>> {
    let (x, rank) = (c.input()?, c.spatial_rank()?);
    let mut results = vec![channels_last(x, rank, pool)?];
    if c.is_used(1) {
        results.push(channels_last(x, rank, |x| Ok(coverage(x)?.max(x)?[1]))?);
    }
    Ok(results)
}

fn unpool<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    // The output size says all that these do.
    c.ignore(&["stride", "padding"]);
    let (x, dims, spatial) = (c.input()?, c.x()?.dims()?, c.dims("output_size")?);
    let (planes, pooled) = dims
        .split_at_checked(dims.len().wrapping_sub(spatial.len()))
        .or_miss("its input has too few axes")?;
    let rows = |term: Term<'e>| term.reshape(&[product(planes), product(pooled)]);
    let empty = c.e.number(x.dtype, 0.0).broadcast(&[product(planes), product(&spatial)])?;
    put_along(empty, 1, rows(indices(c, "indices")?)?, rows(x)?, Update::Replace)?
        .reshape(&[planes, &spatial].concat())
}
