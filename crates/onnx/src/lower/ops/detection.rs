//! Choosing among boxes, and pooling the features inside them.

use litesmith_ir::Attrs;
use litesmith_lower::toolkit::boxes::{exclusive_limit, set_apart};
use litesmith_lower::toolkit::slicing::{part, select};

use super::prelude::*;

/// Each class of each image costs a few ops.
const MAX_LISTS: i64 = 2048;

pub static OPERATORS: &[Operator] = &[one("NonMaxSuppression", suppress), one("RoiAlign", align_regions)];

/// A row of image, class and box for each box that is kept.
fn suppress<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (mut boxes, scores, e) = (n.x()?, n.term(1)?, n.e);
    let ([_, count, _], [_, _, _]) = (dims_of(boxes)?, dims_of(scores)?);
    let (images, classes) = (scores.len(0)?, scores.len(1)?);
    require(
        (1..=MAX_LISTS).contains(&images.saturating_mul(classes)),
        "it has more than 2,048 lists of scores, or none",
    )?;
    if n.flag("center_point_box", false)? {
        let (centres, halves) = (boxes.slice_axis(2, [0, 2, 1])?, boxes.slice_axis(2, [2, 4, 1])? * 0.5);
        boxes = e.concat(&[centres - halves, centres + halves], 2)?;
    }
    let wanted = if n.has(2) { n.size(2)? } else { Size::Known(0) };
    let most = wanted.min(Size::Known(i32::MAX.into())).min(count).max(Size::Known(0)).term(e);
    let overlap = n.scalar(3)?.unwrap_or(e.number(DType::F32, 0.0));
    // A denormal limit would count as zero, which drops boxes that do not even touch.
    let limit = exclusive_limit(overlap)?.max(f64::from(f32::MIN_POSITIVE));
    let least_score = n.scalar(4)?.unwrap_or(e.number(DType::F32, f64::NEG_INFINITY));
    let mut lists = Vec::new();
    for image in 0..images {
        let own_boxes = set_apart(select(boxes, 0, Size::Known(image))?, Some(overlap.ge(1.0)))?;
        for class in 0..classes {
            let own_scores = select(select(scores, 0, Size::Known(image))?, 0, Size::Known(class))?;
            let operands = [own_boxes, own_scores, most, limit, least_score];
            let &[chosen, kept] = &e.build_all(&tfl::NON_MAX_SUPPRESSION_V4, &operands, Attrs::new())?[..]
            else {
                return None.or_skip();
            };
            let rows = chosen.with_axis(1)? * e.list(&[0, 0, 1]) + e.list(&[image, class, 0]);
            lists.push(part(rows, 0, Size::Known(0), Size::of(kept))?);
        }
    }
    Ok(e.concat(&lists, 0)?.cast(DType::I64))
}

/// Where the bins of all regions are sampled along one axis, each `[regions, bins * samples]`.
struct Samples<'e> {
    /// The two pixels around each point, with their weights. Points that do not count have none.
    taps: [(Term<'e>, Term<'e>); 2],
    /// Whether a point is one of its region's. Smaller regions have fewer.
    counts: Term<'e>,
    /// How many points a bin has room for, and how many it has in each region.
    most: Size<'e>,
    per_bin: Term<'e>,
}

fn samples<'e>(n: &Node<'e>, [start, end]: [Term<'e>; 2], bins: i64, len: Size<'e>) -> Match<Samples<'e>> {
    let usual = if n.opset < 16 { "output_half_pixel" } else { "half_pixel" };
    let (start, extent) = match n.text("coordinate_transformation_mode", usual)? {
        "half_pixel" => (start - 0.5, end - start),
        "output_half_pixel" => (start, (end - start).max(1.0)),
        _ => return n.unsupported("coordinate_transformation_mode"),
    };
    let (e, bin) = (n.e, extent / bins as f64);
    let (per_bin, most) = match n.int("sampling_ratio", 0)? {
        ..=0 => {
            let all = e.concat(&[bin.ceil().flatten()?, e.constant(Tensor::new(&[1], vec![1f32]))], 0)?;
            (bin.ceil(), Size::of(all.reduce(&tfl::REDUCE_MAX, &[0])?.cast(DType::I32)))
        }
        _ => n
            .count("sampling_ratio", None)
            .map(|count| (e.number(DType::F32, count as f64), Size::Known(count)))?,
    };
    let index = e.count(Size::Known(bins) * most, 1, 2)?;
    let (of_bin, in_bin) =
        ((index / most.term(e)).cast(DType::F32), index.floor_mod(most.term(e)).cast(DType::F32));
    let (at, len) =
        (start + (of_bin + (in_bin + 0.5) / per_bin.max(1.0)) * bin, len.term(e).cast(DType::F32));
    let counts = in_bin.lt(per_bin);
    let share = (counts & at.ge(-1.0) & at.le(len)).cast(DType::F32);
    let inside = at.max(0.0).min(len - 1.0);
    let (low, fraction) = (inside.floor(), inside - inside.floor());
    let high = (low + 1.0).min(len - 1.0);
    let taps = [(low.cast(DType::I32), (1.0 - fraction) * share), (high.cast(DType::I32), fraction * share)];
    Ok(Samples { taps, counts, most, per_bin })
}

fn align_regions<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, corners) = (n.x()?, n.term(1)? * n.float("spatial_scale", 1.0)?);
    let ([batch, channels, height, width], [regions, _], [_]) =
        (dims_of(x)?, dims_of(corners)?, dims_of(n.term(2)?)?);
    let side = |first: i64| {
        Ok::<_, litesmith_ir::rewrite::Miss>([
            corners.slice_axis(1, [first, first + 1, 1])?,
            corners.slice_axis(1, [first + 2, first + 3, 1])?,
        ])
    };
    let bins = [n.count("output_height", 1)?, n.count("output_width", 1)?];
    let (rows, columns) = (samples(n, side(1)?, bins[0], height)?, samples(n, side(0)?, bins[1], width)?);
    let takes_max = match n.text("mode", "avg")? {
        "avg" => false,
        "max" => true,
        _ => return n.unsupported("mode"),
    };

    let pixels = x.move_axis(1, 3)?.reshape(&[batch * height * width, channels])?;
    let first_rows = n.term(2)?.cast(DType::I32).with_axis(1)? * height.term(n.e);
    let mut terms = Vec::new();
    for (row, row_weight) in rows.taps {
        for (column, column_weight) in columns.taps {
            let positions = ((first_rows + row) * width.term(n.e)).with_axis(2)? + column.with_axis(1)?;
            let weights = row_weight.with_axis(2)? * column_weight.with_axis(1)?;
            terms.push(pixels.gather(0, positions, 0)? * weights.with_axis(3)?);
        }
    }
    // The standard takes the greatest of the weighted pixels, not of the interpolated points.
    let mut points = terms.into_iter().reduce(|a, b| if takes_max { a.max(b) } else { a + b }).or_skip()?;
    if takes_max {
        let counts = rows.counts.with_axis(2)? & columns.counts.with_axis(1)?;
        points = points.when(counts.with_axis(3)?, f64::NEG_INFINITY);
    }
    let [bin_rows, bin_columns] = bins.map(Size::Known);
    let by_bin = points.reshape(&[regions * bin_rows, rows.most, bin_columns, columns.most, channels])?;
    let reduced = by_bin.reduce(if takes_max { &tfl::REDUCE_MAX } else { &tfl::SUM }, &[1, 3])?;
    let reduced = reduced.reshape(&[regions, bin_rows, bin_columns, channels])?;
    let count = (rows.per_bin * columns.per_bin).max(1.0);
    let pooled = match takes_max {
        true => reduced.when(reduced.gt(f64::NEG_INFINITY), 0.0),
        false => reduced / if count.rank()? == 0 { count } else { count.spread(&[0, 1], 4)? },
    };
    pooled.move_axis(3, 1)
}
