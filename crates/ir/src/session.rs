//! What the passes of one run share: switches, explanations and warnings.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::rewrite::Explanation;
use crate::{Diagnostic, Module, Op, Registry};

pub struct Session {
    pub registry: &'static Registry,
    pub verifies_each_pass: bool,
    /// Warnings and notes for the user.
    pub remarks: Vec<Diagnostic>,
    disabled: FxHashSet<&'static str>,
    /// `None` unless `--explain` asks.
    fired: Option<Vec<Explanation>>,
    misses: FxHashMap<Op, Vec<(&'static str, Cow<'static, str>)>>,
}

impl Session {
    pub fn new(registry: &'static Registry) -> Self {
        Self {
            registry,
            verifies_each_pass: cfg!(debug_assertions),
            remarks: Vec::new(),
            disabled: FxHashSet::default(),
            fired: None,
            misses: FxHashMap::default(),
        }
    }

    /// A session for a trial: it has the same switches, and nothing else yet.
    pub fn fork(&self) -> Self {
        Self {
            verifies_each_pass: self.verifies_each_pass,
            disabled: self.disabled.clone(),
            fired: self.explains().then(Vec::new),
            ..Self::new(self.registry)
        }
    }

    /// Takes in what a trial has to tell, once its module is the one that is kept.
    pub fn join(&mut self, trial: Self) {
        self.remarks.extend(trial.remarks);
        self.fired.iter_mut().zip(trial.fired).for_each(|(fired, later)| fired.extend(later));
        self.misses.extend(trial.misses);
    }

    /// Switches one rewrite off.
    pub fn disable(&mut self, rewrite: &'static str) {
        self.disabled.insert(rewrite);
    }

    pub fn is_disabled(&self, name: &str) -> bool {
        self.disabled.contains(name)
    }

    /// Starts keeping what [`Session::explanations`] returns.
    pub fn explain(&mut self) {
        self.fired.get_or_insert_default();
    }

    pub fn explains(&self) -> bool {
        self.fired.is_some()
    }

    /// The rewrites that fired, in order, and then those that nearly did on the ops that remain.
    pub fn explanations(&self, module: &Module) -> Vec<Explanation> {
        let missed = module.all_ops().into_iter().flat_map(|op| {
            self.misses(op).iter().map(move |(rewrite, reason)| Explanation {
                rewrite,
                subject: module.op(op).describe(),
                reason: Some(reason.clone()),
            })
        });
        self.fired.iter().flatten().cloned().chain(missed).collect()
    }

    /// The rewrites that gave a reason for leaving `op` alone, each with its latest.
    pub fn misses(&self, op: Op) -> &[(&'static str, Cow<'static, str>)] {
        self.misses.get(&op).map_or(&[], Vec::as_slice)
    }

    pub fn record_fired(&mut self, rewrite: &'static str, subject: Option<String>) {
        if let Some((fired, subject)) = self.fired.as_mut().zip(subject) {
            fired.push(Explanation { rewrite, subject, reason: None });
        }
    }

    pub fn record_miss(&mut self, op: Op, rewrite: &'static str, reason: Cow<'static, str>) {
        let misses = self.misses.entry(op).or_default();
        misses.retain(|(other, _)| *other != rewrite);
        misses.push((rewrite, reason));
    }
}
