//! Smaller weights for ops that keep float activations. These modes need no samples.

mod embedding;
mod half;
mod widen;

use litesmith_ir::def::{QuantRule, assign_ports, types};
use litesmith_ir::{Config, Module, Op, Pass, Result, Session, Value, ensure};
use litesmith_tensor::Granularity;
use litesmith_tfl::ops::{
    BIDIRECTIONAL_SEQUENCE_LSTM, CUSTOM, EMBEDDING_LOOKUP, FULLY_CONNECTED, GATHER_ND, PRELU,
};
use rustc_hash::FxHashMap;

pub use embedding::USE_EMBEDDING_LOOKUP;
pub(crate) use half::in_half;
pub(crate) use widen::can_widen_weights;
pub use widen::{WIDEN, Widen};

use crate::constants;
use crate::integer::{gather_constants, recurrent};
use crate::pairs::{self, float_constant, float_operands};
use crate::params::Format;
use crate::precision::{Precision, Scales};
use crate::stats_op::drop_ranges;

pub static PREPARE_DYNAMIC_RANGE: Pass<PrepareWeights> =
    Pass::new("Mark the weights of ops with float activations for quantization", run);

#[derive(Clone)]
pub struct PrepareWeights {
    pub per_tensor: bool,
    /// Smaller weights stay in float.
    pub min_weights: usize,
    /// Unless it is 0, dense layers and tables get 4-bit weights, with a scale for each block of this size.
    pub int4_block: usize,
    /// Stores constants as float16, in place of integers.
    pub float16: bool,
    pub min_float16_elements: usize,
    /// The positions of their operands that are weights.
    pub custom_op_weights: CustomOps<Vec<usize>>,
}

impl Default for PrepareWeights {
    fn default() -> Self {
        Self {
            per_tensor: false,
            min_weights: 1024,
            int4_block: 0,
            float16: false,
            min_float16_elements: 0,
            custom_op_weights: CustomOps::default(),
        }
    }
}

/// XNNPACK takes blocks of weights whose size is a multiple of this.
const BLOCK: usize = 32;
/// LiteRT's own kernel takes blocks only for this many outputs or more.
const MIN_BLOCKED_ROWS: usize = 4;

/// A value for each of some custom ops, by their codes.
#[derive(Clone, Default)]
pub struct CustomOps<T>(pub Vec<(String, T)>);

impl<T> CustomOps<T> {
    pub(crate) fn setting(&self, module: &Module, op: Op) -> Option<&T> {
        let code = module.attrs(op).get("custom_code").filter(|_| module.is(op, &CUSTOM))?.as_str()?;
        self.0.iter().find(|(name, _)| name == code).map(|(_, value)| value)
    }
}

/// The float operands that the op's kernel can take as integers, all or none, while its activations are float.
pub fn of_kernel(module: &Module, op: Op) -> Vec<usize> {
    let mut operands = float_operands(module, op);
    match module.def(op).quant {
        QuantRule::Affine { weights, .. } if !module.is(op, &PRELU) => {
            operands.retain(|&index| index == weights)
        }
        QuantRule::Lookup { table } if module.is(op, &EMBEDDING_LOOKUP) => {
            operands.retain(|&index| index == table)
        }
        _ => operands.retain(|&index| is_recurrent_weights(module, op, index)),
    }
    operands
}

fn is_recurrent_weights(module: &Module, op: Op, index: usize) -> bool {
    let (def, states) = (module.def(op), recurrent::states(module, op));
    if index == 0 || states.is_empty() || states.contains(&index) {
        return false;
    }
    // The bidirectional ops list weights and biases together, and an LSTM's peepholes are vectors too.
    let is_peephole = module.is(op, &BIDIRECTIONAL_SEQUENCE_LSTM) && matches!(index, 9..=11 | 26..=28);
    match assign_ports(def.operands, module.operands(op).len()) {
        Some(ports) if ports.len() == def.operands.len() => ports[index].types & types::QU8 != 0,
        _ => is_peephole || module.op(op).operand_type(index).rank() == Some(2),
    }
}

struct Marker<'a> {
    per_channel: bool,
    least: usize,
    block: usize,
    custom: &'a CustomOps<Vec<usize>>,
    marked: FxHashMap<(Value, Granularity), Value>,
}

fn run(module: &mut Module, config: &Config<PrepareWeights>, session: &mut Session) -> Result<()> {
    drop_ranges(module);
    gather_constants(module, session)?;
    if config.float16 {
        half::store_as_float16(module, config.min_float16_elements)?;
        return gather_constants(module, session);
    }
    let mut marker = Marker {
        per_channel: !config.per_tensor,
        least: config.min_weights,
        block: config.int4_block,
        custom: &config.custom_op_weights,
        marked: FxHashMap::default(),
    };
    ensure!(marker.block.is_multiple_of(BLOCK), "`int4-block-size` must be a multiple of 32");
    for op in module.all_ops() {
        if Precision::of(module, op) != Some(Precision::Float) {
            marker.mark(module, op).map_err(|error| module.op(op).blame(error))?;
        }
    }
    gather_constants(module, session)
}

impl Marker<'_> {
    fn weights(&self, module: &Module, op: Op) -> Vec<usize> {
        let is_large = |&index: &usize| {
            let data = module.operands(op).get(index).and_then(|&value| float_constant(module, value));
            data.is_some_and(|data| data.len() >= self.least.max(1))
        };
        let operands = match (self.custom.setting(module, op), module.def(op).quant) {
            (Some(indices), _) => indices.iter().copied().filter(is_large).collect(),
            (_, QuantRule::Lookup { table }) => vec![table],
            _ if module.is(op, &GATHER_ND) => vec![0],
            _ => of_kernel(module, op),
        };
        if operands.iter().all(is_large) { operands } else { Vec::new() }
    }

    fn granularity(&self, module: &Module, op: Op, shape: &[usize]) -> Granularity {
        let has_rows = module.is(op, &FULLY_CONNECTED) || module.is(op, &EMBEDDING_LOOKUP);
        let (per_channel, block) = match Scales::of(module, op) {
            None => (self.per_channel, self.block),
            Some(Scales::Blocks) => (true, BLOCK),
            Some(other) => (other == Scales::Channels, 0),
        };
        match (module.def(op).quant, shape) {
            (_, &[rows, depth])
                if has_rows && rows >= MIN_BLOCKED_ROWS && block > 0 && depth.is_multiple_of(block) =>
            {
                Granularity::Blocks(block)
            }
            _ if has_rows && per_channel => Granularity::Axis(0),
            (QuantRule::Affine { axis: Some(axis), .. }, _) if per_channel => Granularity::Axis(axis),
            _ => Granularity::Tensor,
        }
    }

    fn mark(&mut self, module: &mut Module, op: Op) -> Result<()> {
        for index in self.weights(module, op) {
            let value = module.operand(op, index);
            let Some(data) = float_constant(module, value) else { continue };
            let granularity = self.granularity(module, op, data.shape());
            let rounded = match self.marked.get(&(value, granularity)) {
                Some(&rounded) => rounded,
                None => {
                    let bits = if let Granularity::Blocks(_) = granularity { 4 } else { 8 };
                    let params = constants::fit(&data, Format::weights(bits, true), granularity)?;
                    let ir = &mut pairs::after(module, value);
                    let quantized = pairs::quantize(ir, value, params);
                    pairs::dequantize(ir, quantized)
                }
            };
            self.marked.insert((value, granularity), rounded);
            module.set_operand(op, index, rounded);
            if module.def(op).attr(ASYMMETRIC).is_some() {
                module.set_attr(op, ASYMMETRIC, true);
            }
        }
        Ok(())
    }
}

/// Lets a kernel that rounds its float input on the fly use a zero point, which is worth up to a bit.
const ASYMMETRIC: &str = "asymmetric_quantize_inputs";
