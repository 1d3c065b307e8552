//! `-tfl-check-target`: what a runtime cannot run, or leaves to the CPU, by layer.

use litesmith_ir::{Config, Diagnostic, Error, Module, Op, Pass, Result, Session, Severity, Signature};
use litesmith_tensor::DType;
use litesmith_tfl::ops::CUSTOM;
use rustc_hash::FxHashMap;

use crate::runtime::{Device, Goal, Runtime, operators};

pub static CHECK_TARGET: Pass<CheckTarget> =
    Pass::new("List the ops that a runtime cannot run, or leaves to the CPU", run);

#[derive(Clone, Default)]
pub struct CheckTarget {
    pub runtime: Runtime,
    pub allows_custom_ops: bool,
}

/// One cause lists this many layers besides its first.
const MAX_LISTED: usize = 20;

pub struct Misfit {
    /// `None` for the model as a whole.
    pub op: Option<Op>,
    pub cause: String,
    /// The way out.
    pub help: String,
    /// Whether the model runs all the same, with this op off the accelerator.
    pub runs_on_cpu: bool,
}

pub fn misfits(module: &Module, runtime: Runtime) -> Vec<Misfit> {
    let of_ops = operators(module).into_iter().filter_map(|op| misfit(module, op, runtime));
    spare_signatures(module, runtime).into_iter().chain(boolean_ends(module, runtime)).chain(of_ops).collect()
}

fn misfit(module: &Module, op: Op, runtime: Runtime) -> Option<Misfit> {
    let fault = |goal| runtime.check(module.op(op), goal).err();
    let (fault, runs_on_cpu) = match fault(Goal::Runs) {
        Some(fault) => (fault, false),
        None => (fault(Goal::Accelerated)?, true),
    };
    let Diagnostic { message, help, .. } = fault.diagnostics.into_iter().next()?;
    Some(Misfit {
        op: Some(op),
        cause: message,
        help: help.unwrap_or_else(|| way_out(module, op)),
        runs_on_cpu,
    })
}

fn way_out(module: &Module, op: Op) -> String {
    let cut = "replace the layer, or cut it off and do its work in your own code";
    match module.location(op).layer() {
        Some(layer) => format!(
            "{cut}: `--inputs {}` keeps what follows it, and `--outputs` ends the model earlier",
            layer.escape_debug()
        ),
        None => format!("{cut}, with `--inputs` or `--outputs`"),
    }
}

fn spare_signatures(module: &Module, runtime: Runtime) -> Option<Misfit> {
    let signatures = Signature::all(module);
    let keys: Vec<&str> = signatures.iter().filter_map(|signature| signature.key.as_deref()).collect();
    (signatures.len() > 1 && matches!(runtime.device, Some(Device::Micro | Device::EthosU))).then(|| Misfit {
        op: None,
        cause: format!("it has the signatures {keys:?}, but the interpreter calls only the first"),
        help: "choose one with `--signature KEY`".into(),
        runs_on_cpu: false,
    })
}

fn boolean_ends(module: &Module, runtime: Runtime) -> Option<Misfit> {
    let signatures = Signature::all(module);
    let mut ends =
        signatures.iter().flat_map(|own| own.inputs.iter().enumerate().chain(own.outputs.iter().enumerate()));
    let (position, end) = ends.find(|(_, end)| end.ty.dtype() == Some(DType::Bool))?;
    (runtime.device == Some(Device::EthosU)).then(|| Misfit {
        op: None,
        cause: format!(
            "Vela fails on a boolean input or output, as `{}` is",
            end.name(position).escape_debug()
        ),
        help: "make it a number in the source model".into(),
        runs_on_cpu: false,
    })
}

impl Misfit {
    /// An error or a warning for each cause in each kind of op, with the layers that share it.
    pub fn summary(all: &[Self], module: &Module, runtime: Runtime) -> Vec<Diagnostic> {
        let (mut groups, mut places) = (Vec::<Vec<&Self>>::new(), FxHashMap::default());
        for misfit in all {
            let key = (misfit.op.map(|op| module.def(op).name), &misfit.cause, misfit.runs_on_cpu);
            let place = *places.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(misfit);
        }
        groups.iter().map(|group| group[0].diagnostic(&group[1..], module, runtime)).collect()
    }

    fn diagnostic(&self, alike: &[&Self], module: &Module, runtime: Runtime) -> Diagnostic {
        let subject = |misfit: &Self| misfit.op.map_or("the model".into(), |op| module.op(op).describe());
        let (severity, verdict) = match self.runs_on_cpu {
            true => (Severity::Warning, "runs on the CPU, not on"),
            false => (Severity::Error, "cannot run on"),
        };
        let message = format!("{} {verdict} {}: {}", subject(self), runtime.describe(), self.cause);
        let mut notes: Vec<_> = alike
            .iter()
            .take(MAX_LISTED)
            .map(|other| format!("the same holds for {}", subject(other)))
            .collect();
        notes
            .extend((alike.len() > MAX_LISTED).then(|| format!("and for {} more", alike.len() - MAX_LISTED)));
        Diagnostic { notes, help: Some(self.help.clone()), ..Diagnostic::new(severity, message) }
    }
}

fn run(module: &mut Module, config: &Config<CheckTarget>, session: &mut Session) -> Result<()> {
    let (runtime, allows_custom_ops) = (config.runtime, config.allows_custom_ops);
    let (mut warnings, mut blockers): (Vec<_>, Vec<_>) =
        misfits(module, runtime).into_iter().partition(|misfit| misfit.runs_on_cpu);
    let is_allowed =
        |misfit: &mut Misfit| allows_custom_ops && misfit.op.is_some_and(|op| module.is(op, &CUSTOM));
    let custom: Vec<_> = blockers.extract_if(.., is_allowed).collect();
    if !blockers.is_empty() {
        return Err(Error { diagnostics: Misfit::summary(&blockers, module, runtime) });
    }
    let help = "register one with the resolver's `AddCustom`";
    warnings.extend(custom.into_iter().map(|misfit| Misfit { help: help.into(), ..misfit }));
    let as_warning = |diagnostic| Diagnostic { severity: Severity::Warning, ..diagnostic };
    session.remarks.extend(Misfit::summary(&warnings, module, runtime).into_iter().map(as_warning));
    Ok(())
}
