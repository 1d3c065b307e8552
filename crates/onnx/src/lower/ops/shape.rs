//! Reading shapes, and giving elements another shape or order.

use litesmith_ir::{DYNAMIC, Dim, attrs};
use litesmith_lower::toolkit::layout::{Channels, shuffle_channels};
use litesmith_lower::toolkit::slicing::tile;
use litesmith_lower::toolkit::term::broadcast_dims;
use litesmith_ops::movement::data::{checked_permutation, other_axes, pick};
use litesmith_tensor::check_rank;

use super::prelude::*;
use crate::lower::shapes::remaining_size;

pub static OPERATORS: &[Operator] = &[
    items("Identity", |n| Ok(vec![n.item(0)])),
    one("Shape", |n| {
        let dims = n.walk.shapes.dims(n.x()?)?;
        let rank = dims.len() as i64;
        let bound = |given: i64| (if given < 0 { given + rank } else { given }).clamp(0, rank) as usize;
        let (start, end) = (bound(n.int("start", 0)?), bound(n.int("end", rank)?));
        Ok(n.e.vector(&dims[start..end.max(start)])?.cast(DType::I64))
    }),
    one("Size", |n| Ok(product(&n.walk.shapes.dims(n.x()?)?).term(n.e).cast(DType::I64))),
    one("Reshape", reshape),
    one("Flatten", |n| {
        let (x, given) = (n.x()?, n.int("axis", 1)?);
        let dims = n.walk.shapes.dims(x)?;
        let axis = if given == dims.len() as i64 { dims.len() } else { axis_among(given, dims.len())? };
        x.reshape(&[product(&dims[..axis]), product(&dims[axis..])])
    }),
    one("Squeeze", |n| {
        let x = n.x()?;
        let axes = match n.list("axes", 1)?.filter(|axes| !axes.is_empty()) {
            Some(listed) => axes_among(&listed, x.rank()?)?,
            None => {
                (0..).zip(x.static_shape()?).filter(|&(_, &size)| size == 1).map(|(axis, _)| axis).collect()
            }
        };
        let dims = n.walk.shapes.dims(x)?;
        require(
            axes.iter().all(|&axis| dims[axis].known().is_none_or(|size| size == 1)),
            "an axis is longer than 1",
        )?;
        x.reshape(&pick(&dims, &other_axes(dims.len(), &axes)?))
    }),
    one("Unsqueeze", |n| {
        let (x, listed) = (n.x()?, n.list("axes", 1)?.or_miss("it lacks its axes")?);
        let rank = x.rank()? + listed.len();
        check_rank(rank)?;
        x.spread(&other_axes(rank, &axes_among(&listed, rank)?)?, rank)
    }),
    one("Transpose", |n| {
        let (x, rank) = (n.x()?, n.x()?.rank()?);
        match n.ints("perm")? {
            Some(order) => x.transpose(&checked_permutation(&order, rank)?),
            None => x.transpose(&Vec::from_iter((0..rank).rev())),
        }
    }),
    one("Expand", expand),
    one("Tile", |n| tile(n.x()?, &n.sizes(1)?)),
    one("Concat", |n| {
        // Exporters join an empty vector to tensors of any rank.
        let (all, is_stray) = (n.terms(0)?, |part: &Term| part.ty().shape() == Some(&[0]));
        let parts: Vec<Term> = all.iter().copied().filter(|part| !is_stray(part)).collect();
        let first = *parts.first().or(all.first()).or_skip()?;
        let axis = axis_among(n.int("axis", None)?, first.rank()?)?;
        if parts.is_empty() { Ok(first) } else { n.e.concat(&parts, axis) }
    }),
    one("DepthToSpace", |n| {
        let (block, is_by_channel) = (n.count("blocksize", None)?, is_ordered_by_channel(n)?);
        on_images(n.x()?, |x| {
            let by_place =
                if is_by_channel { shuffle_channels(x, 3, x.len(3)? / (block * block))? } else { x };
            n.e.build(&tfl::DEPTH_TO_SPACE, &[by_place], attrs!["block_size" => block as i32])
        })
    }),
    one("SpaceToDepth", |n| {
        let (block, is_by_channel) = (n.count("blocksize", None)?, is_ordered_by_channel(n)?);
        on_images(n.x()?, |x| {
            let by_place = n.e.build(&tfl::SPACE_TO_DEPTH, &[x], attrs!["block_size" => block as i32])?;
            if is_by_channel { shuffle_channels(by_place, 3, block * block) } else { Ok(by_place) }
        })
    }),
];

fn reshape<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, list, shapes) = (n.x()?, n.term(1)?, &n.walk.shapes);
    let (mut dims, own_symbols) = (n.sizes(1)?, shapes.symbols(x)?);
    check_rank(dims.len())?;
    let mut symbols = shapes.fact_of(list).elements().or_miss("its shape has too many sizes")?;
    if !n.flag("allowzero", false)? {
        for (axis, own) in shapes.dims(x)?.into_iter().enumerate().take(dims.len()) {
            match (dims[axis], symbols[axis]) {
                (Size::Known(0), _) => (dims[axis], symbols[axis]) = (own, own_symbols[axis]),
                (Size::Dynamic(size), Dim::Unknown) if !n.walk.is_from_shapes(list) => {
                    dims[axis] = Size::Dynamic(size.unless(size.eq(0), own.term(n.e)));
                }
                _ => {}
            }
        }
    }
    require(dims.iter().all(|size| size.known().is_none_or(|size| size >= DYNAMIC)), "a size is negative")?;
    if let Some(open) = dims.iter().position(|size| size.is(DYNAMIC)) {
        symbols.remove(open);
        dims[open] = remaining_size(&own_symbols, &symbols).map_or(dims[open], Size::Known);
    }
    x.reshape(&dims)
}

fn expand<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, wanted, shapes) = (n.x()?, n.sizes(1)?, &n.walk.shapes);
    check_rank(wanted.len())?;
    require(wanted.iter().all(|size| size.known().is_none_or(|size| size >= 0)), "a size is negative")?;
    let mut own = shapes.dims(x)?;
    // Where both are the same dynamic size, there is no greater one to find.
    let wanted_symbols = shapes.fact_of(n.term(1)?).elements().unwrap_or_default();
    for ((size, own_symbol), &symbol) in
        own.iter_mut().zip(shapes.symbols(x)?).rev().zip(wanted_symbols.iter().rev())
    {
        if own_symbol.is_same(symbol) {
            *size = Size::Known(1);
        }
    }
    let dims = broadcast_dims(&[own, wanted]);
    x.with_rank(dims.len())?.broadcast(&dims)
}

/// Whether the pixels of a block are neighbours among the channels. LiteRT has each pixel's channels together.
fn is_ordered_by_channel(n: &Node) -> Match<bool> {
    match n.text("mode", "DCR")? {
        "DCR" => Ok(false),
        "CRD" => Ok(true),
        _ => n.unsupported("mode"),
    }
}

fn on_images<'e>(x: Term<'e>, layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>) -> Match<Term<'e>> {
    dims_of::<4>(x)?;
    Ok(Channels::First.apply(x.widened(), layer)?.cast(x.dtype))
}
