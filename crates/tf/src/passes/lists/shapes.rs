//! Finding the shape of a list that is made before any of its items.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, require};
use litesmith_ir::{Attrs, Dim, Dims, Fact, Facts, Module, Op, Place, Result, Type, Value, attrs};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::{Failure, Family, size_along, zeros};
use crate::ops::{self, *};

const UNEVEN: &str = "its items may differ in shape";

/// Goes in the order of the program, as the items of one list may come from those before it.
pub(super) fn fill_blanks(
    module: &mut Module,
    function: Op,
    families: &[Family],
    is_single_batch: bool,
) -> Result<(), Failure> {
    let blanks = families.iter().flat_map(|family| family.blanks.iter().map(move |&blank| (blank, family)));
    for (blank, _) in blanks.clone() {
        // As late as can be, more values are there to take sizes from.
        let siblings =
            |user: Op| module.ancestors(user).find(|&op| module.block_of(op) == module.block_of(blank));
        let users = module.users(module.result(blank)).filter_map(siblings);
        if let Some(first) = users.reduce(|a, b| if module.is_before(a, b) { a } else { b }) {
            module.insert(blank, Place::Before(first));
        }
    }
    let owners: FxHashMap<Op, &Family> = blanks.collect();
    for blank in module.walk(function) {
        let Some(family) = owners.get(&blank) else { continue };
        let facts = Facts::of(module, function);
        let mut ir = ops::builder(module, Place::Before(blank), module.location(blank).clone());
        fill(&mut ir, blank, family, &facts, is_single_batch).map_err(|miss| {
            let reason = miss.0.unwrap_or_default();
            let error = module.op(blank).error(format!("cannot become a tensor: {reason}"));
            let error =
                error.help("give the TensorArray an `element_shape`, with `None` for the sizes that vary");
            Failure { error, uneven_list: (reason == UNEVEN).then_some(blank) }
        })?;
    }
    Ok(())
}

fn items_of(module: &Module, write: Op) -> Value {
    module.operand(write, if module.is(write, &CONCAT_V2) { 1 } else { 2 })
}

fn fill(ir: &mut Rewriter, blank: Op, family: &Family, facts: &Facts, is_single_batch: bool) -> Match {
    let [declared, count] = ir.inputs(blank)?;
    let dims = item_dims(ir, declared, family, facts)?;
    let mut sizes =
        vec![if ir.is(blank, &EMPTY_TENSOR_LIST) { ir.make_scalar(DType::I32, 0.0)? } else { count }];
    let mut is_complete = true;
    for &dim in &dims {
        sizes.push(match (dim.known(), holder_of(ir, blank, dim, facts)) {
            (Some(size), _) => ir.make_scalar(DType::I32, size as f64)?,
            (None, Some((value, axis))) => size_along(ir, value, axis)?,
            (None, None) if is_single_batch && sizes.len() == 1 => ir.make_scalar(DType::I32, 1.0)?,
            (None, None) => {
                is_complete = false;
                ir.make_scalar(DType::I32, 0.0)?
            }
        });
    }
    if !is_complete {
        require(family.is_padded || !family.is_indexed, UNEVEN)?;
        family.writes.iter().try_for_each(|&write| widen_before(ir, write, sizes.len(), family.is_padded))?;
        ir.place = Place::Before(blank);
    }
    // Cutting an item to its own shape would hide the sizes that all items share.
    let cuts = family.reads.iter().filter(|_| family.is_padded).filter_map(|&read| ir.only_user(read));
    for item in cuts.map(|cut| ir.result(cut)).collect::<Vec<_>>() {
        let ty = Fact::new(DType::F32, dims.iter().copied()).to_type(ir.ty(item).element());
        ir.set_type(item, ty);
    }
    let shape = ir.build(&PACK, &sizes, Attrs::new())?;
    let list = zeros(ir, ir.dtype(ir.result(blank))?, shape)?;
    ir.replace_op(blank, &[list]);
    Ok(())
}

/// What the declaration says of each size, or else what all items agree on.
fn item_dims(ir: &Rewriter, declared: Value, family: &Family, facts: &Facts) -> Match<Dims> {
    let stated = facts.get(declared).filter(|shape| shape.rank() == Some(1)).and_then(Fact::elements);
    let stated = Fact::shaped(
        DType::F32,
        stated.map(|dims| dims.into_iter().map(|dim| if dim.is(-1) { Dim::Unknown } else { dim }).collect()),
    );
    let item = |&write: &Op| {
        Some(Fact::new(DType::F32, facts.get(items_of(ir, write))?.dims()?.get(1..)?.iter().copied()))
    };
    let items: Vec<Fact> = family.writes.iter().filter_map(item).collect();
    let written =
        items.iter().cloned().reduce(|a, b| a.either(&b)).unwrap_or_else(|| Fact::unranked(DType::F32));
    require(family.is_padded || items.iter().all(|item| item.clone().unify(&items[0]).is_some()), UNEVEN)?;
    stated
        .unify(&written)
        .or_miss("its items do not have the declared shape")?
        .shape
        .or_miss("the rank of its items is not known")
}

/// A value from before `op` that has a dimension of this size, and the axis.
fn holder_of(module: &Module, op: Op, dim: Dim, facts: &Facts) -> Option<(Value, usize)> {
    let scopes: Vec<Op> =
        module.ancestors(op).take_while(|&op| module.parent(op) != Some(module.root())).collect();
    let earlier = scopes.into_iter().rev().filter_map(|end| Some((end, module.block_of(end)?))).flat_map(
        |(end, block)| {
            let results =
                module.ops_in(block).take_while(move |&op| op != end).flat_map(|op| module.results(op));
            module.arguments(block).iter().chain(results)
        },
    );
    earlier
        .copied()
        .find_map(|value| Some((value, facts.get(value)?.dims()?.iter().position(|own| own.is_same(dim))?)))
}

/// Pads the list's items, which start out empty, to the size of those that are written.
/// If it `is_padded`, those that are written may be the smaller ones, and are padded instead.
fn widen_before(ir: &mut Rewriter, write: Op, rank: usize, is_padded: bool) -> Match {
    ir.place = Place::Before(write);
    let (list, items) = (ir.operand(write, 0), items_of(ir, write));
    let (wanted, own) = (ir.build(&SHAPE, &[items], Attrs::new())?, ir.build(&SHAPE, &[list], Attrs::new())?);
    let (none, but_first) = (
        ir.make_i32s(&vec![0; rank])?,
        ir.make_i32s(&(0..rank as i64).map(|axis| axis.min(1)).collect::<Vec<_>>())?,
    );
    let mut widen = |value: Value, from: Value, to: Value| {
        let missing = ir.build(&SUB, &[to, from], Attrs::new())?;
        let mut missing = ir.build(&MUL, &[missing, but_first], Attrs::new())?;
        if is_padded {
            missing = ir.build(&MAXIMUM, &[missing, none], Attrs::new())?;
        }
        let paddings = ir.build(&PACK, &[none, missing], attrs!["axis" => 1i64])?;
        let ty = Type::unranked(ir.ty(value).element());
        let widened = ir.build_as(&PAD, &[value, paddings], Attrs::new(), ty)?;
        let position = ir.operands(write).iter().position(|&operand| operand == value).or_skip()?;
        ir.set_operand(write, position, widened);
        Match::Ok(())
    };
    widen(list, own, wanted)?;
    if is_padded { widen(items, wanted, own) } else { Ok(()) }
}
