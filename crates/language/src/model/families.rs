//! How each family differs from Llama. The defaults are those that transformers gives a key that is left out.

use litesmith_ir::{Error, Result, error};

use super::Activation;
use super::rope::RopeSettings;
use crate::checkpoint::Settings;

/// No model has a tenth as many.
const MAX_LAYERS: usize = 4096;

type Family = fn(&Settings) -> Result<Design>;

const FAMILIES: &[(&str, Family)] = &[
    ("llama", llama),
    ("mistral", mistral),
    ("smollm3", smollm3),
    ("qwen2", qwen2),
    ("qwen3", qwen3),
    ("gemma3_text", gemma3),
    ("phi3", phi3),
];

/// Keys that some family or some model's own code follows, and that litesmith does not.
const UNSUPPORTED: &[&str] = &[
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "use_bidirectional_attention",
    "rope_interleaved",
    "per_layer_config",
    "dual_chunk_attention_config",
];

/// All that a family settles, beyond the sizes.
pub(super) struct Design {
    pub layers: Vec<LayerDesign>,
    pub activation: Activation,
    pub epsilon: f64,
    pub max_positions: usize,
    pub is_tied: bool,
    /// `None` for as many as the query has.
    pub key_value_heads: Option<usize>,
    /// `None` for an equal share of the hidden size.
    pub head_size: Option<usize>,
    /// Scores are divided by the root of this. `None` for the size of a head.
    pub score_divisor: Option<f64>,
    pub biases: Biases,
    pub has_head_norms: bool,
    pub has_result_norms: bool,
    /// What is added to each stored gain of a norm.
    pub gain_offset: f32,
    /// Whether embeddings are multiplied by the root of the hidden size.
    pub scales_embeddings: bool,
    /// Whether the query, the key and the value share a tensor, as do the halves of the MLP.
    pub joins_projections: bool,
}

#[derive(Clone)]
pub(super) struct LayerDesign {
    pub rope: Option<RopeSettings>,
    pub window: Option<usize>,
}

#[derive(Default)]
pub(super) struct Biases {
    pub attention_inputs: bool,
    pub attention_output: bool,
    pub mlp: bool,
}

pub(super) fn design(config: &Settings) -> Result<(&'static str, Design)> {
    let name = config.text("model_type")?.ok_or_else(|| config.fault("model_type", "is missing"))?;
    let Some(&(name, family)) = FAMILIES.iter().find(|(own, _)| *own == name) else {
        return Err(unknown_family(name));
    };
    let classes = config.texts("architectures")?.unwrap_or_default();
    if let Some(class) = classes.iter().find(|class| class.contains("For") && !class.ends_with("ForCausalLM"))
    {
        return Err(config
            .fault("architectures", format!("is `{}`, which does not write text", class.escape_debug())));
    }
    config.refuse(UNSUPPORTED)?;
    Ok((name, family(config)?))
}

fn unknown_family(name: &str) -> Error {
    let known: Vec<_> = FAMILIES.iter().map(|(name, _)| *name).collect();
    error!("litesmith does not read the family `{}` from a Hugging Face folder", name.escape_debug())
        .note(format!("it reads the language models {}", known.join(", ")))
        .help("save any other model with `torch.export.save`, and convert that file")
}

/// The defaults that differ from one family to the next.
struct Defaults {
    rope_theta: f64,
    epsilon: f64,
    max_positions: usize,
    is_tied: bool,
}

const LLAMA: Defaults = Defaults { rope_theta: 1e4, epsilon: 1e-6, max_positions: 2048, is_tied: false };
const DEFAULT_WINDOW: usize = 4096;

/// A decoder with no biases, whose layers all see every token.
fn plain(config: &Settings, defaults: Defaults) -> Result<Design> {
    let count = config.require("num_hidden_layers", Settings::size)?;
    if count > MAX_LAYERS {
        return Err(config.fault("num_hidden_layers", format!("is above the limit of {MAX_LAYERS}")));
    }
    let layer =
        LayerDesign { rope: Some(RopeSettings::of_model(config, defaults.rope_theta)?), window: None };
    Ok(Design {
        layers: vec![layer; count],
        activation: activation(config, "hidden_act", Activation::Silu)?,
        epsilon: config.positive("rms_norm_eps")?.unwrap_or(defaults.epsilon),
        max_positions: config.size("max_position_embeddings")?.unwrap_or(defaults.max_positions),
        is_tied: config.flag("tie_word_embeddings")?.unwrap_or(defaults.is_tied),
        key_value_heads: config.size("num_key_value_heads")?,
        head_size: config.size("head_dim")?,
        score_divisor: None,
        biases: Biases::default(),
        has_head_norms: false,
        has_result_norms: false,
        gain_offset: 0.0,
        scales_embeddings: false,
        joins_projections: false,
    })
}

fn llama(config: &Settings) -> Result<Design> {
    Ok(Design { biases: stated_biases(config)?, ..plain(config, LLAMA)? })
}

fn mistral(config: &Settings) -> Result<Design> {
    let mut design = plain(config, Defaults { max_positions: 131_072, ..LLAMA })?;
    design.set_windows(config, window(config, Some(DEFAULT_WINDOW))?, |_| true)?;
    Ok(design)
}

fn smollm3(config: &Settings) -> Result<Design> {
    let mut design =
        plain(config, Defaults { rope_theta: 2e6, max_positions: 32_768, is_tied: true, ..LLAMA })?;
    design.biases = stated_biases(config)?;
    let interval = config.size("no_rope_layer_interval")?.unwrap_or(4);
    // Despite its name, this list has 1 for a layer that rotates.
    let has_rope: Vec<bool> = match config.numbers("no_rope_layers")? {
        Some(listed) => listed.iter().map(|&flag| flag != 0.0).collect(),
        None => (1..=design.layers.len()).map(|number| number % interval != 0).collect(),
    };
    design.check_length(config, "no_rope_layers", has_rope.len())?;
    for (layer, &has_rope) in design.layers.iter_mut().zip(&has_rope) {
        layer.rope.take_if(|_| !has_rope);
    }
    let slides = is_on(config, "use_sliding_window")?;
    design.set_windows(config, window(config, None)?, |index| slides && !has_rope[index])?;
    Ok(design)
}

fn qwen2(config: &Settings) -> Result<Design> {
    let mut design = plain(config, Defaults { max_positions: 32_768, ..LLAMA })?;
    design.biases.attention_inputs = true;
    let size =
        if is_on(config, "use_sliding_window")? { window(config, Some(DEFAULT_WINDOW))? } else { None };
    let first_sliding = config.count("max_window_layers")?.unwrap_or(28);
    design.set_windows(config, size, |index| index >= first_sliding)?;
    Ok(design)
}

fn qwen3(config: &Settings) -> Result<Design> {
    let design = qwen2(config)?;
    let biases = Biases { mlp: false, ..stated_biases(config)? };
    Ok(Design { biases, head_size: design.head_size.or(Some(128)), has_head_norms: true, ..design })
}

fn gemma3(config: &Settings) -> Result<Design> {
    let mut design =
        plain(config, Defaults { rope_theta: 1e6, max_positions: 131_072, is_tied: true, ..LLAMA })?;
    let period = config.size("sliding_window_pattern")?.unwrap_or(6);
    design.set_windows(config, window(config, Some(DEFAULT_WINDOW))?, |index| (index + 1) % period != 0)?;
    let local_rope = RopeSettings::of_sliding_layers(config, 1e4)?;
    for layer in design.layers.iter_mut().filter(|layer| layer.window.is_some()) {
        layer.rope = Some(local_rope.clone());
    }
    Ok(Design {
        activation: activation(config, "hidden_activation", Activation::GeluTanh)?,
        key_value_heads: design.key_value_heads.or(Some(4)),
        head_size: design.head_size.or(Some(256)),
        score_divisor: config.positive("query_pre_attn_scalar")?.or(Some(256.0)),
        biases: Biases { mlp: false, ..stated_biases(config)? },
        has_head_norms: true,
        has_result_norms: true,
        gain_offset: 1.0,
        scales_embeddings: true,
        ..design
    })
}

fn phi3(config: &Settings) -> Result<Design> {
    let mut design = plain(config, Defaults { epsilon: 1e-5, max_positions: 4096, ..LLAMA })?;
    design.set_windows(config, window(config, None)?, |_| true)?;
    for rope in design.layers.iter_mut().filter_map(|layer| layer.rope.as_mut()) {
        rope.follow_phi3();
    }
    Ok(Design { joins_projections: true, ..design })
}

fn is_on(config: &Settings, key: &str) -> Result<bool> {
    Ok(config.flag(key)?.unwrap_or(false))
}

fn stated_biases(config: &Settings) -> Result<Biases> {
    let attention = is_on(config, "attention_bias")?;
    Ok(Biases { attention_inputs: attention, attention_output: attention, mlp: is_on(config, "mlp_bias")? })
}

fn window(config: &Settings, default: Option<usize>) -> Result<Option<usize>> {
    if config.mentions("sliding_window") { config.size("sliding_window") } else { Ok(default) }
}

fn activation(config: &Settings, key: &str, default: Activation) -> Result<Activation> {
    match config.text(key)? {
        None => Ok(default),
        Some("silu" | "swish") => Ok(Activation::Silu),
        Some("gelu") => Ok(Activation::Gelu),
        Some("gelu_pytorch_tanh" | "gelu_new" | "gelu_fast") => Ok(Activation::GeluTanh),
        Some(other) => Err(config.fault(key, format!("is `{}`, not SiLU or GELU", other.escape_debug()))),
    }
}

impl Design {
    /// Gives the window to the layers that `layer_types` says slide, or else to those that `slides` picks.
    fn set_windows(
        &mut self,
        config: &Settings,
        size: Option<usize>,
        slides: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let Some(kinds) = config.texts("layer_types")? else {
            for (index, layer) in self.layers.iter_mut().enumerate() {
                layer.window = size.filter(|_| slides(index));
            }
            return Ok(());
        };
        self.check_length(config, "layer_types", kinds.len())?;
        for (layer, kind) in self.layers.iter_mut().zip(kinds) {
            layer.window = match kind {
                "full_attention" => None,
                "sliding_attention" => {
                    Some(size.ok_or_else(|| config.fault("sliding_window", "is not set"))?)
                }
                _ => return Err(config.unsupported("layer_types")),
            };
        }
        Ok(())
    }

    fn check_length(&self, config: &Settings, key: &str, len: usize) -> Result<()> {
        if len < self.layers.len() {
            return Err(
                config.fault(key, format!("lists {len} layers, but the model has {}", self.layers.len()))
            );
        }
        Ok(())
    }
}
