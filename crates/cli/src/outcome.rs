//! What a command has to tell, which the terminal prints and Python returns.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use litesmith::opt::tell;
use litesmith::{Conversion, OutputCheck, Remark};
use serde::Serialize;
use serde_json::{Value, json};

/// JSON has no infinity. `compare` has the same bound.
const MAX_DB: f64 = 300.0;

#[derive(Default, Serialize)]
pub struct Outcome {
    /// For standard output, unless a file was written there.
    lines: Vec<String>,
    /// Warnings and notes, for standard error.
    remarks: Vec<String>,
    /// The same, for programs.
    diagnostics: Vec<Remark>,
    /// The result, for programs.
    fields: Value,
    /// Whether the result is that a check failed.
    #[serde(skip)]
    pub(crate) is_failure: bool,
}

impl Outcome {
    pub(crate) fn text(text: String) -> Self {
        Self { lines: vec![text], ..Self::default() }
    }

    pub fn of(result: &(impl Display + Serialize), as_json: bool) -> Self {
        let fields = json!(result);
        let text = if as_json { format!("{fields:#}") } else { result.to_string() };
        Self { fields, ..Self::text(text) }
    }

    pub fn wrote(output: &Path, conversion: Conversion) -> Self {
        let Conversion { bytes, remarks, diagnostics, explanations, checks, verdict, .. } = conversion;
        let check = |OutputCheck { signature, name, snr_db, agreement, .. }: &OutputCheck| json!({ "signature": signature, "name": name, "snr_db": snr_db.clamp(-MAX_DB, MAX_DB), "agreement": agreement });
        let fields = json!({ "verdict": verdict, "explanations": explanations, "checks": Vec::from_iter(checks.iter().map(check)) });
        let mut lines = explanations;
        lines.extend(checks.iter().map(ToString::to_string));
        lines.extend(verdict);
        lines.push(format!("wrote {} ({bytes} bytes)", output.display()));
        Self { lines, remarks, diagnostics, fields, is_failure: false }
    }

    pub(crate) fn print(&self) -> io::Result<()> {
        self.remarks.iter().for_each(tell);
        if litesmith::is_standard_output_taken() {
            self.lines.iter().for_each(tell);
            return Ok(());
        }
        let mut output = io::stdout().lock();
        self.lines.iter().try_for_each(|line| writeln!(output, "{line}"))?;
        output.flush()
    }
}
