//! What a conversion has to tell.

use litesmith_ir::{Module, Session};

use super::verify::OutputCheck;

/// What a conversion has to tell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conversion {
    /// The size of what was written.
    pub bytes: u64,
    /// Warnings and notes.
    pub remarks: Vec<String>,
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
            explanations: explanations.iter().map(ToString::to_string).collect(),
            checks,
            verdict,
        }
    }
}
