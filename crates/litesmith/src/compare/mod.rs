//! `compare`: how far a model's results are from its source's, and which layers are to blame.

mod report;

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use litesmith_ir::eval::State;
use litesmith_ir::passes::INLINE;
use litesmith_ir::{Dataflow, Endpoint, Module, Op, Pipeline, Session, Signature, error};
use litesmith_quant::{self as quant, Cause, Distribution, Harm, Quality, Scope};
use litesmith_tensor::{DType, Tensor};
use serde::Serialize;

use crate::callable::Callable;
use crate::inputs::Inputs;
use crate::output::{Output, failure};
use crate::quantize::{Measured, affordable_samples};
use crate::registry::REGISTRY;
use crate::verdict;
use crate::{Calibration, Result, source};

/// Start from `CompareOptions::default()`, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    pub samples: Calibration,
    /// The signature to compare, where the model has several.
    pub signature: Option<String>,
    /// Where to write the comparison as a web page too.
    pub report: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    pub outputs: Vec<OutputError>,
    /// The layers that round, the most harmful first.
    pub layers: Vec<LayerHarm>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputError {
    pub name: String,
    /// The signal-to-noise ratio of its worst quantity, within ±300 dB so that it is always a number.
    pub snr_db: f64,
    pub max_error: f64,
    /// The share of rows whose largest value is in the same place, if the last axis has several.
    pub top1_agreement: Option<f64>,
    /// For integers, booleans and strings: the share of the values that are equal.
    pub agreement: Option<f64>,
    /// Where the worst quantity lies, if the output holds several.
    pub worst_part: Option<String>,
    #[serde(skip)]
    verdict: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerHarm {
    pub name: String,
    pub op: String,
    /// The ratio at the worst output if only this layer is quantized.
    pub snr_db: f64,
    /// The size of its constants.
    pub bytes: usize,
    pub cause: String,
    pub cure: String,
    #[serde(skip)]
    distribution: Option<Distribution>,
}

const MAX_DB: f64 = 300.0;
/// Each layer's harm takes runs of the whole model, so it is measured on this share of the affordable samples.
const HARM_SHARE: usize = 4;
const MAX_LAYERS_SHOWN: usize = 20;

/// Runs `source`, in any format that is read, and the `.tflite` file `model` on the same samples.
pub fn compare(source: &Path, model: &Path, options: &CompareOptions) -> Result<Comparison> {
    Inputs::watch(&[source, model], options.samples.paths(), |inputs| {
        compare_watched(source, model, options, inputs)
    })
}

fn compare_watched(
    source: &Path,
    model: &Path,
    options: &CompareOptions,
    inputs: &Inputs,
) -> Result<Comparison> {
    let (mut original, converted) = (source::runnable(source::read(source)?)?, source::read(model)?);
    source::finish_like(&mut original, &converted)?;
    litesmith_lower::interface::match_edges(&mut original, &converted)?;
    let page = options.report.as_deref().map(|path| Page::create(path, inputs)).transpose()?;
    let signature = source::choose_signature(&converted, options.signature.as_deref())?;
    let comparison = between(&original, &converted, signature, &options.samples)?;
    if let Some(mut page) = page {
        let verdict: Vec<String> = comparison.outputs.iter().map(|output| output.verdict.clone()).collect();
        page.write(model, &converted, &comparison, &verdict, &[])?;
        page.commit()?;
    }
    Ok(comparison)
}

/// A report that is being written.
pub(crate) struct Page<'a>(Output<'a>, PathBuf);

impl<'a> Page<'a> {
    pub fn create(path: &Path, inputs: &'a Inputs) -> litesmith_ir::Result<Self> {
        Ok(Self(Output::create(path, inputs)?, path.into()))
    }

    pub fn write(
        &mut self,
        model: &Path,
        module: &Module,
        comparison: &Comparison,
        verdict: &[String],
        remarks: &[String],
    ) -> litesmith_ir::Result<()> {
        let html = report::page(
            &model.file_name().unwrap_or_default().to_string_lossy(),
            module,
            comparison,
            verdict,
            remarks,
        )?;
        self.0.file().write_all(html.as_bytes()).map_err(|cause| failure(&self.1, cause))
    }

    pub fn commit(self) -> litesmith_ir::Result<()> {
        self.0.commit().map(drop)
    }
}

/// Compares `signature` of `converted` with the same one of `original`.
pub(crate) fn between(
    original: &Module,
    converted: &Module,
    signature: Signature,
    data: &Calibration,
) -> litesmith_ir::Result<Comparison> {
    let named = signature.key.as_deref().and_then(|key| source::choose_signature(original, Some(key)).ok());
    let mut own = named.map_or_else(|| source::choose_signature(original, None), Ok)?;
    let (inputs, outputs) = (
        places(&signature.inputs, &own.inputs, "input")?,
        places(&own.outputs, &signature.outputs, "output")?,
    );
    for (fixed, &place) in signature.inputs.iter().zip(&inputs) {
        own.inputs[place].ty = fixed.ty.with_element(own.inputs[place].ty.element());
    }
    // Quantized inputs are given as the real numbers that they stand for.
    for input in own.inputs.iter_mut().filter(|input| input.ty.quantization().is_some()) {
        input.ty = input.ty.with_element(DType::F32);
    }
    let samples =
        data.samples_for(&own)?.ok_or_else(|| error!("a comparison needs samples of the model's inputs"))?;
    let (function, names) = (signature.function, own.output_names());
    let (sides, mut states) = (
        [
            Callable::new(original, Signature::of(original, own.function))?,
            Callable::new(converted, signature)?,
        ],
        [State::default(), State::default()],
    );
    let in_its_order = sides[1].qualities(converted, &Dataflow::new(converted));
    let mut qualities: Vec<Quality> = outputs.iter().map(|&place| in_its_order[place].clone()).collect();
    let mut calls = Vec::new();
    let kept = affordable_samples(converted) / HARM_SHARE;
    for index in 0..samples.len() {
        let sample = samples.get(index)?;
        let call: Vec<Tensor> = inputs.iter().map(|&place| sample[place].clone()).collect();
        let (expected, actual) =
            (sides[0].call(&sample, &mut states[0])?, sides[1].call(&call, &mut states[1])?);
        for (((quality, expected), &place), name) in
            qualities.iter_mut().zip(expected).zip(&outputs).zip(&names)
        {
            quality
                .add(&expected, &actual[place])
                .map_err(|error| error.context(format!("output `{name}`")))?;
        }
        calls.extend((index < kept).then_some(call));
    }
    let mut flat = converted.clone();
    Pipeline::of(&[&INLINE]).run(&mut flat, &mut Session::new(&REGISTRY))?;
    let layers = quant::harms(&flat, function, &calls, Scope::All)?
        .into_iter()
        .map(|harm| LayerHarm::new(&flat, harm))
        .collect();
    let output = |(name, quality)| OutputError::new(name, quality, samples.len());
    Ok(Comparison { outputs: names.into_iter().zip(qualities).map(output).collect(), layers })
}

impl OutputError {
    fn new(name: String, quality: Quality, samples: usize) -> Self {
        let worst = quality.worst_quantity();
        Self {
            snr_db: quality.snr_db().clamp(-MAX_DB, MAX_DB),
            max_error: quality.largest_error().min(f64::MAX),
            top1_agreement: quality.top1_agreement(),
            agreement: quality.agreement(),
            worst_part: (!worst.is_whole()).then(|| worst.to_string()),
            verdict: verdict::accuracy(&Measured { name: format!("output `{name}`"), quality, samples }),
            name,
        }
    }
}

/// Where each of `wanted` is in `given`: by name if all have one there, and else by position.
fn places(wanted: &[Endpoint], given: &[Endpoint], what: &str) -> litesmith_ir::Result<Vec<usize>> {
    let by_name =
        wanted.iter().map(|end| given.iter().position(|other| end.key.is_some() && other.key == end.key));
    let by_position = (wanted.len() == given.len()).then(|| (0..given.len()).collect());
    let found = by_position.map(|by_position| by_name.collect::<Option<_>>().unwrap_or(by_position));
    found.ok_or_else(|| {
        error!("the two models differ in their numbers of {what}s")
            .help("give the source first, then its conversion")
    })
}

/// The layer's own name, without those of the ops that were fused into it.
fn short_name(module: &Module, op: Op) -> String {
    let name = module.location(op).layer().unwrap_or_default();
    name.split(';').next().filter(|first| !first.is_empty()).unwrap_or(module.def(op).name).into()
}

impl LayerHarm {
    fn new(module: &Module, Harm { op, noise, cause, distribution }: Harm) -> Self {
        let name = short_name(module, op);
        let rule =
            |mode: &str| format!("in a recipe, {{ name = '{}', mode = \"{mode}\" }}", regex::escape(&name));
        let cure = match cause {
            Cause::Clipping => "`--calibration` with samples more like these".into(),
            Cause::UnevenChannels | Cause::Offset => {
                format!("convert without `--fast`, which evens them out, or {}", rule("int16x8"))
            }
            Cause::Outliers | Cause::Rounding => format!("`--min-snr`, or {}", rule("int16x8")),
            Cause::Weights => format!("`--calibration` without `--fast`, or {}", rule("float")),
        };
        let (snr_db, kind) = (
            (-10.0 * noise.log10()).clamp(-MAX_DB, MAX_DB),
            module.def(op).name.trim_start_matches("tfl.").into(),
        );
        Self {
            name,
            op: kind,
            snr_db,
            bytes: constant_bytes(module, op),
            cause: cause.name().into(),
            cure,
            distribution,
        }
    }
}

fn constant_bytes(module: &Module, op: Op) -> usize {
    let stored = |&value: &litesmith_ir::Value| {
        let widened = module.defining_op(value).filter(|&op| module.is(op, &litesmith_tfl::ops::DEQUANTIZE));
        let value = widened.map_or(value, |op| module.operand(op, 0));
        let data = module.constant(value)?;
        Some(
            module
                .ty(value)
                .quantization()
                .map_or(data.byte_len(), |params| data.len() * params.bits as usize / 8),
        )
    };
    module.operands(op).iter().filter_map(stored).sum()
}

/// A table of the outputs, and one of the worst layers.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>9}  {:>13}  {:>7}  output", "SNR", "largest error", "top-1")?;
        for OutputError { name, snr_db, max_error, top1_agreement, agreement, worst_part, .. } in
            &self.outputs
        {
            let share =
                top1_agreement.or(*agreement).map_or("-".into(), |share| format!("{:.1}%", 100.0 * share));
            write!(f, "\n{snr_db:6.1} dB  {max_error:>13.3e}  {share:>7}  {}", name.escape_debug())?;
            worst_part.iter().try_for_each(|part| write!(f, ", worst in {part}"))?;
        }
        let Some(worst) = self.layers.first() else { return Ok(()) };
        write!(f, "\n\n{:>9}  {:<15}  {:<17}  layer", "SNR alone", "likely cause", "op")?;
        for LayerHarm { name, op, snr_db, cause, .. } in self.layers.iter().take(MAX_LAYERS_SHOWN) {
            write!(f, "\n{snr_db:6.1} dB  {cause:<15}  {op:<17}  {}", name.escape_debug())?;
        }
        if self.layers.len() > MAX_LAYERS_SHOWN {
            write!(f, "\nand {} more, which `--json` lists", self.layers.len() - MAX_LAYERS_SHOWN)?;
        }
        write!(f, "\n\nfor the first: {}", worst.cure.replace(char::is_control, " "))
    }
}
