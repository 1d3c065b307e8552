//! Telling the user what quantization left in float, and why.

use litesmith_ir::{Config, Diagnostic, Error, Module, Pass, Result, Session, Severity};
use litesmith_quant::{LeftInFloat, float_weights, left_in_float};

pub(crate) static REPORT_FLOAT: Pass<ReportFloat> =
    Pass::new("List the ops that still have float activations, with the reasons", report_float);

#[derive(Clone, Default)]
pub(crate) struct ReportFloat {
    pub strict: bool,
    /// Lists the layers with float32 weights instead.
    pub weights: bool,
}

/// A reason lists this many ops besides its convolutions and matrix products.
const MAX_LISTED: usize = 3;

fn report_float(module: &mut Module, config: &Config<ReportFloat>, session: &mut Session) -> Result<()> {
    let severity = if config.strict { Severity::Error } else { Severity::Note };
    let describe = |LeftInFloat { reason, ops, layers }| {
        let listed = if severity == Severity::Error { ops.len() } else { ops.len().min(layers + MAX_LISTED) };
        let mut notes: Vec<String> =
            ops[..listed].iter().map(|&op| litesmith_quant::describe(module, op)).collect();
        notes.extend((listed < ops.len()).then(|| format!("and {} more", ops.len() - listed)));
        let count = if ops.len() == 1 { "1 op stays".into() } else { format!("{} ops stay", ops.len()) };
        let help =
            (severity == Severity::Error).then(|| "cut these off the model, or drop `--strict`".into());
        Diagnostic { notes, help, ..Diagnostic::new(severity, format!("{count} in float: {reason}")) }
    };
    let diagnostics: Vec<Diagnostic> =
        if config.weights { float_weights(module) } else { left_in_float(module) }
            .into_iter()
            .map(describe)
            .collect();
    if severity == Severity::Error && !diagnostics.is_empty() {
        return Err(Error { diagnostics });
    }
    session.remarks.extend(diagnostics);
    Ok(())
}
