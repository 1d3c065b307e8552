//! Ops that work alike in any order of axes, once the axes that they name are renumbered.

use litesmith_ir::def::AxisRule;

use super::*;

/// An op's [`AxisRule`], applied to its operands.
#[derive(Clone)]
pub struct AxisUse {
    pub op: Op,
    /// The positions of the operands that hold data.
    pub data: std::ops::Range<usize>,
    /// The greatest rank of those.
    pub rank: usize,
    /// The axes that the op cannot do without. For a stack, the new axis of its result.
    pub named: Vec<usize>,
    pub results: ResultAxes,
    pub rule: AxisRule,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ResultAxes {
    /// Those of the data.
    Same,
    WithoutNamed,
    /// This many take the place of the named one.
    Replacing(usize),
    OneMore,
    Regrouped,
}

pub static REDUCTIONS: [&OpDef; 7] =
    [&SUM, &MEAN, &REDUCE_PROD, &REDUCE_MAX, &REDUCE_MIN, &REDUCE_ANY, &REDUCE_ALL];

impl AxisUse {
    pub fn of(ir: &Rewriter, op: Op) -> Match<Self> {
        let def = ir.def(op);
        expect(def.dialect() == "tfl")?;
        let rule = if def.has(traits::ELEMENTWISE) { AxisRule::Any } else { def.axes };
        let data = data_operands(ir, op, rule)?;
        let types = ir.types(&[&ir.operands(op)[data.clone()], ir.results(op)].concat());
        expect(types.iter().all(|&ty| ty.rank().is_some() && !has_many_scales(ty)))?;
        let rank = types[..data.len()].iter().filter_map(|ty| ty.rank()).max().or_skip()?;
        let named = named_by(ir, op, rule, rank)?;
        let results = match rule {
            AxisRule::Reduces if ir.view::<ReduceOp>(op).is_ok_and(|reduction| reduction.keep_dims) => {
                ResultAxes::Same
            }
            AxisRule::Reduces | AxisRule::Unstacks => ResultAxes::WithoutNamed,
            AxisRule::Stacks => ResultAxes::OneMore,
            AxisRule::Gathers => ResultAxes::Replacing(ir.shape(ir.operand(op, 1))?.len()),
            AxisRule::Regroups => ResultAxes::Regrouped,
            _ => ResultAxes::Same,
        };
        let result_rank = match results {
            ResultAxes::Same => Some(rank),
            ResultAxes::WithoutNamed => Some(rank - named.len()),
            ResultAxes::Replacing(count) => Some(rank - 1 + count),
            ResultAxes::OneMore => Some(rank + 1),
            ResultAxes::Regrouped => None,
        };
        expect(result_rank.is_none() || types[data.len()..].iter().all(|ty| ty.rank() == result_rank))?;
        Ok(Self { op, data, rank, named, results, rule })
    }

    /// Whether the named axes must stay the last ones.
    pub fn is_tied_to_last_axes(&self) -> bool {
        matches!(self.rule, AxisRule::Last { .. })
    }

    /// The operands and the attributes that refer to the same axes once those of the data are in `order`, which
    /// may leave out some that are not named, and those of the results in `result_order`. The data is left as it is.
    pub fn renumbered(
        &self,
        ir: &mut Rewriter,
        order: &[usize],
        result_order: &[usize],
    ) -> Match<(Vec<Value>, Attrs)> {
        let (mut operands, mut attrs) = (ir.operands(self.op).to_vec(), ir.attrs(self.op).clone());
        let order_of_named = if self.rule == AxisRule::Stacks { result_order } else { order };
        let places = (0..).zip(order_of_named).filter(|(_, axis)| self.named.contains(axis));
        let named: Vec<i64> = places.map(|(place, _)| place).collect();
        let mut list_named = |index: usize| {
            let shape = &[named.len()][..ir.shape(operands[index])?.len().min(1)];
            operands[index] = ir.make_constant(Tensor::from_i64s(DType::I32, shape, &named)?);
            Match::Ok(())
        };
        match self.rule {
            AxisRule::Joins | AxisRule::Stacks | AxisRule::Unstacks | AxisRule::Gathers => {
                attrs.set("axis", named[0] as i32)
            }
            AxisRule::Along { axes, .. } => list_named(axes)?,
            AxisRule::Reduces => list_named(1)?,
            AxisRule::PerAxis(indices) => {
                for &index in indices {
                    let rows = litesmith_ops::movement::data::take(&ir.tensor(operands[index])?, 0, order)?;
                    operands[index] = ir.make_constant(rows);
                }
            }
            _ => {}
        }
        Ok((operands, attrs))
    }

    /// Each order that the results' axes can have when those of the data are in `order`, the most natural first.
    pub fn result_orders(&self, ir: &Rewriter, order: &[usize]) -> Vec<Vec<usize>> {
        match self.results {
            ResultAxes::Same => vec![order.to_vec()],
            ResultAxes::WithoutNamed => {
                let kept = order.iter().filter(|axis| !self.named.contains(axis));
                vec![
                    kept.map(|&axis| axis - self.named.iter().filter(|&&dropped| dropped < axis).count())
                        .collect(),
                ]
            }
            ResultAxes::Replacing(count) => {
                let in_result = |&axis: &usize| match axis.cmp(&self.named[0]) {
                    std::cmp::Ordering::Less => axis..axis + 1,
                    std::cmp::Ordering::Equal => axis..axis + count,
                    std::cmp::Ordering::Greater => axis + count - 1..axis + count,
                };
                vec![order.iter().flat_map(in_result).collect()]
            }
            ResultAxes::OneMore => {
                let new = self.named[0];
                let old: Vec<usize> = order.iter().map(|&axis| axis + usize::from(axis >= new)).collect();
                let places = [new].into_iter().chain((0..=old.len()).filter(|&place| place != new));
                places.map(|place| [&old[..place], &[new], &old[place..]].concat()).collect()
            }
            ResultAxes::Regrouped => Vec::from_iter(self.regrouped_order(ir, order)),
        }
    }

    fn regrouped_order(&self, ir: &Rewriter, order: &[usize]) -> Option<Vec<usize>> {
        let (input, result) = (ir.shape(ir.operand(self.op, 0)).ok()?, ir.shape(ir.result(self.op)).ok()?);
        if order.is_sorted() {
            return Some((0..result.len()).collect());
        }
        let mut held = held_order(&permuted(input, order), &inverse(order), result).ok()?;
        for unit in (0..result.len()).filter(|&axis| result[axis] == 1) {
            held.insert(unit.min(held.len()), unit);
        }
        Some(held)
    }
}

fn data_operands(ir: &Rewriter, op: Op, rule: AxisRule) -> Match<std::ops::Range<usize>> {
    let all = 0..ir.operands(op).len();
    let rank_of = |index: usize| Match::Ok(ir.shape(ir.operand(op, index))?.len());
    match rule {
        AxisRule::Fixed => Err(Miss::OTHER_PATTERN),
        AxisRule::Any | AxisRule::Joins | AxisRule::Stacks => Ok(all),
        AxisRule::AnyOfOneRank => expect(rank_of(0)? == rank_of(1)?).map(|()| all),
        AxisRule::Along { data, .. } => Ok(data..data + 1),
        AxisRule::Last { operands, .. } => Ok(0..operands),
        AxisRule::PerAxis(_) => expect(!ir.is(op, &STRIDED_SLICE) || has_no_masks(ir, op)).map(|()| 0..1),
        // A table is fastest read by its rows.
        AxisRule::Gathers => {
            expect(ir.op(op).int("batch_dims")? == 0 && !is_weights(ir, ir.operand(op, 0))).map(|()| 0..1)
        }
        AxisRule::Reduces | AxisRule::Unstacks | AxisRule::Regroups => Ok(0..1),
    }
}

fn named_by(ir: &Rewriter, op: Op, rule: AxisRule, rank: usize) -> Match<Vec<usize>> {
    let attribute = |rank: usize| Ok(vec![axis_index(ir.op(op).int("axis")?, rank).or_skip()?]);
    match rule {
        AxisRule::Joins | AxisRule::Unstacks | AxisRule::Gathers => attribute(rank),
        AxisRule::Stacks => attribute(rank + 1),
        AxisRule::Along { axes, .. } => named_axes(ir, ir.operand(op, axes), rank),
        AxisRule::Reduces => named_axes(ir, ir.operand(op, 1), rank),
        AxisRule::Last { axes, .. } => Ok((rank.checked_sub(axes).or_skip()?..rank).collect()),
        AxisRule::PerAxis(operands) => {
            let has_rows = |&index: &usize| {
                ir.op(op).constant_operand(index).is_some_and(|rows| rows.shape().first() == Some(&rank))
            };
            expect(operands.iter().all(has_rows)).map(|()| Vec::new())
        }
        _ => Ok(Vec::new()),
    }
}

/// [`order_in_source`], where each of the two shapes may have one dynamic size.
pub fn held_order(shape: &[i64], order: &[usize], target: &[i64]) -> Match<Vec<usize>> {
    // One dynamic size on each side stands for a factor that no other size has.
    const PRIME: i64 = 1_000_003;
    let known = |shape: &[i64]| count(&Vec::from_iter(shape.iter().copied().filter(|&size| size != DYNAMIC)));
    expect(can_be_spelled(shape) && can_be_spelled(target))?;
    expect(known(shape) == known(target) && is_static(shape) == is_static(target))?;
    let fixed =
        |shape: &[i64]| Vec::from_iter(shape.iter().map(|&size| if size == DYNAMIC { PRIME } else { size }));
    order_in_source(&fixed(shape), order, &fixed(target))
        .or_miss("the reshape joins axes that the transpose moved apart")
}

pub fn has_no_masks(ir: &Rewriter, slice: Op) -> bool {
    let masks = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
    masks.into_iter().all(|name| ir.op(slice).int(name).is_ok_and(|mask| mask == 0))
}
