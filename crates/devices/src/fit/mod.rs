//! `-tfl-fit-to-target`: replaces the ops that a runtime does not take by others that it does.
//!
//! No rewrite knows of a runtime. Each is tried on a copy of an op that misses a goal, and stays only if
//! all that it builds meets the goal, at once or after further rewrites.

mod axes;
mod build;
mod formulas;
mod gelu;
mod layers;
mod loops;
mod movement;
mod softmax;
mod types;

use litesmith_ir::rewrite::{Driver, Match, Miss, Rewrite, Rewriter};
use litesmith_ir::{Attrs, Config, Module, Op, Pass, Place, Result, Session, Value, ValueMap};
use litesmith_tensor::DType;
use litesmith_tfl::ops::{BROADCAST_TO, RESHAPE, YIELD};
use litesmith_tfl::passes::{RESHAPES, SQUEEZING};

use crate::runtime::{Device, Goal, Runtime, is_operator, operators};

/// The first few keep each element's arithmetic, so they may come before quantization. The last change types.
const REWRITES: &[&[Rewrite]] = &[
    softmax::REWRITES,
    loops::REWRITES,
    layers::REWRITES,
    movement::REWRITES,
    axes::REWRITES,
    SQUEEZING,
    formulas::QUANTIZABLE,
    formulas::REWRITES,
    gelu::REWRITES,
    types::REWRITES,
];
const QUANTIZABLE_LISTS: usize = 7;

pub static FIT_TO_TARGET: Pass<Runtime> = Pass {
    rewrites: REWRITES,
    ..Pass::new("Replace the ops that a device or an older runtime does not take", run)
};

fn run(module: &mut Module, config: &Config<Runtime>, session: &mut Session) -> Result<()> {
    let runtime = **config;
    let enabled = |lists: &[&'static [Rewrite]]| -> Vec<_> {
        lists.iter().copied().flatten().filter(|rewrite| !session.is_disabled(rewrite.name)).collect()
    };
    // Computing in float is the last resort. Where it must be, it comes first, as it makes most others needless.
    let keeping_types = enabled(&REWRITES[..REWRITES.len() - 1]);
    let searches = match runtime.awaits_integers {
        true => vec![enabled(&REWRITES[..QUANTIZABLE_LISTS])],
        false => vec![keeping_types.clone(), [enabled(&[types::REWRITES]), keeping_types].concat()],
    };
    let mut fired = Vec::new();
    // A loop comes before the ops in it, which fit better once it is written out.
    for op in operators(module) {
        fired.extend(improve(module, op, runtime, &searches, session));
    }
    if fired.is_empty() {
        return Ok(());
    }
    session.remarks.extend(types::growth(&fired, runtime));
    Driver::new(&[RESHAPES]).without_folding().run(module, session)
}

/// Takes `op` to the best goal within reach. Returns the names of the rewrites that did so.
fn improve(
    module: &mut Module,
    op: Op,
    runtime: Runtime,
    searches: &[Vec<&'static Rewrite>],
    session: &mut Session,
) -> Vec<&'static str> {
    for (&goal, rewrites) in
        runtime.goals().iter().flat_map(|goal| searches.iter().map(move |own| (goal, own)))
    {
        let mut search = Search { runtime, goal, rewrites, open: Vec::new(), fired: Vec::new() };
        if module.is_erased(op) || module.is_dead(op) {
            break;
        }
        let Err(fault) = search.check(module, op) else { break };
        let (first_new, was_quantized) = (module.op_capacity(), module.op(op).is_quantized());
        let subject = session.explains().then(|| module.op(op).describe());
        for rewrite in search.candidates(module, op) {
            match search.attempt(module, op, rewrite) {
                Ok(()) => {
                    if was_quantized {
                        let reason = format!("on {}, {}", runtime.describe(), fault.message());
                        types::explain_float(module, first_new, &reason);
                    }
                    search.fired.iter().for_each(|name| session.record_fired(name, subject.clone()));
                    return search.fired;
                }
                Err(Miss(Some(reason))) => session.record_miss(op, rewrite.name, reason),
                Err(Miss(None)) => {}
            }
        }
    }
    Vec::new()
}

struct Search<'a> {
    runtime: Runtime,
    goal: Goal,
    rewrites: &'a [&'static Rewrite],
    /// The rewrites whose results are being fitted. None is tried on its own results, so the search ends.
    open: Vec<&'static str>,
    fired: Vec<&'static str>,
}

impl Search<'_> {
    fn check(&self, module: &Module, op: Op) -> Result<()> {
        let is_mask_broadcast =
            || module.is(op, &BROADCAST_TO) && module.ty(module.result(op)).dtype() == Some(DType::Bool);
        let goal = match self.runtime.device {
            // A reshape to many axes and the one back merge, once the ops on both sides are rewritten.
            Some(Device::Gpu) if module.is(op, &RESHAPE) => Goal::Runs,
            // A mask comes from the CPU anyway, so it may as well be broadcast there.
            Some(Device::Gpu) if self.goal == Goal::Accelerated && is_mask_broadcast() => Goal::LowRank,
            _ => self.goal,
        };
        self.runtime.check(module.op(op), goal)
    }

    fn candidates(&self, module: &Module, op: Op) -> Vec<&'static Rewrite> {
        let applies = |rewrite: &&Rewrite| match rewrite.roots {
            _ if self.open.contains(&rewrite.name) => false,
            [] => module.regions(op).is_empty(),
            roots => roots.contains(&module.def(op)),
        };
        self.rewrites.iter().copied().filter(applies).collect()
    }

    /// Replaces `op` by what `rewrite` makes of it, or leaves all as it was.
    fn attempt(&mut self, module: &mut Module, op: Op, rewrite: &Rewrite) -> Match {
        let (first_new, fired) = (module.op_capacity(), self.fired.len());
        let copy = module.clone_op(op, Place::Before(op), &mut ValueMap::default());
        let pairs = module.results(op).iter().zip(module.results(copy));
        let (used, results): (Vec<Value>, Vec<Value>) =
            pairs.filter(|(old, _)| module.is_used(**old)).unzip();
        // Its operands are whatever comes to stand for the copy's results.
        let holder = Rewriter::before(module, op).add_op(&YIELD, &results, &[], Attrs::new());
        self.fired.push(rewrite.name);
        self.open.push(rewrite.name);
        let outcome = (rewrite.apply)(&mut Rewriter::before(module, copy), copy)
            .and_then(|()| self.fit_new_ops(module, first_new));
        self.open.pop();
        if outcome.is_ok() {
            let values = module.operands(holder).to_vec();
            module.erase(holder);
            used.into_iter().zip(values).for_each(|(old, new)| module.replace_uses(old, new));
            module.erase(op);
        } else {
            module.ops_created_since(first_new).rev().for_each(|new| module.erase(new));
            self.fired.truncate(fired);
        }
        outcome
    }

    fn fit_new_ops(&mut self, module: &mut Module, first_new: usize) -> Match {
        for op in module.ops_created_since(first_new).rev() {
            if module.is_erased(op) || module.is_dead(op) {
                module.erase(op);
            } else if let Some(Err(fault)) = is_operator(module, op).then(|| self.check(module, op)) {
                let reason = format!("it needs {}, and {}", module.def(op).name, fault.message());
                let mut candidates = self.candidates(module, op).into_iter();
                if !candidates.any(|rewrite| self.attempt(module, op, rewrite).is_ok()) {
                    return Err(Miss::because(reason));
                }
            }
        }
        Ok(())
    }
}
