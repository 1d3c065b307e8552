//! Ops that move elements, in terms of others that do.

use litesmith_ops::movement::data;
use litesmith_tfl::ops::limits::micro::MAX_PARTS;

use super::axes::axis_by_axis;
use super::build::*;

pub static REWRITES: &[Rewrite] = rewrites![
    use_reshape: [SQUEEZE, EXPAND_DIMS],
    pack_by_joining: [PACK],
    join_in_groups: [CONCATENATION],
    split_by_slicing: [SPLIT, SPLIT_V, UNPACK],
    resolve_slice_masks: [STRIDED_SLICE],
    tile_by_joining: [TILE],
    tile_by_broadcasting: [TILE],
    broadcast_by_tiling: [BROADCAST_TO],
    fill_by_broadcasting: [FILL, ZEROS_LIKE],
    move_by_gathering: [REVERSE_V2, MIRROR_PAD, RESIZE_NEAREST_NEIGHBOR, STRIDED_SLICE],
    use_gather: [GATHER_ND, EMBEDDING_LOOKUP],
    gather_by_slicing: [GATHER],
    shuffle_depth: [SPACE_TO_DEPTH, DEPTH_TO_SPACE],
    shuffle_batch: [SPACE_TO_BATCH_ND, BATCH_TO_SPACE_ND],
    update_by_joining: [DYNAMIC_UPDATE_SLICE],
    use_select_v2: [SELECT],
];

/// More slices would cost more in ops than they save.
const MAX_SLICES: usize = 128;

fn use_reshape(ir: &mut Rewriter, op: Op) -> Match {
    let input = ir.operand(op, 0);
    replace_reshaped(ir, op, input)
}

fn pack_by_joining(ir: &mut Rewriter, op: Op) -> Match {
    let shape = fixed_shape(ir, ir.result(op))?;
    let axis = axis_attr(ir, op, shape.len())?;
    let part = with_size(shape, axis, 1);
    let parts = ir.operands(op).to_vec().into_iter().map(|value| reshape(ir, value, &part));
    let parts = parts.collect::<Match<Vec<_>>>()?;
    let joined = concatenate(ir, &parts, axis)?;
    ir.replace(op, joined)
}

fn join_in_groups(ir: &mut Rewriter, op: Op) -> Match {
    let mut parts = ir.operands(op).to_vec();
    expect(parts.len() > MAX_PARTS && activation_of(ir, op) == Fused::None)?;
    let axis = axis_attr(ir, op, ir.shape(ir.result(op))?.len())?;
    while parts.len() > 1 {
        parts = parts.chunks(MAX_PARTS).map(|group| concatenate(ir, group, axis)).collect::<Match<_>>()?;
    }
    ir.replace(op, parts[0])
}

fn split_by_slicing(ir: &mut Rewriter, op: Op) -> Match {
    let (def, operands) = (ir.def(op), ir.operands(op));
    let input = operands[usize::from(def == &SPLIT)];
    let rank = ir.shape(input)?.len();
    let axis = match def == &UNPACK {
        true => axis_attr(ir, op, rank)?,
        false => *named_axes(ir, operands[if def == &SPLIT { 0 } else { 2 }], rank)?.first().or_skip()?,
    };
    let (mut start, mut parts) = (0, Vec::new());
    for result in ir.results(op).to_vec() {
        let shape = fixed_shape(ir, result)?;
        let len = if def == &UNPACK { 1 } else { *shape.get(axis).or_skip()? };
        let part = slice_axis(ir, input, axis, [start, 1, len])?;
        parts.push(reshape(ir, part, shape)?);
        start += len;
    }
    ir.replace_all(op, &parts)
}

/// A slice with plain bounds for each axis, and a reshape for the axes that come and go.
fn resolve_slice_masks(ir: &mut Rewriter, op: Op) -> Match {
    let (input, spans) = (ir.operand(op, 0), spans_of(ir, op)?);
    let part = slice(ir, input, &spans)?;
    replace_reshaped(ir, op, part)
}

/// Replaces a tile by `repeat` for each axis, which gets the number of copies.
fn tile_with(ir: &mut Rewriter, op: Op, repeat: fn(&mut Rewriter, Value, i64) -> Match<Value>) -> Match {
    let (multiples, sizes) = (ir.ints(ir.view::<TileOp>(op)?.multiples)?, fixed_shape(ir, ir.result(op))?);
    expect(multiples.len() == sizes.len())?;
    axis_by_axis(ir, op, sizes, |ir, image, axis| repeat(ir, image, multiples[axis]))
}

fn tile_by_joining(ir: &mut Rewriter, op: Op) -> Match {
    tile_with(ir, op, |ir, image, copies| {
        require(copies <= MAX_PARTS as i64, "there are too many copies to join")?;
        concatenate(ir, &vec![image; copies as usize], MIDDLE)
    })
}

fn tile_by_broadcasting(ir: &mut Rewriter, op: Op) -> Match {
    tile_with(ir, op, |ir, image, copies| {
        let (before, part) = ir.shape(image)?.split_at(MIDDLE);
        let rows = reshape(ir, image, &[count(before), 1, count(part)])?;
        broadcast_to(ir, rows, &[count(before), copies, count(part)])
    })
}

fn broadcast_by_tiling(ir: &mut Rewriter, op: Op) -> Match {
    let (input, shape) = (ir.operand(op, 0), fixed_shape(ir, ir.result(op))?);
    let small = with_rank(fixed_shape(ir, input)?, shape.len());
    let multiples: Vec<_> = shape.iter().zip(&small).map(|(large, small)| large / small).collect();
    let aligned = reshape(ir, input, &small)?;
    let tiled = tile(ir, aligned, &multiples)?;
    ir.replace(op, tiled)
}

fn fill_by_broadcasting(ir: &mut Rewriter, op: Op) -> Match {
    expect(!ir.starts_state(op))?;
    let (result, shape) = (ir.result(op), fixed_shape(ir, ir.result(op))?);
    let element = ir.operands(op).get(1).copied();
    let full = match element {
        Some(element) => broadcast_to(ir, element, shape)?,
        None => filled(ir, result, shape, 0.0)?,
    };
    ir.replace(op, full)
}

/// For an op that treats each axis by itself. Run on the positions along an axis, it shows where each goes.
fn move_by_gathering(ir: &mut Rewriter, op: Op) -> Match {
    const MAX_ELEMENTS: i64 = 1 << 24;
    let mut value = ir.operand(op, 0);
    let (shape, result) = (fixed_shape(ir, value)?, fixed_shape(ir, ir.result(op))?);
    let lens = match ir.is(op, &STRIDED_SLICE) {
        true => spans_of(ir, op)?.iter().map(|&[.., len]| len).collect(),
        false => result.to_vec(),
    };
    require(count(shape).max(count(result)) <= MAX_ELEMENTS, "its tensors are too large")?;
    expect(lens.len() == shape.len())?;
    let parameters = ir.operands(op)[1..].iter().map(|&own| ir.tensor(own)).collect::<Match<Vec<_>>>()?;
    for (axis, &size) in shape.iter().enumerate() {
        let line = sizes(&with_size(&vec![1; shape.len()], axis, size))?;
        let positions = Tensor::from_i64s(DType::F32, &line, &Vec::from_iter(0..size))?;
        let inputs = [&[data::broadcast(&positions, &sizes(shape)?)?], &parameters[..]].concat();
        let moved = ir.op(op).meaning()?.eval(&inputs)?.swap_remove(0).to_f64s()?;
        let along = moved.iter().step_by(count(&lens[axis + 1..]) as usize).take(lens[axis] as usize);
        let indices: Vec<_> = along.map(|&position| position as i64).collect();
        if !indices.iter().copied().eq(0..size) {
            let indices = ir.make_i32s(&indices)?;
            value = gather(ir, value, axis, indices)?;
        }
    }
    replace_reshaped(ir, op, value)
}

/// Whole rows of a table, or elements at constant places, are a gather along one axis.
fn use_gather(ir: &mut Rewriter, op: Op) -> Match {
    let [first, second] = ir.inputs(op)?;
    let (table, places) = if ir.is(op, &GATHER_ND) { (first, second) } else { (second, first) };
    let (shape, of_places) = (fixed_shape(ir, table)?, fixed_shape(ir, places)?);
    let depth = if ir.is(op, &GATHER_ND) { *of_places.last().or_skip()? as usize } else { 1 };
    let (indexed, rest) = shape.split_at_checked(depth).or_skip()?;
    let indices = if depth == 1 {
        reshape(ir, places, &[count(of_places)])?
    } else {
        let flat = |place: &[i64]| {
            place
                .iter()
                .zip(indexed)
                .fold(0, |flat: i64, (&at, &size)| flat.saturating_mul(size).saturating_add(at))
        };
        let flat: Vec<_> = ir.ints(places)?.chunks(depth).map(flat).collect();
        ir.make_i32s(&flat)?
    };
    let rows = reshape(ir, table, &[&[count(indexed)], rest].concat())?;
    let gathered = gather(ir, rows, 0, indices)?;
    replace_reshaped(ir, op, gathered)
}

/// Each run of neighbours among constant indices is a slice.
fn gather_by_slicing(ir: &mut Rewriter, op: Op) -> Match {
    let [table, indices] = ir.inputs(op)?;
    expect(ir.view::<GatherOp>(op)?.batch_dims == 0)?;
    let (indices, shape) = (ir.ints(indices)?, fixed_shape(ir, table)?);
    let axis = axis_attr(ir, op, shape.len())?;
    expect(!indices.is_empty() && indices.iter().all(|index| (0..shape[axis]).contains(index)))?;
    let runs: Vec<_> = indices.chunk_by(|a, b| a + 1 == *b).collect();
    require(runs.len() <= MAX_SLICES, "it would take too many slices")?;
    let parts = runs.iter().map(|run| slice_axis(ir, table, axis, [run[0], 1, run.len() as i64]));
    let parts = parts.collect::<Match<Vec<_>>>()?;
    let joined = concatenate(ir, &parts, axis)?;
    replace_reshaped(ir, op, joined)
}

/// Both directions swap a block's rows with the columns of blocks.
fn shuffle_depth(ir: &mut Rewriter, op: Op) -> Match {
    let BlockOp { input, block_size: block } = ir.view(op)?;
    let &[batch, height, width, depth] = fixed_shape(ir, input)? else { return Err(Miss::OTHER_PATTERN) };
    let shape = match ir.is(op, &SPACE_TO_DEPTH) {
        true => [batch * height / block, block, width / block, block * depth],
        false => [batch * height, width, block, depth / block],
    };
    let moved = shuffle(ir, input, &shape, &[0, 2, 1, 3])?;
    replace_reshaped(ir, op, moved)
}

fn shuffle_batch(ir: &mut Rewriter, op: Op) -> Match {
    let [input, block, margins] = ir.inputs(op)?;
    let (block, margins, to_batch) = (ir.ints(block)?, ir.ints(margins)?, ir.is(op, &SPACE_TO_BATCH_ND));
    let (shape, result, spatial) = (fixed_shape(ir, input)?, fixed_shape(ir, ir.result(op))?, block.len());
    expect(shape.len() == spatial + 2 && result.len() == shape.len() && margins.len() == 2 * spatial)?;
    let (whole, blocked) = if to_batch { (shape, result) } else { (result, shape) };
    let margins = [&[[0; 2]], margins.as_chunks::<2>().0, &[[0; 2]]].concat();
    // The image with each spatial axis as blocks and places in a block, and the order that puts the places first.
    let in_blocks = blocked[1..].iter().zip(&block).flat_map(|(&blocks, &size)| [blocks, size]);
    let split: Vec<_> = [whole[0]].into_iter().chain(in_blocks).chain([whole[spatial + 1]]).collect();
    let order: Vec<_> =
        (1..=spatial).map(|axis| 2 * axis).chain([0]).chain((1..split.len()).step_by(2)).collect();
    if to_batch {
        let padded = pad(ir, input, &margins)?;
        let moved = shuffle(ir, padded, &split, &order)?;
        return replace_reshaped(ir, op, moved);
    }
    let moved = shuffle(ir, input, &permuted(&split, &order), &inverse(&order))?;
    let uncropped: Vec<_> =
        whole.iter().zip(&margins).map(|(size, [before, after])| size + before + after).collect();
    let spans: Vec<_> = whole.iter().zip(&margins).map(|(&size, &[before, _])| [before, 1, size]).collect();
    let image = reshape(ir, moved, &uncropped)?;
    let cropped = slice(ir, image, &spans)?;
    ir.replace(op, cropped)
}

/// An update at a constant place along one axis goes between what lies before and behind it.
fn update_by_joining(ir: &mut Rewriter, op: Op) -> Match {
    let [base, update, starts] = ir.inputs(op)?;
    let (shape, patch, starts) = (fixed_shape(ir, base)?, fixed_shape(ir, update)?, ir.ints(starts)?);
    expect(patch.len() == shape.len() && starts.len() == shape.len())?;
    let axis = (0..shape.len()).find(|&axis| patch[axis] < shape[axis]).or_skip()?;
    require(with_size(shape, axis, patch[axis]) == patch, "it updates a part of several axes")?;
    let start = starts[axis].clamp(0, shape[axis] - patch[axis]);
    let end = start + patch[axis];
    let [before, behind] = [[0, 1, start], [end, 1, shape[axis] - end]]
        .map(|span| (span[2] > 0).then(|| slice_axis(ir, base, axis, span)).transpose());
    let parts: Vec<_> = [before?, Some(update), behind?].into_iter().flatten().collect();
    let joined = concatenate(ir, &parts, axis)?;
    ir.replace(op, joined)
}

/// A condition that picks rows gets axes of size 1 behind it.
fn use_select_v2(ir: &mut Rewriter, op: Op) -> Match {
    let [condition, chosen, other] = ir.inputs(op)?;
    let mut shape = ir.shape(condition)?.to_vec();
    shape.resize(ir.shape(chosen)?.len(), 1);
    let condition = reshape(ir, condition, &shape)?;
    ir.replace_with(op, &SELECT_V2, &[condition, chosen, other], attrs![])
}
