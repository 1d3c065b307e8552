//! Repeating the pixels of an image, which frameworks spell with tiles or gathers.

use crate::passes::broadcasts::repeated;
use crate::passes::support::*;

pub static REWRITES: &[Rewrite] = rewrites![recognize_upsampling: [RESHAPE, GATHER]];

const HEIGHT: usize = 1;
const WIDTH: usize = 2;

/// An image that is `source` with each pixel repeated along one axis.
struct Repeat {
    source: Value,
    axis: usize,
}

impl Repeat {
    fn of(ir: &Rewriter, image: Value) -> Match<Self> {
        let op = ir.defining_op(image).or_skip()?;
        let shape = ir.shape(image)?;
        expect(shape.len() == 4 && is_static(&shape[1..]) && !shape.contains(&0))?;
        if ir.is(op, &GATHER) { Self::gathered(ir, op, shape) } else { Self::tiled(ir, image, shape) }
    }

    /// gather(x, [0, 0, 1, 1, …])
    fn gathered(ir: &Rewriter, gather: Op, shape: &[i64]) -> Match<Self> {
        let [source, indices] = ir.inputs(gather)?;
        let GatherOp { axis, batch_dims, .. } = ir.view(gather)?;
        let axis = axis_index(axis, shape.len()).or_skip()?;
        expect(ir.shape(source)?.len() == shape.len() && batch_dims == 0)?;
        let size = ir.shape(source)?[axis];
        expect(size > 0 && shape[axis] % size == 0 && ir.shape(indices)? == [shape[axis]])?;
        let wanted = (0..shape[axis]).map(|index| index / (shape[axis] / size));
        expect(ir.ints(indices)?.into_iter().eq(wanted)).map(|()| Self { source, axis })
    }

    /// reshape(tile(reshape(x))), where the first reshape may have been merged with an earlier one.
    fn tiled(ir: &Rewriter, image: Value, shape: &[i64]) -> Match<Self> {
        let [wide] = operands_of(ir, image, &RESHAPE)?;
        let narrow = repeated(ir, wide)?;
        let (from, to) = (ir.shape(narrow)?, ir.shape(wide)?);
        expect(from.len() == 5 && to.len() == 5)?;
        let is_repeated = |&axis: &usize| {
            let joined = [&to[..axis], &[to[axis].saturating_mul(to[axis + 1])], &to[axis + 2..]].concat();
            from == [&to[..=axis], &[1], &to[axis + 2..]].concat() && joined == shape && is_static(&to[1..])
        };
        used_once(ir, wide)?;
        Ok(Self { source: narrow, axis: [HEIGHT, WIDTH].into_iter().find(is_repeated).or_skip()? })
    }

    /// The source as an image, and how often each pixel is repeated.
    fn image(&self, ir: &mut Rewriter, repeated: &[i64]) -> Match<(Value, i64)> {
        let mut shape = repeated.to_vec();
        shape[self.axis] = ir.shape(self.source)?[self.axis];
        Ok((reshape_source(ir, self.source, &shape)?, repeated[self.axis] / shape[self.axis]))
    }
}

/// Repeats along the height or the width become one `resize_nearest_neighbor`, which copies once.
fn recognize_upsampling(ir: &mut Rewriter, op: Op) -> Match {
    let (repeat, target) = (Repeat::of(ir, ir.result(op))?, ir.shape(ir.result(op))?);
    expect([HEIGHT, WIDTH].contains(&repeat.axis) && is_float(ir, repeat.source))?;
    let (mut image, times) = repeat.image(ir, target)?;
    // The kernel scales positions in float32, which is exact for these.
    require(times > 1 && times.count_ones() == 1, "the factor is not a power of two")?;
    if let Ok([earlier]) = operands_of(ir, image, &RESIZE_NEAREST_NEIGHBOR) {
        let resize = ir.op(ir.producer(image, &RESIZE_NEAREST_NEIGHBOR)?);
        let is_plain =
            resize.view::<ResizeOp>().is_some_and(|own| !own.align_corners && !own.half_pixel_centers);
        if is_plain && ir.shape(earlier)?.get(repeat.axis) == ir.shape(image)?.get(repeat.axis) {
            image = earlier;
        }
    }
    let size = ir.make_i32s(&target[HEIGHT..=WIDTH])?;
    ir.replace_with(op, &RESIZE_NEAREST_NEIGHBOR, &[image, size], attrs![])
}
