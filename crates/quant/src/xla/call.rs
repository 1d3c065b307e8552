//! What the call of a lifted function says: its kind of layer, and how it is to be quantized.

use std::fmt;

use litesmith_ir::{Attr, Attrs, Module, Op, Result, Value, error};
use litesmith_stablehlo::passes::ENTRY;
pub use litesmith_stablehlo::passes::is_lifted;
use litesmith_stablehlo::spot::{Spot, is_layer};
use litesmith_tf::proto::text::{self, DynamicMessage, field, messages};
use rustc_hash::FxHashMap;

pub const METHOD: &str = "_quantization_method";
/// On a layer whose channels are last and whose weights are a matrix or a plain kernel: the attributes of its window,
/// and `outputs_last`. With it, statistics and repairs need not look into the function.
pub const GEOMETRY: &str = "litesmith.geometry";

/// The ops that are lifted, each with its word in the names of functions.
const KINDS: [(&str, &str); 4] = [
    ("convolution", "conv"),
    ("dot_general", "dot_general"),
    ("gather", "gather"),
    ("dynamic_slice", "dynamic_slice"),
];

pub fn word_for(op_name: &str) -> Option<&'static str> {
    KINDS.iter().find(|(own, _)| op_name.strip_prefix("stablehlo.") == Some(own)).map(|&(_, word)| word)
}

/// The name, without its dialect, of the op that a lifted call is about.
pub fn kind(module: &Module, call: Op) -> Option<&'static str> {
    let name = module
        .attrs(call)
        .get(ENTRY)
        .filter(|_| is_lifted(module, call))?
        .as_symbol()?
        .strip_prefix("composite_")?;
    KINDS.iter().find(|(_, word)| name.starts_with(word)).map(|&(own, _)| own)
}

pub fn multiplies(module: &Module, call: Op) -> bool {
    matches!(kind(module, call), Some("convolution" | "dot_general"))
}

pub fn geometry(module: &Module, call: Op) -> Option<&Attrs> {
    module.attrs(call).get(GEOMETRY)?.as_dict()
}

pub fn calls(module: &Module) -> Vec<Op> {
    module.all_ops().into_iter().filter(|&op| is_lifted(module, op)).collect()
}

/// The functions of a module, by name.
pub struct Functions(pub FxHashMap<String, Op>);

impl Functions {
    pub fn of(module: &Module) -> Self {
        Self(module.symbols())
    }

    /// The function of `call`, if that has one result and the call's types.
    pub fn called_by(&self, module: &Module, call: Op) -> Option<Op> {
        let function = *self.0.get(module.op(call).symbol(ENTRY).ok()?)?;
        let (inputs, results) = module.function_type(function);
        let fits =
            inputs == module.types(module.operands(call)) && results == module.types(module.results(call));
        module.body(function).filter(|_| fits && results.len() == 1).map(|_| function)
    }

    /// The layer that is all of the call's function, and whose inputs are its arguments in order.
    pub fn spot(&self, module: &Module, call: Op) -> Option<Spot> {
        spot_in(module, self.called_by(module, call)?)
    }
}

pub fn spot_in(module: &Module, function: Op) -> Option<Spot> {
    let body = module.body(function)?;
    let (core, arguments) = (module.ops_in(body).find(|&op| is_layer(module, op))?, module.arguments(body));
    let spot = Spot::at(module, core, &|bias: Value| arguments.get(2) == Some(&bias));
    let is_whole = spot.inputs(module) == arguments && module.yielded(body) == [module.result(spot.last())];
    (is_whole && arguments.iter().all(|&argument| module.has_one_use(argument))).then_some(spot)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Integer activations, with ranges from calibration.
    Static,
    WeightsOnly,
    Float,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scaling {
    Tensor,
    /// Along this axis, or else along the layer's output channels.
    Channels(Option<usize>),
}

/// The part that we follow of the `Method` message of TensorFlow's quantizer, which calls hold as text.
#[derive(Clone, Copy)]
pub struct Method {
    pub kind: Kind,
    /// The position of the operand that `scaling` is about.
    pub weights: usize,
    pub scaling: Option<Scaling>,
}

litesmith_tf::proto_schema! {
    SCHEMA:
    Method { no_quantization: Skipped = 1, static_range_ptq: Ptq = 2, weight_only_ptq: Ptq = 3 }
    Ptq { input_quantized_types: [TypeEntry] = 1 }
    TypeEntry { key: uint32 = 1, value: QuantizedType = 2 }
    QuantizedType { dimension_specs: DimensionSpecs = 1, per_tensor: Skipped = 2 }
    DimensionSpecs { dimension: uint32 = 1 }
}

/// The position of the weights, unless the method gives one.
const DEFAULT_WEIGHTS: usize = 1;

const NAMES: [(Kind, &str); 3] = [
    (Kind::Static, "static_range_ptq"),
    (Kind::WeightsOnly, "weight_only_ptq"),
    (Kind::Float, "no_quantization"),
];

impl Method {
    pub fn of(module: &Module, call: Op) -> Result<Option<Self>> {
        let parse = |attr: &Attr| {
            let names = NAMES.map(|(_, name)| name).join(", ");
            attr.as_str()
                .and_then(Self::parse)
                .ok_or_else(|| module.op(call).blame(error!("its `{METHOD}` must be one of {names}")))
        };
        module.attrs(call).get(METHOD).map(parse).transpose()
    }

    fn parse(method: &str) -> Option<Self> {
        let method = text::parse(SCHEMA.message("Method"), METHOD, method.as_bytes()).ok()?;
        let (kind, settings) =
            NAMES.into_iter().find_map(|(kind, name)| Some((kind, field(&method, name)?.as_message()?)))?;
        let index = |message: &DynamicMessage, name| Some(field(message, name)?.as_u32()? as usize);
        let entries = || messages(settings, "input_quantized_types");
        let types = || entries().flat_map(|entry| messages(entry, "value"));
        let scaling = match types().find_map(|ty| messages(ty, "dimension_specs").next()) {
            Some(specs) => Some(Scaling::Channels(index(specs, "dimension"))),
            None => types().any(|ty| ty.has_field_by_name("per_tensor")).then_some(Scaling::Tensor),
        };
        let weights = entries().find_map(|entry| index(entry, "key")).unwrap_or(DEFAULT_WEIGHTS);
        Some(Self { kind, weights, scaling })
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name) = NAMES[self.kind as usize];
        let scaling = match self.scaling {
            None => return write!(f, "{name} {{}}"),
            Some(Scaling::Tensor) => "per_tensor {}".into(),
            Some(Scaling::Channels(None)) => "dimension_specs {}".into(),
            Some(Scaling::Channels(Some(axis))) => format!("dimension_specs {{dimension: {axis}}}"),
        };
        write!(f, "{name} {{input_quantized_types {{key: {}, value {{{scaling}}}}}}}", self.weights)
    }
}
