//! Element-wise arithmetic on two or more operands.

use super::prelude::*;

/// Whether a 16-bit kernel may shift, where the scales are powers of two.
const POT_SCALE: AttrSpec = attr("pot_scale_int16", AttrKind::Bool).or(Literal::Bool(true)).field(1);
const GENERAL_INT16: When = All(&[
    In(0, QI16),
    Holds(|op| op.bool("pot_scale_int16").is_ok_and(|shifts| !shifts) || !has_power_of_two_scales(op)),
]);
const BROADCASTS_5D: When = All(&[
    Any(&[RankAbove(0, 4), RankAbove(1, 4)]),
    Holds(|op| op.operand_type(0).shape() != op.operand_type(1).shape()),
]);
const COMPLEX_IS_PLAIN: Demand =
    Never(All(&[In(0, C64), Set(ACTIVATION)]), "complex numbers have no activation");
const EXTREMUM: &[Feature] =
    &[V2_INT8, version(3, since(2, 3), BROADCASTS_5D), version(4, since(2, 3), In(0, INT16))];

rows! {
    ADD = short!("tfl.add", F32 | F16 | I16 | I32 | I64 | Q).traits(COMMUTATIVE)
        .attrs(&[activation(0), POT_SCALE])
        .quant(QuantRule::Free)
        .meaning(|op| is(Binary { function: BinaryFn::Add, activation: fused(op)? }))
        .integer(|op| integer::arithmetic(op, BinaryFn::Add))
        .with(&builtin(0, since(1, 5)).options(11).ones(&[1]).demands(&[AllAlike, Broadcasts(6)]).features(&[
            V2_INT8, version(3, since(2, 4), GENERAL_INT16), version(4, since(2, 6), In(0, I64)), version(5, since(2, 13), In(0, I16)),
            version(6, since(2, 22), In(0, F16)),
        ])
            .records(8, 60)
            .micro("Add", SIGNED | I32, PLAIN_INTEGERS).ethos(Q | I32, PLAIN_INTEGERS).gpu(ON_GPU, GPU_BINARY)
            .later(&[(since(2, 13), BROADCASTS_5D)]));
    SUB = short!("tfl.sub", F32 | I32 | I64 | Q)
        .attrs(&[activation(0), POT_SCALE])
        .quant(QuantRule::Free)
        .meaning(|op| is(Binary { function: BinaryFn::Sub, activation: fused(op)? }))
        .integer(|op| integer::arithmetic(op, BinaryFn::Sub))
        .with(&builtin(41, since(1, 6)).options(28).ones(&[1]).demands(&[AllAlike, Broadcasts(6)]).features(&[
            V2_INT8, version(3, since(2, 3), BROADCASTS_5D), version(4, since(2, 4), In(0, I64)), version(5, since(2, 4), GENERAL_INT16),
        ])
            .records(8, 52)
            .micro("Sub", SIGNED | I32, &[]).ethos(Q | I32, PLAIN_INTEGERS).gpu(ON_GPU, GPU_BINARY)
            .later(&[(since(2, 15), All(&[BROADCASTS_5D, Any(&[RankAbove(0, 5), RankAbove(1, 5)])]))]));
    MUL = short!("tfl.mul", F32 | F16 | I16 | I32 | I64 | U32 | C64 | Q).traits(COMMUTATIVE)
        .attrs(&[activation(0)])
        .quant(QuantRule::Free)
        .meaning(|op| is(Binary { function: BinaryFn::Mul, activation: fused(op)? }))
        .integer(|op| integer::arithmetic(op, BinaryFn::Mul))
        .with(&builtin(18, since(1, 5)).options(21).demands(&[Alike(&[0, 1]), Broadcasts(6), COMPLEX_IS_PLAIN]).features(&[
            V2_INT8, version(3, since(1, 15), Holds(scales_up)), version(4, since(2, 3), In(0, QI16)), version(5, since(2, 6), In(0, I64)),
            version(6, since(2, 11), In(0, C64)), version(7, since(2, 13), In(0, I16 | U32)), version(8, since(2, 22), In(0, F16)),
        ])
            .records(4, 36)
            .micro("Mul", SIGNED | I32, &[]).ethos(Q | I32, PLAIN_INTEGERS)
            .gpu(ON_GPU, &[MaxVersion(3), Check(gpu::equal_ranks)]).later(&[(since(2, 15), BROADCASTS_5D)]));
    /// Never quantized by us: the 8-bit kernel sometimes gives its lowest value for a quotient of zero.
    DIV = short!("tfl.div", F32 | I32 | Q)
        .attrs(&[activation(0)])
        .meaning(|op| is(Binary { function: BinaryFn::Div, activation: fused(op)? }))
        .with(&builtin(42, since(1, 6)).options(29).demands(&[AllAlike, Broadcasts(5)]).features(&[version(2, since(2, 3), BROADCASTS_5D)])
            .records(4, 28)
            .micro("Div", F32 | QI8 | I32, &[]).gpu(ON_GPU, GPU_BINARY).later(&[(NEWEST, In(0, QI8 | QI16))]));
    FLOOR_DIV = short!("tfl.floor_div", F32 | I8 | I16 | I32)
        .meaning(|_| is(litesmith_ops::WideFloorDiv))
        .with(&builtin(90, since(1, 14)).options(65).demands(&[AllAlike, Broadcasts(4)])
            .features(&[version(2, since(1, 14), In(0, F32)), version(3, since(2, 13), In(0, I8 | I16))])
            .micro("FloorDiv", F32, &[]).gpu(F32, GPU_BINARY));
    FLOOR_MOD = binary!("tfl.floor_mod", F32 | I8 | I16 | I32 | I64)
        .meaning(|_| is(BinaryFn::FloorMod))
        .with(&builtin(95, since(1, 13)).options(72).demands(&[AllAlike, Broadcasts(4)])
            .features(&[version(2, since(2, 13), In(0, I8 | I16))])
            .micro("FloorMod", F32, &[]).gpu(F32, GPU_BINARY));
    POW = short!("tfl.pow", F32 | I32)
        .meaning(|_| is(BinaryFn::Pow))
        .with(&builtin(78, since(1, 10)).options(56).demands(&[AllAlike, Broadcasts(4)])
            .gpu(F32, GPU_BINARY));
    MAXIMUM = binary!("tfl.maximum", COMMON | F16).traits(COMMUTATIVE).quant(QuantRule::SameScale)
        .meaning(|_| is(BinaryFn::Max))
        .with(&builtin(55, since(1, 14)).options(39).demands(&[AllAlike, Broadcasts(5)]).features(EXTREMUM)
            .micro("Maximum", MOVABLE | I64, &[]).ethos(Q, &[]).gpu(ON_GPU, GPU_BINARY));
    MINIMUM = binary!("tfl.minimum", COMMON | F16).traits(COMMUTATIVE).quant(QuantRule::SameScale)
        .meaning(|_| is(BinaryFn::Min))
        .with(&builtin(57, since(1, 14)).options(39).demands(&[AllAlike, Broadcasts(5)]).features(EXTREMUM)
            .micro("Minimum", MOVABLE | I64, &[]).ethos(Q, &[]).gpu(ON_GPU, GPU_BINARY));
    SQUARED_DIFFERENCE = short!("tfl.squared_difference", F32 | I32 | QI8).traits(COMMUTATIVE).quant(QuantRule::Free)
        .meaning(|_| is(BinaryFn::SquaredDifference))
        .integer(|op| integer::arithmetic(op, BinaryFn::SquaredDifference))
        .with(&builtin(99, since(1, 13)).options(76).demands(&[AllAlike, Broadcasts(4)]).features(&[version(2, since(2, 5), In(0, QI8))])
            .records(0, 112)
            .micro("SquaredDifference", SIGNED | I32, &[]).ethos(Q, &[]).gpu(ON_GPU, GPU_BINARY));
    ATAN2 = binary!("tfl.atan2", F16 | F32 | F64)
        .meaning(|_| is(BinaryFn::Atan2))
        .with(&builtin(156, since(2, 10)).options(122).demands(&[AllAlike, Check(checks::equal_shapes)]));
    BITWISE_XOR = binary!("tfl.bitwise_xor", I8 | U8 | I16 | U16 | I32 | U32).traits(COMMUTATIVE)
        .meaning(|_| is(BinaryFn::Xor))
        .with(&builtin(160, since(2, 13)).options(125).demands(&[AllAlike, Broadcasts(4)]));
    RIGHT_SHIFT = binary!("tfl.right_shift", I8 | U8 | I16 | U16 | I32 | U32)
        .meaning(|_| is(BinaryFn::ShiftRight))
        .with(&builtin(161, since(2, 13)).options(126).demands(&[AllAlike, Broadcasts(4)]));
    ADD_N = tfl("tfl.add_n")
        .takes(&[port("first", F32 | I32), port("inputs", F32 | I32).variadic()])
        .gives(&[port("sum", F32 | I32)])
        .traits(ELEMENTWISE)
        .meaning(|_| is(BinaryFn::Add))
        .with(&builtin(106, since(1, 14)).options(82).demands(&[AllAlike, Check(checks::equal_shapes)])
            .micro("AddN", F32, &[]).scratch(memory::pointers)
            .gpu(F32, &[Never(In(2, ANY), "it adds more than two tensors")]));
}

fn scales(op: OpRef) -> Vec<f64> {
    let values = op.operands().iter().chain(op.results());
    values.filter_map(|&value| op.module.ty(value).quantization()?.scales.first().copied()).collect()
}

fn has_power_of_two_scales(op: OpRef) -> bool {
    scales(op).iter().all(|scale| scale.log2().fract() == 0.0)
}

fn scales_up(op: OpRef) -> bool {
    matches!(scales(op)[..], [lhs, rhs, output] if lhs * rhs >= output)
}
