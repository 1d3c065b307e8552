//! TensorFlow 1's arrays become tensor lists.
//!
//! An array is a resource, but each op on it also takes a dummy `flow` that puts it after the writes.
//! That value goes wherever a list would, so it becomes the list.

use litesmith_ir::rewrite::{Match, Rewriter};
use litesmith_ir::{Attrs, Error, Module, Op, OpDef, Pass, Place, Result, Type, Value, attrs};

use super::{connected, flows};
use crate::ops::{self, *};

pub static ARRAYS_TO_LISTS: Pass =
    Pass::new("Turn TensorFlow 1's arrays into tensor lists", |module, _, _| {
        module.functions().into_iter().try_for_each(|function| replace_arrays(module, function))
    });

static WRITERS: [&OpDef; 2] = [&TENSOR_ARRAY_WRITE_V3, &TENSOR_ARRAY_SCATTER_V3];
static READERS: [&OpDef; 3] = [&TENSOR_ARRAY_READ_V3, &TENSOR_ARRAY_GATHER_V3, &TENSOR_ARRAY_SIZE_V3];
static CARRIERS: [&OpDef; 5] = [&IDENTITY, &WHILE_REGION, &IF_REGION, &CASE_REGION, &YIELD];

struct Array {
    size: Value,
    grows: bool,
    element: Type,
    element_shape: Option<Vec<i64>>,
    /// Whether one op writes all that is ever read, and none asks how long the array is.
    is_only_unstacked: bool,
}

fn replace_arrays(module: &mut Module, function: Op) -> Result<()> {
    let all = module.walk(function);
    let made = all.iter().filter(|&&op| module.is(op, &TENSOR_ARRAY_V3)).map(|&op| module.results(op)[1]);
    for values in connected(made.collect(), all.iter().flat_map(|&op| array_flows(module, op))) {
        // What is left is reported with all else that LiteRT lacks.
        let Some((maker, members)) = members(module, &values) else { continue };
        let array = Array::of(module, maker, &members)?;
        let list = ops::list_type(array.element);
        values.iter().for_each(|&value| module.set_type(value, list));
        // Readers come first, while the ops that tell what they read are still there.
        for op in members.into_iter().rev().chain([maker]) {
            let mut ir = ops::builder(module, Place::Before(op), module.location(op).clone());
            array
                .replace(&mut ir, op)
                .map_err(|miss| module.op(op).blame(Error::new(miss.0.unwrap_or_default())))?;
        }
    }
    Ok(())
}

fn array_flows(module: &Module, op: Op) -> Vec<(Value, Value)> {
    match module.operands(op).last() {
        Some(&flow) if module.is(op, &IDENTITY) || WRITERS.contains(&module.def(op)) => {
            vec![(module.result(op), flow)]
        }
        _ => flows(module, op),
    }
}

/// The op that makes the array and those that use it, unless any other op has a hand in its flow.
fn members(module: &Module, values: &[Value]) -> Option<(Op, Vec<Op>)> {
    let mut members: Vec<Op> = values
        .iter()
        .flat_map(|&value| module.users(value).chain(module.defining_op(value)))
        .filter(|&op| !CARRIERS.contains(&module.def(op)))
        .collect();
    members
        .sort_by_key(|&op| (!WRITERS.contains(&module.def(op)), module.is(op, &TENSOR_ARRAY_GATHER_V3), op));
    members.dedup();
    let (members, others): (Vec<Op>, Vec<Op>) = members
        .iter()
        .partition(|&&op| WRITERS.contains(&module.def(op)) || READERS.contains(&module.def(op)));
    matches!(others[..], [maker] if module.is(maker, &TENSOR_ARRAY_V3)).then(|| (others[0], members))
}

impl Array {
    fn of(module: &Module, maker: Op, members: &[Op]) -> Result<Self> {
        let writers: Vec<Op> =
            members.iter().copied().filter(|&op| WRITERS.contains(&module.def(op))).collect();
        if let Some(&lost) = writers.iter().find(|&&op| !module.is_used(module.result(op))) {
            let error = module.op(lost).error("changes an array that is read without waiting for it");
            return Err(error.help("go on with the array that `write` returns"));
        }
        let view = module.op(maker);
        Ok(Self {
            size: view.operands()[0],
            grows: view.bool("dynamic_size")?,
            element: view.type_attr("dtype")?,
            element_shape: view.attr("element_shape").and_then(ops::shape_in),
            is_only_unstacked: writers.len() == 1
                && !members.iter().any(|&op| {
                    module.is(op, &TENSOR_ARRAY_SIZE_V3) || module.is(op, &TENSOR_ARRAY_GATHER_V3)
                }),
        })
    }

    fn replace(&self, ir: &mut Rewriter, op: Op) -> Match {
        let (def, operands) = (ir.def(op), ir.operands(op).to_vec());
        let (list, old) = (operands[operands.len() - 1], ir.results(op)[ir.results(op).len() - 1]);
        let shape = match &self.element_shape {
            Some(dims) => ir.make_i32s(dims)?,
            None => ir.make_scalar(litesmith_tensor::DType::I32, -1.0)?,
        };
        let (new_def, operands, attrs): (&OpDef, _, Attrs) = match operands[..] {
            [size] => (&TENSOR_LIST_RESERVE, vec![shape, size], attrs![]),
            [_, _] => (&TENSOR_LIST_LENGTH, vec![list], attrs![]),
            [_, index, _] if def == &TENSOR_ARRAY_READ_V3 => {
                (&TENSOR_LIST_GET_ITEM, vec![list, index, shape], attrs![])
            }
            [_, indices, _] if self.are_all(ir, indices, list) => {
                (&TENSOR_LIST_STACK, vec![list, shape], attrs![])
            }
            [_, indices, _] => (&TENSOR_LIST_GATHER, vec![list, indices, shape], attrs![]),
            [_, index, item, _] if def == &TENSOR_ARRAY_WRITE_V3 => (
                &TENSOR_LIST_SET_ITEM,
                vec![list, index, item],
                attrs!["resize_if_index_out_of_bounds" => self.grows],
            ),
            [_, indices, items, _]
                if self.is_only_unstacked
                    && ir.producer(list, &TENSOR_ARRAY_V3).is_ok()
                    && count_from_zero(ir, indices).is_some() =>
            {
                (&TENSOR_LIST_FROM_TENSOR, vec![items, shape], attrs![])
            }
            _ => (&TENSOR_LIST_SCATTER_INTO_EXISTING_LIST, vec![list, operands[2], operands[1]], attrs![]),
        };
        let new = ir.build_as(new_def, &operands, attrs, ir.ty(old))?;
        ir.replace_uses(old, new);
        // The maker goes once no loop carries its handle.
        if def != &TENSOR_ARRAY_V3 {
            ir.erase(op);
        }
        Ok(())
    }

    /// Whether `indices` are those of the whole `list`, in order.
    fn are_all(&self, ir: &Rewriter, indices: Value, list: Value) -> bool {
        let Some(count) = count_from_zero(ir, indices) else { return false };
        let is_measured =
            ir.producer(count, &TENSOR_ARRAY_SIZE_V3).is_ok_and(|size| ir.operand(size, 1) == list);
        let is_declared = count == self.size
            || ir.ints(count).is_ok_and(|count| ir.ints(self.size).is_ok_and(|size| size == count));
        is_measured || is_declared && !self.grows
    }
}

/// The `n` of `range(n)`.
fn count_from_zero(ir: &Rewriter, indices: Value) -> Option<Value> {
    let [start, limit, step] = ir.inputs(ir.producer(indices, &RANGE).ok()?).ok()?;
    (ir.ints(start).ok()? == [0] && ir.ints(step).ok()? == [1]).then_some(limit)
}
