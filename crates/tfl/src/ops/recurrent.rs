//! Recurrent layers. They keep their state between calls, in operands that the kernel overwrites.

use litesmith_ir::{DYNAMIC, Type};
use litesmith_ops::control::Planned;
use litesmith_ops::recurrent::{Cell, Directions, IntegerLstm, Recurrent, Svdf};
use litesmith_tensor::Tensor;

use super::prelude::*;
use super::stateful::{Outputs, keeping_state, keeping_stored_state};
use crate::builtin::Release;

const DATA: Types = F32 | QI8 | QI16;
const WEIGHTS: Types = F32 | Q8;
const BIAS: Types = F32 | QI32 | QI64;
const HYBRID: When = All(&[In(0, F32), In(2, Q8)]);
const ASYMMETRIC: When = Set("asymmetric_quantize_inputs");
const SIMPLE: &[Feature] =
    &[version(2, since(1, 14), In(1, Q8)), version(3, since(2, 3), All(&[In(1, Q8), ASYMMETRIC]))];
const KERNELS: &[&str] = &["FULL", "BASIC"];
const CELL_CLIP: AttrSpec = float("cell_clip", 1).or(Literal::Float(0.0));
const PROJECTION_CLIP: AttrSpec = float("proj_clip", 2).or(Literal::Float(0.0));

/// Earlier kernels subtract the zero point of an integer LSTM's output, where they should add it.
pub const INTEGER_LSTM_RELEASE: Release = (2, 11);

/// The attributes that hold the types of an LSTM's inner tensors, in the file's order.
pub const LSTM_INTERMEDIATES: [&str; 5] = [
    "input_to_input_intermediate",
    "input_to_forget_intermediate",
    "input_to_cell_intermediate",
    "input_to_output_intermediate",
    "effective_hidden_scale_intermediate",
];

const fn intermediate(index: usize) -> AttrSpec {
    attr(LSTM_INTERMEDIATES[index], AttrKind::Type).optional()
}

const fn kernel(index: usize) -> AttrSpec {
    attr("kernel_type", AttrKind::Keyword(crate::syntax::LSTM_KERNEL, KERNELS))
        .or(Literal::Str(KERNELS[index]))
        .field(3)
}

const LSTM_OPERANDS: &[Port] = &[
    port("input", DATA),
    port("input_to_input_weights", WEIGHTS | NONE),
    port("input_to_forget_weights", WEIGHTS).rank(2),
    port("input_to_cell_weights", WEIGHTS).rank(2),
    port("input_to_output_weights", WEIGHTS),
    port("recurrent_to_input_weights", WEIGHTS | NONE),
    port("recurrent_to_forget_weights", WEIGHTS),
    port("recurrent_to_cell_weights", WEIGHTS),
    port("recurrent_to_output_weights", WEIGHTS),
    port("cell_to_input_weights", WEIGHTS | QI16 | NONE),
    port("cell_to_forget_weights", WEIGHTS | QI16 | NONE),
    port("cell_to_output_weights", WEIGHTS | QI16 | NONE),
    port("input_gate_bias", BIAS | NONE),
    port("forget_gate_bias", BIAS),
    port("cell_bias", BIAS),
    port("output_gate_bias", BIAS),
    port("projection_weights", WEIGHTS | NONE),
    port("projection_bias", BIAS | NONE),
    port("input_activation_state", DATA),
    port("input_cell_state", DATA),
    port("input_layer_norm_coefficients", DATA | NONE),
    port("forget_layer_norm_coefficients", DATA | NONE),
    port("cell_layer_norm_coefficients", DATA | NONE),
    port("output_layer_norm_coefficients", DATA | NONE),
];
const RNN_OPERANDS: &[Port] = &[
    port("input", F32),
    port("input_to_input_weights", WEIGHTS),
    port("recurrent_to_input_weights", WEIGHTS),
    port("input_gate_bias", F32),
    port("hidden_state", F32),
];

rows! {
    /// One step. Its region is empty.
    LSTM = tfl("tfl.lstm").takes(LSTM_OPERANDS).gives(&[port("output", DATA)]).regions(1)
        .attrs(&[
            activation(0), CELL_CLIP, PROJECTION_CLIP, kernel(0), asymmetric_inputs(4),
            intermediate(0), intermediate(1), intermediate(2), intermediate(3), intermediate(4),
        ])
        .effect(Effect::Reads)
        .verify(verify_kernel)
        .meaning(|op| is(Outputs::of(op, layer(op)?)))
        .control(|op, _| lstm(op))
        .with(&builtin(16, since(1, 7)).options(14).states(&[18, 19]).demands(&[Check(check_lstm)]).features(&[
            version(3, since(1, 14), HYBRID), version(4, since(2, 3), All(&[HYBRID, ASYMMETRIC])), version(5, since(2, 13), In(0, QI16)),
        ])
            .gpu(ON_GPU, &[MaxVersion(4)]));
    BASIC_LSTM = tfl("tfl.basic_lstm")
        .takes(&[
            port("data_input", F32 | QU8), port("prev_activ_input", F32 | QU8), port("weights_input", F32 | QU8),
            port("biases_input", F32 | QI32), port("prev_state_input", F32 | QI16),
        ])
        .gives(&[
            port("activ_output", F32 | QU8), port("state_output", F32 | QI16), port("concat_temp", F32 | QU8),
            port("activ_temp", F32 | QI16),
        ])
        .attrs(&[activation(0).or(Literal::Str("TANH")), CELL_CLIP, PROJECTION_CLIP, kernel(1)])
        .verify(verify_kernel)
        .with(&builtin(16, since(1, 7)).options(14).features(&[version(2, since(1, 10), In(0, ANY))]));
    UNIDIRECTIONAL_SEQUENCE_LSTM = tfl("tfl.unidirectional_sequence_lstm").takes(LSTM_OPERANDS).gives(&[port("output", DATA)])
        .attrs(&[
            activation(0), CELL_CLIP, PROJECTION_CLIP, flag("time_major", 3), asymmetric_inputs(4),
            flag("diagonal_recurrent_tensors", 5).optional(),
            intermediate(0), intermediate(1), intermediate(2), intermediate(3), intermediate(4),
        ])
        .effect(Effect::Reads)
        .meaning(|op| is(Outputs::of(op, layer(op)?)))
        .control(|op, _| lstm(op))
        .with(&builtin(44, since(1, 13)).options(71).states(&[18, 19]).demands(&[Check(check_lstm)]).features(&[
            version(2, since(1, 14), HYBRID), version(3, since(2, 3), All(&[HYBRID, ASYMMETRIC])),
            version(4, since(2, 12), Set("diagonal_recurrent_tensors")), version(5, since(2, 13), In(0, QI16)),
            version(1, INTEGER_LSTM_RELEASE, In(0, QI8)),
        ])
            .records(16, 688)
            .micro("UnidirectionalSequenceLSTM", SIGNED, &[Check(micro::plain_lstm)])
            .scratch(memory::lstm).ethos(QI8 | QI16, &[Check(micro::plain_lstm)]));
    /// After the input come 17 weights for each direction, 2 states for each, an auxiliary input, and 4
    /// weights of that for each.
    BIDIRECTIONAL_SEQUENCE_LSTM = tfl("tfl.bidirectional_sequence_lstm")
        .takes(&[port("input", F32).rank(3), port("parameters", WEIGHTS | NONE).variadic()])
        .gives(&[port("fw_output", F32), port("bw_output", F32).optional()])
        .attrs(&[
            activation(0), CELL_CLIP, PROJECTION_CLIP, flag("merge_outputs", 3), flag("time_major", 4), asymmetric_inputs(5),
        ])
        .effect(Effect::Reads)
        .verify(|op| checks::operand_count(op, 48))
        .meaning(|op| is(Outputs::of(op, layer(op)?)))
        .control(|op, _| keeping_state(op, layer(op)?))
        .with(&builtin(52, since(1, 14)).options(69).ones(&[4]).states(&[35, 36, 37, 38])
            .features(&[version(2, since(1, 14), HYBRID), version(3, since(1, 14), All(&[HYBRID, ASYMMETRIC]))]));
    RNN = tfl("tfl.rnn").takes(RNN_OPERANDS).gives(&[port("output", F32)])
        .attrs(&[activation(0), asymmetric_inputs(1)])
        .effect(Effect::Reads)
        .meaning(|op| is(Outputs::of(op, layer(op)?)))
        .control(|op, _| keeping_state(op, layer(op)?))
        .with(&builtin(24, since(1, 5)).options(7).states(&[4]).features(SIMPLE));
    UNIDIRECTIONAL_SEQUENCE_RNN = tfl("tfl.unidirectional_sequence_rnn").takes(RNN_OPERANDS).gives(&[port("output", F32)])
        .attrs(&[flag("time_major", 0), activation(1), asymmetric_inputs(2)])
        .effect(Effect::Reads)
        .meaning(|op| is(Outputs::of(op, layer(op)?)))
        .control(|op, _| keeping_state(op, layer(op)?))
        .with(&builtin(35, since(1, 14)).options(31).states(&[4]).features(SIMPLE));
    /// After the input come weights, recurrent weights, bias and state for each direction, an auxiliary
    /// input, and its weights for each.
    BIDIRECTIONAL_SEQUENCE_RNN = tfl("tfl.bidirectional_sequence_rnn")
        .takes(&[port("input", F32).rank(3), port("parameters", WEIGHTS | NONE).variadic()])
        .gives(&[port("fw_output", F32), port("bw_output", F32).optional()])
        .attrs(&[flag("time_major", 0), activation(1), flag("merge_outputs", 2), asymmetric_inputs(3)])
        .effect(Effect::Reads)
        .verify(|op| checks::operand_count(op, 12))
        .meaning(|op| is(Outputs::of(op, layer(op)?)))
        .control(|op, _| keeping_state(op, layer(op)?))
        .with(&builtin(46, since(1, 14)).options(70).states(&[4, 8]).features(SIMPLE));
    SVDF = tfl("tfl.svdf")
        .takes(&[
            port("input", F32 | QI8), port("feature_weights", WEIGHTS), port("time_weights", WEIGHTS | QI16),
            port("input_gate_bias", BIAS | NONE), port("activation_state", DATA),
        ])
        .gives(&[port("output", F32 | QI8)])
        .attrs(&[int("rank", 0).at_least(1), activation(1), asymmetric_inputs(2)])
        .effect(Effect::Reads)
        .meaning(|op| is(Outputs::of(op, svdf(op)?)))
        .control(|op, _| keeping_state(op, svdf(op)?))
        .with(&builtin(27, since(1, 5)).options(6).states(&[4]).features(&[
            version(2, since(1, 14), In(1, Q8)), version(3, since(2, 2), In(0, QI8)), version(4, since(2, 3), All(&[In(0, F32), In(1, Q8), ASYMMETRIC])),
        ])
            .records(12, 36)
            .micro("Svdf", F32 | QI8, &[]).scratch(memory::svdf));
}

/// What the runtime starts a state at: zeros, where only int8 counts its zero point.
pub fn initial_state(ty: Type) -> Result<Tensor> {
    let (Some(dtype), Some(shape)) = (ty.storage(), ty.static_shape()) else {
        bail!("a state must be numbers of a fixed shape, not {ty}");
    };
    let zero_point =
        ty.quantization().filter(|_| dtype == DType::I8).map(|parameters| parameters.zero_points[0]);
    Ok(Tensor::full(dtype, &shape, zero_point.unwrap_or(0) as f64)?)
}

/// Two ops share one builtin, and `kernel_type` tells them apart.
fn verify_kernel(op: OpRef) -> Result<()> {
    ensure!(!Set("kernel_type").holds(op), "`kernel_type` is that of the other LSTM op");
    Ok(())
}

fn check_lstm(op: OpRef) -> Result<()> {
    ensure!(op.has_operand(16) || !op.has_operand(17), "it has a projection bias, but no projection weights");
    let last_axis = op.operand_type(0).rank().map_or(0, |rank| rank.saturating_sub(1));
    checks::same_size(op, (0, last_axis), (4, 1))?;
    for (coefficients, port) in LSTM_OPERANDS.iter().enumerate().skip(20) {
        let ty = op.operand_type(coefficients);
        let is_list = ty.shape().is_none_or(|shape| shape.len() == 1 || shape.contains(&DYNAMIC));
        ensure!(is_list, "`{}` is {ty}, but must have one axis", port.name);
        checks::same_size(op, (coefficients, 0), (4, 0))?;
    }
    Ok(())
}

fn layer(op: OpRef) -> Result<Recurrent> {
    let declares = |name| op.def().attr(name).is_some();
    let cell = match declares("cell_clip") {
        true => Cell::Lstm {
            cell_clip: op.float("cell_clip")? as f32,
            projection_clip: op.float("proj_clip")? as f32,
        },
        false => Cell::Simple,
    };
    let directions = match declares("merge_outputs") {
        true => Directions::Both { merged: op.bool("merge_outputs")? },
        false => Directions::One,
    };
    Ok(Recurrent {
        cell,
        activation: fused(op)?,
        time_major: !declares("time_major") || op.bool("time_major")?,
        directions,
    })
}

/// With 8-bit inputs, an LSTM has a kernel of its own.
fn lstm(op: OpRef) -> Planned {
    if !In(0, QI8).holds(op) {
        return keeping_state(op, layer(op)?);
    }
    let intermediate = |name| op.attr(name)?.as_type()?.quantization();
    let operands: Vec<_> = op.module.types(op.operands()).into_iter().map(Type::quantization).collect();
    keeping_stored_state(op, IntegerLstm::new(layer(op)?, operands, LSTM_INTERMEDIATES.map(intermediate))?)
}

fn svdf(op: OpRef) -> Result<Svdf> {
    Ok(Svdf { rank: op.size("rank")?, activation: fused(op)? })
}
