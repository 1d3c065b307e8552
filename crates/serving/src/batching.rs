//! New settings for the `BatchFunction` ops of an exported model.

use litesmith_ir::{Attr, Attrs, Config, Diagnostic, Error, Module, OpRef, Pass, Result, Session, error};
use litesmith_tf::ops::BATCH_FUNCTION;

use crate::walk::all_of;

const THREADS: &str = "num_batch_threads";
const QUEUE: &str = "max_enqueued_batches";
const LARGEST: &str = "max_batch_size";
const TIMEOUT: &str = "batch_timeout_micros";
const SIZES: &str = "allowed_batch_sizes";
const SPLITS: &str = "enable_large_batch_splitting";

/// TensorFlow's, for an op that does not say.
const USUAL_QUEUE: i64 = 10;
const PADDING_POLICIES: [&str; 3] = ["PAD_UP", "BATCH_DOWN", "MINIMIZE_TPU_COST_PER_REQUEST"];

pub static RECONFIGURE: Pass<Batching> =
    Pass::new("Change the settings of each `tf.BatchFunction`", reconfigure);

#[derive(Clone, Default)]
pub struct Batching {
    pub min_threads: Option<i64>,
    pub min_queue: Option<i64>,
    pub threads: Option<i64>,
    pub queue: Option<i64>,
    pub largest_batch: Option<i64>,
    pub timeout_micros: Option<i64>,
    pub allowed_sizes: Vec<i64>,
    pub padding_policy: Option<String>,
    pub splits_requests: Option<bool>,
    /// Merges requests of high and low priority into one queue, with this many threads.
    pub shared_threads: Option<i64>,
}

fn reconfigure(module: &mut Module, config: &Config<Batching>, session: &mut Session) -> Result<()> {
    config.check()?;
    let batches = all_of(module, &BATCH_FUNCTION);
    if batches.is_empty() {
        session.remarks.push(Diagnostic::warning("the model has no `BatchFunction` to reconfigure"));
    }
    for &op in &batches {
        config.apply(module.attrs_mut(op));
        session.remarks.extend(largest_size_warning(module.op(op)));
    }
    Error::collect(batches.into_iter().filter_map(|op| check_sizes(module.op(op)).err()))
}

impl Batching {
    fn check(&self) -> Result<()> {
        let is_known = |policy: &&str| PADDING_POLICIES.contains(policy);
        match self.padding_policy.as_deref().filter(|policy| !is_known(policy)) {
            Some(policy) => {
                Err(error!("the padding policy `{policy}` is none of {}", PADDING_POLICIES.join(", ")))
            }
            None => Ok(()),
        }
    }

    /// The attributes that are set outright. They win over the lower bounds.
    fn exact(&self) -> Attrs {
        let given = [
            (THREADS, self.threads.map(Attr::from)),
            (LARGEST, self.largest_batch.map(Attr::from)),
            (TIMEOUT, self.timeout_micros.map(Attr::from)),
            (QUEUE, self.queue.map(Attr::from)),
            (SIZES, (!self.allowed_sizes.is_empty()).then(|| Attr::array(self.allowed_sizes.clone()))),
            ("batch_padding_policy", self.padding_policy.as_deref().map(Attr::from)),
            (SPLITS, self.splits_requests.map(Attr::from)),
        ];
        let set = given.into_iter().filter_map(|(name, value)| Some((name, value?)));
        set.fold(Attrs::new(), |attrs, (name, value)| attrs.with(name, value))
    }

    fn apply(&self, attrs: &mut Attrs) {
        for (name, least, usual) in [(THREADS, self.min_threads, 0), (QUEUE, self.min_queue, USUAL_QUEUE)] {
            if let Some(least) = least {
                attrs.set(name, attrs.get(name).and_then(Attr::as_int).unwrap_or(usual).max(least));
            }
        }
        attrs.extend(self.exact());
        if let Some(threads) = self.shared_threads {
            attrs.set(THREADS, threads);
            merge_priorities(attrs);
        }
    }
}

/// Requests of low priority that have no settings of their own get those of the others.
fn merge_priorities(attrs: &mut Attrs) {
    attrs.set("mixed_priority_policy", "priority_merge");
    if attrs.get("low_priority_max_batch_size").and_then(Attr::as_int).unwrap_or(0) == 0 {
        attrs.set("low_priority_max_enqueued_batches", USUAL_QUEUE);
        for name in [LARGEST, TIMEOUT, SIZES, QUEUE] {
            if let Some(value) = attrs.get(name).cloned() {
                attrs.set(format!("low_priority_{name}"), value);
            }
        }
    }
}

pub(crate) fn check_sizes(op: OpRef) -> Result<()> {
    for name in [SIZES, "low_priority_allowed_batch_sizes"] {
        let sizes = op.attr(name).and_then(Attr::as_ints).unwrap_or_default();
        if !sizes.is_sorted_by(|a, b| a < b) || sizes.first().is_some_and(|&least| least < 1) {
            return Err(op.blame(error!("its `{name}` are {sizes:?}, but must be positive and ascend")));
        }
    }
    Ok(())
}

/// Only a warning, because a later step may still set the rest, and other runtimes take such an op.
fn largest_size_warning(op: OpRef) -> Option<Diagnostic> {
    let (last, largest) = (*op.ints(SIZES).ok()?.last()?, op.int(LARGEST).ok()?);
    (last != largest && !op.bool(SPLITS).unwrap_or(false)).then(|| Diagnostic {
        location: op.module.location(op.id).clone(),
        help: Some(format!("add `tfrt-max-batch-size={last}` or `tfrt-enable-large-batch-splitting=true`")),
        ..Diagnostic::warning(format!(
            "TensorFlow will refuse to run {}: its last allowed batch size is {last}, but its largest batch is {largest}",
            op.describe()
        ))
    })
}
