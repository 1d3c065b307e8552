//! Lists whose items differ in shape. Each item is padded to the largest, and a second list holds the true shapes.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};
use litesmith_ir::{Attr, Attrs, Block, Location, Module, Op, OpDef, Place, Type, Value, attrs};
use litesmith_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{CHANGERS, Family, MAKERS, SUMS, size_along};
use crate::ops::{self, *};

/// Marks the ops that make such a list, once it has a list of shapes beside it.
pub(super) const PADDED: &str = "_pads_items";

/// For each value of the list, that of the list of shapes.
type Shapes = FxHashMap<Value, Value>;

/// Gives every op on the family's list a twin on the list of shapes, and cuts what is read to its own shape.
pub(super) fn track_shapes(module: &mut Module, function: Op, family: &Family) -> Match {
    let (values, mut shapes) = (FxHashSet::from_iter(family.values.iter().copied()), Shapes::default());
    let (ops, mut carried) = (module.walk(function), Vec::new());
    for &op in ops.iter().filter(|&&op| !module.regions(op).is_empty()) {
        let lists = module.results(op).iter().enumerate().filter(|(_, result)| values.contains(result));
        carried.extend(lists.map(|(position, _)| (op, position)));
    }
    for &(op, position) in &carried {
        shapes.insert(module.results(op)[position], module.add_result(op, list_type(DType::I32.into())));
        for block in
            blocks(module, op).into_iter().filter(|_| module.is(op, &WHILE_REGION)).collect::<Vec<_>>()
        {
            let list = module.arguments(block)[position];
            shapes.insert(list, module.add_argument(block, list_type(DType::I32.into()), Location::UNKNOWN));
        }
    }
    for op in ops {
        let touches =
            module.operands(op).iter().chain(module.results(op)).any(|value| values.contains(value));
        if touches && module.regions(op).is_empty() && !module.is(op, &YIELD) {
            follow(
                &mut ops::builder(module, Place::After(op), module.location(op).clone()),
                op,
                &mut shapes,
            )?;
        }
    }
    for (op, position) in carried {
        let mut ends: Vec<Op> =
            blocks(module, op).into_iter().filter_map(|block| module.terminator(block)).collect();
        // A loop takes the list in, and its condition gives none.
        if module.is(op, &WHILE_REGION) {
            ends[0] = op;
        }
        for end in ends {
            let twin = *shapes.get(&module.operand(end, position)).or_skip()?;
            module.set_operands(end, &[module.operands(end), &[twin]].concat());
        }
    }
    Ok(())
}

fn blocks(module: &Module, op: Op) -> Vec<Block> {
    module.blocks_of(op).collect()
}

fn follow(ir: &mut Rewriter, op: Op, shapes: &mut Shapes) -> Match {
    let (def, mut operands) = (ir.def(op), ir.operands(op).to_vec());
    expect(!SUMS.contains(&def) && def != &TENSOR_LIST_ELEMENT_SHAPE)?;
    let any_shape = ir.make_scalar(DType::I32, -1.0)?;
    if MAKERS.contains(&def) {
        ir.set_attr(op, PADDED, Attr::Unit);
    } else {
        operands[0] = *shapes.get(&operands[0]).or_skip()?;
    }
    match def {
        _ if def == &TENSOR_LIST_FROM_TENSOR => operands = vec![row_shapes(ir, operands[0])?, any_shape],
        _ if MAKERS.contains(&def) => operands[0] = any_shape,
        _ if def == &TENSOR_LIST_SCATTER_INTO_EXISTING_LIST => operands[1] = row_shapes(ir, operands[1])?,
        _ if def == &TENSOR_LIST_RESIZE => {}
        _ if CHANGERS.contains(&def) => {
            let item = operands.last_mut().or_skip()?;
            *item = ir.build(&SHAPE, &[*item], Attrs::new())?;
        }
        _ if def == &TENSOR_LIST_LENGTH => return Ok(()),
        _ if def == &TENSOR_LIST_CONCAT_V2 => return join(ir, op, operands[0], any_shape),
        _ => {
            *operands.last_mut().or_skip()? = any_shape;
            let own_shapes = read(ir, def, &operands, DType::I32.into())?;
            return trim(ir, op, own_shapes);
        }
    }
    let attrs = ir.attrs(op).clone().with("element_dtype", Attr::Type(DType::I32.into()));
    let twin = ir.build_as(def, &operands, attrs, list_type(DType::I32.into()))?;
    let maker = ir.defining_op(twin).or_skip()?;
    ir.attrs_mut(maker).retain(|name, _| name != PADDED);
    shapes.insert(ir.result(op), twin);
    Ok(())
}

fn read(ir: &mut Rewriter, def: &'static OpDef, operands: &[Value], element: Type) -> Match<Value> {
    ir.build_as(def, operands, attrs!["element_dtype" => Attr::Type(element)], Type::unranked(element))
}

/// The shape of a row of `rows`, once for each.
fn row_shapes(ir: &mut Rewriter, rows: Value) -> Match<Value> {
    let (shape, one) = (ir.build(&SHAPE, &[rows], Attrs::new())?, ir.make_i32s(&[1])?);
    let row_shape = ir.build(&STRIDED_SLICE, &[shape, one, one, one], attrs!["end_mask" => 1i64])?;
    let sizes = [size_along(ir, rows, 0)?, size_along(ir, row_shape, 0)?];
    let sizes = ir.build(&PACK, &sizes, Attrs::new())?;
    ir.build(&BROADCAST_TO, &[row_shape, sizes], Attrs::new())
}

/// Cuts the padding off what `op` reads. Items that are read together have one shape.
fn trim(ir: &mut Rewriter, op: Op, own_shapes: Value) -> Match {
    let (padded, zero) = (ir.result(op), ir.make_scalar(DType::I32, 0.0)?);
    let mut sizes = own_shapes;
    if !ir.is(op, &TENSOR_LIST_GET_ITEM) {
        let (greatest, all) = (ir.build(&MAX, &[own_shapes, zero], Attrs::new())?, ir.make_i32s(&[-1])?);
        let item_shape = ir.build(&MAXIMUM, &[greatest, zero], Attrs::new())?;
        sizes = ir.build(&CONCAT_V2, &[all, item_shape, zero], Attrs::new())?;
    }
    let starts = ir.build(&MUL, &[sizes, zero], Attrs::new())?;
    let trimmed = ir.build_as(&SLICE, &[padded, starts, sizes], Attrs::new(), ir.ty(padded))?;
    let slice = ir.defining_op(trimmed);
    ir.replace_uses_if(padded, trimmed, |_, used| Some(used.op) != slice);
    Ok(())
}

/// Replaces a concatenation by the rows of all items that are no padding.
fn join(ir: &mut Rewriter, op: Op, shapes: Value, any_shape: Value) -> Match {
    let element = ir.ty(ir.result(op)).element();
    let items = read(ir, &TENSOR_LIST_STACK, &[ir.operand(op, 0), any_shape], element)?;
    let shapes = read(ir, &TENSOR_LIST_STACK, &[shapes, any_shape], DType::I32.into())?;
    let (zero, one) = (ir.make_scalar(DType::I32, 0.0)?, ir.make_scalar(DType::I32, 1.0)?);
    let lengths = ir.build(&GATHER_V2, &[shapes, zero, one], Attrs::new())?;
    let longest = size_along(ir, items, 1)?;
    let rows = ir.build(&RANGE, &[zero, longest, one], Attrs::new())?;
    let limits = ir.build(&EXPAND_DIMS, &[lengths, one], Attrs::new())?;
    let is_real = ir.build(&LESS, &[rows, limits], Attrs::new())?;
    let places = ir.build(&WHERE, &[is_real], Attrs::new())?;
    let joined = ir.build(&GATHER_ND, &[items, places], Attrs::new())?;
    let lengths = ir.build_as(&CAST, &[lengths], Attrs::new(), Type::unranked(DType::I64))?;
    ir.replace_op(op, &[joined, lengths]);
    Ok(())
}
