//! Layers whose weights are integers while their activations are rounded anew in each call, or not at all.
//!
//! Each becomes a float layer with the weights that the integers stand for, which take no memory until they are read.
//! The module notes their width, and the dynamic mode of that width is then the default.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};
use litesmith_ir::{Attr, Attrs, Module, Op, Value};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};

use crate::dialect::{OPSET, WEIGHT_BITS, op_def, operator_of};
use crate::file::unpacked;

pub fn restore_weights(module: &mut Module) {
    let mut widths = Vec::new();
    for op in module.all_ops() {
        let ir = &mut Rewriter::before(module, op);
        let restored = match operator_of(ir.def(op)) {
            Some("Mul") => ir
                .inputs(op)
                .and_then(|[a, b]| scaled_sums(ir, op, a, b).or_else(|_| scaled_sums(ir, op, b, a))),
            Some("com.microsoft.DynamicQuantizeMatMul") => dynamic_product(ir, op),
            Some("com.microsoft.MatMulIntegerToFloat") => product_to_float(ir, op),
            Some("com.microsoft.MatMulNBits") => block_product(ir, op),
            _ => continue,
        };
        widths.extend(restored.ok());
    }
    let Some(&bits) = widths.iter().min() else { return };
    module.set_attr(module.root(), WEIGHT_BITS, i64::from(bits));
    for op in module.all_ops() {
        // One that is left is lowered as it is.
        let _ = table(&mut Rewriter::before(module, op), op);
    }
    module.erase_dead_ops(module.root());
}

fn producer(ir: &Rewriter, value: Value, operator: &str) -> Match<Op> {
    ir.defining_op(value).filter(|&op| operator_of(ir.def(op)) == Some(operator)).or_skip()
}

fn optional(ir: &Rewriter, op: Op, index: usize) -> Option<Value> {
    ir.op(op).has_operand(index).then(|| ir.operand(op, index))
}

/// The floats, and their scale, that `DynamicQuantizeLinear` makes `integers` and `zero_point` of.
fn before_rounding(ir: &Rewriter, integers: Value, zero_point: Option<Value>) -> Match<[Value; 2]> {
    let op = producer(ir, integers, "DynamicQuantizeLinear")?;
    let (&[x], &[own_integers, scale, own_zero_point]) = (ir.operands(op), ir.results(op)) else {
        return None.or_skip();
    };
    expect(integers == own_integers && zero_point == Some(own_zero_point))?;
    Ok([x, scale])
}

/// The real numbers for constant integers that have one scale, or one for each index of `axis`.
fn real_weights(
    ir: &mut Rewriter,
    stored: Value,
    scales: Value,
    zero_points: Option<Value>,
    axis: usize,
) -> Match<Value> {
    let (stored, scales) = (ir.tensor(stored)?, ir.tensor(scales)?.to_f64s()?);
    expect(matches!(stored.dtype(), DType::I8 | DType::U8))?;
    let mut zero_points = zero_points.map_or(Ok(vec![0]), |zero_points| ir.ints(zero_points))?;
    if let [only] = zero_points[..] {
        zero_points.resize(scales.len(), only);
    }
    expect(
        zero_points.len() == scales.len()
            && (scales.len() == 1 || stored.shape().get(axis) == Some(&scales.len())),
    )?;
    let granularity = if scales.len() == 1 { Granularity::Tensor } else { Granularity::Axis(axis) };
    let whole_range = Quantization::per_tensor(8, stored.dtype() == DType::I8, 1.0, 0);
    let parameters = Quantization { granularity, scales, zero_points, ..whole_range };
    let real = Tensor::deferred(DType::F32, stored.shape(), vec![stored.clone()], move |stored| {
        parameters.dequantize(&stored[0])
    })?;
    Ok(ir.make_constant(real))
}

/// Puts a chain of nodes in the place of `op`. Each takes the result of the one before, and its own other inputs.
fn replace(ir: &mut Rewriter, op: Op, x: Value, chain: Vec<(&str, Value, Attrs)>) -> Match {
    let (&[result], opset) = (ir.results(op), ir.op(op).int(OPSET)?) else { return None.or_skip() };
    let ty = ir.ty(result);
    let last = chain.into_iter().fold(x, |x, (operator, other, attrs)| {
        let new = ir.add_op(op_def(operator), &[x, other], &[ty], attrs.with(OPSET, opset));
        ir.result(new)
    });
    ir.replace_op(op, &[last]);
    Ok(())
}

fn dense(ir: &mut Rewriter, op: Op, x: Value, weights: Value, bias: Option<Value>) -> Match {
    let steps = [Some(("MatMul", weights, Attrs::new())), bias.map(|bias| ("Add", bias, Attrs::new()))];
    replace(ir, op, x, steps.into_iter().flatten().collect())
}

/// Cast(MatMulInteger(round(x), w)) * (scale of x * scale of w)  =>  MatMul(x, real w), and so for ConvInteger
fn scaled_sums(ir: &mut Rewriter, op: Op, sums: Value, scale: Value) -> Match<u32> {
    let [sums] = ir.inputs(producer(ir, sums, "Cast")?)?;
    let (layer, operator, axis) = match producer(ir, sums, "MatMulInteger") {
        Ok(layer) => (layer, "MatMul", 1),
        Err(_) => (producer(ir, sums, "ConvInteger")?, "Conv", 0),
    };
    let [integers, stored] = ir.inputs(layer)?;
    let [x, input_scale] = before_rounding(ir, integers, optional(ir, layer, 2))?;
    let scales = ir.either_order(producer(ir, scale, "Mul")?, |a, b| expect(a == input_scale).map(|()| b))?;
    let is_matrix = operator == "MatMul" && ir.shape(stored)?.len() == 2 && ir.shape(scales)?.len() <= 1;
    expect(is_matrix || ir.tensor(scales)?.len() == 1)?;
    let weights = real_weights(ir, stored, scales, optional(ir, layer, 3), axis)?;
    ir.naming = litesmith_ir::rewrite::Naming::After(layer);
    let attrs = ir.attrs(layer).clone();
    replace(ir, op, x, vec![(operator, weights, attrs)]).map(|()| 8)
}

fn dynamic_product(ir: &mut Rewriter, op: Op) -> Match<u32> {
    let [x, stored, scales] = ir.inputs(op)?;
    expect(ir.shape(stored)?.len() == 2)?;
    let weights = real_weights(ir, stored, scales, optional(ir, op, 3), 1)?;
    dense(ir, op, x, weights, optional(ir, op, 4)).map(|()| 8)
}

fn product_to_float(ir: &mut Rewriter, op: Op) -> Match<u32> {
    let [integers, stored, input_scale, scales] = ir.inputs(op)?;
    let [x, own_scale] = before_rounding(ir, integers, optional(ir, op, 4))?;
    expect(own_scale == input_scale && ir.shape(stored)?.len() == 2)?;
    let weights = real_weights(ir, stored, scales, optional(ir, op, 5), 1)?;
    dense(ir, op, x, weights, optional(ir, op, 6)).map(|()| 8)
}

/// Each row of the weights is cut into blocks, the last padded, with a scale and a zero point for each.
fn block_product(ir: &mut Rewriter, op: Op) -> Match<u32> {
    let (node, [x, packed, scales]) = (ir.op(op), ir.inputs(op)?);
    let [depth, rows, block] = [node.size("K")?, node.size("N")?, node.size("block_size")?];
    let bits = node.attr("bits").and_then(Attr::as_int).unwrap_or(4);
    let is_plain =
        node.attr("weight_prepacked").and_then(Attr::as_int).unwrap_or(0) == 0 && !node.has_operand(4);
    expect(is_plain && matches!(bits, 2 | 4 | 8) && block > 0 && block % 4 == 0 && depth > 0 && rows > 0)?;
    let (bits, packed, scales) = (bits as u32, ir.tensor(packed)?, ir.tensor(scales)?);
    let (blocks, per_byte) = (depth.div_ceil(block), 8 / bits as usize);
    expect(packed.dtype() == DType::U8 && rows.checked_mul(blocks) == Some(scales.len()))?;
    expect(scales.len().checked_mul(block / per_byte) == Some(packed.len()))?;
    let given = optional(ir, op, 3).map(|zero_points| ir.tensor(zero_points)).transpose()?;
    let zero_points = match &given {
        None => Tensor::full(DType::F32, &[rows, blocks], f64::from(1 << (bits - 1)))?,
        Some(packed) if packed.dtype() == DType::U8 => {
            expect(packed.len() == rows * blocks.div_ceil(per_byte))?;
            unpacked(packed.clone(), bits, DType::U8, &[rows, blocks.next_multiple_of(per_byte)])?
        }
        Some(plain) => plain.reshaped(&[rows, blocks])?,
    };
    let sources = vec![unpacked(packed, bits, DType::U8, &[rows, blocks * block])?, scales, zero_points];
    let real = Tensor::deferred(DType::F32, &[depth, rows], sources, move |sources| {
        let (levels, scales, zero_points) =
            (sources[0].blob()?, sources[1].to_f64s()?, sources[2].to_f64s()?);
        let zero_points_in_row = zero_points.len() / rows;
        Tensor::build(&[depth, rows], |real: &mut [f32]| {
            for (index, weight) in real.iter_mut().enumerate() {
                let (column, row) = (index / rows, index % rows);
                let level = f64::from(levels[row * blocks * block + column]);
                let steps = level - zero_points[row * zero_points_in_row + column / block];
                *weight = (steps * scales[row * blocks + column / block]) as f32;
            }
        })
    })?;
    let weights = ir.make_constant(real);
    dense(ir, op, x, weights, optional(ir, op, 5))?;
    // LiteRT's blocks have no zero point, and rounding to four bits a second time would double the noise.
    Ok(if bits <= 4 && given.is_none() { 4 } else { 8 })
}

/// DequantizeLinear(Gather(table))  =>  Gather(real table)
fn table(ir: &mut Rewriter, op: Op) -> Match {
    expect(operator_of(ir.def(op)) == Some("DequantizeLinear"))?;
    let [rows, scale] = ir.inputs(op)?;
    let lookup = producer(ir, rows, "Gather")?;
    let [stored, indices] = ir.inputs(lookup)?;
    expect(ir.tensor(scale)?.len() == 1)?;
    let (real, attrs) = (real_weights(ir, stored, scale, optional(ir, op, 2), 0)?, ir.attrs(lookup).clone());
    replace(ir, op, real, vec![("Gather", indices, attrs)])
}
