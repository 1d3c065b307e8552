//! Values that LiteRT mixes up unless each is a tensor of its own.

use litesmith_ir::Place;
use litesmith_ir::dialects::func::RETURN;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Origin, Pass, ValueMap};

use super::resizing_loops::{flag_resizing_loop, may_resize};
use super::support::*;

/// The optimizer would drop the copies again, so this comes after it.
pub static COPY_ALIASED_RESULTS: Pass = Pass {
    rewrites: &[
        rewrites![copy_aliased_result: [YIELD], copy_overwritten_view: [], widen_returned_constant: [DEQUANTIZE]],
        rewrites![copy_result_that_may_be_empty: [FILL, RANGE, SLICE, WHERE, WHILE], flag_resizing_loop: [WHILE]],
        rewrites![read_for_each_operand: [READ_VARIABLE], read_without_a_rank: [READ_VARIABLE]],
    ],
    ..Pass::new(
        "Copy what a loop moves, what a branch gives twice, and what an op would overwrite too early",
        |module, config, session| Driver::new(config.rewrites).without_folding().run(module, session),
    )
};

/// A loop writes its results over its arguments one by one, so an argument that moves may be gone by its
/// turn, and it resizes them all before that. A branch writes each result straight into its place, of which a
/// tensor can have only one.
fn copy_aliased_result(ir: &mut Rewriter, end: Op) -> Match {
    let (block, owner, results) = (ir.block_of(end).or_skip()?, ir.parent(end).or_skip()?, ir.operands(end));
    let is_aliased = |&index: &usize| match ir.origin(results[index]) {
        Origin::Argument(own, position) if ir.is(owner, &WHILE) => {
            let is_overwritten = position < index && results[position] != results[index];
            let is_resized = position != index && ir.ty(results[index]).static_shape().is_none();
            own == block && (is_overwritten || is_resized)
        }
        _ => ir.is(owner, &IF) && results[..index].contains(&results[index]),
    };
    let index = (0..results.len()).find(is_aliased).or_skip()?;
    let copy = copy_of(ir, ir.operand(end, index))?;
    ir.set_operand(end, index, copy);
    Ok(())
}

fn copy_of(ir: &mut Rewriter, value: Value) -> Match<Value> {
    // LiteRT would compute a reshaped constant once, and then free it twice.
    if let Some(constant) = ir.defining_op(value).filter(|_| ir.constant(value).is_some()) {
        let place = ir.place;
        let copy = ir.clone_op(constant, place, &mut ValueMap::default());
        return Ok(ir.result(copy));
    }
    let ty = ir.ty(value);
    let shape = match ty.shape().filter(|shape| !shape.contains(&DYNAMIC)) {
        Some(shape) => ir.make_i32s(shape)?,
        None => ir.build(&SHAPE, &[value], Attrs::new())?,
    };
    ir.build_as(&RESHAPE, &[value, shape], Attrs::new(), ty)
}

/// XNNPACK widens a constant once, in memory of its own, and then has nothing to write an output from.
fn widen_returned_constant(ir: &mut Rewriter, op: Op) -> Match {
    let (stored, result) = (ir.operand(op, 0), ir.result(op));
    let data = ir.constant(stored).or_skip()?;
    expect(ir.users(result).any(|user| ir.def(user).has(traits::TERMINATOR)))?;
    let real = ir.ty(stored).quantization().or_skip()?.dequantize(data)?;
    let real = ir.make_constant(real);
    ir.replace(op, real)
}

/// These kernels allocate a result whose size they compute. LiteRT's Python API takes such a tensor for a broken one if it
/// is empty, as where a detector finds nothing. It reads the result of a transpose, which is planned once the size is known.
fn copy_result_that_may_be_empty(ir: &mut Rewriter, op: Op) -> Match {
    let returned = |(index, &result): (usize, &Value)| {
        let end = ir.users(result).find(|&user| ir.is(user, &RETURN))?;
        has_computed_size(ir, op, index).then_some((result, end))
    };
    let (result, end) = ir.results(op).iter().enumerate().find_map(returned).or_skip()?;
    let ty = ir.ty(result);
    expect(ir.shape(result)?.contains(&DYNAMIC))?;
    ir.place = Place::After(op);
    let same_order = ir.make_i32s(&Vec::from_iter(0..ir.shape(result)?.len() as i64))?;
    let copy = ir.build_as(&TRANSPOSE, &[result, same_order], Attrs::new(), ty)?;
    ir.replace_uses_if(result, copy, |_, used| used.op == end);
    Ok(())
}

fn has_computed_size(ir: &Rewriter, op: Op, index: usize) -> bool {
    if ir.is(op, &WHILE) {
        return may_resize(ir, op, index);
    }
    !ir.is(op, &SLICE) || ir.constant(ir.operand(op, 2)).is_none()
}

/// XNNPACK gives a variable's memory to only one operand of an op that takes it twice, as `w * w` does, and crashes.
fn read_for_each_operand(ir: &mut Rewriter, read: Op) -> Match {
    let contents = ir.result(read);
    let is_repeated = |used: &litesmith_ir::Use| ir.operands(used.op)[..used.index()].contains(&contents);
    let repeated = ir.uses(contents).find(is_repeated).or_skip()?;
    let again = ir.clone_op(read, Place::After(read), &mut ValueMap::default());
    let contents = ir.result(again);
    ir.set_operand(repeated.op, repeated.index(), contents);
    Ok(())
}

/// The kernel gives its result the variable's present shape only if it has no rank. Otherwise a dynamic size stays 1.
fn read_without_a_rank(ir: &mut Rewriter, read: Op) -> Match {
    let contents = ir.result(read);
    let (ty, operands, attrs) = (ir.ty(contents), ir.operands(read).to_vec(), ir.attrs(read).clone());
    let rank = ty.shape().filter(|shape| shape.contains(&DYNAMIC)).or_skip()?.len();
    let unranked = ir.build_as(&READ_VARIABLE, &operands, attrs, Type::unranked(ty.element()))?;
    let shape = ir.build_as(&SHAPE, &[unranked], attrs![], Type::tensor(DType::I32, &[rank as i64]))?;
    ir.replace_with(read, &RESHAPE, &[unranked, shape], attrs![])
}

/// These leave their result in their operand's memory.
static VIEWS: [&OpDef; 4] = [&RESHAPE, &SQUEEZE, &EXPAND_DIMS, &BITCAST];
/// These write their result over an operand that has no other use.
static IN_PLACE: [&OpDef; 6] = [&ADD, &SUB, &MUL, &DIV, &SOFTMAX, &DYNAMIC_UPDATE_SLICE];

/// Before an op writes over a reshaped tensor, LiteRT counts the uses of that tensor and of the first one
/// in its memory. It overlooks those of a tensor in between, which is then lost.
fn copy_overwritten_view(ir: &mut Rewriter, op: Op) -> Match {
    let view = overwritten(ir, op).find_map(|operand| view_of_shared(ir, operand)).or_skip()?;
    let source = ir.operand(view, 0);
    let (shape, ty) = (ir.shape(source)?, ir.ty(source));
    ir.place = Place::Before(view);
    let (whole, order) = (
        [source, ir.make_i32s(&vec![0; shape.len()])?, ir.make_i32s(shape)?],
        Vec::from_iter(0..shape.len()),
    );
    let copy = ir.build_as(&SLICE, &whole, attrs![], ty).or_else(|_| {
        let order = make_axes(ir, &order)?;
        ir.build_as(&TRANSPOSE, &[source, order], attrs![], ty)
    })?;
    ir.set_operand(view, 0, copy);
    Ok(())
}

/// The operands that the op may write over.
fn overwritten<'a>(ir: &'a Rewriter, op: Op) -> impl Iterator<Item = Value> + 'a {
    let operands = if IN_PLACE.contains(&ir.def(op)) { ir.operands(op) } else { &[] };
    operands.iter().copied().filter(move |&value| {
        let (count, wanted) = (ir.ty(value).element_count(), ir.ty(ir.result(op)).element_count());
        let may_fit = count.zip(wanted).is_none_or(|(count, wanted)| count == wanted && count > 1);
        may_fit && ir.has_one_use(value) && ir.defining_op(value).is_some() && ir.constant(value).is_none()
    })
}

/// The view behind `value` whose operand has other uses, and is not the first tensor in its memory.
fn view_of_shared(ir: &Rewriter, value: Value) -> Option<Op> {
    let view_giving = |value| ir.defining_op(value).filter(|&op| VIEWS.contains(&ir.def(op)));
    let mut views = std::iter::successors(view_giving(value), |&view| view_giving(ir.operand(view, 0)));
    let view = views.find(|&view| !ir.has_one_use(ir.operand(view, 0)))?;
    let producer = ir.defining_op(ir.operand(view, 0))?;
    (VIEWS.contains(&ir.def(producer)) || overwritten(ir, producer).next().is_some()).then_some(view)
}
