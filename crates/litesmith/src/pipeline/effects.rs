//! Refusing the flags that would have no effect, which their user cannot have meant.

use litesmith_ir::{Result, ensure, error};

use crate::plan::Plan;
use crate::quantize::{CALIBRATE, MEET_BUDGET, Pipeline, REPORT_FLOAT};

pub(super) fn check(plan: &Plan, pipeline: &Pipeline) -> Result<()> {
    let (options, quantize) = (&plan.options, &plan.options.quantize);
    let calibration = pipeline.steps.iter().find_map(|step| step.settings(&CALIBRATE));
    let has_samples = !quantize.calibration.is_empty();
    if has_samples
        && calibration.is_none()
        && !options.verify
        && options.report.is_none()
        && plan.labels.is_none()
    {
        return Err(error!(
            "nothing uses the samples of `--calibration`, as the model is not being quantized"
        )
        .help("add `--quantize int8`, or `--verify` to check the conversion on them"));
    }
    let has_normalization = !(quantize.calibration.mean.is_empty() && quantize.calibration.std.is_empty());
    ensure!(
        has_samples || !has_normalization || plan.quantization.calibration.preparation.scale_describes_model,
        "`--mean` and `--std` apply to the images of `--calibration`, which is not given"
    );
    let uses_statistics = calibration.is_some_and(|settings| !settings.statistics.is_empty());
    if !quantize.statistics.is_empty() && !uses_statistics {
        return Err(error!("nothing uses the statistics of `--stats`").help("they serve `--quantize int8` and `int16x8`, and without `--fast` the other modes with integer weights"));
    }
    if quantize.strict && !pipeline.has(&REPORT_FLOAT) {
        return Err(
            error!("`--strict` has no effect, as the model gets no integers").help("add `--quantize int8`")
        );
    }
    ensure!(quantize.min_snr.is_none() || pipeline.has(&MEET_BUDGET), "`--min-snr` needs `--quantize`");
    Ok(())
}
