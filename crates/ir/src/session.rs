//! What the passes of one run share: switches, explanations, warnings and data for each other.

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::rewrite::Explanation;
use crate::{Diagnostic, Module, Op, Registry, Result, Step, error};

pub struct Session<'r> {
    pub registry: &'r Registry,
    pub verifies_each_pass: bool,
    /// Warnings and notes for the user.
    pub remarks: Vec<Diagnostic>,
    disabled: FxHashSet<&'static str>,
    /// `None` unless `--explain` asks.
    fired: Option<Vec<Explanation>>,
    misses: FxHashMap<Op, Vec<(&'static str, Cow<'static, str>)>>,
    extras: FxHashMap<TypeId, Box<dyn Any>>,
    /// The steps of the running pipeline that have not begun. A pass that searches tries them on copies of the
    /// module, and takes them away if it runs them itself.
    pub pending: VecDeque<Step>,
}

impl<'r> Session<'r> {
    pub fn new(registry: &'r Registry) -> Self {
        Self {
            registry,
            verifies_each_pass: cfg!(debug_assertions),
            remarks: Vec::new(),
            disabled: FxHashSet::default(),
            fired: None,
            misses: FxHashMap::default(),
            extras: FxHashMap::default(),
            pending: VecDeque::new(),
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
    pub fn disable(&mut self, name: &str) -> Result<()> {
        let names = || self.registry.rewrites().map(|rewrite| rewrite.name);
        let unknown = || {
            error!("there is no rewrite `{name}`")
                .suggest(name, names())
                .help("`--explain` shows their names")
        };
        self.disabled.insert(names().find(|&own| own == name).ok_or_else(unknown)?);
        Ok(())
    }

    /// Lets a pass switch off a later pass, or a part of one that asks [`Session::is_disabled`].
    pub fn switch_off(&mut self, name: &'static str) {
        self.disabled.insert(name);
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

    /// Hands a value, such as calibration samples, to later passes or back to the caller.
    pub fn provide<T: Any>(&mut self, value: T) {
        self.extras.insert(TypeId::of::<T>(), Box::new(value));
    }

    pub fn provided<T: Any>(&mut self) -> Option<&mut T> {
        self.extras.get_mut(&TypeId::of::<T>())?.downcast_mut()
    }

    /// As [`Session::provided`], for the last pass that needs the value.
    pub fn take<T: Any>(&mut self) -> Option<T> {
        Some(*self.extras.remove(&TypeId::of::<T>())?.downcast().ok()?)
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
