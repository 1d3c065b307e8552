//! Tensors that may turn out to have no elements, kept from the two kernels that fail on those.
//!
//! The ways round cost a copy, so they are taken only where a size is likely to be zero one day.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};
use litesmith_ir::{Dataflow, Module, Op, OpDef, Pass, Value};
use litesmith_ops::axis_index;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;
use rustc_hash::FxHashSet;

use crate::toolkit::term::{Emitter, Size, Term};

pub static GUARD_EMPTY_TENSORS: Pass = Pass::new(
    "Unpack and multiply tensors that may be empty without the kernels that fail on them",
    |module, _, _| {
        let is_at_risk = |&op: &Op| {
            let has_open_size =
                module.operands(op).iter().any(|&operand| module.ty(operand).static_shape().is_none());
            [&tfl::UNPACK, &tfl::BATCH_MATMUL].contains(&module.def(op))
                && has_open_size
                && !module.op(op).is_quantized()
        };
        let at_risk: Vec<Op> = module.all_ops().into_iter().filter(is_at_risk).collect();
        if at_risk.is_empty() || litesmith_tfl::is_as_in_version_1(module) {
            return Ok(());
        }
        let suspects = Suspects::of(module);
        let plans: Vec<_> = at_risk.into_iter().map(|op| (op, suspects.among(module.operands(op)))).collect();
        for (op, is_suspect) in plans {
            let first_new = module.op_capacity();
            if guard(&mut Rewriter::before(module, op), op, &is_suspect).is_err() {
                module.ops_created_since(first_new).rev().for_each(|new| module.erase(new));
            }
        }
        module.erase_dead_ops(module.root());
        Ok(())
    },
);

/// The values whose open sizes may well be zero.
struct Suspects {
    /// Their sizes follow from the data, as after a mask or a suppression.
    selected: FxHashSet<Value>,
    /// They come from inputs of open size, through no layer with weights.
    fed: FxHashSet<Value>,
}

impl Suspects {
    fn of(module: &Module) -> Self {
        let flow = Dataflow::new(module);
        let is_made_by = |value, defs: &[&OpDef]| {
            module.defining_op(value).is_some_and(|op| defs.contains(&module.def(op)))
        };
        let bodies = module.functions().into_iter().filter_map(|function| module.body(function));
        let inputs: Vec<Value> = bodies.flat_map(|body| module.arguments(body)).copied().collect();
        let data = flow.downstream(inputs.iter().copied(), |value| !is_made_by(value, &[&tfl::SHAPE]));
        let selects = |&op: &Op| {
            let bounds = match module.def(op) {
                def if [&tfl::WHERE, &tfl::UNIQUE, &tfl::RANGE].contains(&def) => module.operands(op),
                def if [&tfl::SLICE, &tfl::STRIDED_SLICE, &tfl::TOPK_V2].contains(&def) => {
                    &module.operands(op)[1..]
                }
                _ => return false,
            };
            module.ty(module.result(op)).static_shape().is_none()
                && bounds.iter().any(|bound| data.contains(bound))
        };
        let selections =
            module.all_ops().into_iter().filter(selects).flat_map(|op| module.results(op)).copied();
        let layers =
            [&tfl::SHAPE, &tfl::FULLY_CONNECTED, &tfl::CONV_2D, &tfl::DEPTHWISE_CONV_2D, &tfl::BATCH_MATMUL];
        let open_inputs = inputs.into_iter().filter(|&input| module.ty(input).static_shape().is_none());
        Self {
            selected: flow.downstream(selections, |_| true),
            fed: flow.downstream(open_inputs, |value| !is_made_by(value, &layers)),
        }
    }

    fn among(&self, operands: &[Value]) -> Vec<bool> {
        let all_are_fed = operands.iter().all(|operand| self.fed.contains(operand));
        operands.iter().map(|operand| all_are_fed || self.selected.contains(operand)).collect()
    }
}

fn guard(ir: &mut Rewriter, op: Op, is_suspect: &[bool]) -> Match {
    expect(is_suspect.contains(&true))?;
    let e = Emitter::new(ir, op);
    let results = if e.def() == &tfl::UNPACK { unpack_by_gathers(&e)? } else { vec![padded_product(&e)?] };
    e.replace_op(results)
}

fn unpack_by_gathers<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ([input], count) = (e.operands()?, e.read(|op| op.results().len()));
    let axis = axis_index(e.read(|op| op.int("axis"))?, input.rank()?)?;
    (0..count as i64).map(|index| input.gather(axis, e.integer(DType::I32, index), 0)).collect()
}

/// XNNPACK needs a term in each sum, and a column in the result. So each open size of those gets a zero more.
fn padded_product<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [mut left, mut right] = e.operands()?;
    let [flips_left, flips_right] =
        ["adj_x", "adj_y"].map(|name| e.read(|op| op.bool(name)).unwrap_or(false));
    let axis_from_end = |x: Term, distance: usize| x.rank()?.checked_sub(distance).or_skip();
    let left_depth = axis_from_end(left, 1 + usize::from(flips_left))?;
    let right_depth = axis_from_end(right, 2 - usize::from(flips_right))?;
    let right_columns = axis_from_end(right, 1 + usize::from(flips_right))?;
    let one_more = |x: Term<'e>, axis: usize| {
        let mut amounts = vec![[Size::Known(0); 2]; x.rank()?];
        amounts[axis][1] = Size::Known(1);
        x.surround(&amounts, e.number(x.dtype, 0.0))
    };
    let has_open_depth = left.shape()?[left_depth] < 0 && right.shape()?[right_depth] < 0;
    let has_open_columns = right.shape()?[right_columns] < 0;
    expect(has_open_depth || has_open_columns)?;
    if has_open_depth {
        (left, right) = (one_more(left, left_depth)?, one_more(right, right_depth)?);
    }
    let columns = right.dim(right_columns)?;
    if has_open_columns {
        right = one_more(right, right_columns)?;
    }
    let product = e.build(&tfl::BATCH_MATMUL, &[left, right], e.read(|op| op.module.attrs(op.id).clone()))?;
    if has_open_columns {
        product.gather(product.rank()? - 1, e.count(columns, 0, 1)?, 0)
    } else {
        Ok(product)
    }
}
