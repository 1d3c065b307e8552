//! The parts of PyTorch's export schema that we read, under the names of `torch/_export/serde/schema.py`.

use litesmith_ir::{DYNAMIC, Result, Type, ensure, error};
use litesmith_tensor::{DType, element_count};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub struct Program {
    pub graph_module: GraphModule,
    pub range_constraints: FxHashMap<String, RangeConstraint>,
    #[serde(default)]
    pub guards_code: Vec<String>,
    pub schema_version: SchemaVersion,
}

/// What a program of any version has.
#[derive(Deserialize)]
pub struct Versioned {
    pub schema_version: SchemaVersion,
}

#[derive(Deserialize)]
pub struct SchemaVersion {
    pub major: u64,
}

#[derive(Deserialize)]
pub struct RangeConstraint {
    pub min_val: Option<i64>,
    pub max_val: Option<i64>,
}

#[derive(Deserialize)]
pub struct GraphModule {
    pub graph: Graph,
    pub signature: GraphSignature,
    pub module_call_graph: Vec<ModuleCallEntry>,
    #[serde(default)]
    pub treespec_namedtuple_fields: FxHashMap<String, NamedTupleDef>,
}

#[derive(Deserialize)]
pub struct ModuleCallEntry {
    pub signature: Option<ModuleCallSignature>,
}

#[derive(Deserialize)]
pub struct ModuleCallSignature {
    /// JSON for a version and a [`TreeSpec`].
    pub out_spec: String,
}

#[derive(Deserialize)]
pub struct NamedTupleDef {
    pub field_names: Vec<String>,
}

/// How Python's containers held a flat list of values.
#[derive(Deserialize)]
pub struct TreeSpec {
    /// `None` for a value.
    #[serde(rename = "type")]
    pub container: Option<String>,
    pub context: serde_json::Value,
    pub children_spec: Vec<TreeSpec>,
}

#[derive(Deserialize)]
pub struct Graph {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub tensor_values: FxHashMap<String, TensorMeta>,
}

#[derive(Deserialize)]
pub struct Node {
    pub target: String,
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
    pub metadata: Metadata,
    pub name: Option<String>,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub stack_trace: Option<String>,
    pub nn_module_stack: Option<String>,
}

#[derive(Deserialize)]
pub struct NamedArgument {
    pub name: String,
    pub arg: Argument,
}

#[derive(Deserialize)]
pub enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor(Named),
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_string")]
    String(String),
    #[serde(rename = "as_scalar_type")]
    ScalarType(ScalarType),
    #[serde(rename = "as_graph")]
    Graph(Box<GraphArgument>),
    #[serde(rename = "as_sym_int")]
    SymInt(Box<Argument>),
    #[serde(rename = "as_sym_float")]
    SymFloat(Box<Argument>),
    #[serde(rename = "as_sym_bool")]
    SymBool(Box<Argument>),
    /// Inside one of the three above: a number that a node computes.
    #[serde(rename = "as_name")]
    Name(String),
    #[serde(rename = "as_optional_tensor")]
    Optional(Box<Argument>),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_floats")]
    Floats(Vec<Float>),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(
        rename = "as_optional_tensors",
        alias = "as_sym_ints",
        alias = "as_sym_floats",
        alias = "as_sym_bools"
    )]
    List(Vec<Argument>),
    /// Where and how a tensor is stored, which changes none of its values.
    #[serde(rename = "as_device", alias = "as_layout", alias = "as_memory_format")]
    Placement(IgnoredAny),
    /// What no op that we convert takes.
    #[serde(
        rename = "as_custom_obj",
        alias = "as_strings",
        alias = "as_operator",
        alias = "as_complex",
        alias = "as_nested_tensors",
        alias = "as_int_lists",
        alias = "as_float_lists",
        alias = "as_string_to_argument"
    )]
    Other(IgnoredAny),
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Deserialize)]
pub struct GraphArgument {
    pub graph: Graph,
}

/// JSON has no number for those that are not finite.
#[derive(Clone, Copy, Deserialize)]
pub enum Float {
    Infinity,
    #[serde(rename = "-Infinity")]
    MinusInfinity,
    NaN,
    #[serde(untagged)]
    Finite(f64),
}

impl From<Float> for f64 {
    fn from(number: Float) -> Self {
        match number {
            Float::Infinity => Self::INFINITY,
            Float::MinusInfinity => Self::NEG_INFINITY,
            Float::NaN => Self::NAN,
            Float::Finite(value) => value,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub struct ScalarType(u32);

impl ScalarType {
    pub fn dtype(self) -> Result<DType> {
        Ok(match self.0 {
            1 => DType::U8,
            2 => DType::I8,
            3 => DType::I16,
            4 => DType::I32,
            5 => DType::I64,
            6 => DType::F16,
            7 => DType::F32,
            8 => DType::F64,
            10 => DType::C64,
            11 => DType::C128,
            12 => DType::Bool,
            13 => DType::BF16,
            28 => DType::U16,
            34 => DType::U32,
            35 => DType::U64,
            29..=33 => return Err(error!("it has 8-bit floats, which LiteRT does not compute with")),
            other => return Err(error!("it has PyTorch's element type {other}, which LiteRT lacks")),
        })
    }
}

#[derive(Deserialize)]
pub struct TensorMeta {
    pub dtype: ScalarType,
    pub sizes: Vec<SymInt>,
    pub strides: Vec<SymInt>,
    pub storage_offset: SymInt,
    pub device: Device,
    pub layout: u32,
}

#[derive(PartialEq, Deserialize)]
pub struct Device {
    #[serde(rename = "type")]
    pub kind: String,
}

impl TensorMeta {
    const STRIDED: u32 = 7;

    pub fn ty(&self) -> Result<Type> {
        ensure!(self.layout == Self::STRIDED, "it is not a dense tensor; convert it with `to_dense()`");
        let size = |size: &SymInt| match *size {
            SymInt::Int(size) => {
                u32::try_from(size).map(i64::from).map_err(|_| error!("it has the size {size}"))
            }
            SymInt::Expr(_) => Ok(DYNAMIC),
        };
        let shape = self.sizes.iter().map(size).collect::<Result<Vec<_>>>()?;
        element_count(&shape.iter().map(|&size| size.unsigned_abs() as usize).collect::<Vec<_>>())?;
        Ok(Type::tensor(self.dtype.dtype()?, &shape))
    }

    /// The size and the stride of each axis of more than one element, as they were in the example.
    fn steps(&self) -> Vec<[Option<i64>; 2]> {
        let axes =
            self.sizes.iter().zip(&self.strides).map(|(size, stride)| [size.example(), stride.example()]);
        axes.filter(|&[size, _]| size != Some(1)).collect()
    }

    /// Sizes that depend on the data have no example, and such tensors are made contiguous.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = Some(1i64);
        self.steps().into_iter().rev().all(|[size, stride]| {
            let fits = stride.zip(expected).is_none_or(|(stride, expected)| stride == expected);
            expected = expected.zip(size).and_then(|(run, size)| run.checked_mul(size));
            fits
        })
    }

    pub fn is_stored_like(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.device == other.device && self.steps() == other.steps()
    }
}

#[derive(Deserialize)]
pub enum SymInt {
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_expr")]
    Expr(SymExpr),
}

#[derive(Deserialize)]
pub struct SymExpr {
    /// In SymPy's notation.
    pub expr_str: String,
    pub hint: Option<Box<SymInt>>,
}

impl SymInt {
    /// Its value for the inputs that the program was exported with.
    pub fn example(&self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(*value),
            Self::Expr(expression) => expression.hint.as_ref()?.example(),
        }
    }
}

#[derive(Deserialize)]
pub struct GraphSignature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputSpec {
    UserInput {
        arg: Argument,
    },
    #[serde(rename = "parameter", alias = "buffer", alias = "tensor_constant")]
    Weight {
        arg: Named,
        #[serde(rename = "parameter_name", alias = "buffer_name", alias = "tensor_constant_name")]
        path: String,
    },
    /// A Python value, which the graph has built in.
    ConstantInput(IgnoredAny),
    #[serde(rename = "custom_obj", alias = "token")]
    Other(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputSpec {
    UserOutput {
        arg: Argument,
    },
    #[serde(rename = "buffer_mutation", alias = "parameter_mutation")]
    WeightMutation {
        arg: Named,
        #[serde(rename = "buffer_name", alias = "parameter_name")]
        path: String,
    },
    UserInputMutation {
        arg: Named,
        user_input_name: String,
    },
    #[serde(rename = "loss_output", alias = "gradient_to_parameter", alias = "gradient_to_user_input")]
    Training(IgnoredAny),
    Token(IgnoredAny),
}

#[derive(Deserialize)]
pub struct PayloadConfig {
    pub config: FxHashMap<String, PayloadMeta>,
}

#[derive(Deserialize)]
pub struct PayloadMeta {
    pub path_name: String,
    pub use_pickle: bool,
    pub tensor_meta: Option<TensorMeta>,
}
