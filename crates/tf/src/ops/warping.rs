//! Projective transforms of images, which rotate, shift, zoom and shear them.

use litesmith_ir::rewrite::{Match, OrMiss};

use super::prelude::*;

const SAMPLING: &[AttrSpec] = &[attr("interpolation", AttrKind::Str), text("fill_mode", "CONSTANT")];

rows! {
    PROJECTIVE_TRANSFORM_V2 = tf!(ImageProjectiveTransformV2(images, transforms, output_shape) -> transformed_images: dtype)
        .attrs(SAMPLING).formula(|f| expand(f, transform));
    PROJECTIVE_TRANSFORM_V3 = tf!(ImageProjectiveTransformV3(images, transforms, output_shape, fill_value) -> transformed_images: dtype)
        .attrs(SAMPLING).formula(|f| expand(f, transform));
}

/// Where a coordinate `at` outside an axis of `len` pixels reads, by the op's fill mode.
fn brought_inside<'g>(at: Expr<'g>, len: Expr<'g>) -> Match<Expr<'g>> {
    let last = len - 1.0;
    let moved = match at.g.read(|op| op.str("fill_mode").map(str::to_owned))?.as_str() {
        // Further out, all is filler too, and the coordinate might not fit an integer.
        "CONSTANT" => return Ok(at.max(-2.0).min(len + 1.0)),
        "NEAREST" => at,
        "REFLECT" => {
            let period = len * 2.0;
            let within = at - (at / period).floor() * period;
            within.when(within.lt(len), period - within - 1.0)
        }
        // TensorFlow counts the turns in lengths of one pixel less.
        "WRAP" => {
            let turns = (at.abs() / last.max(1.0)).floor();
            (at + len * (turns + 1.0)).when(at.lt(0.0), at.unless(at.gt(last), at - len * turns))
        }
        _ => return None.or_miss("its fill mode is unknown"),
    };
    Ok(moved.max(0.0).min(last))
}

fn transform<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [images, transforms, size] = g.operands()?;
    let given_filler = g.all_operands().get(3).map(|filler| filler.cast(images.dtype()).cast(DType::F32));
    let filler = given_filler.unwrap_or_else(|| g.number(DType::F32, 0.0));
    let [height, width] = [1, 2].map(|axis| images.dim(axis).cast(DType::F32));

    // All of these broadcast to [images, rows, columns].
    let (columns, rows) =
        (size.at(1).count().cast(DType::F32), size.at(0).count().cast(DType::F32).with_axis(1));
    let entry = |index| transforms.column(index).reshape_to(&[-1, 1, 1]);
    let linear = |first| entry(first) * columns + entry(first + 1) * rows;
    let depth = linear(6) + 1.0;
    let is_finite = depth.ne(0.0);
    let project =
        |first, len| brought_inside((linear(first) + entry(first + 2)) / depth.when(is_finite, 1.0), len);
    let (x, y) = (project(0, width)?, project(3, height)?);

    // The first row of the table is the filler.
    let channels = images.dim(3);
    let pixels = images.cast(DType::F32).reshape(g.pack(&[g.int(-1), channels], 0));
    let table = g.concat(&[filler.broadcast(g.pack(&[g.int(1), channels], 0)), pixels], 0);
    let first_pixels =
        (images.dim(0).count() * (images.dim(1) * images.dim(2)) + 1.0).reshape_to(&[-1, 1, 1]);
    let pixel = |y: Expr<'g>, x: Expr<'g>| {
        let is_inside = is_finite & y.ge(0.0) & y.lt(height) & x.ge(0.0) & x.lt(width);
        let places = first_pixels + (y.cast(DType::I32) * images.dim(2) + x.cast(DType::I32));
        table.take(places.when(is_inside, 0.0))
    };
    let between = |at: Expr<'g>, read: &dyn Fn(Expr<'g>) -> Expr<'g>| {
        let (below, above) = (at.floor(), at.floor() + 1.0);
        read(below) * (above - at).with_axis(3) + read(above) * (at - below).with_axis(3)
    };
    let nearest = |at: Expr<'g>| at.sign() * (at.abs() + 0.5).floor();
    let warped = match g.read(|op| op.str("interpolation").map(str::to_owned))?.as_str() {
        "NEAREST" => pixel(nearest(y), nearest(x)),
        "BILINEAR" => between(y, &|row| between(x, &|column| pixel(row, column))),
        _ => return None.or_miss("its interpolation is unknown"),
    };
    Ok(vec![warped.cast(images.dtype())])
}
