//! How precisely each op is to compute. The choice is kept on the op, so that it shows in printed modules.

use litesmith_ir::def::{QuantRule, assign_ports, types};
use litesmith_ir::{Attr, Module, Op};
use litesmith_tfl::ops;

use crate::integer::recurrent;
use crate::pairs::{float_operands, float_results};
use crate::xla::call;

const PRECISION: &str = "litesmith.precision";
const SCALES: &str = "litesmith.scales";
pub(crate) const WEIGHT_BITS: &str = "litesmith.weight_bits";
const WIDENED: &str = "litesmith.widened";
const REASON: &str = litesmith_tfl::FLOAT_REASON;

/// From the cheapest to the most exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Precision {
    Int8,
    /// 16-bit activations, with 8-bit weights.
    Int16,
    /// Float activations, with integer weights.
    Dynamic,
    /// As `Dynamic`, but the weights are widened when the model loads, so that inputs are not rounded.
    WeightsOnly,
    Float,
}

impl Precision {
    const NAMES: [(Self, &str); 5] = [
        (Self::Int8, "int8"),
        (Self::Int16, "int16"),
        (Self::Dynamic, "dynamic"),
        (Self::WeightsOnly, "weights-only"),
        (Self::Float, "float"),
    ];

    pub fn of(module: &Module, op: Op) -> Option<Self> {
        let name = module.attrs(op).get(PRECISION)?.as_str()?;
        Self::NAMES.iter().find(|(_, own)| *own == name).map(|&(precision, _)| precision)
    }

    pub fn with_bits(bits: u32) -> Self {
        if bits > 8 { Self::Int16 } else { Self::Int8 }
    }

    /// The width of quantized activations.
    pub fn bits(self) -> Option<u32> {
        match self {
            Self::Int8 => Some(8),
            Self::Int16 => Some(16),
            Self::Dynamic | Self::WeightsOnly | Self::Float => None,
        }
    }

    pub fn set(self, module: &mut Module, op: Op) {
        module.set_attr(op, PRECISION, Self::NAMES[self as usize].1);
    }

    /// Sets it, with the reason that the summary gives for an op that stays in float.
    pub fn set_because(self, module: &mut Module, op: Op, reason: &str) {
        self.set(module, op);
        module.set_attr(op, REASON, reason);
    }
}

/// What an op between 8-bit layers computes in, where 8 bits cannot hold its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wide {
    Float,
    Int16,
}

impl Wide {
    pub fn new(integers_only: bool) -> Self {
        if integers_only { Self::Int16 } else { Self::Float }
    }

    /// `None` for an op that computes in the integers of the layers around it.
    pub fn of(module: &Module, op: Op) -> Option<Self> {
        match Precision::of(module, op)?.bits() {
            None => Some(Self::Float),
            Some(16) if module.attrs(op).get(WIDENED).is_some() => Some(Self::Int16),
            Some(_) => None,
        }
    }

    /// `reason` is given if the op stays in float.
    pub fn set(self, module: &mut Module, op: Op, reason: &str) {
        match self {
            Self::Float => Precision::Dynamic.set_because(module, op, reason),
            Self::Int16 => {
                Precision::Int16.set(module, op);
                module.set_attr(op, WIDENED, Attr::Unit);
            }
        }
    }
}

/// What each scale of an op's weights serves, where that is not left to the mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scales {
    Tensor,
    Channels,
    /// 32 weights of 4 bits, where the kernel takes that.
    Blocks,
}

impl Scales {
    pub fn of(module: &Module, op: Op) -> Option<Self> {
        [Self::Tensor, Self::Channels, Self::Blocks]
            .get(usize::try_from(module.attrs(op).get(SCALES)?.as_int()?).ok()?)
            .copied()
    }

    pub fn set(self, module: &mut Module, op: Op) {
        module.set_attr(op, SCALES, self as i32);
    }
}

/// Gives `to` the precision of `from`, with its reason.
pub fn inherit(module: &mut Module, from: Op, to: Op) {
    for name in [PRECISION, REASON, SCALES, WEIGHT_BITS, WIDENED] {
        module.attrs(from).get(name).cloned().into_iter().for_each(|attr| module.set_attr(to, name, attr));
    }
}

pub fn reason(module: &Module, op: Op) -> Option<&str> {
    module.attrs(op).get(REASON)?.as_str()
}

/// Whether the op has an integer kernel, and is not set to keep float activations.
pub fn wants_integers(module: &Module, op: Op) -> bool {
    let has_kernel = module.def(op).quant != QuantRule::Float || recurrent::has_integer_kernel(module, op);
    has_kernel && Precision::of(module, op).is_none_or(|precision| precision.bits().is_some())
}

/// Whether the op multiplies matrices or convolves, which is where a model's time and size go.
pub fn is_layer(module: &Module, op: Op) -> bool {
    matches!(module.def(op).quant, QuantRule::Affine { .. }) && !module.is(op, &ops::PRELU)
        || recurrent::is_recurrent(module, op)
        || call::multiplies(module, op)
        || crate::tf::takes_weights(module, op)
}

/// Whether the op's kernel takes and gives signed activations of this width.
pub fn has_kernel(module: &Module, op: Op, bits: u32) -> bool {
    let (def, class) = (module.def(op), if bits > 8 { types::QI16 } else { types::QI8 });
    let operands = match def.quant {
        QuantRule::Affine { input, .. } => vec![input],
        QuantRule::Float => vec![0],
        _ => float_operands(module, op),
    };
    let takes = assign_ports(def.operands, module.operands(op).len());
    let takes = takes.is_some_and(|ports| {
        operands.iter().all(|&index| ports.get(index).is_some_and(|port| port.types & class != 0))
    });
    takes
        && (float_results(module, op).is_empty()
            || def.results.first().is_some_and(|port| port.types & class != 0))
}
