//! 3-D convolutions as 2-D ones, which LiteRT has integer kernels for.
//!
//! The planes under a window become the channels of one image, so each result is still a single sum.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};
use litesmith_ir::{Attrs, Op, OpDef, Pass, rewrites};
use litesmith_ops::{Padding, Window};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::conv::zeros;
use crate::toolkit::patches::Patches;
use crate::toolkit::term::{Emitter, Size, Term, sizes};

pub static FLATTEN_VOLUMES: Pass = Pass::rewriting(
    "Turn 3-D convolutions into 2-D ones, which can be quantized",
    &[rewrites![convolve_stacked_planes: [tfl::CONV_3D, tfl::CONV_3D_TRANSPOSE]]],
);

fn convolve_stacked_planes(ir: &mut Rewriter, op: Op) -> Match {
    expect(!litesmith_tfl::is_as_in_version_1(ir))?;
    let is_transposed = ir.is(op, &tfl::CONV_3D_TRANSPOSE);
    let e = Emitter::new(ir, op);
    let result = if is_transposed { transposed_convolution(&e)? } else { convolution(&e)? };
    e.replace_op(vec![result])
}

fn operand<'e>(e: &'e Emitter<'e>, index: usize) -> Match<Term<'e>> {
    e.term(e.read(|op| op.operands().get(index).copied()).or_skip()?)
}

/// The last operand of both ops.
fn bias<'e>(e: &'e Emitter<'e>, index: usize, outputs: i64) -> Match<Term<'e>> {
    if e.read(|op| op.has_operand(index)) { operand(e, index) } else { zeros(e, Size::Known(outputs)) }
}

/// The op's attributes that `def` has too.
fn plane_attrs(e: &Emitter, def: &OpDef) -> Attrs {
    let mut attrs = e.read(|op| op.module.attrs(op.id).clone());
    attrs.retain(|name, _| def.attr(name).is_some() || name.contains('.'));
    attrs
}

/// An image for each position of a window of `taps` planes, with those planes side by side in its channels.
fn stacked_planes<'e>(volumes: Term<'e>, taps: i64, window: &Window) -> Match<(Term<'e>, Size<'e>)> {
    let [batch, depth, height, width, channels] = volumes.dims()?.try_into().ok().or_skip()?;
    let planes = volumes.reshape(&[batch, depth, height * width * channels])?;
    let patches = Patches::new(&planes.dims()?, &[taps], window)?;
    let (images, taps) = (batch * patches.positions(), Size::Known(taps));
    let by_plane = patches.gather(planes, 0.0)?.reshape(&[images, taps, height * width, channels])?;
    Ok((
        by_plane.transpose(&[0, 2, 1, 3])?.reshape(&[images, height, width, taps * channels])?,
        patches.positions(),
    ))
}

fn convolution<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (input, filter, window) = (operand(e, 0)?, operand(e, 1)?, e.read(tfl::window)?);
    let &[taps, rows, columns, inputs, outputs] = filter.static_shape()? else { return None.or_skip() };
    let along_depth =
        Window { strides: window.strides[..1].into(), dilations: window.dilations[..1].into(), ..window };
    let (images, depth) = stacked_planes(input, taps, &along_depth)?;
    let filter =
        filter.transpose(&[4, 1, 2, 0, 3])?.reshape(&sizes(&[outputs, rows, columns, taps * inputs]))?;
    let planes =
        e.build(&tfl::CONV_2D, &[images, filter, bias(e, 2, outputs)?], plane_attrs(e, &tfl::CONV_2D))?;
    planes.reshape(&[&[input.dim(0)?, depth], &planes.dims()?[1..]].concat())
}

/// Along the depth, it is a plain convolution of planes that are spaced out, by the reversed filter.
fn transposed_convolution<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (filter, input, window) = (operand(e, 1)?, operand(e, 2)?, e.read(tfl::window)?);
    expect(window.dilations.iter().all(|&dilation| dilation == 1))?;
    let &[taps, rows, columns, outputs, inputs] = filter.static_shape()? else { return None.or_skip() };
    let dims = operand(e, 0)?.entries(e.result_shape()?)?;
    let (zero, none, stride) = (e.number(DType::F32, 0.0), [Size::Known(0); 2], window.strides[0]);

    let [batch, depth, height, width, _] = input.dims()?.try_into().ok().or_skip()?;
    let planes = input.reshape(&[batch, depth, height * width * Size::Known(inputs)])?;
    let spaced = planes.pad(&[[0; 3], [0, 0, stride - 1], [0; 3]], zero)?;
    let overhang = (spaced.dim(1)? + Size::Known(taps - 1) - dims[1]).max(Size::Known(0));
    let cut =
        if window.padding == Padding::Same { overhang.floor_div(Size::Known(2)) } else { Size::Known(0) };
    let margins = [Size::Known(taps - 1) - cut, dims[1] + cut - spaced.dim(1)?];
    let padded = spaced.surround(&[none, margins, none], zero)?;
    let volumes = padded.reshape(&[batch, padded.dim(1)?, height, width, Size::Known(inputs)])?;
    let (images, _) = stacked_planes(volumes, taps, &Window::default())?;

    let filter = filter.reverse(&[0])?.transpose(&[3, 1, 2, 0, 4])?;
    let filter = filter.reshape(&sizes(&[outputs, rows, columns, taps * inputs]))?;
    let shape = e.vector(&[dims[0] * dims[1], dims[2], dims[3], dims[4]])?;
    let operands = [shape, filter, images, bias(e, 3, outputs)?];
    e.build(&tfl::TRANSPOSE_CONV, &operands, plane_attrs(e, &tfl::TRANSPOSE_CONV))?.reshape(&dims)
}
