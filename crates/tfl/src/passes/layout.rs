//! Choosing the order of axes in which ops work, so that the least data is transposed.
//!
//! Ops that work in any order, and that feed each other, form a group. Moving transposes one op at a
//! time gets stuck at forks and skip connections, so a group changes its order as a whole. An op that regroups
//! axes, as a reshape does, can only be the last of a group; the transpose that follows it then meets the next group.

use litesmith_ir::def::AxisRule;
use litesmith_ir::dialects::func::RETURN;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::rewrite::Naming;
use litesmith_ir::{Block, Config, Module, Pass, Result, Session, verify};
use rustc_hash::{FxHashMap, FxHashSet};

use super::canonical::IDENTITIES;
use super::optimize::transposes::MERGING;
use super::support::*;
use crate::is_as_in_version_1;

pub static PUSH_TRANSPOSE_THROUGH_EWISE: Pass = Pass {
    rewrites: &[IDENTITIES, MERGING, CHOOSING, PASSING],
    ..Pass::new("Move transposes past the ops that work in any order of axes, until they cancel", run)
};

/// Costs are estimates, by which two orders could each seem the better, so these are not run to an end.
static CHOOSING: &[Rewrite] = rewrites![choose_layouts: [RETURN, YIELD]];
static PASSING: &[Rewrite] = rewrites![pass_regrouping_ops: [RETURN, YIELD]];

/// In each round, every transpose can pass one op that regroups axes.
const MAX_ROUNDS: usize = 8;
/// Transposes of more axes are slow, and some devices lack them.
const MAX_PLAIN_RANK: usize = 4;
/// What a dynamic size counts as.
const TYPICAL_SIZE: u64 = 16;
/// Each order that is tried takes a pass over the group.
const MAX_TRIED_ORDERS: usize = 6;

#[derive(Clone)]
struct Group {
    /// In the order of the block.
    members: Vec<AxisUse>,
    ops: FxHashSet<Op>,
    /// The results that are in the group's order of axes.
    values: FxHashSet<Value>,
    rank: usize,
}

/// The elements that transposes move.
#[derive(Clone, Copy, Default)]
struct Cost {
    entering: u64,
    leaving: u64,
    /// How many transposes there are. One of a high rank counts twice.
    ops: usize,
}

impl Cost {
    /// Counts a transpose, and returns the elements that it moves.
    fn count(&mut self, shape: &[i64], order: &[usize]) -> u64 {
        let moved = moved_elements(shape, order);
        self.ops += usize::from(moved > 0) * (1 + usize::from(shape.len() > MAX_PLAIN_RANK));
        moved
    }

    /// Lower is better. At equal cost, transposes go after the group, where they may meet others.
    fn rating(self) -> (u64, bool) {
        (self.entering + self.leaving, self.entering > 0)
    }
}

fn run(module: &mut Module, _: &Config, session: &mut Session) -> Result<()> {
    let merging = Driver::new(&[IDENTITIES, MERGING]);
    merging.run(module, session)?;
    let mut apply = |rewrites| {
        let has_fired = Driver::new(&[rewrites]).run_once(module, session);
        if has_fired { merging.run(module, session).map(|()| true) } else { Ok(false) }
    };
    for _ in 0..MAX_ROUNDS {
        apply(CHOOSING)?;
        if !apply(PASSING)? {
            break;
        }
    }
    Ok(())
}

fn choose_layouts(ir: &mut Rewriter, end: Op) -> Match {
    reorder_groups(ir, end, false)
}

/// It is a step of its own, as the cost of such an op could keep the rest of its group from a better order.
fn pass_regrouping_ops(ir: &mut Rewriter, end: Op) -> Match {
    expect(!is_as_in_version_1(ir))?;
    reorder_groups(ir, end, true)
}

fn reorder_groups(ir: &mut Rewriter, end: Op, with_regrouping: bool) -> Match {
    let block = ir.block_of(end).or_skip()?;
    expect(ir.ops_in(block).any(|op| ir.is(op, &TRANSPOSE)))?;
    let mut fired = false;
    for group in groups(ir, block, with_regrouping) {
        if group.regroups() == with_regrouping
            && let Some((group, order)) = group.better_order(ir)
        {
            fired |= group.reorder(ir, &order).is_ok();
        }
    }
    expect(fired)
}

fn regroups(member: &AxisUse) -> bool {
    matches!(member.rule, AxisRule::Stacks | AxisRule::Unstacks | AxisRule::Gathers | AxisRule::Regroups)
}

fn groups(ir: &Rewriter, block: Block, with_regrouping: bool) -> Vec<Group> {
    let is_left_out = |member: &AxisUse| {
        let is_later_than_version_1 = [&ARG_MAX, &ARG_MIN, &REVERSE_V2].contains(&ir.def(member.op));
        regroups(member) && !with_regrouping || is_later_than_version_1 && is_as_in_version_1(ir)
    };
    let is_free = |member: &AxisUse| {
        let mut values = ir.operands(member.op)[member.data.clone()].iter().chain(ir.results(member.op));
        let can_move = values.all(|&value| TRANSPOSE.operands[0].takes_element(ir.ty(value)));
        can_move && !member.is_tied_to_last_axes() && member.rank > 1 && !is_left_out(member)
    };
    let ops = ir.ops_in(block).filter(|&op| !ir.results(op).iter().any(|&result| is_weights(ir, result)));
    let members: Vec<_> = ops.filter_map(|op| AxisUse::of(ir, op).ok()).filter(is_free).collect();
    // Each member points to an earlier one of its group, or to itself.
    let mut leaders: Vec<usize> = (0..members.len()).collect();
    let mut owners: FxHashMap<Value, usize> = FxHashMap::default();
    for (index, member) in members.iter().enumerate() {
        for operand in &ir.operands(member.op)[member.data.clone()] {
            if let Some(&owner) = owners.get(operand).filter(|&&owner| members[owner].rank == member.rank) {
                let (a, b) = (leader(&mut leaders, owner), leader(&mut leaders, index));
                leaders[a.max(b)] = a.min(b);
            }
        }
        owners.extend(
            ir.results(member.op)
                .iter()
                .filter(|_| member.results == ResultAxes::Same)
                .map(|&result| (result, index)),
        );
    }
    let mut by_leader = vec![Vec::new(); members.len()];
    members
        .into_iter()
        .enumerate()
        .for_each(|(index, member)| by_leader[leader(&mut leaders, index)].push(member));
    by_leader
        .into_iter()
        .filter(|members| !members.is_empty())
        .map(|members| Group::new(ir, members))
        .collect()
}

fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}

/// What transposing a value of `shape` costs.
fn moved_elements(shape: &[i64], order: &[usize]) -> u64 {
    let size = |&size: &i64| u64::try_from(size).unwrap_or(TYPICAL_SIZE);
    // The limit leaves room for the sum over a group.
    if keeps_order(shape, order) {
        0
    } else {
        shape.iter().map(size).fold(1, u64::saturating_mul).min(1 << 40)
    }
}

impl Group {
    fn new(ir: &Rewriter, members: Vec<AxisUse>) -> Self {
        let ops = members.iter().map(|member| member.op).collect();
        let values = members
            .iter()
            .filter(|member| member.results == ResultAxes::Same)
            .flat_map(|member| ir.results(member.op));
        Self { ops, values: values.copied().collect(), rank: members[0].rank, members }
    }

    fn regroups(&self) -> bool {
        self.members.iter().any(regroups)
    }

    /// The members that can work in `order`. Those that cannot are the last of the group, so the rest stay connected.
    fn taking(&self, ir: &Rewriter, order: &[usize]) -> Option<Self> {
        let can_work = |member: &&AxisUse| !member.result_orders(ir, order).is_empty();
        let members: Vec<_> = self.members.iter().filter(can_work).cloned().collect();
        let group = (!members.is_empty()).then(|| Self::new(ir, members))?;
        (group.regroups() == self.regroups()).then_some(group)
    }

    /// The data from outside, each value once.
    fn inputs(&self, ir: &Rewriter) -> Vec<Value> {
        let mut seen = FxHashSet::default();
        let all =
            self.members.iter().flat_map(|member| &ir.operands(member.op)[member.data.clone()]).copied();
        all.filter(|value| !self.values.contains(value) && seen.insert(*value)).collect()
    }

    fn is_outside(&self, user: Op, value: Value) -> bool {
        !self.ops.contains(&user) || !self.values.contains(&value)
    }

    /// The order that saves most, with the members that take it.
    fn better_order(&self, ir: &Rewriter) -> Option<(Self, Vec<usize>)> {
        let inputs = self.inputs(ir);
        let entering = inputs.iter().filter_map(|&input| Some(inverse(&transposed_from(ir, input).ok()?.1)));
        let users =
            self.members.iter().flat_map(|member| ir.results(member.op)).flat_map(|&result| ir.users(result));
        let leaving = users
            .filter(|&user| ir.is(user, &TRANSPOSE))
            .filter_map(|user| Some(transposition(ir, user).ok()?.1));
        let mut seen = FxHashSet::default();
        let orders =
            entering.chain(leaving).filter(|order| order.len() == self.rank && seen.insert(order.clone()));
        let present: Vec<usize> = (0..self.rank).collect();
        let trial = |order: Vec<usize>| {
            let group = self.taking(ir, &order)?;
            let inputs = group.inputs(ir);
            let (before, after) =
                (group.cost(ir, &inputs, &present).ok()?, group.cost(ir, &inputs, &order).ok()?);
            let adds_ops = group.regroups() && after.ops > before.ops;
            let gain = i128::from(before.rating().0) - i128::from(after.rating().0);
            (after.rating() < before.rating() && !adds_ops)
                .then(|| ((-gain, after.entering > 0, order), group))
        };
        let ((.., order), group) =
            orders.take(MAX_TRIED_ORDERS).filter_map(trial).min_by(|a, b| a.0.cmp(&b.0))?;
        Some((group, order))
    }

    fn cost(&self, ir: &Rewriter, inputs: &[Value], order: &[usize]) -> Match<Cost> {
        let mut cost = Cost::default();
        for &input in inputs.iter().filter(|&&input| !is_weights(ir, input)) {
            let (source, order) = self.source_of(ir, input, order);
            let is_shared = || ir.users(input).any(|user| !self.ops.contains(&user));
            let is_there = |user| {
                ir.is(user, &TRANSPOSE)
                    && ir.result(user) != input
                    && transposition(ir, user).is_ok_and(|own| own.1 == order)
            };
            let stays_anyway = source != input && transposed_from(ir, input)?.1 == order && is_shared();
            if !stays_anyway && !ir.users(source).take(MAX_TRIED_ORDERS).any(is_there) {
                cost.entering += cost.count(&with_rank(ir.shape(source)?, self.rank), &order);
            }
        }
        for member in &self.members {
            let (leaving, _) = self.best_result_order(ir, member, order)?;
            cost.leaving += leaving.leaving;
            cost.ops += leaving.ops;
        }
        Ok(cost)
    }

    /// The order of a member's results that its users outside the group need the least transposes from.
    fn best_result_order(
        &self,
        ir: &Rewriter,
        member: &AxisUse,
        order: &[usize],
    ) -> Match<(Cost, Vec<usize>)> {
        let orders = member.result_orders(ir, order).into_iter();
        let costs = orders
            .map(|order| Ok((self.leaving_cost(ir, member, &order)?, order)))
            .collect::<Match<Vec<_>>>()?;
        costs.into_iter().min_by_key(|(cost, _)| cost.leaving).or_skip()
    }

    fn leaving_cost(&self, ir: &Rewriter, member: &AxisUse, result_order: &[usize]) -> Match<Cost> {
        let (mut cost, back) = (Cost::default(), inverse(result_order));
        let wanted = |user| match ir.is(user, &TRANSPOSE).then(|| transposition(ir, user)) {
            Some(Ok((_, next))) => permuted(&back, &next),
            _ => back.clone(),
        };
        for &result in ir.results(member.op) {
            let shape = permuted(ir.shape(result)?, result_order);
            let users = ir.users(result).filter(|&user| self.is_outside(user, result));
            for order in users.map(wanted).collect::<FxHashSet<_>>() {
                cost.leaving += cost.count(&shape, &order);
            }
        }
        Ok(cost)
    }

    /// The value to transpose, and how, to get `input` in `order`.
    fn source_of(&self, ir: &Rewriter, input: Value, order: &[usize]) -> (Value, Vec<usize>) {
        match transposed_from(ir, input) {
            Ok((source, first)) if first.len() == self.rank => (source, permuted(&first, order)),
            _ => (input, order.to_vec()),
        }
    }

    fn reordered_input(&self, ir: &mut Rewriter, input: Value, order: &[usize]) -> Match<Value> {
        let shape = ir.shape(input)?;
        if count(shape) == 1 {
            return Ok(input);
        }
        let (source, order) = self.source_of(ir, input, order);
        let widened = if shape.len() == self.rank {
            source
        } else {
            reshape(ir, source, &with_rank(shape, self.rank))?
        };
        transpose(ir, widened, &order)
    }

    /// Builds the whole group anew before it changes an old op, so that a failure leaves only dead ops.
    fn reorder(&self, ir: &mut Rewriter, order: &[usize]) -> Match {
        let (mut reordered, mut restored) = (FxHashMap::default(), Vec::new());
        for member in &self.members {
            (ir.place, ir.naming) = (Place::Before(member.op), Naming::After(member.op));
            let (_, result_order) = self.best_result_order(ir, member, order)?;
            let (mut operands, attrs) = member.renumbered(ir, order, &result_order)?;
            let results = ir.results(member.op).to_vec();
            let back = make_axes(ir, &inverse(&result_order))?;
            for operand in &mut operands[member.data.clone()] {
                let new = reordered
                    .get(operand)
                    .copied()
                    .map_or_else(|| self.reordered_input(ir, *operand, order), Ok)?;
                reordered.insert(std::mem::replace(operand, new), new);
            }
            for (old, new) in results.into_iter().zip(copy(ir, member, &operands, attrs, &result_order)?) {
                reordered.extend(self.values.contains(&old).then_some((old, new)));
                let ty = ir.ty(old);
                restored.push((
                    old,
                    if result_order.is_sorted() {
                        new
                    } else {
                        ir.build_as(&TRANSPOSE, &[new, back], attrs![], ty)?
                    },
                ));
            }
        }
        let inputs = self.inputs(ir);
        restored.iter().for_each(|&(old, new)| ir.replace_uses(old, new));
        self.members.iter().for_each(|member| ir.erase(member.op));
        // Dead transposes would count in the costs of the next group.
        for value in restored.into_iter().map(|(_, new)| new).chain(inputs) {
            if let Ok(spare) = ir.producer(value, &TRANSPOSE)
                && !ir.is_used(value)
            {
                ir.erase(spare);
            }
        }
        Ok(())
    }
}

/// The results of an op like `member`, whose data and results have their axes in another order.
fn copy(
    ir: &mut Rewriter,
    member: &AxisUse,
    operands: &[Value],
    mut attrs: Attrs,
    result_order: &[usize],
) -> Match<Vec<Value>> {
    let reordered =
        |&result: &Value| Ok(ir.ty(result).with_shape(&permuted(ir.shape(result)?, result_order)));
    let types = ir.results(member.op).iter().map(reordered).collect::<Match<Vec<_>>>()?;
    if member.rule == AxisRule::Regroups {
        return Ok(vec![reshape(ir, operands[0], types[0].shape().or_skip()?)?]);
    }
    if attrs.get("qtype").is_some() {
        attrs.set("qtype", types[0]);
    }
    let def = ir.def(member.op);
    let copy = ir.add_op(def, operands, &types, attrs);
    // A kernel may take only some axes, as `reverse_v2` takes only neighbours.
    if verify::row(ir.op(member.op)).is_ok() {
        verify::row(ir.op(copy))?;
    }
    Ok(ir.results(copy).to_vec())
}
