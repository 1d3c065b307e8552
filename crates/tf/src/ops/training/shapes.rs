//! The gradients of broadcasting, slicing, joining and padding.

use litesmith_ir::Dim;

use crate::ops::MASKS;
use crate::ops::prelude::*;

rows! {
    BROADCAST_GRADIENT_ARGS = tf!(BroadcastGradientArgs(s0, s1) -> r0: T | int32, r1: T | int32).meaning(|_| is(BroadcastAxes));
    CONCAT_OFFSET = tf!(ConcatOffset(concat_dim, shape[]) -> offset[N]: shape_type | int32).formula(|f| expand(f, offsets));
    STRIDED_SLICE_GRAD = tf!(StridedSliceGrad(shape, begin, end, strides, dy) -> output: T).attrs(MASKS)
        .flow(shaped_by::<0, 4>);
    MIRROR_PAD_GRAD = tf!(MirrorPadGrad(input, paddings) -> output: T)
        .attrs(&[attr("mode", AttrKind::Enum(&["REFLECT", "SYMMETRIC"]))])
        .flow(|_, _, inputs| Ok(vec![unpadded(&inputs[0], &inputs[1])]));
}

/// `(shape, shape)`: for each, the axes along which a gradient of the broadcast shape is summed to get it back.
struct BroadcastAxes;

impl Meaning for BroadcastAxes {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(inputs[0].dtype, [Dim::Unknown]); 2])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let shapes = [inputs[0].to_i64s()?, inputs[1].to_i64s()?];
        let rank = BroadcastArgs.eval(inputs)?[0].len();
        let summed = |shape: &Vec<i64>| {
            let is_single =
                |&axis: &usize| (axis + shape.len()).checked_sub(rank).is_none_or(|own| shape[own] == 1);
            let axes = (0..rank).filter(|_| shapes[0] != shapes[1]).filter(is_single);
            let axes: Vec<i64> = axes.map(|axis| axis as i64).collect();
            Ok(Tensor::from_i64s(inputs[0].dtype(), &[axes.len()], &axes)?)
        };
        shapes.iter().map(summed).collect()
    }
}

/// Where each part of a concatenation starts.
fn offsets<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let ([axis, first], shapes) = (g.operands()?, g.all_operands().split_off(1));
    let rank = first.size();
    let is_joined = rank.count().eq(axis.floor_mod(rank)).cast(first.dtype());
    let mut start = is_joined * 0.0;
    let advance = |shape: Expr<'g>| {
        let own = start;
        start = start + shape * is_joined;
        own
    };
    Ok(shapes.into_iter().map(advance).collect())
}

fn unpadded(padded: &Fact, amounts: &Fact) -> Fact {
    let amounts = amounts.elements();
    let amount =
        |index: usize| amounts.as_ref().and_then(|all| all.get(index).copied()).unwrap_or(Dim::Unknown);
    let inner = |(axis, &size): (usize, &Dim)| size - amount(2 * axis) - amount(2 * axis + 1);
    Fact::shaped(padded.dtype, padded.dims().map(|dims| dims.iter().enumerate().map(inner).collect()))
}
