//! Stored weights as constants.

use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{Type, Value, attrs};
use litesmith_kernels::blocks::BLOCK;
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};
use litesmith_tfl::ops as tfl;

use crate::weights::{Format, Rounded, Stored};

pub(super) fn constant(ir: &mut Rewriter, stored: &Stored) -> Match<Value> {
    match stored {
        Stored::Float(values) => Ok(ir.make_constant(values.clone())),
        Stored::Rounded(rounded) if rounded.format == Format::Int8 => by_rows(ir, rounded),
        Stored::Rounded(rounded) => by_blocks(ir, rounded),
    }
}

fn by_rows(ir: &mut Rewriter, Rounded { format, shape, integers, scales }: &Rounded) -> Match<Value> {
    let scales = Tensor::from_blob(DType::F32, &shape[..1], scales.clone())?.to_f64s()?;
    let [min, max] = format.levels().map(|level| level as i64);
    let (granularity, zero_points) = (Granularity::Axis(0), vec![0; scales.len()]);
    let parameters = Quantization { bits: 8, signed: true, min, max, granularity, scales, zero_points };
    let ty = Type::static_tensor(Type::quantized(parameters), shape);
    let integers = Tensor::from_blob(DType::I8, shape, integers.clone())?;
    let op = ir.add_op(&tfl::PSEUDO_QCONST, &[], &[ty], attrs!["qtype" => ty, "value" => integers]);
    Ok(ir.result(op))
}

fn by_blocks(ir: &mut Rewriter, Rounded { shape, integers, scales, .. }: &Rounded) -> Match<Value> {
    let [rows, columns] = *shape;
    let packed = Tensor::from_blob(DType::U8, &[rows, columns / 2], integers.clone())?;
    let scales = Tensor::from_blob(DType::F16, &[rows, columns / BLOCK], scales.clone())?;
    Ok(tfl::packed_constant(ir, packed, scales, BLOCK))
}
