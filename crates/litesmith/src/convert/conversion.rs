//! What a conversion has to tell.

use litesmith_ir::{Diagnostic, Module, Session};
use serde::Serialize;

use super::verify::OutputCheck;

/// What a conversion has to tell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conversion {
    /// The size of what was written.
    pub bytes: u64,
    /// Warnings and notes.
    pub remarks: Vec<String>,
    /// The same, in parts.
    pub diagnostics: Vec<Remark>,
    /// Each rewrite that fired, and each that nearly did, with the reason.
    pub explanations: Vec<String>,
    /// One for each output of each signature, if asked to verify.
    pub checks: Vec<OutputCheck>,
    /// For a quantized model, a line each on its size, its inputs' ranges, its outputs' accuracy and what stays in float.
    pub verdict: Vec<String>,
}

impl Conversion {
    pub(super) fn new(
        bytes: u64,
        checks: Vec<OutputCheck>,
        verdict: Vec<String>,
        module: &Module,
        session: &Session,
    ) -> Self {
        let explanations = if session.explains() { session.explanations(module) } else { Vec::new() };
        Self {
            bytes,
            remarks: session.remarks.iter().map(ToString::to_string).collect(),
            diagnostics: session.remarks.iter().map(Remark::of).collect(),
            explanations: explanations.iter().map(ToString::to_string).collect(),
            checks,
            verdict,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    Warning,
    Note,
}

/// A warning or a note.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Remark {
    pub severity: Severity,
    pub message: String,
    /// Details, such as the layers that it is about.
    pub notes: Vec<String>,
    /// The way out.
    pub help: Option<String>,
}

impl Remark {
    fn of(diagnostic: &Diagnostic) -> Self {
        let Diagnostic { severity, message, notes, help, .. } = diagnostic.clone();
        let severity =
            if severity == litesmith_ir::Severity::Note { Severity::Note } else { Severity::Warning };
        Self { severity, message, notes, help }
    }
}
