//! The passes that quantize, in order.

use std::fmt;

use litesmith_ir::{Module, Pass, Result, Step, ensure, error};
use litesmith_quant as quant;

use super::accuracy::{Settings, Threshold};
use super::calibrate::MAX_AFFORDABLE;
use super::recipe::{APPLY_RECIPE, Recipe};
use super::vet::VET_REPAIRS;
use super::{CALIBRATE, IoType, Mode, Quantize, REPORT_FLOAT, paths};

/// The trial of the repairs needs only a verdict, and an error budget a figure.
const SAMPLES_FOR_VETTING: usize = 16;

/// What the passes of a mode take from samples and statistics.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    Ranges,
    /// The repairs are also tried on samples that are set aside, if there are any.
    Repairs,
}

/// A pass with those of `options` that differ from its defaults.
pub(super) fn step(pass: &'static Pass, options: &[(&str, &dyn fmt::Display)]) -> Result<Step> {
    options.iter().try_fold(Step::of(pass), |step, (name, value)| {
        if step.text(name) == value.to_string() { Ok(step) } else { step.with(name, value) }
    })
}

/// The steps that take a calibrated module to one whose grids are all marked.
struct Marking {
    pub bits: u32,
    /// Without them, the grids are those from training.
    pub has_ranges: bool,
    pub repairs: bool,
    pub float_normalization: bool,
}

impl Marking {
    pub fn steps(&self) -> Result<Vec<Step>> {
        let width = ("activation-number-of-bits", &self.bits as _);
        let prepare =
            step(&quant::PREPARE_QUANTIZE, &[("quantize-signed", &true), width, ("wide-bias", &true)])?;
        let avoid = step(&quant::AVOID_INEXACT_KERNELS, &[("prefer-integers", &!self.float_normalization)])?;
        if !self.has_ranges {
            return Ok(vec![prepare, avoid]);
        }
        let mut steps = Vec::from_iter((self.repairs && self.bits == 8).then(|| Step::of(&quant::USE_MEAN)));
        steps.push(step(
            &quant::PLAN_PRECISION,
            &[width, ("float-normalization", &self.float_normalization)],
        )?);
        steps.extend(self.repairs.then(|| Step::of(&quant::EQUALIZE_CHANNELS)));
        steps.extend([step(&quant::CHOOSE_RANGES, &[("clip", &self.repairs)])?, prepare, avoid]);
        steps.extend(weight_steps(0, self.repairs)?);
        Ok(steps)
    }
}

/// Marks the weights of the ops with float activations, and repairs the rounding of all weights.
fn weight_steps(block: usize, repairs: bool) -> Result<Vec<Step>> {
    let mut steps = vec![
        Step::of(&quant::USE_EMBEDDING_LOOKUP),
        step(&quant::PREPARE_DYNAMIC_RANGE, &[("int4-block-size", &block)])?,
    ];
    if repairs {
        steps.extend([&quant::ROUND_WEIGHTS, &quant::CORRECT_BIASES].map(Step::of));
    }
    Ok(steps)
}

pub(super) fn already_quantized(mode: Mode) -> litesmith_ir::Error {
    error!("the model is already quantized, so `--quantize {mode}` cannot apply")
        .help("convert the float model that it came from")
}

impl Quantize {
    /// These options with the mode of their recipe, checked again.
    pub(crate) fn resolved(&self) -> Result<Self> {
        let Some(recipe) = self.recipe.as_deref().map(Recipe::read).transpose()? else {
            return Ok(self.clone());
        };
        let own = recipe
            .mode
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|fault| error!("the recipe's mode is unknown: {fault}"))?;
        let resolved = Self { mode: self.mode.or(own), ..self.clone() };
        ensure!(resolved.mode.is_some(), "the recipe has no `mode`: add one, or `--quantize`");
        ensure!(
            resolved.activation_bits().is_some() || !recipe.needs_samples(),
            "the recipe gives a layer integer activations, so the model's mode must be `int8` or `int16x8`"
        );
        resolved.check().map(|()| resolved)
    }

    /// The passes that go before optimization, which can fold a batch norm only into symmetric weights.
    pub(crate) fn first_steps(source: &Module) -> Option<Step> {
        quant::was_trained_for_integers(source).then(|| Step::of(&quant::ADAPT_TRAINED_GRIDS))
    }

    /// The passes that follow optimization, for a model that was read as `source`.
    pub(crate) fn steps(&self, source: &Module) -> Result<Vec<Step>> {
        let (is_quantized, is_trained) =
            (quant::is_quantized(source), quant::was_trained_for_integers(source));
        let io_type = Some(self.io_types()).filter(|&types| types != [IoType::Float32; 2]);
        let mut steps = match (self.mode, self.activation_bits()) {
            (Some(mode), _) if is_quantized => return Err(already_quantized(mode)),
            (_, Some(bits)) => self.integer_steps(bits, is_trained)?,
            (Some(mode), _) => {
                ensure!(
                    !is_trained,
                    "the model was trained for integers, and gets them with no `--quantize`"
                );
                self.float_steps(mode)?
            }
            (None, _) if is_trained => {
                let mut steps = self.integer_steps(8, true)?;
                // Float activations are then what the model asks for.
                let is_expected = quant::has_only_quantized_weights(source);
                steps.retain(|step| !is_expected || self.strict || step.pass.name != REPORT_FLOAT.name);
                steps
            }
            (None, _) => {
                ensure!(
                    is_quantized || io_type.is_none(),
                    "`--io-type` needs a quantized model: add `--quantize int8`"
                );
                let check = (is_quantized && self.strict).then(|| step(&REPORT_FLOAT, &[("strict", &true)]));
                Vec::from_iter(check.transpose()?)
            }
        };
        if let Some([inputs, outputs]) = io_type {
            steps.push(step(
                &quant::MODIFY_IO_NODES,
                &[("test-io-types", &format!("{inputs},{outputs}")), ("all", &true)],
            )?);
        }
        Ok(steps)
    }

    /// The passes that calibrate, follow the recipe, and see to the accuracy of all that comes after them.
    /// With `changes_ops`, the search for accuracy may repair the model and give its ops more precision.
    pub(super) fn opening_steps(&self, mode: Mode, needs: Needs, changes_ops: bool) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        if needs != Needs::Nothing || !self.calibration.data.is_empty() {
            steps.push(self.calibration_step(needs)?);
        }
        if let Some(path) = &self.recipe {
            steps.push(step(&APPLY_RECIPE, &[("file", &paths::join(std::slice::from_ref(path)))])?);
        }
        let [input_type, output_type] = self.io_types();
        let settings = Settings {
            threshold: match self.min_snr {
                Some(decibels) => Threshold::Budget(decibels),
                None if self.accept_any_snr || self.default_range.is_some() => Threshold::None,
                None => Threshold::Ruin,
            },
            mode,
            repairs: changes_ops && needs == Needs::Repairs,
            raises: changes_ops,
            float_activations: !self.strict || mode.activation_bits().is_none(),
            float_inputs: input_type == IoType::Float32,
            float_outputs: output_type == IoType::Float32,
        };
        steps.push(settings.step()?);
        Ok(steps)
    }

    pub(super) fn needs(&self, has_ranges: bool) -> Needs {
        match (self.has_statistics() && !self.fast, has_ranges) {
            (true, _) => Needs::Repairs,
            (false, true) => Needs::Ranges,
            (false, false) => Needs::Nothing,
        }
    }

    pub(super) fn vetting_step(&self, needs: Needs) -> Option<Step> {
        (needs == Needs::Repairs && !self.calibration.data.is_empty()).then(|| Step::of(&VET_REPAIRS))
    }

    fn calibration_step(&self, needs: Needs) -> Result<Step> {
        let listed = |numbers: &[f32]| numbers.iter().map(f32::to_string).collect::<Vec<_>>().join(",");
        let aside = match needs {
            Needs::Nothing => 0,
            _ if self.min_snr.is_some() => MAX_AFFORDABLE,
            Needs::Repairs => SAMPLES_FOR_VETTING,
            Needs::Ranges => 0,
        };
        let statistics = if needs == Needs::Nothing { &[][..] } else { &self.statistics };
        let range = self.default_range.map(|(min, max)| listed(&[min, max])).unwrap_or_default();
        step(
            &CALIBRATE,
            &[
                ("data", &paths::join(&self.calibration.data)),
                ("mean", &listed(&self.calibration.mean)),
                ("std", &listed(&self.calibration.std)),
                ("stats", &paths::join(statistics)),
                ("default-range", &range),
                ("ranges-only", &self.fast),
                ("statistics", &(needs != Needs::Nothing)),
                ("set-aside", &aside),
            ],
        )
    }

    fn integer_steps(&self, bits: u32, is_trained: bool) -> Result<Vec<Step>> {
        let has_ranges = self.has_statistics() || self.default_range.is_some();
        if !has_ranges && !is_trained {
            let ways_out = "add `--calibration samples.npz`, or `--default-ranges=-1,1` to try size and speed; `--quantize dynamic-int8` needs neither";
            return Err(error!("integer activations need samples of the model's inputs").help(ways_out));
        }
        // Training has already fitted the weights to their grids.
        let needs = match self.needs(has_ranges) {
            Needs::Repairs if is_trained => Needs::Ranges,
            needs => needs,
        };
        let marking =
            Marking { bits, has_ranges, repairs: needs == Needs::Repairs, float_normalization: !self.strict };
        let mut steps = Vec::from_iter(is_trained.then(|| Step::of(&quant::ADAPT_TRAINED_GRIDS)));
        steps.extend(self.opening_steps(self.mode.unwrap_or(Mode::Int8), needs, !is_trained)?);
        steps.extend(self.vetting_step(needs));
        steps.extend(marking.steps()?);
        steps.push(step(&quant::QUANTIZE_OPS, &[("enable-dynamic-range-quantization", &has_ranges)])?);
        steps.push(step(&quant::POST_QUANTIZE, &[("keep-float-io", &true)])?);
        steps.push(step(&REPORT_FLOAT, &[("strict", &self.strict)])?);
        Ok(steps)
    }

    /// The modes that keep float activations.
    fn float_steps(&self, mode: Mode) -> Result<Vec<Step>> {
        let needs = if mode == Mode::Fp16 { Needs::Nothing } else { self.needs(false) };
        let mut steps = self.opening_steps(mode, needs, true)?;
        if mode == Mode::Fp16 {
            // Below this size, the op that widens a constant takes more room than it saves.
            steps.push(step(
                &quant::PREPARE_DYNAMIC_RANGE,
                &[("enable-float16-quantization", &true), ("min-elements-for-float16", &64)],
            )?);
        } else {
            let block = if mode == Mode::DynamicInt4 { 32 } else { 0 };
            steps.extend(
                (needs == Needs::Nothing && !self.fast).then(|| Step::of(&quant::SCALE_WIDE_COLUMNS)),
            );
            steps.extend(self.vetting_step(needs));
            steps.extend(weight_steps(block, needs == Needs::Repairs)?);
            // XNNPACK has no depthwise kernel that rounds its input, and its float one beats LiteRT's own.
            steps.push(step(
                &quant::QUANTIZE_OPS,
                &[
                    ("enable-dynamic-range-quantization", &true),
                    ("enable-weight-only-quantization", &(mode == Mode::WeightInt8)),
                    ("ops-blocklist", &"tfl.depthwise_conv_2d"),
                ],
            )?);
        }
        steps.push(step(&REPORT_FLOAT, &[("strict", &self.strict), ("weights", &true)])?);
        Ok(steps)
    }
}
