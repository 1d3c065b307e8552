//! What a source format provides: it recognises its files, reads them, and gives the passes that bring them to tfl.

use std::path::{Path, PathBuf};

use litesmith_ir::{Dialect, Endpoint, Error, Module, Op, Pipeline, Registry, Result, Signature, Type};
use litesmith_tensor::Blob;

/// A file or a folder that may be a model.
pub struct Input<'a> {
    pub path: &'a Path,
    /// `None` for a folder.
    pub bytes: Option<Blob>,
}

impl Input<'_> {
    pub fn file(&self) -> Result<&Blob> {
        self.bytes.as_ref().ok_or_else(|| Error::new("it is a folder"))
    }
}

/// The part of a model that is wanted. A reader takes out the fields that it has seen to; the rest are then
/// applied to the module that it gives.
#[derive(Clone, Default)]
pub struct Part {
    pub tags: Vec<String>,
    pub signatures: Vec<String>,
    /// The layers whose results become inputs, and those whose results become the outputs.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Whether the model is to be converted, and so must have outputs.
    pub needs_outputs: bool,
}

/// What lowering has to know of a conversion.
#[derive(Clone, Copy)]
pub struct Destination {
    pub allows_custom_ops: bool,
    pub runs_on_integers: bool,
}

/// The passes that bring one format's ops to tfl. A model may hold those of several formats, as a SavedModel holds
/// StableHLO, so each phase runs for all of them before the next begins.
#[derive(Default)]
pub struct Lowering {
    /// Fixes the sizes of inputs that follow from those that the user has set. It comes before a target asks for them.
    pub sizing: Pipeline,
    /// Needs calls as they were read, and may bare the ops of a format that comes later in the list.
    pub unwrapping: Pipeline,
    /// Leaves one function for each signature, with its weights as constants.
    pub flattening: Pipeline,
    pub to_tfl: Pipeline,
    /// Whether half floats can be widened before `to_tfl`, whose casts would hide formulas such as GELU.
    pub widens_early: bool,
}

/// The passes that prepare one format's ops for the evaluator, and change none of their results.
#[derive(Default)]
pub struct Evaluation {
    /// Replaces what only serves to save or to serve the model. It drops the ops that no output needs.
    pub freezing: Pipeline,
    /// Whether the evaluator cannot run the module unfrozen.
    pub must_freeze: bool,
    /// Replaces formulas and containers by the ops that they stand for.
    pub unwrapping: Pipeline,
    /// Unwraps the ops that need fixed sizes, once the inputs have those. It fails for any op that is left, with the cause.
    pub finishing: Pipeline,
}

pub trait Frontend: Sync {
    /// As in "give a GraphDef".
    fn description(&self) -> &'static str;

    fn dialects(&self) -> Vec<&'static Dialect>;

    fn recognizes(&self, input: &Input) -> bool;

    /// Why an input that no front end recognises is not of this format, if it comes close.
    fn explain_mismatch(&self, _input: &Input, _registry: &Registry) -> Option<Error> {
        None
    }

    fn read(&self, input: &Input, part: &mut Part, registry: &Registry) -> Result<Module>;

    /// The other files and the folders that are read with the model at `path`, if it is of this format.
    fn companions(&self, _path: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The width at which the file holds the weights of layers with float activations, if those were read as floats.
    /// The dynamic mode of that width is then the default.
    fn weight_bits(&self, _module: &Module) -> Option<u32> {
        None
    }

    /// `None` if the module has no ops of this format that need lowering.
    fn lowering(&self, _module: &Module, _destination: Destination) -> Option<Lowering> {
        None
    }

    fn evaluation(&self, _module: &Module) -> Evaluation {
        Evaluation::default()
    }
}

/// Names the inputs and the outputs of a model's only function. Its key is a SavedModel's, which apps are used to.
pub fn write_signature(module: &mut Module, function: Op, inputs: Vec<String>, outputs: Vec<String>) {
    let (input_types, output_types) = module.function_type(function);
    let endpoints = |names: Vec<String>, types: &[Type]| {
        let endpoint =
            |(name, &ty): (String, &Type)| Endpoint { key: Some(name.clone()), tensor: Some(name), ty };
        names.into_iter().zip(types).map(endpoint).collect()
    };
    let (inputs, outputs) = (endpoints(inputs, input_types), endpoints(outputs, output_types));
    Signature { function, key: Some("serving_default".into()), aliases: Vec::new(), inputs, outputs }
        .write(module);
}
