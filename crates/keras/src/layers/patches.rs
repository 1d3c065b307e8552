//! The windows of a convolution as vectors, and the layers that give each its own weights.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::matmul::matmul;
use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::slicing::windows;
use litesmith_lower::toolkit::term::{Size, Term, product, sizes};
use litesmith_ops::Padding;

use super::activation;
use super::convolution::Kernel;
use super::core::last_size;
use crate::call::Call;

/// For each position of `kernel` on `x`, what lies under it. The channels come last, and vary fastest.
pub fn patches<'e>(x: Term<'e>, kernel: &Kernel) -> Match<Term<'e>> {
    let rank = kernel.size.len() + 2;
    require(x.rank()? == rank, "its input has the wrong rank")?;
    (0..kernel.size.len()).rev().try_fold(x, |mut x, index| {
        let (axis, size) = (index + 1, kernel.size[index]);
        let (step, dilation) = (kernel.window.strides[index], kernel.window.dilations[index]);
        let span = Size::Known((size - 1) * dilation + 1);
        if kernel.window.padding != Padding::Valid {
            require(kernel.window.padding == Padding::Same, "its padding must be `valid` or `same`")?;
            let (len, step) = (x.dim(axis)?, Size::Known(step));
            let last_start = (len - Size::Known(1)).floor_div(step) * step;
            let missing = (last_start + span - len).max(Size::Known(0));
            let (before, mut amounts) = (missing.floor_div(Size::Known(2)), vec![[Size::Known(0); 2]; rank]);
            amounts[axis] = [before, missing - before];
            x = pad(x, &amounts, Border::Constant(x.e.number(x.dtype, 0.0)))?;
        }
        let fits = (x.dim(axis)? - span).known().is_none_or(|spare| spare >= 0);
        require(fits, "its window is larger than its input")?;
        let runs = windows(x, axis, size, step, dilation)?.move_axis(axis + 1, rank - 1)?;
        let dims = runs.dims()?;
        runs.reshape(&[&dims[..rank - 1], &[product(&dims[rank - 1..])]].concat())
    })
}

pub fn locally_connected<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let is_usual = call.get("implementation").int_or(1)? == 1;
    require(is_usual, "litesmith converts it only with `implementation=1`")?;
    let (kernel, filters) = (Kernel::of(call)?, call.get("filters").count()?);
    let is_first = call.channels()? != Channels::Last;
    let sums = call.on_channels_last(call.floats()?, |x| {
        let (channels, patches) = (last_size(x)?, patches(x, &kernel)?);
        let (batch, width) = (patches.dim(0)?, last_size(patches)?);
        let mut shape = (1..=kernel.size.len()).map(|axis| patches.len(axis)).collect::<Match<Vec<_>>>()?;
        let count = shape.iter().try_fold(1, |count: i64, &len| count.checked_mul(len)).or_skip()?;
        let mut weights = call.weight("kernel", &[count, width, filters])?;
        if is_first {
            let by_channel = weights.reshape(&sizes(&[count, channels, width / channels.max(1), filters]))?;
            weights = by_channel.move_axis(1, 2)?.reshape(&weights.dims()?)?;
        }
        let rows = patches.reshape(&[batch, Size::Known(count), Size::Known(width)])?.move_axis(0, 1)?;
        shape.push(filters);
        let sums = matmul(rows, weights)?.move_axis(1, 0)?.reshape(&[vec![batch], sizes(&shape)].concat())?;
        let Some(mut bias) = call.weight_in("", "bias", &shape)? else { return Ok(sums) };
        if is_first {
            // Keras reshapes the bias, and does not transpose it.
            shape.rotate_right(1);
            bias = bias.reshape(&sizes(&shape))?.move_axis(0, shape.len() - 1)?;
        }
        Ok(sums + bias)
    })?;
    activation::apply(call, "activation", sums)
}
