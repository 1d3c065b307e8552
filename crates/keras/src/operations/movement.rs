//! Operations that reshape, index, join, split, pad or repeat.

use litesmith_ir::rewrite::{Match, Miss, OrMiss, require};
use litesmith_lower::toolkit::indexing::{from_start, take_along};
use litesmith_lower::toolkit::padding::{self, Border};
use litesmith_lower::toolkit::slicing::{self, Span};
use litesmith_lower::toolkit::term::{Size, Term, sizes};
use litesmith_ops::movement::data::{checked_permutation, other_axes};
use litesmith_tfl::ops as tfl;

use super::arithmetic::pair;
use super::promoted;
use super::reductions::along_or_flat;
use crate::call::{Call, KerasTensor, Outputs, Setting, axis_of};
use crate::item::Item;
use crate::layers::Definition::{self, General, Plain};
use crate::layers::reshaping::{completed, repeat};

/// The most results of one operation.
const MAX_PARTS: i64 = 4096;

pub(super) fn definition(class: &str) -> Option<Definition> {
    Some(Plain(match class {
        "GetItem" => get_item,
        "Reshape" => reshape,
        "Ravel" => |call| call.first().term()?.flatten(),
        "ExpandDims" => expand_dims,
        "Squeeze" => squeeze,
        "Transpose" => transpose,
        "Swapaxes" => swap_axes,
        "Moveaxis" => move_axes,
        "Flip" => |call| call.first().term().and_then(|x| x.reverse(&call.get("axis").axes(x.rank()?)?)),
        "Flipud" => |call| call.first().term().and_then(|x| x.reverse(&[axis_of(0, x.rank()?)?])),
        "Fliplr" => |call| call.first().term().and_then(|x| x.reverse(&[axis_of(1, x.rank()?)?])),
        "Rot90" => rotate,
        "Slice" => block,
        "Roll" => roll,
        "Hstack" => |call| {
            let parts = parts(call)?;
            call.e.concat(&parts, axis_of(i64::from(parts[0].rank()? > 1), parts[0].rank()?)?)
        },
        "Append" => |call| {
            let [a, b] = pair(call)?;
            match call.get("axis").optional(Setting::int)? {
                Some(axis) => call.e.concat(&[a, b], axis_of(axis, a.rank()?)?),
                None => call.e.concat(&[a.flatten()?, b.flatten()?], 0),
            }
        },
        "Concatenate" => |call| {
            let parts = parts(call)?;
            call.e.concat(&parts, call.get("axis").axis_or(0, parts[0].rank()?)?)
        },
        "Stack" => stack,
        "Split" => return Some(General(split)),
        "Unstack" => return Some(General(unstack)),
        "Tile" => tile,
        "Repeat" => {
            |call| along_or_flat(call).and_then(|(x, axis)| repeat(x, axis, call.get("repeats").count()?))
        }
        "BroadcastTo" => |call| call.first().term()?.broadcast(&call.get("shape").sizes()?),
        "Pad" => pad,
        "Take" => take,
        "TakeAlongAxis" => |call| {
            let ((x, axis), indices) = (along_or_flat(call)?, call.argument(1, &["indices"]).term()?);
            let same_size = |(index, (own, other)): (usize, (&i64, &i64))| index == axis || own == other;
            let agree = x.rank()? == indices.rank()?
                && x.shape()?.iter().zip(indices.shape()?).enumerate().all(same_size);
            require(agree, "litesmith does not broadcast its indices")?;
            take_along(x, axis, from_start(indices, x.dim(axis)?))
        },
        "Tril" => |call| triangle(call, Term::le),
        "Triu" => |call| triangle(call, Term::ge),
        _ => return None,
    }))
}

fn parts<'e>(call: &Call<'_, 'e>) -> Match<Vec<Term<'e>>> {
    let parts = promoted(&call.argument(0, &["xs", "x"]).each(Setting::term)?);
    require(!parts.is_empty(), "it has no inputs").map(|()| parts)
}

fn get_item<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (mut x, keys) = (call.first().term()?, call.argument(1, &["key", "slice_spec"]).items());
    if let [key] = keys[..]
        && let (Some(elements), Ok(index)) = (packed(x), key.int())
    {
        return Ok(elements[axis_of(index, elements.len())?]);
    }
    let takes_axis = |key: &&Setting| !matches!(key.item, Item::None | Item::Ellipsis);
    let mut skipped = Some(
        x.rank()?.checked_sub(keys.iter().filter(takes_axis).count()).or_miss("it has too many indices")?,
    );
    let mut axis = 0;
    for key in keys {
        match key.item {
            Item::Ellipsis => axis += skipped.take().or_miss("it has two ellipses")?,
            Item::None => (x, axis) = (x.with_axis(axis)?, axis + 1),
            Item::Slice(bounds) => {
                let [start, stop, step] = [0, 1, 2].map(|index| Setting { item: &bounds[index], ..key });
                (x, axis) = (
                    slice(
                        x,
                        axis,
                        start.optional(Setting::size)?,
                        stop.optional(Setting::size)?,
                        step.int_or(1)?,
                    )?,
                    axis + 1,
                );
            }
            Item::Tensor(indices) if indices.term.rank()? > 0 => {
                return Err(Miss::because("litesmith does not index by an array; use `take`"));
            }
            _ => {
                let (position, len) = (key.size()?, x.dim(axis)?);
                let is_inside =
                    position.known().zip(len.known()).is_none_or(|(at, len)| (-len..len).contains(&at));
                require(is_inside, "its index is out of range")?;
                x = slicing::select(x, axis, position)?;
            }
        }
    }
    Ok(x)
}

/// The scalars that a vector such as a shape was put together from, so that those which are known stay known.
fn packed(vector: Term) -> Option<Vec<Term>> {
    let operands =
        vector.e.with_ir(|ir| Some(ir.operands(ir.producer(vector.value, &tfl::PACK).ok()?).to_vec()))?;
    operands
        .into_iter()
        .map(|value| vector.e.term(value).ok().filter(|_| vector.ty().rank() == Some(1)))
        .collect()
}

fn slice<'e>(
    x: Term<'e>,
    axis: usize,
    start: Option<Size<'e>>,
    stop: Option<Size<'e>>,
    step: i64,
) -> Match<Term<'e>> {
    // Going backwards is going forwards through the mirror image.
    let mirrored = |bound: Size<'e>| if step < 0 { Size::Known(-1) - bound } else { bound };
    let span =
        Span { start: start.map_or(Size::Known(0), mirrored), end: stop.map(mirrored), step: step.abs() };
    slicing::slice(if step < 0 { x.reverse(&[axis])? } else { x }, axis, span)
}

fn reshape<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.first().term()?;
    x.reshape(&completed(&call.any(&["newshape", "shape"]).sizes()?, &x.dims()?)?)
}

fn expand_dims<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, axes) = (call.first().term()?, call.get("axis"));
    require(axes.is_given(), "it has no axis")?;
    let rank = x.rank()? + axes.items().len();
    x.spread(&other_axes(rank, &axes.axes(rank)?)?, rank)
}

fn squeeze<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, given) = (call.first().term()?, call.any(&["axis", "squeeze_dims"]));
    let (shape, mut axes) = (x.shape()?, given.axes(x.rank()?)?);
    if given.is_given() {
        require(axes.iter().all(|&axis| shape[axis] <= 1), "it drops an axis whose size is not 1")?;
    } else {
        require(
            shape.iter().all(|&size| size >= 0),
            "the axes that it drops depend on the input; give it an `axis`",
        )?;
        axes.retain(|&axis| shape[axis] == 1);
    }
    x.without_axes(&axes)
}

fn axes_in_order(setting: Setting, rank: usize) -> Match<Vec<usize>> {
    setting.each(|axis| axis_of(axis.int()?, rank))
}

fn transpose<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.first().term()?;
    let rank = x.rank()?;
    let order = call.any(&["axes", "perm"]).optional(|axes| axes_in_order(axes, rank))?;
    let order = order.unwrap_or_else(|| (0..rank).rev().collect());
    x.transpose(&checked_permutation(&Vec::from_iter(order.iter().map(|&axis| axis as i64)), rank)?)
}

fn swap_axes<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.first().term()?;
    let rank = x.rank()?;
    let mut order = Vec::from_iter(0..rank);
    order.swap(axis_of(call.get("axis1").int()?, rank)?, axis_of(call.get("axis2").int()?, rank)?);
    x.transpose(&order)
}

fn move_axes<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.first().term()?;
    let (sources, targets) =
        (axes_in_order(call.get("source"), x.rank()?)?, axes_in_order(call.get("destination"), x.rank()?)?);
    require(sources.len() == targets.len(), "it does not have a destination for each axis")?;
    let mut order = vec![0; x.rank()?];
    let (places, staying) = (other_axes(order.len(), &targets)?, other_axes(order.len(), &sources)?);
    for (place, axis) in targets.into_iter().zip(sources).chain(places.into_iter().zip(staying)) {
        order[place] = axis;
    }
    x.transpose(&order)
}

fn roll<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.first().term()?;
    let Some(axes) = call.get("axis").optional(|axes| axes_in_order(axes, x.rank()?))? else {
        return slicing::roll(x.flatten()?, 0, call.get("shift").size()?)?.reshape(&x.dims()?);
    };
    let distances = call.get("shift").per_axis(axes.len(), Setting::size)?;
    axes.into_iter().zip(distances).try_fold(x, |x, (axis, distance)| slicing::roll(x, axis, distance))
}

fn stack<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let parts = parts(call)?;
    let rank = parts[0].rank()?;
    let axis = call.get("axis").axis_or(0, rank + 1)?;
    if rank == 0 {
        return call.e.pack(&parts);
    }
    call.e.concat(&parts.iter().map(|part| part.with_axis(axis)).collect::<Match<Vec<_>>>()?, axis)
}

fn all_of(terms: Vec<Term>) -> Vec<KerasTensor> {
    terms.into_iter().map(Into::into).collect()
}

/// A list has the places of the cuts in Keras 3, and the lengths of the parts in TensorFlow.
fn split<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let (x, sections) = (call.first().term()?, call.any(&["indices_or_sections", "num_or_size_splits"]));
    let axis = call.get("axis").axis_or(0, x.rank()?)?;
    let len = x.dim(axis)?;
    let lengths = if !sections.is_list() {
        let count = sections.count()?;
        let divides = count <= MAX_PARTS && len.known().is_none_or(|len| len % count == 0);
        require(divides, "its input does not divide into its parts")?;
        vec![len.floor_div(Size::Known(count)); count as usize]
    } else if call.version().is_keras_2() {
        let given = sections.sizes()?;
        let rest = given.iter().filter(|size| !size.is(-1)).fold(len, |rest, &size| rest - size);
        given.iter().map(|&size| if size.is(-1) { rest } else { size }).collect()
    } else {
        let cuts = sections.sizes()?.into_iter().map(|cut| slicing::position_from_start(cut, len));
        let bounds: Vec<Size> = [Size::Known(0)].into_iter().chain(cuts).chain([len]).collect();
        bounds.windows(2).map(|pair| pair[1] - pair[0]).collect()
    };
    slicing::split(x, axis, &lengths).map(all_of)
}

fn unstack<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let x = call.first().term()?;
    let axis = call.get("axis").axis_or(0, x.rank()?)?;
    let count = call.get("num").optional(Setting::count)?.map_or_else(|| x.len(axis), Ok)?;
    require(count <= MAX_PARTS, "it has too many results")?;
    (0..count).map(|index| slicing::select(x, axis, Size::Known(index))).collect::<Match<_>>().map(all_of)
}

fn rotate<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.first().term()?;
    let rank = x.rank()?;
    let axes = call.get("axes").per_axis(2, |axis| axis_of(axis.int()?, rank))?;
    require(axes[0] != axes[1], "its axes must differ")?;
    let mut swapped = Vec::from_iter(0..rank);
    swapped.swap(axes[0], axes[1]);
    match call.get("k").int_or(1)?.rem_euclid(4) {
        0 => Ok(x),
        1 => x.reverse(&axes[1..])?.transpose(&swapped),
        2 => x.reverse(&axes),
        _ => x.reverse(&axes[..1])?.transpose(&swapped),
    }
}

fn block<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, starts) = (call.first().term()?, call.argument(1, &["start_indices"]).sizes()?);
    let lengths = call.get("shape").sizes()?;
    require(
        starts.len() == x.rank()? && lengths.len() == starts.len(),
        "it needs a start and a size for each axis",
    )?;
    starts.into_iter().zip(lengths).enumerate().try_fold(x, |x, (axis, (start, len))| {
        let rest = x.dim(axis)? - start;
        let len = if len.is(-1) { rest } else { len };
        let is_inside = [start, len, rest - len].iter().all(|size| size.known().is_none_or(|size| size >= 0));
        require(is_inside, "its slice does not lie inside its input")?;
        slicing::part(x, axis, start, len)
    })
}

fn tile<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let repeats = call.any(&["repeats", "multiples"]).sizes()?;
    let x = call.first().term()?.with_rank(repeats.len())?;
    slicing::tile(x, &[sizes(&vec![1; x.rank()? - repeats.len()]), repeats].concat())
}

fn pad<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, widths) = (call.first().term()?, call.any(&["pad_width", "paddings"]));
    let rank = x.rank()?;
    let margins = match widths.items()[..] {
        [only] => vec![only.margins()?; rank],
        [first, _] if !first.is_list() => vec![widths.margins()?; rank],
        _ => widths.per_axis(rank, Setting::margins)?,
    };
    let filler = call.argument(1, &["constant_values"]).number_or(0.0)?;
    let border = match call.get("mode").text_or("constant")? {
        "constant" | "CONSTANT" => Border::Constant(call.e.number(x.dtype, filler)),
        "reflect" | "REFLECT" => Border::Reflect,
        "symmetric" | "SYMMETRIC" => return pad_symmetrically(x, &margins),
        _ => return Err(call.get("mode").unknown()),
    };
    padding::pad(x, &Vec::from_iter(margins.iter().map(|pair| pair.map(Size::Known))), border)
}

/// With the mirror image, including the outermost element.
fn pad_symmetrically<'e>(x: Term<'e>, margins: &[[i64; 2]]) -> Match<Term<'e>> {
    margins.iter().enumerate().try_fold(x, |x, (axis, &[before, after])| {
        let mirrored = |start, len| slicing::part(x, axis, start, Size::Known(len))?.reverse(&[axis]);
        let (head, tail) =
            (mirrored(Size::Known(0), before)?, mirrored(x.dim(axis)? - Size::Known(after), after)?);
        x.e.concat(&[head, x, tail], axis)
    })
}

fn take<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let ((x, axis), indices) = (along_or_flat(call)?, call.argument(1, &["indices"]).term()?);
    require(call.get("batch_dims").int_or(0)? == 0, "litesmith does not convert its setting `batch_dims`")?;
    x.gather(axis, from_start(indices, x.dim(axis)?), 0)
}

fn triangle<'e>(call: &Call<'_, 'e>, is_kept: fn(Term<'e>, i64) -> Term<'e>) -> Match<Term<'e>> {
    let x = call.first().term()?;
    let (rows, columns) = (x.dim(axis_of(-2, x.rank()?)?)?, x.dim(x.rank()? - 1)?);
    Ok(x.when(is_kept(slicing::diagonal_offsets(call.e, rows, columns)?, call.get("k").int_or(0)?), 0))
}
