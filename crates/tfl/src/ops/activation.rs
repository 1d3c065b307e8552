//! Activation functions and normalizations.

use super::prelude::*;

rows! {
    RELU = unary!("tfl.relu", F32 | Q).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Relu))
        .integer(|op| integer::piecewise(op, 1.0, Some(Unary::Relu)))
        .with(&builtin(19, since(1, 5)).demands(&[AllAlike]).features(&[version(2, since(2, 1), In(0, Q8)), version(3, since(2, 5), In(0, QI16))])
            .records(0, 28)
            .micro("Relu", SIGNED, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    RELU6 = unary!("tfl.relu6", F32 | Q).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Relu6))
        .integer(|op| integer::piecewise(op, 1.0, Some(Unary::Relu6)))
        .with(&builtin(21, since(1, 5)).demands(&[AllAlike]).features(&[V2_INT8, version(3, since(2, 5), In(0, QI16))])
            .records(0, 8)
            .micro("Relu6", SIGNED, &[Check(micro::keeps_scale)]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    RELU_N1_TO_1 = unary!("tfl.relu_n1_to_1", F32 | Q8).quant(QuantRule::Free)
        .meaning(|_| is(Unary::ReluN1To1))
        .integer(|op| integer::piecewise(op, 1.0, Some(Unary::ReluN1To1)))
        .with(&builtin(20, since(1, 5)).demands(&[AllAlike])
            .ethos(Q, &[]).gpu(ON_GPU, &[]));
    RELU_0_TO_1 = unary!("tfl.relu_0_to_1", F32 | Q8).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Relu0To1))
        .integer(|op| integer::piecewise(op, 1.0, Some(Unary::Relu0To1)))
        .with(&builtin(152, since(2, 10)).demands(&[AllAlike])
            .ethos(Q, &[]).gpu(ON_GPU, &[]));
    LEAKY_RELU = unary!("tfl.leaky_relu", F32 | Q).attrs(&[float("alpha", 0)]).quant(QuantRule::Free)
        .meaning(|op| is(Unary::LeakyRelu(op.float("alpha")? as f32)))
        .integer(|op| integer::piecewise(op, op.float("alpha")? as f32, None))
        .with(&builtin(98, since(1, 13)).options(75).demands(&[AllAlike]).features(&[version(2, since(2, 3), In(0, QI16))])
            .records(4, 24)
            .micro("LeakyRelu", SIGNED, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    PRELU = tfl("tfl.prelu")
        .takes(&[port("input", F32 | Q8), port("alpha", F32 | Q8)])
        .gives(&[port("output", F32 | Q8)])
        .traits(ELEMENTWISE | CHECKS_SHAPE)
        .quant(QuantRule::Free)
        .meaning(|_| is(BinaryFn::Prelu))
        .integer(|op| integer::arithmetic(op, BinaryFn::Prelu))
        .with(&builtin(54, since(1, 8)).demands(&[AllAlike, Broadcasts(4)])
            .records(0, 28)
            .micro("Prelu", F32 | QI8, &[]).ethos(Q, &[]).gpu(ON_GPU, &[Check(gpu::prelu)]));
    ELU = unary!("tfl.elu", F32 | QI8).quant(QuantRule::Free)
        .meaning(|_| is(Unary::Elu))
        .with(&builtin(111, since(1, 14)).demands(&[AllAlike])
            .records(0, 256)
            .micro("Elu", F32 | QI8, &[]).ethos(QI8, &[]).gpu(ON_GPU, &[]));
    GELU = unary!("tfl.gelu", F32 | F16 | Q).attrs(&[flag("approximate", 0).optional()]).quant(QuantRule::Free)
        .meaning(|op| is(gelu(op)?))
        .integer(|op| integer::curve(op, gelu(op)?))
        .with(&builtin(150, since(2, 9)).options(116).demands(&[AllAlike])
            .features(&[version(2, since(2, 9), In(0, Q)), version(3, since(2, 22), In(0, F16))])
            .ethos(QI8 | QU8, &[]).gpu(ON_GPU, &[MaxVersion(2)]).later(&[(NEWEST, In(0, QI16))]));
    HARD_SWISH = unary!("tfl.hard_swish", F32 | Q8).quant(QuantRule::Free)
        .meaning(|_| is(Unary::HardSwish))
        .integer(|op| integer::curve(op, Unary::HardSwish))
        .with(&builtin(117, since(1, 15)).options(91).demands(&[AllAlike])
            .records(0, 20)
            .micro("HardSwish", F32 | QI8, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    LOGISTIC = unary!("tfl.logistic", F32 | F16 | Q).quant(QuantRule::Fixed(FixedRange::Unit))
        .meaning(|_| is(Unary::Logistic))
        .integer(|op| integer::curve(op, Unary::Logistic))
        .with(&builtin(14, since(1, 14)).demands(&[AllAlike]).features(&[V2_INT8, V3_INT16])
            .records(0, 16)
            .micro("Logistic", SIGNED, &[Check(micro::fine_steps)]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    TANH = unary!("tfl.tanh", F32 | F16 | Q).quant(QuantRule::Fixed(FixedRange::SignedUnit))
        .meaning(|_| is(Unary::Tanh))
        .integer(|op| integer::curve(op, Unary::Tanh))
        .with(&builtin(28, since(1, 14)).demands(&[AllAlike]).features(&[V2_INT8, V3_INT16])
            .records(0, 16).reading_twice()
            .micro("Tanh", SIGNED, &[Check(micro::fine_steps)]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    SOFTMAX = tfl("tfl.softmax")
        .takes(&[port("input", F32 | F16 | Q).ranks(1, usize::MAX)])
        .gives(&[port("output", F32 | F16 | Q)])
        .attrs(&[float("beta", 0).usually(Literal::Float(1.0))])
        .quant(QuantRule::Fixed(FixedRange::Unit))
        .axes(AxisRule::Last { operands: 1, axes: 1 })
        .meaning(|op| is(Softmax { beta: op.float("beta")? as f32, log: false }))
        .integer(integer::softmax)
        .with(&builtin(25, since(1, 5)).options(9).features(&[V2_INT8, V3_INT16, version(4, since(2, 22), In(0, F16))])
            .records(4, 80)
            .micro("Softmax", SIGNED, &[Check(micro::coarse_logits), Check(micro::few_classes)])
            .persistent(memory::softmax).ethos(Q, &[Check(ethos::softmax)])
            .gpu(ON_GPU, &[MaxVersion(2), Never(Set("beta"), "its `beta` is not 1")])
            .later(&[(NEWEST, All(&[In(0, QI16), RankAbove(0, 4)]))]));
    LOG_SOFTMAX = tfl("tfl.log_softmax")
        .takes(&[port("input", F32 | Q8)])
        .gives(&[port("output", F32 | Q8)])
        .quant(QuantRule::Fixed(FixedRange::LogProbability))
        .axes(AxisRule::Last { operands: 1, axes: 1 })
        .meaning(|_| is(Softmax { beta: 1.0, log: true }))
        .with(&builtin(50, since(1, 14)).options(36).demands(&[AllAlike]).features(&[V2_INT8])
            .persistent(memory::log_softmax)
            .micro("LogSoftmax", F32 | QI8, &[Check(micro::coarse_logits), Check(micro::few_classes)]));
    L2_NORMALIZATION = tfl("tfl.l2_normalization")
        .takes(&[port("input", F32 | Q8).ranks(0, 4)])
        .gives(&[port("output", F32 | Q8)])
        .attrs(&[activation(0)])
        .quant(QuantRule::Fixed(FixedRange::SignedUnit))
        .axes(AxisRule::Last { operands: 1, axes: 1 })
        .meaning(|op| is(L2Normalize { activation: fused(op)? }))
        .integer(integer::l2_normalization)
        .with(&builtin(11, since(1, 5)).options(12).demands(&[AllAlike]).features(&[V2_INT8])
            .records(4, 4)
            .micro("L2Normalization", F32 | QI8, &[]));
    LOCAL_RESPONSE_NORMALIZATION = tfl("tfl.local_response_normalization")
        .takes(&[port("input", F32).rank(4)])
        .gives(&[port("output", F32)])
        .attrs(&[int("radius", 0), float("bias", 1), float("alpha", 2), float("beta", 3)])
        .meaning(|op| is(LocalResponseNorm {
            radius: op.int("radius")?, bias: op.float("bias")?, alpha: op.float("alpha")?, beta: op.float("beta")?,
        }))
        .with(&builtin(13, since(1, 5)).options(13));
}

views! {
    SoftmaxOp for [SOFTMAX] (input) { beta: f64 }
    LeakyReluOp for [LEAKY_RELU] (input) { alpha: f64 }
    GeluOp for [GELU] (input) { approximate: bool }
}

/// The function that a [`GELU`] computes.
pub fn gelu(op: OpRef) -> Result<Unary> {
    Ok(if op.bool("approximate")? { Unary::GeluTanh } else { Unary::Gelu })
}
