//! Applies rewrites from a worklist until none fires.

use std::borrow::Cow;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Miss, Rewrite, Rewriter, constants};
use crate::dialects::{arith, func};
use crate::infer::fold;
use crate::{Module, Op, OpDef, Result, Session, bail};

/// A change can enable a rewrite whose root is far from it, so the worklist is filled this often.
const MAX_ROUNDS: usize = 10;
/// Rewrites that undo each other would otherwise never end.
const MAX_CHANGES_PER_OP: usize = 200;

/// What one rewrite did to one op, for `--explain`.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub rewrite: &'static str,
    /// The op, as messages name it.
    pub subject: String,
    /// Why the rewrite did not fire, if it did not.
    pub reason: Option<Cow<'static, str>>,
}

impl std::fmt::Display for Explanation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.reason {
            None => write!(f, "{}: applied to {}", self.rewrite, self.subject),
            Some(reason) => write!(f, "{}: not applied to {}, as {reason}", self.rewrite, self.subject),
        }
    }
}

pub struct Driver {
    rewrites: Vec<&'static Rewrite>,
    constant_op: &'static OpDef,
    folds: bool,
}

impl Driver {
    pub fn new(lists: &[&'static [Rewrite]]) -> Self {
        Self {
            rewrites: lists.iter().copied().flatten().collect(),
            constant_op: &arith::CONSTANT,
            folds: true,
        }
    }

    /// The op for the constants that rewrites make, in place of `arith.constant`.
    pub fn with_constants(self, constant_op: &'static OpDef) -> Self {
        Self { constant_op, ..self }
    }

    /// Neither folds ops nor gathers constants.
    pub fn without_folding(self) -> Self {
        Self { folds: false, ..self }
    }

    /// Rewrites, folds constants and erases dead ops in every function.
    pub fn run(&self, module: &mut Module, session: &mut Session) -> Result<()> {
        let (mut run, mut has_ended) = (self.start(session), true);
        for function in module.all_ops() {
            if module.is(function, &func::FUNC) {
                has_ended &= run.regions_of(module, function)?;
                module.sync_function_type(function);
            } else if module.block_of(function) == Some(module.top()) {
                has_ended = false;
            }
        }
        module.settled.dead_ops |= has_ended;
        module.settled.constants |= has_ended && self.folds;
        Ok(())
    }

    /// As [`Driver::run`], in the regions of one op.
    pub fn run_in(&self, module: &mut Module, op: Op, session: &mut Session) -> Result<()> {
        self.start(session).regions_of(module, op).map(drop)
    }

    /// Tries the rewrites once on each op that is there now, and does nothing else. Returns whether any fired.
    pub fn run_once(&self, module: &mut Module, session: &mut Session) -> bool {
        let (mut run, mut fired) = (self.start(session), false);
        for op in module.all_ops() {
            let rewrites = run.rewrites_for(module.def(op));
            fired |= !module.is_erased(op) && rewrites.iter().any(|rewrite| run.attempt(module, op, rewrite));
        }
        fired
    }

    fn start<'a>(&'a self, session: &'a mut Session) -> Run<'a> {
        Run {
            driver: self,
            session,
            by_root: FxHashMap::default(),
            queue: VecDeque::new(),
            queued: Vec::new(),
        }
    }
}

struct Run<'a> {
    driver: &'a Driver,
    session: &'a mut Session,
    by_root: FxHashMap<*const OpDef, std::rc::Rc<[&'static Rewrite]>>,
    queue: VecDeque<Op>,
    queued: Vec<bool>,
}

impl Run<'_> {
    /// Returns whether nothing is left to do.
    fn regions_of(&mut self, module: &mut Module, op: Op) -> Result<bool> {
        module.swap_journal(Some(Vec::new()));
        let outcome = self.function(module, op);
        module.swap_journal(None);
        outcome
    }

    fn function(&mut self, module: &mut Module, function: Op) -> Result<bool> {
        for _ in 0..MAX_ROUNDS {
            if self.driver.folds && !module.settled.constants {
                constants::gather(module, function);
            }
            module.swap_journal(Some(Vec::new()));
            module.walk(function).into_iter().for_each(|op| self.enqueue(op));
            if self.drain(module, function)? == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the number of changes.
    fn drain(&mut self, module: &mut Module, function: Op) -> Result<usize> {
        let (mut changes, limit) = (0, (self.queue.len() + 1000) * MAX_CHANGES_PER_OP);
        while let Some(op) = self.queue.pop_front() {
            self.queued[op.index()] = false;
            if module.is_erased(op) || op == function || module.block_of(op).is_none() {
                continue;
            }
            let change = self.visit(module, op);
            let touched = module.swap_journal(Some(Vec::new()));
            let Some(change) = change else { continue };
            touched.into_iter().for_each(|op| self.enqueue(op));
            changes += 1;
            if changes > limit {
                bail!(
                    "the rewrite `{change}` does not come to an end; this is a bug, and `--disable {change}` avoids it"
                );
            }
        }
        Ok(changes)
    }

    fn enqueue(&mut self, op: Op) {
        if self.queued.len() <= op.index() {
            self.queued.resize(op.index() + 1, false);
        }
        if !std::mem::replace(&mut self.queued[op.index()], true) {
            self.queue.push_back(op);
        }
    }

    /// Returns the name of the change that it made.
    fn visit(&mut self, module: &mut Module, op: Op) -> Option<&'static str> {
        if !module.settled.dead_ops && module.is_dead(op) {
            module.erase(op);
            return Some("erase_dead_op");
        }
        if self.driver.folds && !module.settled.constants && fold::try_fold(module, op) {
            return Some("fold_constants");
        }
        let rewrites = self.rewrites_for(module.def(op));
        rewrites.iter().find(|rewrite| self.attempt(module, op, rewrite)).map(|rewrite| rewrite.name)
    }

    fn rewrites_for(&mut self, def: &'static OpDef) -> std::rc::Rc<[&'static Rewrite]> {
        let applies = |rewrite: &&Rewrite| {
            (rewrite.roots.is_empty() || rewrite.roots.contains(&def))
                && !self.session.is_disabled(rewrite.name)
        };
        self.by_root
            .entry(def)
            .or_insert_with(|| self.driver.rewrites.iter().copied().filter(applies).collect())
            .clone()
    }

    fn attempt(&mut self, module: &mut Module, op: Op, rewrite: &Rewrite) -> bool {
        let (first_new, settled) = (module.op_capacity(), module.settled);
        let subject = self.session.explains().then(|| module.op(op).describe());
        let mut rewriter = Rewriter::before(module, op);
        rewriter.constant_op = self.driver.constant_op;
        match (rewrite.apply)(&mut rewriter, op) {
            Ok(()) => {
                self.session.record_fired(rewrite.name, subject);
                true
            }
            Err(Miss(reason)) => {
                module.ops_created_since(first_new).rev().for_each(|new| module.erase(new));
                module.settled = settled;
                if let Some(reason) = reason {
                    self.session.record_miss(op, rewrite.name, reason);
                }
                false
            }
        }
    }
}
