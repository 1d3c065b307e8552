//! Turning blocks into lists of steps, with weights prepared and each value's last use known.

use std::sync::Arc;

use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::{Control, blame, control, simulate};
use crate::def::{Effect, traits};
use crate::{Block, Error, Location, Meaning, Module, Op, OpRef, Result, Value, ensure, error};

const DEEPEST_CALL: usize = 200;
/// As for inlining. Calls that double at each level would otherwise run for years.
const MAX_OPS: usize = 2_000_000;

/// A planned function or region, for [`super::Run::call`].
#[derive(Clone)]
pub struct Body(pub(super) Arc<Plan>);

pub(super) struct Plan {
    /// A function's slots, with its constants in place. A region runs in its function's.
    pub frame: Option<Vec<Option<Tensor>>>,
    pub arguments: Vec<(Value, usize)>,
    pub steps: Vec<Step>,
    pub outputs: Vec<usize>,
}

pub(super) struct Step {
    pub action: Action,
    pub inputs: Vec<usize>,
    /// The slots that its regions read from around it.
    pub captures: Vec<usize>,
    pub outputs: Vec<(Value, usize)>,
    /// The slots that no later step reads.
    pub last_uses: Vec<usize>,
    pub is_elementwise: bool,
    pub name: &'static str,
    pub location: Location,
}

pub(super) enum Action {
    Compute(Box<dyn Meaning>),
    Control(Box<dyn Control>),
    /// Results that were computed while planning.
    Known(Vec<Tensor>),
}

/// The function that is being planned.
#[derive(Default)]
struct Scope {
    slots: FxHashMap<Value, usize>,
    frame: Vec<Option<Tensor>>,
    known: FxHashMap<Value, Tensor>,
    /// Its ops so far, with those of each function as often as it is called.
    op_count: usize,
}

pub struct Planner<'m> {
    module: &'m Module,
    symbols: FxHashMap<String, Op>,
    /// Each function with its [`Scope::op_count`].
    planned: FxHashMap<Op, (Body, usize)>,
    /// The first fault of each function that could not be planned, which every further call would meet again.
    failed: FxHashMap<Op, Error>,
    callers: Vec<Op>,
    scope: Scope,
}

impl<'m> Planner<'m> {
    pub(super) fn new(module: &'m Module) -> Self {
        Self {
            module,
            symbols: module.symbols(),
            planned: FxHashMap::default(),
            failed: FxHashMap::default(),
            callers: Vec::new(),
            scope: Scope::default(),
        }
    }

    pub fn function(&mut self, name: &str) -> Result<Body> {
        let function = *self.symbols.get(name).ok_or_else(|| error!("there is no function `{name}`"))?;
        ensure!(!self.callers.contains(&function), "the function `{name}` calls itself");
        ensure!(self.callers.len() < DEEPEST_CALL, "calls are nested more than {DEEPEST_CALL} deep");
        let body = self.plan_function(function)?;
        self.scope.op_count = self.scope.op_count.saturating_add(self.planned[&function].1);
        Ok(body)
    }

    /// Region number `index` of `op`, which may use the values around it.
    pub fn region(&mut self, op: OpRef, index: usize) -> Result<Body> {
        let block = self.module.entry(op.id, index).ok_or_else(|| error!("region {index} is empty"))?;
        Ok(Body(Arc::new(self.block(block)?)))
    }

    /// Plans `function`, unless that was done before.
    pub(super) fn plan_function(&mut self, function: Op) -> Result<Body> {
        if let Some((body, _)) = self.planned.get(&function) {
            return Ok(body.clone());
        }
        if let Some(fault) = self.failed.get(&function) {
            return Err(fault.clone());
        }
        let block =
            self.module.body(function).ok_or_else(|| self.module.op(function).error("has no body"))?;
        self.callers.push(function);
        let outer = std::mem::take(&mut self.scope);
        let plan = self.block(block);
        let Scope { frame, op_count, .. } = std::mem::replace(&mut self.scope, outer);
        self.callers.pop();
        let plan = plan.and_then(|plan| {
            ensure!(
                op_count <= MAX_OPS,
                "the model has more than {MAX_OPS} ops, counting each function once for each call"
            );
            Ok(plan)
        });
        let plan = plan.inspect_err(|error| {
            let diagnostics = error.diagnostics.iter().take(1).cloned().collect();
            self.failed.insert(function, Error { diagnostics });
        })?;
        let body = Body(Arc::new(Plan { frame: Some(frame), ..plan }));
        self.planned.insert(function, (body.clone(), op_count));
        Ok(body)
    }

    fn slot(&mut self, value: Value) -> usize {
        *self.scope.slots.entry(value).or_insert_with(|| {
            self.scope.frame.push(None);
            self.scope.frame.len() - 1
        })
    }

    fn slots(&mut self, values: &[Value]) -> Vec<usize> {
        values.iter().map(|&value| self.slot(value)).collect()
    }

    fn block(&mut self, block: Block) -> Result<Plan> {
        let module = self.module;
        let (mut steps, mut faults) = (Vec::new(), Vec::new());
        let mut last_step: FxHashMap<Value, usize> = FxHashMap::default();
        for op in
            module.ops_in(block).filter(|&op| !module.def(op).has(traits::TERMINATOR)).map(|op| module.op(op))
        {
            let is_known_to_fail = self.callee(op).is_some_and(|callee| self.failed.contains_key(&callee));
            match self.step(op) {
                Ok(None) => {}
                Ok(Some(step)) => {
                    let used =
                        op.operands().iter().chain(op.results()).copied().chain(module.captures(op.id));
                    last_step.extend(used.map(|value| (value, steps.len())));
                    steps.push(step);
                    self.scope.op_count = self.scope.op_count.saturating_add(1);
                }
                // A function's faults are listed at its first call.
                Err(_) if is_known_to_fail && !faults.is_empty() => {}
                Err(error) => faults.push(blame(op.name(), module.location(op.id), error)),
            }
        }
        Error::collect(faults)?;
        module.yielded(block).iter().for_each(|value| _ = last_step.remove(value));
        for (value, index) in last_step {
            let slot = self.slot(value);
            if module.home_of(value) == Some(block) && self.scope.frame[slot].is_none() {
                steps[index].last_uses.push(slot);
            }
        }
        let arguments = module.arguments(block).iter().map(|&value| (value, self.slot(value))).collect();
        Ok(Plan { frame: None, arguments, steps, outputs: self.slots(module.yielded(block)) })
    }

    fn callee(&self, op: OpRef) -> Option<Op> {
        self.symbols.get(op.symbol(op.def().callee?).ok()?).copied()
    }

    /// `None` for a constant, which goes straight into the frame.
    fn step(&mut self, op: OpRef) -> Result<Option<Step>> {
        let absent = |value| self.module.ty(value).is_none().then(Tensor::absent);
        if let &[result] = op.results()
            && let Some(data) = self.module.constant(result).cloned().or_else(|| absent(result))
        {
            let (slot, mut data) = (self.slot(result), data.forced()?);
            if let Some(parameters) = self.module.ty(result).quantization() {
                // MLIR writes unsigned stored values as signless integers.
                data = data.reinterpreted(parameters.storage(), data.shape())?;
            }
            self.scope.frame[slot] = Some(data.clone());
            self.scope.known.insert(result, data);
            return Ok(None);
        }
        Ok(Some(Step {
            action: self.action(op)?,
            inputs: self.slots(op.operands()),
            captures: self.slots(&self.module.captures(op.id)),
            outputs: op.results().iter().map(|&value| (value, self.slot(value))).collect(),
            last_uses: Vec::new(),
            is_elementwise: op.def().has(traits::ELEMENTWISE),
            name: op.name(),
            location: self.module.location(op.id).clone(),
        }))
    }

    fn action(&mut self, op: OpRef) -> Result<Action> {
        if self.module.starts_state(op.id) && op.def().has(traits::CONSTANT) {
            return Ok(Action::Known(vec![op.tensor("value")?]));
        }
        if let Some(make) = op.def().control {
            return Ok(Action::Control(make(op, self)?));
        }
        if let Some(attr) = op.def().callee {
            let body = self.function(op.symbol(attr)?)?;
            return Ok(Action::Control(control(move |inputs, run| run.call(&body, inputs))?));
        }
        let mut meaning = match op.def().integer {
            _ if !op.is_quantized() => op.meaning()?,
            Some(integer) => integer(op)?,
            None => simulate::simulated(op)?,
        };
        let constants: Vec<_> =
            op.operands().iter().map(|operand| self.scope.known.get(operand).cloned()).collect();
        if op.def().effect == Effect::Pure
            && let Some(operands) = constants.iter().cloned().collect::<Option<Vec<_>>>()
            && let Ok(results) = meaning.eval(&operands)
        {
            let results = results.iter().map(Tensor::forced).collect::<Result<Vec<_>, _>>()?;
            self.scope.known.extend(op.results().iter().copied().zip(results.iter().cloned()));
            return Ok(Action::Known(results));
        }
        meaning.prepare(&constants)?;
        Ok(Action::Compute(meaning))
    }
}
