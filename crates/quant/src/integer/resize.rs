//! Bilinear resizing in integers. LiteRT's kernel rounds the step between pixels to 1/1024, so at a factor
//! such as 3 it samples further from the right place with each pixel.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Module, Op, OpRef, Type, Value, attrs};
use litesmith_ops::Resize;
use litesmith_tensor::{Quantization, Tensor};
use litesmith_tfl::ops::{BATCH_MATMUL, resize};
use litesmith_tfl::passes::support::{replace_reshaped, reshape};

use crate::pairs::{self, params_before};

/// In pixels. Where neighbours are unrelated, these cost about as much as a layer's rounding does.
const HARMLESS_DRIFT_IN_8_BITS: f32 = 1.0 / 64.0;
const HARMLESS_DRIFT_IN_16_BITS: f32 = 1.0 / 256.0;
/// The most weights in the matrix for one axis.
const LARGEST_MATRIX: usize = 1 << 22;

/// The old and the new size of one axis.
#[derive(Clone, Copy)]
struct Axis {
    from: usize,
    to: usize,
}

/// The height and the width, if they are known.
fn axes(op: OpRef) -> Option<[Axis; 2]> {
    let (input, output) = (op.operand_type(0).shape()?, op.result_type(0).ok()?.shape()?);
    let size = |shape: &[i64], axis: usize| usize::try_from(*shape.get(axis)?).ok().filter(|&size| size > 0);
    let axis = |axis: usize| Some(Axis { from: size(input, axis)?, to: size(output, axis)? });
    Some([axis(1)?, axis(2)?])
}

impl Axis {
    fn drifts(self, resize: Resize, params: &Quantization) -> bool {
        let Self { from, to } = self;
        let harmless = if params.bits > 8 { HARMLESS_DRIFT_IN_16_BITS } else { HARMLESS_DRIFT_IN_8_BITS };
        let within = |at: f32| at.clamp(0.0, (from - 1) as f32);
        let is_off = |position: usize| {
            let actual = resize.fixed_point_source(position, from, to);
            let reads_past_the_end = actual >= from as f32;
            reads_past_the_end
                || (within(actual) - within(resize.source(position, from, to))).abs() > harmless
        };
        params.signed && (0..to).rev().any(is_off)
    }

    fn fits_in_matrix(self) -> bool {
        self.from.saturating_mul(self.to) <= LARGEST_MATRIX
    }

    /// A constant `[to, from]` whose rows hold the weights of two neighbours, and sum to exactly 1.
    fn matrix(self, ir: &mut Rewriter, resize: Resize, bits: u32) -> Match<Value> {
        let Self { from, to } = self;
        let one = Quantization::full_range(bits, true).1;
        let mut weights = vec![0; to * from];
        for (position, row) in weights.chunks_mut(from).enumerate() {
            let between = Resize::between(resize.source(position, from, to), from);
            let high = (between.fraction * one as f32).round() as i64;
            row[between.high] += high;
            row[between.low] += one - high;
        }
        let params = Quantization::per_tensor(bits, true, 1.0 / one as f64, 0);
        let stored = Tensor::from_i64s(params.storage(), &[to, from], &weights)?;
        Ok(pairs::quantized_constant(ir, Type::static_tensor(Type::quantized(params), &[to, from]), stored)?)
    }
}

/// Whether the kernel is right for a marked resize, or else, if integers are preferred, whether products can be.
pub(super) fn can_use_integers(module: &Module, op: Op, prefers_integers: bool) -> bool {
    let (op, params) = (module.op(op), params_before(module, module.operand(op, 0)));
    let (Some(axes), Some(params), Ok(resize)) = (axes(op), params, resize(op)) else {
        return prefers_integers;
    };
    let has_products = prefers_integers && axes.iter().all(|axis| axis.fits_in_matrix());
    has_products || !axes.iter().any(|axis| axis.drifts(resize, params))
}

/// resize_bilinear(x)  =>  a product with a matrix of weights along the height, and one along the width
pub(super) fn resize_by_products(ir: &mut Rewriter, op: Op) -> Match {
    let (input, resize) = (ir.operand(op, 0), resize(ir.op(op))?);
    let (ty, [height, width]) = (ir.ty(input), axes(ir.op(op)).or_skip()?);
    let params = ty.quantization().or_skip()?;
    require(height.drifts(resize, params) || width.drifts(resize, params), "the kernel is right")?;
    require(height.fits_in_matrix() && width.fits_in_matrix(), "the matrices would be too large")?;
    let &[batch, _, _, channels] = ir.shape(input)? else { return expect(false) };
    require(channels > 0, "the number of channels is not known")?;
    let [old_height, old_width, new_height, new_width] =
        [height.from, width.from, height.to, width.to].map(|size| size as i64);

    let rows = reshape(ir, input, &[batch, old_height, old_width * channels])?;
    let operands = [height.matrix(ir, resize, params.bits)?, rows];
    let taller_type = ty.with_shape(&[batch, new_height, old_width * channels]);
    let taller = ir.build_as(&BATCH_MATMUL, &operands, attrs![], taller_type)?;

    let columns = reshape(ir, taller, &[batch, new_height, old_width, channels])?;
    let operands = [width.matrix(ir, resize, params.bits)?, columns];
    let wider_type = ty.with_shape(&[batch, new_height, new_width, channels]);
    let wider = ir.build_as(&BATCH_MATMUL, &operands, attrs![], wider_type)?;
    replace_reshaped(ir, op, wider)
}
