//! Rotary position embeddings, and the ways in which models stretch them for longer texts.

use std::f64::consts::TAU;

use litesmith_ir::Result;

use crate::checkpoint::Settings;

const KNOWN_KEYS: &[&str] = &[
    "rope_type",
    "type",
    "rope_theta",
    "partial_rotary_factor",
    "factor",
    "original_max_position_embeddings",
    "low_freq_factor",
    "high_freq_factor",
    "attention_factor",
    "beta_fast",
    "beta_slow",
    "mscale",
    "mscale_all_dim",
    "truncate",
    "finetuned",
    "short_factor",
    "long_factor",
];
const ORIGINAL_POSITIONS: &str = "original_max_position_embeddings";

/// Feature `i` of a head turns with feature `i + frequencies.len()`. Those past the pairs stay as they are.
#[derive(Clone, PartialEq)]
pub struct Rope {
    /// In radians for each position.
    pub frequencies: Vec<f32>,
    /// What the features that turn are multiplied by.
    pub amplitude: f32,
}

/// Version 5 of transformers has all of these in `rope_parameters`. Before, some lay beside `rope_scaling`.
#[derive(Clone)]
pub(super) struct RopeSettings {
    parameters: Settings,
    kind: String,
    theta: f64,
    /// The share of a head's features that turn.
    share: f64,
    /// The length of text before the stretch.
    original_positions: Option<usize>,
}

impl RopeSettings {
    pub fn of_model(config: &Settings, default_theta: f64) -> Result<Self> {
        let all = config.section("rope_parameters")?.unwrap_or_default();
        let own = all.section("full_attention")?.unwrap_or(all);
        let theta = own.positive("rope_theta")?.or(config.positive("rope_theta")?);
        Self::new(config, config.section("rope_scaling")?.unwrap_or(own), theta.unwrap_or(default_theta))
    }

    pub fn of_sliding_layers(config: &Settings, default_theta: f64) -> Result<Self> {
        let all = config.section("rope_parameters")?.unwrap_or_default();
        let theta = config.positive("rope_local_base_freq")?.unwrap_or(default_theta);
        Self::new(config, all.section("sliding_attention")?.unwrap_or_default(), theta)
    }

    fn new(config: &Settings, parameters: Settings, default_theta: f64) -> Result<Self> {
        if let Some(key) = parameters.keys().find(|key| !KNOWN_KEYS.contains(key)) {
            return Err(parameters.unsupported(key));
        }
        let share =
            parameters.positive("partial_rotary_factor")?.or(config.positive("partial_rotary_factor")?);
        Ok(Self {
            kind: parameters.text("rope_type")?.or(parameters.text("type")?).unwrap_or("default").into(),
            theta: parameters.positive("rope_theta")?.unwrap_or(default_theta),
            share: share.unwrap_or(1.0).min(1.0),
            original_positions: config.size(ORIGINAL_POSITIONS)?.or(parameters.size(ORIGINAL_POSITIONS)?),
            parameters,
        })
    }

    /// Early Phi 3 models call LongRoPE by other names.
    pub fn follow_phi3(&mut self) {
        if matches!(self.kind.as_str(), "su" | "yarn") {
            self.kind = "longrope".into();
        }
    }

    /// The longest text that the stretch allows.
    pub fn max_positions(&self, stated: usize) -> Result<usize> {
        let factor =
            self.parameters.positive("factor")?.filter(|_| matches!(self.kind.as_str(), "linear" | "yarn"));
        let stretched = self.original_positions.unwrap_or(stated) as f64 * factor.unwrap_or(1.0);
        Ok(stated.max(stretched as usize))
    }

    /// The length of text at which LongRoPE changes its frequencies.
    pub fn switch_point(&self, max_positions: usize) -> Option<usize> {
        (self.kind == "longrope").then(|| self.original_positions.unwrap_or(max_positions))
    }

    pub fn resolve(&self, head_size: usize, max_positions: usize, context: usize) -> Result<Rope> {
        let features = (head_size as f64 * self.share) as usize;
        if features == 0 || !features.is_multiple_of(2) {
            return Err(litesmith_ir::error!("{features} features of a head cannot turn in pairs"));
        }
        let plain = |pair: usize| self.theta.powf(-2.0 * pair as f64 / features as f64);
        let mut frequencies: Vec<f64> = (0..features / 2).map(plain).collect();
        let original = self.original_positions.unwrap_or(max_positions) as f64;
        let factor = self.parameters.positive("factor")?.unwrap_or(max_positions as f64 / original);
        let amplitude = match self.kind.as_str() {
            // The dynamic kind stretches only past `max_positions`, which no context reaches.
            "default" | "dynamic" => 1.0,
            "linear" => {
                let factor = self.parameters.require("factor", Settings::positive)?;
                frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
                1.0
            }
            "llama3" => self.llama3(&mut frequencies, original)?,
            "yarn" => self.yarn(&mut frequencies, original, factor)?,
            "longrope" => self.longrope(&mut frequencies, original, factor, context)?,
            other => {
                let complaint = format!("is `{}`, which litesmith does not know", other.escape_debug());
                return Err(self.parameters.fault("rope_type", complaint));
            }
        };
        let frequencies = frequencies.into_iter().map(|frequency| frequency as f32).collect();
        Ok(Rope { frequencies, amplitude: amplitude as f32 })
    }

    /// Slows the pairs that made few turns over the original length. Each of the three returns the amplitude.
    fn llama3(&self, frequencies: &mut [f64], original: f64) -> Result<f64> {
        let [factor, few, many] = ["factor", "low_freq_factor", "high_freq_factor"]
            .map(|key| self.parameters.require(key, Settings::positive));
        let (factor, few, many) = (factor?, few?, many?);
        for frequency in frequencies {
            let turns = original * *frequency / TAU;
            let kept = if turns >= many { 1.0 } else { ((turns - few) / (many - few)).clamp(0.0, 1.0) };
            *frequency *= kept + (1.0 - kept) / factor;
        }
        Ok(1.0)
    }

    /// Peng et al. (2023).
    fn yarn(&self, frequencies: &mut [f64], original: f64, factor: f64) -> Result<f64> {
        let parameters = &self.parameters;
        let pairs = frequencies.len() as f64;
        let pair_with = |turns: f64| pairs * (original / (turns * TAU)).ln() / self.theta.ln();
        let mut first = pair_with(parameters.positive("beta_fast")?.unwrap_or(32.0));
        let mut last = pair_with(parameters.positive("beta_slow")?.unwrap_or(1.0));
        if parameters.flag("truncate")?.unwrap_or(true) {
            (first, last) = (first.floor(), last.ceil());
        }
        let (first, last) = (first.max(0.0), last.min(2.0 * pairs - 1.0));
        let width = if last == first { 0.001 } else { last - first };
        for (pair, frequency) in frequencies.iter_mut().enumerate() {
            let slowed = ((pair as f64 - first) / width).clamp(0.0, 1.0);
            *frequency *= 1.0 - slowed + slowed / factor;
        }
        let growth = |weight: f64| 1.0 + 0.1 * weight * factor.max(1.0).ln();
        let usual = match (parameters.number("mscale")?, parameters.number("mscale_all_dim")?) {
            (Some(own), Some(all)) if own != 0.0 && all != 0.0 => growth(own) / growth(all),
            _ => growth(1.0),
        };
        Ok(parameters.positive("attention_factor")?.unwrap_or(usual))
    }

    /// Ding et al. (2024). Cached keys cannot be turned again, so the context decides between the two sets of factors.
    fn longrope(&self, frequencies: &mut [f64], original: f64, factor: f64, context: usize) -> Result<f64> {
        let key = if context as f64 > original { "long_factor" } else { "short_factor" };
        let factors = self.parameters.require(key, Settings::numbers)?;
        if factors.len() != frequencies.len() || factors.iter().any(|&factor| factor <= 0.0) {
            return Err(self
                .parameters
                .fault(key, format!("must have {} numbers above zero", frequencies.len())));
        }
        frequencies.iter_mut().zip(factors).for_each(|(frequency, factor)| *frequency /= factor);
        let usual = (1.0 + factor.max(1.0).ln() / original.ln()).sqrt();
        Ok(self.parameters.positive("attention_factor")?.unwrap_or(usual))
    }
}
