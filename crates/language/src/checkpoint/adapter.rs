//! A PEFT adapter: low-rank updates to some matrices, and whole tensors that replace others.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use litesmith_ir::{Result, ensure, error};
use litesmith_kernels::matmul::Packed;
use litesmith_tensor::Tensor;

use super::matrix::{LowRank, floats};
use super::settings::Settings;
use super::{short_name, tensors};

pub(super) const CONFIG: &str = "adapter_config.json";
pub(super) const WEIGHTS: &str = "adapter_model.safetensors";
const MERGE_FIRST: &str =
    "merge it with PEFT's `merge_and_unload`, call `save_pretrained`, and convert that folder";
const DEFAULT_ALPHA: f64 = 8.0;

const UNSUPPORTED: &[&str] = &[
    "use_dora",
    "use_qalora",
    "use_bdlora",
    "lora_bias",
    "fan_in_fan_out",
    "layer_replication",
    "trainable_token_indices",
    "alora_invocation_tokens",
    "target_parameters",
    "arrow_config",
    "ensure_weight_tying",
];
/// The others, such as PiSSA's, change the base model too.
const PLAIN_INITIALIZATIONS: &[&str] = &["gaussian", "eva", "orthogonal"];

#[derive(Default)]
pub(super) struct Adapter {
    /// By the name of the tensor that each changes.
    pub updates: BTreeMap<String, LowRank>,
    pub replacements: BTreeMap<String, Tensor>,
}

impl Adapter {
    pub fn read(folder: &Path) -> Result<Self> {
        let config = Settings::read(&folder.join(CONFIG))?;
        check(&config).map_err(|error| error.help(MERGE_FIRST))?;
        let stored = tensors::read(&folder.join(WEIGHTS))?;
        let mut adapter = Self::default();
        for (name, tensor) in &stored {
            let full_name = name.strip_prefix("base_model.model.").unwrap_or(name);
            let Some((layer, part)) = full_name.split_once(".lora_") else {
                let own = short_name(full_name).replace(".base_layer", "");
                adapter.replacements.insert(own, tensor.clone());
                continue;
            };
            let partner = |other: &str| {
                let partner = name.replace(&format!(".lora_{part}"), &format!(".lora_{other}"));
                stored
                    .get(&partner)
                    .ok_or_else(|| error!("the adapter has no tensor `{}`", partner.escape_debug()))
            };
            let update = match part {
                "A.weight" => low_rank(partner("B.weight")?, tensor, Layout::Linear, &config, layer),
                "embedding_A" => low_rank(tensor, partner("embedding_B")?, Layout::Table, &config, layer),
                "B.weight" | "embedding_B" => {
                    partner(&part.replace('B', "A"))?;
                    continue;
                }
                _ => Err(error!("it is no part of a plain LoRA").help(MERGE_FIRST)),
            };
            let update = update.map_err(|error| error.context(format!("`{}`", name.escape_debug())))?;
            adapter.updates.insert(format!("{}.weight", short_name(layer)), update);
        }
        ensure!(!stored.is_empty(), "`{WEIGHTS}` holds no tensor");
        Ok(adapter)
    }
}

fn check(config: &Settings) -> Result<()> {
    if config.text("peft_type")? != Some("LORA") {
        return Err(config.fault("peft_type", "is not `LORA`"));
    }
    let initialization = config.get("init_lora_weights").and_then(|value| value.as_str());
    if initialization.is_some_and(|name| !PLAIN_INITIALIZATIONS.contains(&name)) {
        return Err(config.unsupported("init_lora_weights"));
    }
    config.refuse(UNSUPPORTED)
}

#[derive(PartialEq)]
enum Layout {
    Linear,
    /// Both factors are stored transposed.
    Table,
}

fn low_rank(up: &Tensor, down: &Tensor, layout: Layout, config: &Settings, layer: &str) -> Result<LowRank> {
    let (rows, rank, columns) = match (up.shape(), down.shape(), &layout) {
        (&[rows, rank], &[same, columns], Layout::Linear)
        | (&[rank, rows], &[columns, same], Layout::Table)
            if rank == same && rank > 0 =>
        {
            (rows, rank, columns)
        }
        _ => return Err(error!("its factors {up} and {down} cannot be multiplied")),
    };
    let (up_strides, down_strides) =
        if layout == Layout::Linear { ([rank, 1], [columns, 1]) } else { ([1, rows], [1, rank]) };
    let divisor = if config.flag("use_rslora")? == Some(true) { (rank as f64).sqrt() } else { rank as f64 };
    let strength = (alpha(config, layer)? / divisor) as f32;
    let stored = floats(up)?;
    let element =
        |index: usize| strength * stored[index / rank * up_strides[0] + index % rank * up_strides[1]];
    let down = Packed::new(&floats(down)?, rank, columns, down_strides);
    Ok(LowRank { up: (0..rows * rank).map(element).collect(), down: Arc::new(down) })
}

/// The keys of `alpha_pattern` are regular expressions for the end of a layer's name.
fn alpha(config: &Settings, layer: &str) -> Result<f64> {
    let patterns = config.section("alpha_pattern")?.unwrap_or_default();
    let mut own = None;
    for pattern in patterns.keys() {
        let expression = regex::Regex::new(&format!(r"^(.*\.)?({pattern})$"));
        let expression = expression.map_err(|_| patterns.fault(pattern, "is not a regular expression"))?;
        if expression.is_match(layer) {
            let alpha = patterns.require(pattern, Settings::number)?;
            ensure!(own.is_none_or(|other| other == alpha), "several keys of `alpha_pattern` match it");
            own = Some(alpha);
        }
    }
    Ok(own.or(config.number("lora_alpha")?).unwrap_or(DEFAULT_ALPHA))
}
