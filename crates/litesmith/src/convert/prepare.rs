//! The parts of a plan that depend on the model: the scale of its images, and where its samples go in.

use std::path::Path;

use litesmith_ir::{Module, Result, error};

use crate::options::{Cut, IoType};
use crate::plan::Plan;

/// `source` was read from `model`.
pub(super) fn for_model(plan: &Plan, model: &Path, source: &Module) -> Result<Plan> {
    let (mut plan, selection) = (plan.clone(), plan.options.selection.clone());
    let mut samples = plan.quantization.calibration.clone();
    let is_cut = selection.inputs.iter().any(|name| !name.trim().is_empty());
    let is_for_app = plan.options.raw_images || plan.labels.is_some();
    if !is_cut {
        samples.take_scale_from(source);
    }
    let has_metadata = samples.preparation.scale_describes_model;
    samples.preparation.scale_describes_model |= is_for_app;
    // A scale that is written into the model is that of the converted model's own input.
    if is_cut && !(is_for_app && samples.normalization().is_given()) {
        samples.preparation.cut = Some(Cut { model: model.into(), selection });
    }

    let scale = samples.normalization();
    if plan.options.raw_images {
        if !scale.is_given() {
            return Err(error!("`--raw-images` needs to know how the model scales its pixels")
                .help("add `--std 255` for 0 to 1, `--mean 127.5 --std 127.5` for -1 to 1, or `--std 1` for 0 to 255"));
        }
        samples.fold_scale(scale);
    } else if plan.quantization.io_types[0] == Some(IoType::Uint8)
        && scale.is_given()
        && plan.quantization.mode.is_some()
    {
        let is_inherited =
            has_metadata && scale.as_parameters().is_some() && plan.quantization.statistics.is_empty();
        samples.preparation.is_pinned = plan.labels.is_some() || is_inherited;
    }
    plan.options.quantize.calibration = samples.clone();
    plan.quantization.calibration = samples;
    Ok(plan)
}
