//! Quantized products and convolutions.

use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attrs, Op, OpDef, Place, Value, attrs, rewrites, verify};
use litesmith_ops::Slide;
use litesmith_ops::movement::data;
use litesmith_ops::{Conv, Padding};
use litesmith_stablehlo::attrs::CONV;
use litesmith_stablehlo::meaning::{convolution, dot, inverse};
use litesmith_stablehlo::ops::*;
use litesmith_stablehlo::spot::{Spot, is_layer, is_symmetric, sums_params};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};
use litesmith_tfl::ops as tfl;

use super::{byte_params, params_of, quantized_constant};
use crate::toolkit::window::pads_as_same;

pub(super) const WEIGHTS: &[Rewrite] = rewrites![transpose_quantized_constant: [TRANSPOSE]];
pub(super) const LAYERS: &[Rewrite] = rewrites![
    lower_integer_layer: [DOT, DOT_GENERAL, CONVOLUTION],
    widen_integer_weights: [DOT, DOT_GENERAL, CONVOLUTION],
];

/// Stored integers with their scale.
struct Weights(Tensor, Quantization);

impl Weights {
    fn of(ir: &Rewriter, value: Value) -> Match<Self> {
        let (params, stored) =
            (params_of(ir, value)?, ir.constant(value).or_miss("its weights are not a constant")?);
        params.run_length(stored.shape())?;
        Ok(Self(stored.clone(), params.clone()))
    }

    fn transposed(self, order: &[usize]) -> Match<Self> {
        let Self(stored, mut params) = self;
        if let Granularity::Axis(axis) = &mut params.granularity {
            *axis = inverse(order)[*axis];
        }
        Ok(Self(data::transpose(&stored, order)?, params))
    }

    /// A constant whose type says so if it has no -128, which some kernels rely on.
    fn emit(self, ir: &mut Rewriter) -> Match<Value> {
        let Self(stored, mut params) = self;
        if params.storage() == DType::I8
            && is_symmetric(&params)
            && !stored.values::<i8>()?.contains(&i8::MIN)
        {
            params.min = params.min.max(-127);
        }
        quantized_constant(ir, stored, params)
    }
}

fn transpose_quantized_constant(ir: &mut Rewriter, op: Op) -> Match {
    verify::shapes(ir.op(op))?;
    let Weights(stored, params) =
        Weights::of(ir, ir.operand(op, 0))?.transposed(&ir.op(op).sizes("permutation")?)?;
    let constant = quantized_constant(ir, stored, params)?;
    ir.replace(op, constant)
}

/// A layer on int8, with the bias and the rounding that follow it if it gives 32-bit sums.
struct Layer {
    spot: Spot,
    input: Value,
    /// The op that gives the int8 result.
    last: Op,
    sums: Quantization,
}

fn lower_integer_layer(ir: &mut Rewriter, core: Op) -> Match {
    let [input, weights] = ir.inputs(core)?;
    let operand_params = [byte_params(ir, input)?, params_of(ir, weights)?];
    expect(is_layer(ir, core))?;
    require(
        operand_params[1].bits == 8 && operand_params[1].signed && is_symmetric(operand_params[1]),
        "its weights are not symmetric int8",
    )?;
    let sums =
        sums_params(ir, core, operand_params).or_miss("its scales are not those of its output channels")?;
    let (mut spot, mut last) = (Spot { core, bias: None, activation: None }, core);
    if params_of(ir, ir.result(core))?.bits == 32 {
        spot = Spot::at(ir, core, &|bias| ir.constant(bias).is_some());
        let rounds = |&op: &Op| ir.is(op, &UNIFORM_QUANTIZE);
        last = ir
            .only_user(ir.result(spot.last()))
            .filter(rounds)
            .or_miss("its sums are not just rounded to 8 bits")?;
    }
    byte_params(ir, ir.result(last))?;
    ir.place = Place::Before(last);
    let layer = Layer { spot, input, last, sums };
    let result = match ir.is(core, &CONVOLUTION) {
        true => layer.convolution(ir)?,
        false if ir.shape(weights)?.len() == 2 && ir.constant(weights).is_some() => layer.dense(ir)?,
        false => layer.batch_matmul(ir)?,
    };
    ir.replace(last, result)
}

impl Layer {
    fn dense(&self, ir: &mut Rewriter) -> Match<Value> {
        let (product, rank) = (dot(ir.op(self.spot.core))?, ir.shape(self.input)?.len());
        let is_dense = product.batch[0].is_empty() && rank > 1 && product.contracted[0] == [rank as i64 - 1];
        require(is_dense, "it does not sum over just the input's last axis")?;
        let order = if product.contracted[1] == [0] { [1, 0] } else { [0, 1] };
        let weights = Weights::of(ir, ir.operand(self.spot.core, 1))?.transposed(&order)?;
        let outputs = weights.0.shape()[0];
        let operands = [self.input, weights.emit(ir)?, self.bias(ir, outputs)?];
        self.emit(ir, &tfl::FULLY_CONNECTED, &operands, attrs!["keep_num_dims" => rank > 2])
    }

    fn batch_matmul(&self, ir: &mut Rewriter) -> Match<Value> {
        let (product, operands) = (dot(ir.op(self.spot.core))?, ir.inputs::<2>(self.spot.core)?);
        let count = product.batch[0].len();
        let mut is_summed_first = [false; 2];
        for side in 0..2 {
            let is_stack = ir.shape(operands[side])?.len() == count + 2
                && product.batch[side].iter().copied().eq(0..count as i64)
                && product.contracted[side].len() == 1;
            require(is_stack, "an operand is not a stack of matrices")?;
            is_summed_first[side] = product.contracted[side] == [count as i64];
        }
        require(
            self.spot.bias.is_none() && self.sums.granularity == Granularity::Tensor,
            "the kernel takes one scale and no bias",
        )?;
        self.emit(
            ir,
            &tfl::BATCH_MATMUL,
            &operands,
            attrs!["adj_x" => is_summed_first[0], "adj_y" => !is_summed_first[1]],
        )
    }

    fn convolution(&self, ir: &mut Rewriter) -> Match<Value> {
        let (core, conv) = (self.spot.core, convolution(ir.op(self.spot.core))?);
        let (slides, groups) = (slides(ir, core, &conv)?, ir.op(core).size("feature_group_count")?);
        let kernel = Kernel::of(ir, core, &conv)?;
        require(groups == 1 || kernel.is_depthwise, "its channels are in groups")?;
        let mut attrs = attrs![
            "stride_h" => slides[0].stride as i32,
            "stride_w" => slides[1].stride as i32,
            "dilation_h_factor" => slides[0].dilation as i32,
            "dilation_w_factor" => slides[1].dilation as i32
        ];
        if kernel.is_depthwise {
            attrs.set("depth_multiplier", (kernel.outputs / groups) as i32);
        }
        let def = if kernel.is_depthwise { &tfl::DEPTHWISE_CONV_2D } else { &tfl::CONV_2D };
        let (filter, bias) = (kernel.weights.emit(ir)?, self.bias(ir, kernel.outputs)?);
        let (input, padding) = self.padded(ir, &slides)?;
        self.emit(ir, def, &[input, filter, bias], attrs.with("padding", padding))
    }

    /// The input, and the padding that is left to the kernel.
    fn padded(&self, ir: &mut Rewriter, slides: &[Slide; 2]) -> Match<(Value, &'static str)> {
        if slides.iter().all(|slide| slide.padding == [0, 0]) {
            return Ok((self.input, "VALID"));
        }
        if pads_as_same(slides, &ir.shape(self.input)?[1..]) {
            return Ok((self.input, "SAME"));
        }
        let amounts = [[0; 2], slides[0].padding, slides[1].padding, [0; 2]].concat();
        require(amounts.iter().all(|&amount| amount >= 0), "its padding is negative")?;
        ir.constant_op = &tfl::PSEUDO_CONST;
        let amounts = ir.make_constant(Tensor::from_i64s(DType::I32, &[4, 2], &amounts)?);
        Ok((ir.build(&tfl::PAD, &[self.input, amounts], Attrs::new())?, "VALID"))
    }

    /// A vector on the scale of the sums. Kernels need one, if only of zeros.
    fn bias(&self, ir: &mut Rewriter, outputs: usize) -> Match<Value> {
        let granularity = if self.sums.granularity == Granularity::Tensor {
            Granularity::Tensor
        } else {
            Granularity::Axis(0)
        };
        let params = Quantization { granularity, ..self.sums.clone() };
        let Some(bias) = self.spot.bias else {
            return quantized_constant(ir, Tensor::full(DType::I32, &[outputs], 0.0)?, params);
        };
        let Weights(stored, own) = Weights::of(ir, bias.source)?;
        require(stored.len() == outputs, "its bias is not one number for each channel")?;
        let stored = match stored.dtype() == DType::I32
            && (&own.scales, &own.zero_points) == (&params.scales, &params.zero_points)
        {
            true => stored.reshaped(&[outputs])?,
            false => params.quantize(&own.dequantize(&stored)?.reshaped(&[outputs])?)?,
        };
        quantized_constant(ir, stored, params)
    }

    fn emit(&self, ir: &mut Rewriter, def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Match<Value> {
        let ty = ir.ty(ir.result(self.last));
        ir.build_as(def, operands, attrs, ty)
    }
}

/// How the window of a plain convolution over images moves.
fn slides(ir: &Rewriter, core: Op, conv: &Conv) -> Match<[Slide; 2]> {
    let Padding::Explicit(padding) = &conv.window.padding else { return Err(Miss::OTHER_PATTERN) };
    let is_plain =
        conv.batch_groups == 1 && !conv.reversed.contains(&true) && conv.window.input_dilations == [1, 1];
    require(
        is_plain && conv.input.order.is_sorted() && conv.output.order.is_sorted(),
        "it is not a plain convolution of images",
    )?;
    let taps = ir.shape(ir.operand(core, 1))?;
    Ok([0, 1].map(|axis| Slide {
        size: taps[conv.filter.order[axis + 1]],
        stride: conv.window.strides[axis],
        dilation: conv.window.dilations[axis],
        input_dilation: 1,
        padding: padding[axis],
    }))
}

/// The weights of a convolution over images, in LiteRT's order.
struct Kernel {
    weights: Weights,
    outputs: usize,
    is_depthwise: bool,
}

impl Kernel {
    fn of(ir: &Rewriter, core: Op, conv: &Conv) -> Match<Self> {
        let (weights, &[outputs, height, width, inputs]) =
            (Weights::of(ir, ir.operand(core, 1))?, &conv.filter.order[..])
        else {
            return Err(Miss::OTHER_PATTERN);
        };
        let is_depthwise = weights.0.shape()[inputs] == 1 && ir.op(core).int("feature_group_count")? > 1;
        let order =
            if is_depthwise { [inputs, height, width, outputs] } else { [outputs, height, width, inputs] };
        Ok(Self { outputs: weights.0.shape()[outputs], weights: weights.transposed(&order)?, is_depthwise })
    }
}

/// layer(float x, quantized w)  =>  layer(x, dequantize(w)), with a kernel that needs no transpose afterwards
fn widen_integer_weights(ir: &mut Rewriter, core: Op) -> Match {
    let [input, mut weights] = ir.inputs(core)?;
    params_of(ir, weights)?;
    expect(ir.ty(input).dtype() == Some(DType::F32) && is_layer(ir, core))?;
    let mut attrs = ir.attrs(core).clone();
    if ir.is(core, &CONVOLUTION)
        && let Ok(kernel) = Kernel::of(ir, core, &convolution(ir.op(core))?)
    {
        let mut axes: [Vec<usize>; 9] = CONV.axes(ir.op(core), "dimension_numbers")?;
        let (inputs, outputs) = if kernel.is_depthwise { (0, 3) } else { (3, 0) };
        axes[3..6].clone_from_slice(&[vec![inputs], vec![outputs], vec![1, 2]]);
        attrs.set("dimension_numbers", CONV.of_axes(axes.each_ref().map(Vec::as_slice)));
        weights = kernel.weights.emit(ir)?;
    }
    let ty = ir.ty(weights).with_element(DType::F32);
    let real = ir.build_as(&tfl::DEQUANTIZE, &[weights], Attrs::new(), ty)?;
    let def = ir.def(core);
    ir.replace_with(core, def, &[input, real], attrs)
}
