//! Tensor lists become plain tensors, with the items along the first axis.

mod arrays;
mod constants;
mod shapes;
mod uneven;

pub use arrays::ARRAYS_TO_LISTS;
use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{
    Attr, Attrs, Config, Error, Module, Op, OpDef, Pass, Place, Result, Session, Type, Value, attrs,
};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use crate::ops::{self, *};

pub static LOWER_LISTS: Pass<LowerLists> = Pass::new("Turn tensor lists into plain tensors", lower_all);

#[derive(Clone, Default)]
pub struct LowerLists {
    /// Leaves a function as it is, without an error, if the shape of a list cannot be found.
    pub lists_may_stay: bool,
    /// Takes the first size of a list's items to be 1, where nothing says what it is.
    pub assumes_single_batch: bool,
}

static MAKERS: [&OpDef; 3] = [&EMPTY_TENSOR_LIST, &TENSOR_LIST_RESERVE, &TENSOR_LIST_FROM_TENSOR];
static CHANGERS: [&OpDef; 4] = [
    &TENSOR_LIST_SET_ITEM,
    &TENSOR_LIST_PUSH_BACK,
    &TENSOR_LIST_SCATTER_INTO_EXISTING_LIST,
    &TENSOR_LIST_RESIZE,
];
/// The gradient of a loop applies these to lists. They mean the same for the tensor.
static SUMS: [&OpDef; 2] = [&ZEROS_LIKE, &ADD_N];
static READERS: [&OpDef; 6] = [
    &TENSOR_LIST_ELEMENT_SHAPE,
    &TENSOR_LIST_CONCAT_V2,
    &TENSOR_LIST_GET_ITEM,
    &TENSOR_LIST_GATHER,
    &TENSOR_LIST_STACK,
    &TENSOR_LIST_LENGTH,
];

/// The values through which one list may flow.
#[derive(Default)]
struct Family {
    values: Vec<Value>,
    /// The ops that make it with no items, whose tensor has no shape yet.
    blanks: Vec<Op>,
    /// The concatenations and scatters that write into it.
    writes: Vec<Op>,
    /// Whether items are read one by one, so that they need not all have one shape.
    is_indexed: bool,
    /// The items that are read one by one.
    reads: Vec<Value>,
    /// Whether items are padded to the largest.
    is_padded: bool,
}

fn lower_all(module: &mut Module, config: &Config<LowerLists>, session: &mut Session) -> Result<()> {
    for op in module.all_ops() {
        constants::unfold(module, op, session.registry).map_err(|error| module.op(op).blame(error))?;
    }
    let (may_stay, is_single_batch) = (config.lists_may_stay, config.assumes_single_batch);
    for mut function in module.functions() {
        // Whether items differ in shape shows only once their list is a tensor, so that takes a fresh start.
        while let made @ [_, ..] = &makers(module, function)[..] {
            let original = module.clone_op(function, Place::After(function), &mut Default::default());
            let Err(failure) = lower_lists(module, function, is_single_batch) else {
                module.erase(original);
                break;
            };
            let uneven = made.iter().position(|&maker| Some(maker) == failure.uneven_list);
            if !may_stay && uneven.is_none() {
                module.erase(original);
                return Err(failure.error);
            }
            module.erase(std::mem::replace(&mut function, original));
            let Some(position) = uneven.filter(|_| !may_stay) else { break };
            let list = module.result(makers(module, function)[position]);
            let family = families(module, function).into_iter().find(|family| family.values.contains(&list));
            uneven::track_shapes(module, function, &family.unwrap_or_default()).map_err(|_| failure.error)?;
        }
    }
    Ok(())
}

struct Failure {
    error: Error,
    /// The op that makes a list, if the cause is that its items may differ in shape.
    uneven_list: Option<Op>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, uneven_list: None }
    }
}

fn makers(module: &Module, function: Op) -> Vec<Op> {
    module.walk(function).into_iter().filter(|&op| MAKERS.contains(&module.def(op))).collect()
}

fn lower_lists(module: &mut Module, function: Op, is_single_batch: bool) -> Result<(), Failure> {
    let mut lowered = Vec::new();
    for mut family in families(module, function) {
        // What is left is reported with all else that LiteRT lacks.
        let Some((element, members)) = element_type(module, &family).zip(members(module, &family)) else {
            continue;
        };
        family.is_padded = members.iter().any(|&op| module.attrs(op).get(uneven::PADDED).is_some());
        family.values.iter().for_each(|&value| module.set_type(value, Type::unranked(element)));
        for op in members {
            let mut ir = ops::builder(module, Place::Before(op), module.location(op).clone());
            lower(&mut ir, op, &mut family)
                .map_err(|miss| module.op(op).blame(Error::new(miss.0.unwrap_or_default())))?;
        }
        lowered.push(family);
    }
    shapes::fill_blanks(module, function, &lowered, is_single_batch)?;
    module.sync_function_type(function);
    Ok(())
}

fn families(module: &Module, function: Op) -> Vec<Family> {
    let all = module.walk(function);
    let made = makers(module, function).into_iter().map(|op| module.result(op));
    let links = all.iter().flat_map(|&op| flows(module, op));
    let links = links.filter(|&(value, _)| module.ty(value).is_dialect("tf_type.variant"));
    connected(made.collect(), links)
        .into_iter()
        .map(|values| Family { values, ..Family::default() })
        .collect()
}

/// The groups of linked values that hold any of `made`.
fn connected(made: Vec<Value>, links: impl Iterator<Item = (Value, Value)>) -> Vec<Vec<Value>> {
    let mut neighbours: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for (a, b) in links {
        neighbours.entry(a).or_default().push(b);
        neighbours.entry(b).or_default().push(a);
    }
    let mut seen = rustc_hash::FxHashSet::default();
    let group = |first: Value| {
        let (mut values, mut pending) = (Vec::new(), vec![first]);
        while let Some(value) = pending.pop() {
            if seen.insert(value) {
                values.push(value);
                pending.extend(neighbours.get(&value).into_iter().flatten());
            }
        }
        (!values.is_empty()).then_some(values)
    };
    made.into_iter().filter_map(group).collect()
}

/// Each result of `op` with each value that is the same list at another time.
fn flows(module: &Module, op: Op) -> Vec<(Value, Value)> {
    let blocks = || (0..module.regions(op).len()).filter_map(|index| module.entry(op, index));
    let sources: Vec<&[Value]> = match module.def(op) {
        def if CHANGERS.contains(&def) => vec![module.operands(op)],
        def if SUMS.contains(&def) => module.operands(op).chunks(1).collect(),
        def if def == &IF_REGION || def == &CASE_REGION => {
            blocks().map(|block| module.yielded(block)).collect()
        }
        def if def == &WHILE_REGION => {
            let carried = blocks()
                .map(|block| module.arguments(block))
                .chain(blocks().skip(1).map(|body| module.yielded(body)));
            carried.chain([module.operands(op)]).collect()
        }
        _ => Vec::new(),
    };
    sources
        .into_iter()
        .flat_map(|values| module.results(op).iter().copied().zip(values.iter().copied()))
        .collect()
}

/// The list ops that make or use the family's values, unless any other op does.
fn members(module: &Module, family: &Family) -> Option<Vec<Op>> {
    let is_control = |op| [&WHILE_REGION, &IF_REGION, &CASE_REGION, &YIELD].contains(&module.def(op));
    let mut members = Vec::new();
    for &value in &family.values {
        let source = module.defining_op(value).or_else(|| module.owner_of(module.home_of(value)?))?;
        members.extend(
            module
                .users(value)
                .chain([source])
                .filter(|&op| !is_control(op) && !SUMS.contains(&module.def(op))),
        );
    }
    members.sort();
    members.dedup();
    let is_known =
        |&op: &Op| [&MAKERS[..], &CHANGERS, &READERS].iter().any(|kind| kind.contains(&module.def(op)));
    members.iter().all(is_known).then_some(members)
}

fn element_type(module: &Module, family: &Family) -> Option<Type> {
    let declared = |&value: &Value| {
        let op = module.defining_op(value)?;
        let attr = module.attrs(op).get("element_dtype").and_then(Attr::as_type);
        attr.or_else(|| Some(ops::held_type(module.ty(value))?.element()))
    };
    family
        .values
        .iter()
        .find_map(declared)
        .filter(|element| element.dtype().is_some_and(|dtype| dtype.size() > 0))
}

fn lower(ir: &mut Rewriter, op: Op, family: &mut Family) -> Match {
    let (def, operands) = (ir.def(op), ir.operands(op).to_vec());
    let (list, zero) = (operands[0], ir.make_scalar(DType::I32, 0.0)?);
    let result = match def {
        _ if def == &EMPTY_TENSOR_LIST || def == &TENSOR_LIST_RESERVE => {
            family.blanks.push(op);
            return Ok(());
        }
        _ if def == &TENSOR_LIST_FROM_TENSOR || def == &TENSOR_LIST_STACK => list,
        _ if def == &TENSOR_LIST_LENGTH => size_along(ir, list, 0)?,
        _ if def == &TENSOR_LIST_ELEMENT_SHAPE => {
            let (shape, one) = (ir.build(&SHAPE, &[list], Attrs::new())?, ir.make_i32s(&[1])?);
            let sizes = ir.build(&STRIDED_SLICE, &[shape, one, one, one], attrs!["end_mask" => 1i64])?;
            ir.build_as(&CAST, &[sizes], Attrs::new(), Type::unranked(ir.ty(ir.result(op)).element()))?
        }
        _ if def == &TENSOR_LIST_CONCAT_V2 => {
            family.is_indexed = true;
            return join_items(ir, op, list);
        }
        _ if READERS.contains(&def) => {
            family.is_indexed = true;
            let read = ir.build(&GATHER, &operands[..2], attrs!["validate_indices" => true])?;
            family.reads.extend((def == &TENSOR_LIST_GET_ITEM).then_some(read));
            read
        }
        _ if def == &TENSOR_LIST_RESIZE => {
            let (long_enough, start, step) =
                (grown(ir, list, operands[1])?, ir.make_i32s(&[0])?, ir.make_i32s(&[1])?);
            let end = ir.build(&PACK, &operands[1..], Attrs::new())?;
            ir.build(&STRIDED_SLICE, &[long_enough, start, end, step], Attrs::new())?
        }
        _ => {
            let written = write_items(ir, op, zero)?;
            family.writes.extend(ir.defining_op(written));
            written
        }
    };
    ir.replace_op(op, &[result]);
    Ok(())
}

/// The list after a push, a scatter, or the setting of one item.
fn write_items(ir: &mut Rewriter, op: Op, first_axis: Value) -> Match<Value> {
    let (operands, is_scatter) =
        (ir.operands(op).to_vec(), ir.is(op, &TENSOR_LIST_SCATTER_INTO_EXISTING_LIST));
    let items = match is_scatter {
        true => operands[1],
        false => ir.build(&EXPAND_DIMS, &[operands[operands.len() - 1], first_axis], Attrs::new())?,
    };
    // It gets its type here so that it does not fold: it may get another list to write into.
    let ty = Type::unranked(ir.ty(items).element());
    if ir.is(op, &TENSOR_LIST_PUSH_BACK) {
        return ir.build_as(&CONCAT_V2, &[operands[0], items, first_axis], Attrs::new(), ty);
    }
    let grows = is_scatter || ir.op(op).bool("resize_if_index_out_of_bounds")?;
    let [list, indices] = room_for(ir, operands[0], operands[if is_scatter { 2 } else { 1 }], grows)?;
    ir.build_as(&TENSOR_SCATTER_UPDATE, &[list, indices, items], Attrs::new(), ty)
}

/// Merges the list's axis with the items' first, and gives the length of each item too.
fn join_items(ir: &mut Rewriter, op: Op, list: Value) -> Match {
    let (count, len, zero) =
        (size_along(ir, list, 0)?, size_along(ir, list, 1)?, ir.make_scalar(DType::I32, 0.0)?);
    let (shape, total) =
        (ir.build(&SHAPE, &[list], Attrs::new())?, ir.build(&MUL, &[count, len], Attrs::new())?);
    let (one, two, total) =
        (ir.make_i32s(&[1])?, ir.make_i32s(&[2])?, ir.build(&PACK, &[total], Attrs::new())?);
    let rest = ir.build(&STRIDED_SLICE, &[shape, two, two, one], attrs!["end_mask" => 1i64])?;
    let (shape, count) =
        (ir.build(&CONCAT_V2, &[total, rest, zero], Attrs::new())?, ir.build(&PACK, &[count], Attrs::new())?);
    let (joined, lengths) =
        (ir.build(&RESHAPE, &[list, shape], Attrs::new())?, ir.build(&FILL, &[count, len], Attrs::new())?);
    let lengths = ir.build_as(&CAST, &[lengths], Attrs::new(), Type::unranked(DType::I64))?;
    ir.replace_op(op, &[joined, lengths]);
    Ok(())
}

/// The list, made long enough if it `grows`, and the indices as a column.
fn room_for(ir: &mut Rewriter, mut list: Value, indices: Value, grows: bool) -> Match<[Value; 2]> {
    let column = ir.make_i32s(&[-1, 1])?;
    let indices = ir.build(&RESHAPE, &[indices, column], Attrs::new())?;
    if grows {
        let (all, one) = (ir.make_i32s(&[0, 1])?, ir.make_scalar(DType::I32, 1.0)?);
        let last = ir.build(&MAX, &[indices, all], Attrs::new())?;
        let len = ir.build(&ADD_V2, &[last, one], Attrs::new())?;
        list = grown(ir, list, len)?;
    }
    Ok([list, indices])
}

fn size_along(ir: &mut Rewriter, value: Value, axis: usize) -> Match<Value> {
    let (shape, axis) = (ir.build(&SHAPE, &[value], Attrs::new())?, ir.make_scalar(DType::I32, axis as f64)?);
    ir.build(&GATHER, &[shape, axis], Attrs::new())
}

/// The list with zeros added until it has at least `len` items.
fn grown(ir: &mut Rewriter, list: Value, len: Value) -> Match<Value> {
    let (zero, one, own) = (ir.make_scalar(DType::I32, 0.0)?, ir.make_i32s(&[1])?, size_along(ir, list, 0)?);
    let missing = ir.build(&SUB, &[len, own], Attrs::new())?;
    let missing = ir.build(&MAXIMUM, &[missing, zero], Attrs::new())?;
    let (missing, shape) =
        (ir.build(&PACK, &[missing], Attrs::new())?, ir.build(&SHAPE, &[list], Attrs::new())?);
    let item_shape = ir.build(&STRIDED_SLICE, &[shape, one, one, one], attrs!["end_mask" => 1i64])?;
    let shape = ir.build(&CONCAT_V2, &[missing, item_shape, zero], Attrs::new())?;
    let spare = zeros(ir, ir.dtype(list)?, shape)?;
    ir.build(&CONCAT_V2, &[list, spare, zero], Attrs::new())
}

fn zeros(ir: &mut Rewriter, dtype: DType, shape: Value) -> Match<Value> {
    let zero = ir.make_constant(Tensor::full(dtype, &[], 0.0)?);
    ir.build(&FILL, &[shape, zero], Attrs::new())
}
