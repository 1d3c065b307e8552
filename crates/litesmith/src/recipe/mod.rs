//! Recipes: the mode and the granularity of each layer, chosen by its name or its kind of op.

mod litert;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use litesmith_ir::{Module, Op, Result, bail, ensure, error};
use litesmith_quant::tf::node_and_function;
use litesmith_quant::{FloatRepair, Precision, Scales, WeightBits, computes_in_float, narrowable_weights};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::options::Mode;

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recipe {
    version: u32,
    /// The mode of the layers that no rule names.
    pub(crate) mode: Option<String>,
    /// The repairs with float ops that were chosen, which a search for more precision built on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) repairs: Vec<FloatRepair>,
    /// Later rules override earlier ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    layers: Vec<Rule>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    /// A regular expression that matches part of the layer's name.
    pub name: Option<String>,
    /// The same for the name of the TensorFlow function that holds the layer, where a SavedModel is written.
    pub function: Option<String>,
    /// As `inspect` shows it, with or without `tfl.`.
    pub op: Option<String>,
    /// Picks one of the ops that match, counted from 0.
    pub index: Option<usize>,
    pub mode: Option<String>,
    pub granularity: Option<String>,
    /// Whether it is no fault that nothing matches.
    #[serde(skip)]
    pub is_optional: bool,
}

/// Each precision under the name of its mode.
const MODES: [(&str, Precision); 7] = [
    ("int8", Precision::Int8),
    ("int8x4", Precision::Int8),
    ("int16x8", Precision::Int16),
    ("dynamic-int8", Precision::Dynamic),
    ("dynamic-int4", Precision::Dynamic),
    ("weight-int8", Precision::WeightsOnly),
    ("float", Precision::Float),
];

pub(crate) fn mode_name(precision: Precision) -> &'static str {
    MODES.iter().find(|(_, own)| *own == precision).map_or("float", |(name, _)| name)
}

/// A word means the same in any letter case, and with spaces around it.
fn plain(word: &Option<String>) -> Option<String> {
    word.as_deref().map(|word| word.trim().to_lowercase())
}

impl Recipe {
    /// The recipe of a conversion in `mode`, which starts from the one that was given, if any.
    pub(crate) fn followed(given: Option<Self>, mode: Mode) -> Self {
        Self { mode: Some(mode.to_string()), ..given.unwrap_or_else(|| Self::new(mode, Vec::new())) }
    }

    pub(crate) fn new(mode: Mode, layers: Vec<Rule>) -> Self {
        Self { version: VERSION, mode: Some(mode.to_string()), repairs: Vec::new(), layers }
    }

    fn read(path: &Path) -> Result<Self> {
        let parse = || {
            let text = std::fs::read_to_string(path).map_err(|cause| error!("{cause}"))?;
            let text = text.trim_start_matches('\u{feff}');
            if text
                .trim_start()
                .strip_prefix('[')
                .is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
            {
                return litert::parse(text);
            }
            let recipe: Self =
                toml::from_str(text).map_err(|cause| error!("{}", cause.to_string().trim_end()))?;
            ensure!(
                recipe.version == VERSION,
                "it has version {}, but this litesmith reads version {VERSION}",
                recipe.version
            );
            Ok(recipe)
        };
        parse().map_err(|error| error.context(format!("cannot use the recipe `{}`", path.display())))
    }

    pub(crate) fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(|cause| error!("{cause}"))
    }

    /// Adds the rules that give `ops`, and no others, `precision`.
    pub(crate) fn set(&mut self, module: &Module, ops: &[Op], precision: Precision) {
        let all = Layers::of(module);
        for (name, op) in all.0.iter().filter(|(_, op)| ops.contains(op)) {
            let def = module.def(*op);
            let alike: Vec<Op> = all
                .0
                .iter()
                .filter(|(own, other)| own == name && module.is(*other, def))
                .map(|&(_, op)| op)
                .collect();
            self.layers.push(Rule {
                name: Some(format!("^{}$", regex::escape(name))),
                op: Some(def.name.trim_start_matches("tfl.").into()),
                index: alike.iter().position(|other| other == op).filter(|_| alike.len() > 1),
                mode: Some(mode_name(precision).into()),
                ..Rule::default()
            });
        }
    }

    /// Sets the precision of the layers that the rules name.
    pub(crate) fn apply(&self, module: &mut Module) -> Result<()> {
        let layers = Layers::of(module);
        for (position, rule) in self.layers.iter().enumerate() {
            let ops = layers.matching(module, rule);
            let applied = ops.and_then(|ops| ops.into_iter().try_for_each(|op| rule.apply(module, op)));
            applied.map_err(|error| error.context(format!("rule {} of the recipe", position + 1)))?;
        }
        Ok(())
    }

    /// Whether a layer is to have integer activations.
    pub(crate) fn needs_samples(&self) -> bool {
        self.layers
            .iter()
            .any(|rule| matches!(plain(&rule.mode).as_deref(), Some("int8" | "int8x4" | "int16x8")))
    }
}

/// A recipe's file, which is read once however often it is applied.
#[derive(Clone)]
pub(crate) struct RecipeFile {
    pub path: PathBuf,
    contents: Result<Recipe>,
}

impl RecipeFile {
    pub fn read(path: &Path) -> Self {
        Self { path: path.to_owned(), contents: Recipe::read(path) }
    }

    pub fn recipe(&self) -> Result<Recipe> {
        self.contents.clone()
    }
}

/// The ops that a rule can name, with their layers' names.
struct Layers(Vec<(String, Op)>);

impl Layers {
    fn of(module: &Module) -> Self {
        let ops = module.all_ops().into_iter().filter(|&op| computes_in_float(module, op));
        Self(ops.map(|op| (node_and_function(module, op).0, op)).collect())
    }

    fn matching(&self, module: &Module, rule: &Rule) -> Result<Vec<Op>> {
        let (pattern, kind) = (rule.name.as_deref().unwrap_or_default(), plain(&rule.op));
        let regex = compile(pattern)?;
        let kind_of = |op: Op| litesmith_quant::kind_of(module, op);
        let is_kind = |op: Op| {
            kind.as_deref().is_none_or(|kind| {
                kind_of(op).eq_ignore_ascii_case(kind.trim_start_matches("tfl.").trim_start_matches("tf."))
            })
        };
        let mut named: Vec<Op> =
            self.0.iter().filter(|(name, _)| regex.is_match(name)).map(|&(_, op)| op).collect();
        if let Some(function) = rule.function.as_deref().filter(|_| !named.is_empty()) {
            named = in_function(module, named, function)?;
        }
        let mut found: Vec<Op> = named.iter().copied().filter(|&op| is_kind(op)).collect();
        if let Some(index) = rule.index {
            found = found.get(index).copied().into_iter().collect();
        }
        match kind {
            _ if !found.is_empty() || rule.is_optional => Ok(found),
            _ if named.is_empty() => {
                let parts = self.0.iter().flat_map(|(name, _)| name.split([';', '/']).chain(name.split(';')));
                Err(error!("no layer's name matches `{pattern}`")
                    .suggest(pattern, parts)
                    .help("`litesmith compare` lists the layers"))
            }
            Some(kind) if rule.index.is_none() => {
                Err(error!("no layer that matches `{pattern}` is a `{kind}`")
                    .suggest(&kind, named.into_iter().map(kind_of)))
            }
            _ => Err(error!("fewer layers match `{pattern}` than its `index` asks for")),
        }
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern)
        .map_err(|cause| error!("{cause}").help("names are regular expressions: `.*` matches anything"))
}

/// Those of `ops` whose function matches `pattern`. There must be one.
fn in_function(module: &Module, mut ops: Vec<Op>, pattern: &str) -> Result<Vec<Op>> {
    let (regex, function_of) = (compile(pattern)?, |op: &Op| node_and_function(module, *op).1);
    let known: BTreeSet<_> = ops.iter().map(function_of).filter(|name| !name.is_empty()).collect();
    ensure!(!known.is_empty(), "`function` needs `--emit saved-model`, and layers that are TensorFlow's ops");
    ops.retain(|op| regex.is_match(&function_of(op)));
    match ops.is_empty() {
        true => Err(error!("no layer's function matches `{pattern}`").note(format!("they are in {known:?}"))),
        false => Ok(ops),
    }
}

impl Rule {
    fn apply(&self, module: &mut Module, op: Op) -> Result<()> {
        ensure!(
            self.mode.is_some() || self.granularity.is_some(),
            "it sets neither `mode` nor `granularity`"
        );
        if let Some(mode) = plain(&self.mode) {
            let names = MODES.map(|(name, _)| name);
            let found = MODES.iter().find(|(name, _)| *name == mode);
            let (_, precision) = found.ok_or_else(|| {
                error!("`{mode}` is not a mode for a layer").help(format!("use {}", names.join(", ")))
            })?;
            precision.set_because(module, op, "a rule of the recipe asks for that");
            if mode == "dynamic-int4" { Scales::Blocks } else { Scales::Channels }.set(module, op);
            if narrowable_weights(module, op).is_some() {
                if mode == "int8x4" { WeightBits::Four } else { WeightBits::Eight }.set(module, op);
            }
        }
        match plain(&self.granularity).as_deref() {
            None => {}
            Some("tensor") => Scales::Tensor.set(module, op),
            Some("channel") => Scales::Channels.set(module, op),
            Some(other) => bail!("the granularity is `tensor` or `channel`, not `{other}`"),
        }
        Ok(())
    }
}
