//! Replacing a graph by the ops of its islands, in order, with a region for each branch and loop.

use litesmith_ir::{Attrs, Block, Module, Op, OpDef, Pass, Place, Result, Value, ensure, error};
use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::order::{self, Step};
use super::scopes::{BODY, CONDITION, Kind, Scope, Scopes, is_made_by};
use super::{graphs, sink_of, without_controls};
use crate::dialects::executor::{
    ENTER, EXIT, ISLAND, LOOP_COND, MERGE, NEXT_ITERATION_SOURCE, SWITCH, SWITCH_N,
};
use crate::ops;

pub static TO_FUNCTIONAL: Pass = Pass::new(
    "Turn graphs into plain ops, and Switch, Merge, Enter and Exit into regions",
    |module, _, _| to_functional(module),
);

pub fn to_functional(module: &mut Module) -> Result<()> {
    graphs(module).into_iter().rev().try_for_each(|graph| raise(module, graph))?;
    module.functions().into_iter().for_each(|function| module.sync_function_type(function));
    Ok(())
}

struct Raising<'m> {
    module: &'m mut Module,
    graph: Op,
    scopes: Scopes,
    /// The op of each construct.
    owners: FxHashMap<usize, Op>,
    /// The block of each scope, and its terminator.
    blocks: FxHashMap<Scope, (Block, Op)>,
    /// What stands for a node's result. Uses change only at the end, as the nodes are read until then.
    replacements: Vec<(Value, Value)>,
    /// For the Merge of a loop's variable: its position.
    variables: FxHashMap<Value, usize>,
}

/// Replaces one graph, which holds no other. Its results may get more exact types.
pub fn raise(module: &mut Module, graph: Op) -> Result<()> {
    let Some(body) = module.entry(graph, 0) else { return Ok(()) };
    let scopes = Scopes::of(module, body)?;
    check_fetches(module, body, &scopes)?;
    let steps = order::steps(module, body, &scopes)?;
    let (owners, blocks, replacements, variables) = Default::default();
    let mut raising = Raising { module, graph, scopes, owners, blocks, replacements, variables };
    (0..raising.scopes.constructs.len()).for_each(|construct| raising.create_owner(construct));
    for node in raising.module.ops_in(body).collect::<Vec<_>>() {
        raising.connect(node).map_err(|error| raising.module.op(node).blame(error))?;
    }
    steps.into_iter().for_each(|step| raising.place(step));
    // A later replacement may be by a value that an earlier one replaces.
    for (old, new) in raising.replacements.iter().rev() {
        raising.module.replace_uses(*old, *new);
    }
    let fetched = without_controls(raising.module, raising.module.yielded(body));
    raising.module.replace_op(graph, &fetched);
    let mut loops: Vec<_> = raising.owners.into_values().collect();
    loops.retain(|&op| module.is(op, &ops::WHILE_REGION));
    loops.sort_unstable();
    loops.into_iter().try_for_each(|op| separate_regions(module, op))
}

fn check_fetches(module: &Module, graph: Block, scopes: &Scopes) -> Result<()> {
    let fetched = without_controls(module, module.yielded(graph));
    let inside = fetched.into_iter().find(|&value| scopes.of_value(value).is_some());
    let Some(node) = inside.and_then(|value| module.defining_op(value)) else { return Ok(()) };
    let error = module.op(node).error("is inside a branch or a loop, so it cannot be an output");
    Err(error.help("use the Merge or Exit after it"))
}

impl Raising<'_> {
    fn create_owner(&mut self, construct: usize) {
        if !self.scopes.stands_for_itself(construct) {
            return;
        }
        let (module, opener) = (&mut *self.module, self.scopes.constructs[construct].opener);
        let (def, arms): (&'static OpDef, Vec<usize>) = match self.scopes.constructs[construct].kind {
            Kind::Loop => (&ops::WHILE_REGION, vec![CONDITION, BODY]),
            // A Switch has its false output first.
            Kind::Branch { .. } if module.is(opener, &SWITCH) => (&ops::IF_REGION, vec![1, 0]),
            Kind::Branch { arms, .. } => (&ops::CASE_REGION, (0..arms).collect()),
        };
        let operands = if module.is(opener, &ENTER) { Vec::new() } else { vec![module.operand(opener, 1)] };
        let location = module.location(opener).clone();
        // A branch or a loop in a TPU cluster stays in it.
        let mut attrs = module.attrs(opener).clone();
        attrs.retain(|name, _| {
            ["_tpu_replicate", "_replication_info", "_xla_compile_device_type"].contains(&name)
        });
        let owner = module.create(def, &operands, &[], attrs.with("is_stateless", false), location.clone());
        for arm in arms {
            let (block, end) = (
                module.add_body(owner, &[]),
                module.create(&ops::YIELD, &[], &[], Attrs::new(), location.clone()),
            );
            module.insert(end, Place::End(block));
            self.blocks.insert(Scope { construct, arm }, (block, end));
        }
        self.owners.insert(construct, owner);
    }

    fn add_operand(&mut self, op: Op, value: Value) {
        self.module.set_operands(op, &[self.module.operands(op), &[value]].concat());
    }

    /// Notes what stands for the node's results, and adds what it passes in or out to its construct.
    fn connect(&mut self, node: Op) -> Result<()> {
        let module = &*self.module;
        let (def, results) = (module.def(node), without_controls(module, module.results(node)));
        let (operands, scope) = (without_controls(module, module.operands(node)), self.scopes.of_node(node));
        let position = operands.first().and_then(|first| self.variables.get(first)).copied();
        let values = match (scope, position) {
            _ if def == &ISLAND => {
                module.entry(node, 0).map_or(Vec::new(), |body| module.yielded(body).to_vec())
            }
            (Some(scope), _)
                if def == &MERGE
                    && operands.iter().any(|&value| is_made_by(module, value, &NEXT_ITERATION_SOURCE)) =>
            {
                vec![self.add_variable(node, scope.construct, &operands)?]
            }
            (Some(scope), _) if def == &MERGE && operands.len() > 1 => {
                self.add_outputs(node, scope.construct, &operands)
            }
            (Some(scope), Some(position))
                if def == &SWITCH && self.scopes.constructs[scope.construct].kind == Kind::Loop =>
            {
                let body = self.blocks[&Scope { arm: BODY, ..scope }].0;
                self.variables.insert(results[0], position);
                vec![operands[0], self.module.arguments(body)[position]]
            }
            (Some(scope), Some(position)) if def == &EXIT => {
                let result = module.results(self.owners[&scope.construct]).get(position).copied();
                vec![result.ok_or_else(|| error!("its input is a variable of another loop"))?]
            }
            _ if def == &NEXT_ITERATION_SOURCE
                && module.users(results[0]).any(|user| !module.is(user, &MERGE)) =>
            {
                return Err(error!("only the Merge of a loop's variable can take its value"));
            }
            _ if def == &EXIT => return Err(error!("its input must be the Switch of a loop's variable")),
            (Some(scope), _) if def == &LOOP_COND => {
                self.module.set_operands(self.blocks[&scope].1, &operands);
                operands
            }
            _ if def == &SWITCH || def == &SWITCH_N => vec![operands[0]; results.len()],
            _ if def == &ENTER || def == &MERGE => operands,
            _ => Vec::new(),
        };
        let is_lost = |&result: &Value| def == &MERGE && self.module.is_used(result);
        ensure!(
            !results.iter().skip(values.len()).any(is_lost),
            "the index of its input cannot be used here"
        );
        self.replacements.extend(results.into_iter().zip(values));
        Ok(())
    }

    /// Returns the variable as the condition sees it.
    fn add_variable(&mut self, merge: Op, construct: usize, operands: &[Value]) -> Result<Value> {
        let module = &*self.module;
        let first = operands.iter().copied().find(|&value| is_made_by(module, value, &ENTER));
        let sink = operands.iter().find_map(|&value| sink_of(module, module.defining_op(value)?));
        let (Some(first), Some(sink), 2) = (first, sink, operands.len()) else {
            return Err(error!("in a loop, it must take one Enter and one NextIteration"));
        };
        let (next, ty, location) =
            (module.operand(sink, 1), module.ty(module.result(merge)), module.location(merge).clone());
        ensure!(
            self.scopes.of_value(next).is_some_and(|scope| scope.construct == construct),
            "its next value is not made in its loop"
        );
        let (owner, [condition, body]) =
            (self.owners[&construct], [CONDITION, BODY].map(|arm| self.blocks[&Scope { construct, arm }]));
        self.variables.insert(module.result(merge), module.operands(owner).len());
        self.add_operand(owner, first);
        self.add_operand(body.1, next);
        self.module.add_result(owner, ty);
        self.module.add_argument(body.0, ty, location.clone());
        Ok(self.module.add_argument(condition.0, ty, location))
    }

    /// Returns the merged value, and the index of the input that it is if that is used.
    fn add_outputs(&mut self, merge: Op, construct: usize, operands: &[Value]) -> Vec<Value> {
        let count = if self.module.is_used(self.module.results(merge)[1]) { 2 } else { 1 };
        for (index, &operand) in operands.iter().enumerate() {
            let (_, end) = self.blocks[&self.scopes.of_value(operand).expect("a Merge's inputs are in arms")];
            self.add_operand(end, operand);
            if count == 2 {
                let location = self.module.location(end).clone();
                let index = ops::builder(self.module, Place::Before(end), location)
                    .make_constant(Tensor::scalar(index as i32));
                self.add_operand(end, index);
            }
        }
        let types = self.module.types(&self.module.results(merge)[..count]);
        types.into_iter().map(|ty| self.module.add_result(self.owners[&construct], ty)).collect()
    }

    fn place(&mut self, step: Step) {
        let (scope, ops) = match step {
            Step::Construct(construct) => (self.scopes.around(construct), vec![self.owners[&construct]]),
            Step::Node(node) => {
                let Some(body) = self.module.entry(node, 0) else { return };
                let inner = self.module.ops_in(body).filter(|&op| Some(op) != self.module.terminator(body));
                (self.scopes.of_node(node), inner.collect())
            }
        };
        let end = scope.map_or(self.graph, |scope| self.blocks[&scope].1);
        ops.into_iter().for_each(|op| self.module.insert(op, Place::Before(end)));
    }
}

/// In a graph, a loop's body may use what its condition sees. A region can only use its own arguments.
fn separate_regions(module: &mut Module, owner: Op) -> Result<()> {
    let [condition, body] =
        [CONDITION, BODY].map(|arm| module.entry(owner, arm).expect("a loop has two regions"));
    if module.yielded(condition).len() != 1 {
        return Err(module.op(owner).error("starts a loop that has no LoopCond"));
    }
    let is_in_body =
        |module: &Module, user| module.ancestors(user).any(|op| module.block_of(op) == Some(body));
    for (seen, own) in module.arguments(condition).to_vec().into_iter().zip(module.arguments(body).to_vec()) {
        module.replace_uses_if(seen, own, |module, used| is_in_body(module, used.op));
    }
    let is_shared = |&op: &Op| {
        module.results(op).iter().any(|&result| module.users(result).any(|user| is_in_body(module, user)))
    };
    match module.ops_in(condition).find(is_shared) {
        Some(op) => Err(module.op(op).error("is part of a loop's condition, but is used in its body")),
        None => Ok(()),
    }
}
