//! What ties saved statistics to a graph, and to the values of another graph of the same model.

use litesmith_ir::{Module, Op, Result, Value};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops::DEQUANTIZE;
use rustc_hash::FxHashMap;

use super::observe::{activations, layers};

/// Constants are told apart by this many of their elements.
const SAMPLED_ELEMENTS: usize = 256;

/// Tells graphs apart by their ops, their shapes and the start of each constant.
pub(super) fn fingerprint(module: &Module) -> Result<String> {
    let mut sum = 0;
    for op in module.all_ops() {
        sum = crc32c::crc32c_append(sum, module.def(op).name.as_bytes());
        for &result in module.results(op) {
            sum = crc32c::crc32c_append(sum, module.ty(result).describe().as_bytes());
            if let Some(data) = module.constant(result).filter(|data| data.dtype().size() > 0) {
                sum = append_constant(sum, data)?;
            }
        }
    }
    Ok(format!("{sum:08x}"))
}

/// The last bits of folded weights may differ between processors, so only the high ones count.
fn append_constant(sum: u32, data: &Tensor) -> Result<u32> {
    let (bytes, size) = (data.stored_splat().as_ref().unwrap_or(data).blob()?, data.dtype().size());
    let high_bytes: Vec<u8> =
        bytes.chunks(size).take(SAMPLED_ELEMENTS).map(|element| element[size - 1]).collect();
    Ok(crc32c::crc32c_append(sum, &high_bytes))
}

/// A name for each record of a file, in its order. It stays the same while other parts of the graph change.
pub(super) struct Names {
    pub values: Vec<String>,
    pub layers: Vec<String>,
}

impl Names {
    pub fn of(module: &Module) -> Result<Self> {
        let values = activations(module).into_iter().map(|value| value_name(module, value));
        let layers = layers(module).into_iter().map(|layer| op_name(module, layer.op));
        Ok(Self {
            values: numbered(values.collect::<Result<_>>()?),
            layers: numbered(layers.collect::<Result<_>>()?),
        })
    }

    pub fn to_text(&self) -> String {
        format!("{}\n\n{}", self.values.join("\n"), self.layers.join("\n"))
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let (values, layers) = text.split_once("\n\n")?;
        let lines = |text: &str| text.lines().map(String::from).collect();
        Some(Self { values: lines(values), layers: lines(layers) })
    }
}

fn value_name(module: &Module, value: Value) -> Result<String> {
    let ty = module.ty(value).describe();
    match module.origin(value) {
        litesmith_ir::Origin::Result(op, index) => {
            Ok(format!("{} result {index} {ty}", op_name(module, op)?))
        }
        litesmith_ir::Origin::Argument(_, index) => Ok(format!("argument {index} {ty}")),
    }
}

/// Its layer and its kind, and what rewrites fold into an op and so change its result: an activation and constants.
fn op_name(module: &Module, op: Op) -> Result<String> {
    let mut constants = 0;
    for &operand in module.operands(op) {
        let widened = module.defining_op(operand).filter(|&source| module.is(source, &DEQUANTIZE));
        let stored = widened.map_or(operand, |source| module.operand(source, 0));
        if let Some(data) = module.constant(stored).filter(|data| data.dtype().is_float()) {
            constants = append_constant(constants, &litesmith_ops::cast(data, DType::F32)?)?;
        }
    }
    let activation = litesmith_tfl::ops::Fused::of(module.op(op)).name();
    Ok(format!("{} {activation} {constants:08x}", module.op(op).describe()))
}

/// Like names get their place among their kind, and its size: if that changes, none of them can be told.
fn numbered(names: Vec<String>) -> Vec<String> {
    let mut counts = FxHashMap::<&str, usize>::default();
    let count = |name| {
        let count = counts.entry(name).or_default();
        *count += 1;
        *count
    };
    let places: Vec<usize> = names.iter().map(String::as_str).map(count).collect();
    names
        .iter()
        .zip(places)
        .map(|(name, place)| format!("{name} {place}/{}", counts[name.as_str()]))
        .collect()
}
