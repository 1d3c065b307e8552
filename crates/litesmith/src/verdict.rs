//! The last lines of a quantized conversion: its size, its accuracy, and what stays in float.

use std::path::Path;

use indicatif::DecimalBytes;
use litesmith_ir::Module;
use litesmith_quant as quant;

use crate::frontends::tensorflow::saved_model_folder;
use crate::inspect;
use crate::options::Mode;
use crate::quantize::{Findings, GOOD_DB, Measured, RUINED_DB};

const SHOWN_DIGITS: i32 = 4;

/// No lines for a model that was not quantized. `written` was made from the first path, and lies at the second.
pub(crate) fn of(
    findings: Option<Findings>,
    paths: [&Path; 2],
    written: &Module,
    mode: Option<Mode>,
) -> Vec<String> {
    let Some(findings) = findings else { return Vec::new() };
    let [before, after] =
        paths.map(|path| DecimalBytes(inspect::size_on_disk(saved_model_folder(path).unwrap_or(path))));
    let mut lines = vec![format!("size: {before} before, {after} after")];
    for (name, range) in &findings.inputs {
        lines.push(format!("{name}: calibrated from {} to {}", short(range.min), short(range.max)));
    }
    lines.extend(findings.outputs.iter().map(accuracy));
    if findings.outputs.is_empty() {
        lines.push(match findings.worst_db() {
            Some(decibels) => format!("accuracy: not measured, as there are no samples; the statistics show at most {decibels:.0} dB"),
            None => "accuracy: not measured; `--calibration samples.npz` measures it".into(),
        });
    }
    lines.push(format!("in float: {}", floats(written, mode)));
    lines
}

/// A word for a figure.
fn grade(snr_db: f64) -> &'static str {
    match snr_db {
        _ if snr_db >= GOOD_DB => "good",
        _ if snr_db >= RUINED_DB => "rough",
        _ => "ruined",
    }
}

pub(crate) fn accuracy(Measured { name, quality, samples }: &Measured) -> String {
    let snr_db = quality.snr_db();
    let on_samples = if *samples == 1 { "on 1 sample".into() } else { format!("on {samples} samples") };
    if snr_db == f64::INFINITY {
        return format!("{name}: exact {on_samples}");
    }
    let figure = match quality.agreement() {
        Some(share) => format!("{:.1}% of its values are right", 100.0 * share),
        None => format!("{snr_db:.1} dB"),
    };
    let advice = if snr_db < GOOD_DB { "; try it on your own task, or add `--min-snr 20`" } else { "" };
    format!("{name}: {}, {figure} {on_samples}{advice}", grade(snr_db))
}

fn floats(written: &Module, mode: Option<Mode>) -> String {
    let is_tfl = written.has_dialect("tfl");
    if mode.is_some_and(|mode| mode.activation_bits().is_none()) {
        return "all activations, as this mode shrinks only the weights".into();
    }
    if !is_tfl {
        return "the ops between the layers".into();
    }
    let groups = quant::left_in_float(written);
    let ops: usize = groups.iter().map(|group| group.ops.len()).sum();
    match (ops, groups.iter().map(|group| group.layers).sum()) {
        (0, _) => "nothing".into(),
        (1, 0) => "1 op, which is no convolution or matrix product".into(),
        (_, 0) => format!("{ops} ops, none of them a convolution or a matrix product"),
        (_, layers) => format!("{ops} ops, of which {layers} are convolutions or matrix products"),
    }
}

fn short(number: f64) -> f32 {
    let unit = 10f64.powi(number.abs().log10().floor().max(f32::MIN_10_EXP.into()) as i32 + 1 - SHOWN_DIGITS);
    ((number / unit).round() * unit) as f32
}
