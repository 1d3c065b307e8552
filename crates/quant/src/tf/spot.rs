//! Layers, and the bias and the activation that follow them.

use litesmith_ir::{Module, Op, Value};
use litesmith_tf::ops::*;

use crate::pairs::{float_constant, is_float};

/// The word for a layer in the name of its function.
pub fn layer_kind(module: &Module, op: Op) -> Option<&'static str> {
    let kinds = [
        (&MAT_MUL, "matmul"),
        (&BATCH_MAT_MUL, "batch_matmul"),
        (&BATCH_MAT_MUL_V2, "batch_matmul"),
        (&BATCH_MAT_MUL_V3, "batch_matmul"),
        (&EINSUM, "einsum"),
        (&CONV_2D, "conv2d"),
        (&CONV_3D, "conv3d"),
        (&DEPTHWISE_CONV_2D_NATIVE, "depthwise_conv2d"),
    ];
    let kind = kinds.into_iter().find(|(def, _)| module.is(op, def))?.1;
    let mut values = module.operands(op).iter().chain(module.results(op));
    (module.operands(op).len() == 2 && values.all(|&value| is_float(module, value))).then_some(kind)
}

pub fn is_product(module: &Module, op: Op) -> bool {
    layer_kind(module, op).is_some_and(|kind| !kind.contains("conv"))
}

pub fn is_lookup(module: &Module, op: Op) -> bool {
    module.is(op, &GATHER) || module.is(op, &GATHER_V2)
}

/// The operand that holds the op's weights, if they are constant.
pub fn weights_operand(module: &Module, op: Op) -> Option<usize> {
    let is_constant = |index| module.constant(module.operand(op, index)).is_some();
    match module.def(op) {
        _ if is_product(module, op) && is_constant(0) && !is_constant(1) => Some(0),
        _ if is_lookup(module, op) => Some(0),
        def if def == &CONV_2D_BACKPROP_INPUT || def == &CONV_3D_BACKPROP_INPUT_V2 => Some(1),
        _ => layer_kind(module, op).map(|_| 1),
    }
}

/// Whether the op is a float layer, or looks rows up in a constant float table.
pub fn takes_weights(module: &Module, op: Op) -> bool {
    weights_operand(module, op).map(|index| module.operand(op, index)).is_some_and(|weights| {
        if is_lookup(module, op) {
            float_constant(module, weights).is_some()
        } else {
            is_float(module, weights)
        }
    })
}

pub struct Spot {
    /// The layer, and then each op that alone uses the result of the one before.
    pub ops: Vec<Op>,
    /// What they take from outside: the layer's operands, the bias, and the new shape.
    pub inputs: Vec<Value>,
    /// As in `conv2d_with_bias_and_relu`.
    pub name: String,
}

impl Spot {
    pub fn at(module: &Module, layer: Op) -> Option<Self> {
        let (kind, mut ops, mut words) = (layer_kind(module, layer)?, vec![layer], Vec::new());
        let next = |op| {
            module.only_user(module.result(op)).filter(|&user| module.block_of(user) == module.block_of(op))
        };
        let is_reshape = |&op: &Op| module.is(op, &RESHAPE) && module.is(layer, &MAT_MUL);
        let (reshape, mut inputs) = (next(layer).filter(is_reshape), module.operands(layer).to_vec());
        let sums = reshape.unwrap_or(layer);
        if let Some((add, bias)) =
            next(sums).and_then(|add| Some((add, bias_of(module, add, module.result(sums))?)))
        {
            ops.extend(reshape.into_iter().chain([add]));
            words.extend(reshape.map(|_| "reshape").into_iter().chain(["bias"]));
            inputs.extend([bias].into_iter().chain(reshape.map(|reshape| module.operand(reshape, 1))));
        }
        for (def, word) in [(&RELU, "relu"), (&RELU6, "relu6")] {
            if let Some(activation) = next(ops[ops.len() - 1]).filter(|&op| module.is(op, def)) {
                ops.push(activation);
                words.push(word);
                break;
            }
        }
        let name =
            if words.is_empty() { kind.into() } else { format!("{kind}_with_{}", words.join("_and_")) };
        Some(Self { ops, inputs, name })
    }

    pub fn last(&self) -> Op {
        self.ops[self.ops.len() - 1]
    }
}

/// The constant vector that `add` adds to `sums`.
fn bias_of(module: &Module, add: Op, sums: Value) -> Option<Value> {
    let other = module.operands(add).iter().copied().find(|&operand| operand != sums)?;
    let is_sum = [&BIAS_ADD, &ADD, &ADD_V2].contains(&module.def(add));
    (is_sum && float_constant(module, other)?.rank() == 1).then_some(other)
}

#[derive(Clone, Copy, PartialEq)]
pub enum WeightsLayout {
    OutputsFirst,
    OutputsLast,
}

/// For the layers that the shared repairs serve: they take their input first, with its channels last.
pub fn weights_layout(module: &Module, op: Op) -> Option<WeightsLayout> {
    let view = module.op(op);
    let is_set = |name| view.bool(name).unwrap_or(false);
    layer_kind(module, op)?;
    match () {
        () if module.is(op, &CONV_2D) => {
            (!is_channels_first(view).ok()?).then_some(WeightsLayout::OutputsLast)
        }
        () if !is_product(module, op) || module.is(op, &EINSUM) || view.operand_type(1).rank() != Some(2) => {
            None
        }
        () if is_set("transpose_a") || is_set("adj_x") => None,
        () if is_set("transpose_b") || is_set("adj_y") => Some(WeightsLayout::OutputsFirst),
        () => Some(WeightsLayout::OutputsLast),
    }
}
