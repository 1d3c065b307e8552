//! The JSON recipes of litert-quantizer, as far as they ask for what litesmith does. Anything else is refused.

use litesmith_ir::{Error, Result, bail, ensure, error};
use serde::Deserialize;

use super::{Recipe, Rule};
use crate::options::Mode;

const MIN_MAX: &str = "min_max_uniform_quantize";
const FLOAT_CASTING: &str = "float_casting";
const NO_QUANTIZE: &str = "no_quantize";

/// Where activations are float, smaller weights stay in float.
const MIN_WEIGHT_ELEMENTS: u64 = 1024;
const BLOCK_SIZE: u32 = 32;

const ALL_OPS: &str = "*";
/// The names that stand for the model's inputs and outputs.
const ENDS: [&str; 2] = ["INPUT", "OUTPUT"];
/// The ops whose names there are not ours in capitals.
const RENAMED_OPS: [(&str, &str); 2] = [("CONV_2D_TRANSPOSE", "TRANSPOSE_CONV"), ("CUSTOM_OP", "CUSTOM")];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    regex: String,
    operation: String,
    algorithm_key: Option<String>,
    op_config: Option<Config>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    activation_tensor_config: Option<Format>,
    weight_tensor_config: Option<Format>,
    compute_precision: Option<String>,
    explicit_dequantize: Option<bool>,
    skip_checks: bool,
    min_weight_elements: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Format {
    num_bits: u32,
    symmetric: Option<bool>,
    granularity: Option<String>,
    dtype: Option<String>,
    /// The older way to ask for blocks. It overrules `granularity`.
    #[serde(default)]
    block_size: u32,
    #[serde(default)]
    algorithm_params: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Granularity {
    Tensor,
    Channels,
    Blocks,
}

/// The one of `followed` that the setting `key` names, in any letter case.
fn one_of(key: &str, given: &str, followed: &[&'static str]) -> Result<&'static str> {
    let found = followed.iter().find(|word| word.eq_ignore_ascii_case(given.trim()));
    found.copied().ok_or_else(|| {
        error!("litesmith does not follow the `{key}` `{given}`")
            .help(format!("use {}", followed.join(" or ")))
    })
}

/// Checks a switch on which the mode leaves no choice.
fn check_switch(key: &str, given: Option<bool>, followed: bool, mode: Mode) -> Result<()> {
    ensure!(
        given.is_none_or(|given| given == followed),
        "in the mode `{mode}`, `{key}` can only be {followed}"
    );
    Ok(())
}

impl Format {
    fn granularity(&self) -> Result<Granularity> {
        let names = ["TENSORWISE", "CHANNELWISE", "BLOCKWISE_32"];
        match self.block_size {
            0 => {}
            BLOCK_SIZE => return Ok(Granularity::Blocks),
            other => bail!("`block_size` can only be 0 or {BLOCK_SIZE}, not {other}"),
        }
        Ok(match one_of("granularity", self.granularity.as_deref().unwrap_or("TENSORWISE"), &names)? {
            "TENSORWISE" => Granularity::Tensor,
            "CHANNELWISE" => Granularity::Channels,
            _ => Granularity::Blocks,
        })
    }

    fn check_type(&self, dtype: &'static str) -> Result<()> {
        if let Some(name) = self.algorithm_params.keys().next() {
            bail!("litesmith does not follow `{name}` in `algorithm_params`");
        }
        one_of("dtype", self.dtype.as_deref().unwrap_or(dtype), &[dtype]).map(drop)
    }

    fn check_as_weights(&self, mode: Mode) -> Result<()> {
        self.check_type(if mode == Mode::Fp16 { "FLOAT" } else { "INT" })?;
        match mode {
            // The stock recipe has a zero point here. No kernel sees these weights before they are widened.
            Mode::WeightInt8 | Mode::Fp16 => Ok(()),
            _ => check_switch("symmetric", self.symmetric, true, mode),
        }
    }

    fn check_as_activations(&self, mode: Mode) -> Result<()> {
        self.check_type("INT")?;
        ensure!(self.granularity()? == Granularity::Tensor, "their `granularity` can only be TENSORWISE");
        check_switch("symmetric", self.symmetric, mode == Mode::Int16x8, mode)
    }
}

impl Config {
    /// The mode that does what the settings ask, and the granularity of its weights.
    fn mode(&self, algorithm: &str) -> Result<(Mode, Granularity)> {
        let weights =
            self.weight_tensor_config.as_ref().ok_or_else(|| error!("it has no `weight_tensor_config`"))?;
        let activations = self.activation_tensor_config.as_ref();
        let usual_precision = if activations.is_some() { "INTEGER" } else { "FLOAT" };
        let precision = self.compute_precision.as_deref().unwrap_or(usual_precision);
        let precision = one_of("compute_precision", precision, &["INTEGER", "FLOAT"])?;
        let granularity = weights.granularity()?;
        let has_blocks = granularity == Granularity::Blocks;
        let activation_bits = activations.map(|format| format.num_bits);

        let mode = match (algorithm, weights.num_bits, has_blocks, activation_bits, precision) {
            (FLOAT_CASTING, 16, false, None, "FLOAT") => Mode::Fp16,
            (MIN_MAX, 8, false, Some(8), "INTEGER") => Mode::Int8,
            (MIN_MAX, 8, false, Some(16), "INTEGER") => Mode::Int16x8,
            (MIN_MAX, 8, false, None, "INTEGER") => Mode::DynamicInt8,
            (MIN_MAX, 8, false, None, "FLOAT") => Mode::WeightInt8,
            (MIN_MAX, 4, true, None, "INTEGER") => Mode::DynamicInt4,
            (_, bits, ..) => {
                let layout = if has_blocks { "in blocks" } else { "without blocks" };
                let activations = activation_bits.map_or("float".into(), |bits| format!("{bits}-bit"));
                return Err(error!(
                    "litesmith has no mode with {bits}-bit weights {layout}, {activations} activations, \
                     {precision} precision and `{algorithm}`"
                )
                .help("use 8-bit weights, or 4-bit ones with BLOCKWISE_32 and INTEGER"));
            }
        };
        weights.check_as_weights(mode).map_err(|error| error.context("the weights"))?;
        if let Some(format) = activations {
            format.check_as_activations(mode).map_err(|error| error.context("the activations"))?;
        }
        check_switch("explicit_dequantize", self.explicit_dequantize, precision == "FLOAT", mode)?;
        check_switch("skip_checks", Some(self.skip_checks), false, mode)?;
        let has_minimum = matches!(mode, Mode::DynamicInt8 | Mode::DynamicInt4 | Mode::WeightInt8);
        match self.min_weight_elements {
            0 => Ok((mode, granularity)),
            MIN_WEIGHT_ELEMENTS if has_minimum => Ok((mode, granularity)),
            other => Err(error!("litesmith does not follow a `min_weight_elements` of {other}")
                .help("remove it, and name the layers that are to stay in float with `no_quantize`")),
        }
    }
}

/// What an entry asks of the layers that it names.
struct Choice {
    regex: String,
    /// Our name for the op in capitals, or `*`.
    op: String,
    /// `None` for float.
    mode: Option<Mode>,
    granularity: Granularity,
}

impl Entry {
    /// `None` for an entry that keeps inputs or outputs in float, as they are anyway.
    fn choice(self) -> Result<Option<Choice>> {
        let algorithm = self.algorithm_key.as_deref().unwrap_or(MIN_MAX);
        let algorithm = one_of("algorithm_key", algorithm, &[MIN_MAX, FLOAT_CASTING, NO_QUANTIZE])?;
        if ENDS.iter().any(|end| end.eq_ignore_ascii_case(self.operation.trim())) {
            return match algorithm {
                NO_QUANTIZE => Ok(None),
                _ => Err(error!("a recipe does not set the type of an `{}`", self.operation)
                    .help("remove the entry, and use `--io-type`, `--input-type` or `--output-type`")),
            };
        }
        let op = op_name(&self.operation)?;
        if algorithm == NO_QUANTIZE {
            return Ok(Some(Choice {
                regex: self.regex,
                op,
                mode: None,
                granularity: Granularity::Channels,
            }));
        }
        let (mode, granularity) = self.op_config.unwrap_or_default().mode(algorithm)?;
        Ok(Some(Choice { regex: self.regex, op, mode: Some(mode), granularity }))
    }
}

fn op_name(operation: &str) -> Result<String> {
    let name = operation.trim().to_uppercase();
    if let Some((_, ours)) = RENAMED_OPS.iter().find(|(theirs, _)| *theirs == name) {
        return Ok((*ours).into());
    }
    let builtins = litesmith_tfl::DIALECT.ops().map(|def| def.name.trim_start_matches("tfl.").to_uppercase());
    let known: Vec<String> = builtins.chain([ALL_OPS.into()]).collect();
    match known.contains(&name) {
        true => Ok(name),
        false => {
            Err(error!("there is no operation `{operation}`")
                .suggest(&name, known.iter().map(String::as_str)))
        }
    }
}

impl Choice {
    fn rules(&self) -> Vec<Rule> {
        // In a float16 model, a layer that has only its weights rounded gets float16 ones.
        let mode = self.mode.map(|mode| if mode == Mode::Fp16 { Mode::WeightInt8 } else { mode });
        // Tables that are read by `gather` here are read by `embedding_lookup` there.
        let alias = (self.op == "EMBEDDING_LOOKUP").then_some("GATHER");
        let rule = |op: &str| Rule {
            // Its names end in a semicolon.
            name: Some(self.regex.replace(";$", "$").trim_end_matches(';').into()),
            is_optional: self.regex == ".*" || alias.is_some(),
            op: (op != ALL_OPS).then(|| op.into()),
            mode: Some(mode.map_or("float".into(), |mode| mode.to_string())),
            granularity: (self.granularity == Granularity::Tensor).then(|| "tensor".into()),
            ..Rule::default()
        };
        [self.op.as_str()].into_iter().chain(alias).map(rule).collect()
    }
}

pub(super) fn parse(text: &str) -> Result<Recipe> {
    let entries: Vec<Entry> = serde_json::from_str(text).map_err(|cause| error!("{cause}"))?;
    let (mut choices, mut faults) = (Vec::new(), Vec::new());
    for (index, entry) in entries.into_iter().enumerate() {
        match entry.choice() {
            Ok(choice) => choices.extend(choice),
            Err(fault) => faults.push(fault.context(format!("entry {}", index + 1))),
        }
    }
    Error::collect(faults)?;

    let is_used = |mode: Mode| choices.iter().any(|choice| choice.mode == Some(mode));
    let by_need =
        [Mode::Int8, Mode::Int16x8, Mode::DynamicInt8, Mode::DynamicInt4, Mode::WeightInt8, Mode::Fp16];
    let overall =
        by_need.into_iter().find(|&mode| is_used(mode)).ok_or_else(|| error!("it quantizes nothing"))?;
    ensure!(overall == Mode::Fp16 || !is_used(Mode::Fp16), "float16 cannot be mixed with integers");
    // There, a layer that no entry names stays in float.
    let mut rules = vec![Rule { mode: Some("float".into()), is_optional: true, ..Rule::default() }];
    rules.extend(choices.iter().flat_map(Choice::rules));
    Ok(Recipe::new(overall, rules))
}
