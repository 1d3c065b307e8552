//! Products, convolutions and lookups on stored integers.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attrs, Module, Op, Result, Value, attrs, verify};
use litesmith_ops::Padding;
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};

use super::conversion::{dequantize, quantize, shift};
use super::{Unpacker, expressed};
use crate::attrs::{ints, sizes};
use crate::builder::{add, apply, apply_along, convert, spread};
use crate::meaning::{Gather, convolution, dot};
use crate::ops::*;
use crate::spot::{Channels, is_symmetric, sums_params};

impl Unpacker<'_> {
    /// Returns whether both operands have scales that let their products be summed as integers.
    pub(super) fn integer_layer(&mut self, op: Op) -> Result<bool> {
        let [input, weights] = [0, 1].map(|index| self.module.operand(op, index));
        let bytes = |value| self.params(value).filter(|params| params.bits <= 8);
        let Some(operand_params) = bytes(input).zip(bytes(weights)).map(<[_; 2]>::from) else {
            return Ok(false);
        };
        let Some(exact) = sums_params(self.module, op, operand_params) else { return Ok(false) };
        let result = self.module.result(op);
        let (wanted, real) =
            (self.params(result), self.declared.get(&result).map(|&element| expressed(element)));
        let ir = &mut self.before(op);
        let mut value = match channel_totals(ir, op, operand_params)? {
            Some((totals, axis)) => sums_of_bytes(ir, op, operand_params[0].zero_points[0], &totals, axis)?,
            None => sums_of_differences(ir, op, operand_params)?,
        };
        if wanted != Some(&exact) {
            let element = real.unwrap_or(ir.ty(result).element());
            value = dequantize(ir, value, &exact, element)?;
            value = wanted.map_or(Ok(value), |params| quantize(ir, value, params))?;
        }
        self.replace(op, value);
        Ok(true)
    }

    /// gather(dequantize(table))  =>  gather(table) * gather(scales). Returns whether each row has one scale.
    pub(super) fn gather_stored_rows(&mut self, op: Op) -> Result<bool> {
        let Some(&table) = self.tables.get(&self.module.operand(op, 0)) else { return Ok(false) };
        let (indices, ty) = (self.module.operand(op, 1), self.module.ty(self.module.result(op)));
        let Some((params, shape)) =
            self.params(table).zip(ty.shape()).filter(|_| verify::shapes(self.module.op(op)).is_ok())
        else {
            return Ok(false);
        };
        let Gather(indexing) = Gather::of(self.module.op(op))?;
        let has_rows = |axis| {
            is_symmetric(params)
                && indexing.batch_axes.is_empty()
                && indexing.collapsed == [axis]
                && indexing.indexed == [axis]
        };
        let axis = match params.granularity {
            Granularity::Tensor => None,
            Granularity::Axis(axis) if has_rows(axis) && ty.dtype() == Some(DType::F32) => Some(axis),
            _ => return Ok(false),
        };
        let (attrs, ir) = (self.module.attrs(op).clone(), &mut self.before(op));
        let stored = add(ir, &GATHER, &[table, indices], attrs.clone(), ty.with_element(params.storage()));
        let Some(axis) = axis else {
            let real = dequantize(ir, stored, params, ty.element())?;
            self.replace(op, real);
            return Ok(true);
        };
        let (ones, mut shape) = (vec![1; ir.ty(table).rank().unwrap_or(0)], shape.to_vec());
        let mut column = ones.clone();
        column[axis] = params.scales.len();
        indexing.window_axes.iter().for_each(|&own| shape[own] = 1);
        let scales = ir.make_constant(Tensor::from_f64s(DType::F32, &column, &params.scales)?);
        let scales = add(
            ir,
            &GATHER,
            &[scales, indices],
            attrs.with("slice_sizes", sizes(&ones)),
            ty.with_shape(&shape),
        );
        let levels = convert(ir, stored, DType::F32);
        let scales = spread(ir, scales, &Vec::from_iter(0..shape.len()), levels);
        let real = apply(ir, &MULTIPLY, &[levels, scales]);
        self.replace(op, real);
        Ok(true)
    }
}

/// The sum of each output channel's weights and the result's axis for them, if that is all that the zero points add.
fn channel_totals(
    module: &Module,
    op: Op,
    [input, weights]: [&Quantization; 2],
) -> Result<Option<(Vec<i64>, usize)>> {
    let (view, is_plain) = (module.op(op), is_symmetric(weights) && input.storage() == weights.storage());
    let Some((data, channels)) = view.constant_operand(1).zip(Channels::of(module, op)).filter(|_| is_plain)
    else {
        return Ok(None);
    };
    if data.is_empty() || !module.is(op, &CONVOLUTION) && dot(view)?.contracted[1].len() + 1 != data.rank() {
        return Ok(None);
    }
    let (run, mut totals) =
        (data.shape()[channels.of_weights + 1..].iter().product(), vec![0; channels.count]);
    for (index, levels) in data.to_i64s()?.chunks(run).enumerate() {
        totals[index % channels.count] += levels.iter().sum::<i64>();
    }
    Ok(Some((totals, channels.of_result)))
}

/// sum((x - zero) * w)  =>  sum(x * w) - zero * sum(w), which keeps both operands in 8 bits
fn sums_of_bytes(ir: &mut Rewriter, op: Op, zero: i64, totals: &[i64], axis: usize) -> Result<Value> {
    let (mut input, weights, mut attrs) = (ir.operand(op, 0), ir.operand(op, 1), ir.attrs(op).clone());
    if zero == 0 {
        return Ok(sums(ir, op, [input, weights], attrs));
    }
    if ir.is(op, &CONVOLUTION) {
        input = padded(ir, op, zero)?;
        attrs.retain(|name, _| !matches!(name, "padding" | "lhs_dilation"));
    }
    let (sums, offsets) =
        (sums(ir, op, [input, weights], attrs), totals.iter().map(|total| (zero * total) as i32));
    Ok(apply_along(ir, &SUBTRACT, sums, Tensor::vector(offsets.collect()), &[axis]))
}

/// A convolution pads with the integer 0, but the real zero is stored as `zero`.
fn padded(ir: &mut Rewriter, op: Op, zero: i64) -> Result<Value> {
    let (conv, input) = (convolution(ir.op(op))?, ir.operand(op, 0));
    let (Padding::Explicit(amounts), ty) = (&conv.window.padding, ir.ty(input)) else { return Ok(input) };
    let mut shape = ty.shape().unwrap_or_default().to_vec();
    let [mut low, mut high, mut gaps] = [(); 3].map(|()| vec![0; shape.len()]);
    for ((&axis, amounts), distance) in
        conv.input.order[1..].iter().zip(amounts).zip(&conv.window.input_dilations)
    {
        (low[axis], high[axis], gaps[axis]) = (amounts[0], amounts[1], distance - 1);
        if shape[axis] >= 0 {
            shape[axis] += low[axis] + high[axis] + gaps[axis] * (shape[axis] - 1).max(0);
        }
    }
    if low.iter().chain(&high).chain(&gaps).all(|&amount| amount == 0) {
        return Ok(input);
    }
    let filler = ir.make_constant(Tensor::from_i64s(ty.dtype().unwrap_or(DType::I8), &[], &[zero])?);
    let attrs = attrs!["edge_padding_low" => ints(low), "edge_padding_high" => ints(high), "interior_padding" => ints(gaps)];
    Ok(add(ir, &PAD, &[input, filler], attrs, ty.with_shape(&shape)))
}

fn sums_of_differences(ir: &mut Rewriter, op: Op, operand_params: [&Quantization; 2]) -> Result<Value> {
    let mut operands = [0, 1].map(|index| ir.operand(op, index));
    if !operand_params.into_iter().all(is_symmetric)
        || operand_params[0].storage() != operand_params[1].storage()
    {
        for (operand, params) in operands.iter_mut().zip(operand_params) {
            let wide = convert(ir, *operand, DType::I32);
            *operand = shift(ir, &SUBTRACT, wide, params)?;
        }
    }
    let attrs = ir.attrs(op).clone();
    Ok(sums(ir, op, operands, attrs))
}

/// The op on other operands, with 32-bit results.
fn sums(ir: &mut Rewriter, op: Op, operands: [Value; 2], mut attrs: Attrs) -> Value {
    attrs.remove("algorithm");
    let (def, ty) = (ir.def(op), ir.ty(ir.result(op)).with_element(DType::I32));
    add(ir, def, &operands, attrs, ty)
}
