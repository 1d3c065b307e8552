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
    Never(All(&[In(0, C64), Set("fused_activation_function")]), "complex numbers have no activation");
const EXTREMUM: &[Feature] = &[V2_INT8, (3, (2, 3), BROADCASTS_5D), (4, (2, 3), In(0, INT16))];

rows! {
    ADD = short!("tfl.add", F32 | F16 | I16 | I32 | I64 | Q).traits(COMMUTATIVE)
        .attrs(&[activation(0), POT_SCALE])
        .quant(QuantRule::Free)
        .meaning(|op| is(Binary { function: BinaryFn::Add, activation: fused(op)? }))
        .integer(|op| integer::arithmetic(op, BinaryFn::Add))
        .with(&builtin(0, (1, 5)).options(11).ones(&[1]).demands(&[AllAlike, Broadcasts(6)]).features(&[
            V2_INT8, (3, (2, 4), GENERAL_INT16), (4, (2, 6), In(0, I64)), (5, (2, 13), In(0, I16)),
            (6, (2, 22), In(0, F16)),
        ]));
    SUB = short!("tfl.sub", F32 | I32 | I64 | Q)
        .attrs(&[activation(0), POT_SCALE])
        .quant(QuantRule::Free)
        .meaning(|op| is(Binary { function: BinaryFn::Sub, activation: fused(op)? }))
        .integer(|op| integer::arithmetic(op, BinaryFn::Sub))
        .with(&builtin(41, (1, 6)).options(28).ones(&[1]).demands(&[AllAlike, Broadcasts(6)]).features(&[
            V2_INT8, (3, (2, 3), BROADCASTS_5D), (4, (2, 4), In(0, I64)), (5, (2, 4), GENERAL_INT16),
        ]));
    MUL = short!("tfl.mul", F32 | F16 | I16 | I32 | I64 | U32 | C64 | Q).traits(COMMUTATIVE)
        .attrs(&[activation(0)])
        .quant(QuantRule::Free)
        .meaning(|op| is(Binary { function: BinaryFn::Mul, activation: fused(op)? }))
        .integer(|op| integer::arithmetic(op, BinaryFn::Mul))
        .with(&builtin(18, (1, 5)).options(21).demands(&[Alike(&[0, 1]), Broadcasts(6), COMPLEX_IS_PLAIN]).features(&[
            V2_INT8, (3, (1, 15), Holds(scales_up)), (4, (2, 3), In(0, QI16)), (5, (2, 6), In(0, I64)),
            (6, (2, 11), In(0, C64)), (7, (2, 13), In(0, I16 | U32)), (8, (2, 22), In(0, F16)),
        ]));
    /// Never quantized by us: the 8-bit kernel sometimes gives its lowest value for a quotient of zero.
    DIV = short!("tfl.div", F32 | I32 | Q)
        .attrs(&[activation(0)])
        .meaning(|op| is(Binary { function: BinaryFn::Div, activation: fused(op)? }))
        .with(&builtin(42, (1, 6)).options(29).demands(&[AllAlike, Broadcasts(5)]).features(&[(2, (2, 3), BROADCASTS_5D)]));
    FLOOR_DIV = short!("tfl.floor_div", F32 | I8 | I16 | I32)
        .meaning(|_| is(litesmith_ops::WideFloorDiv))
        .with(&builtin(90, (1, 14)).options(65).demands(&[AllAlike, Broadcasts(4)])
            .features(&[(2, (1, 14), In(0, F32)), (3, (2, 13), In(0, I8 | I16))]));
    FLOOR_MOD = binary!("tfl.floor_mod", F32 | I8 | I16 | I32 | I64)
        .meaning(|_| is(BinaryFn::FloorMod))
        .with(&builtin(95, (1, 13)).options(72).demands(&[AllAlike, Broadcasts(4)])
            .features(&[(2, (2, 13), In(0, I8 | I16))]));
    POW = short!("tfl.pow", F32 | I32)
        .meaning(|_| is(BinaryFn::Pow))
        .with(&builtin(78, (1, 10)).options(56).demands(&[AllAlike, Broadcasts(4)]));
    MAXIMUM = binary!("tfl.maximum", COMMON | F16).traits(COMMUTATIVE).quant(QuantRule::SameScale)
        .meaning(|_| is(BinaryFn::Max))
        .with(&builtin(55, (1, 14)).options(39).demands(&[AllAlike, Broadcasts(5)]).features(EXTREMUM));
    MINIMUM = binary!("tfl.minimum", COMMON | F16).traits(COMMUTATIVE).quant(QuantRule::SameScale)
        .meaning(|_| is(BinaryFn::Min))
        .with(&builtin(57, (1, 14)).options(39).demands(&[AllAlike, Broadcasts(5)]).features(EXTREMUM));
    SQUARED_DIFFERENCE = short!("tfl.squared_difference", F32 | I32 | QI8).traits(COMMUTATIVE).quant(QuantRule::Free)
        .meaning(|_| is(BinaryFn::SquaredDifference))
        .integer(|op| integer::arithmetic(op, BinaryFn::SquaredDifference))
        .with(&builtin(99, (1, 13)).options(76).demands(&[AllAlike, Broadcasts(4)]).features(&[(2, (2, 5), In(0, QI8))]));
    ATAN2 = binary!("tfl.atan2", F16 | F32 | F64)
        .meaning(|_| is(BinaryFn::Atan2))
        .with(&builtin(156, (2, 10)).options(122).demands(&[AllAlike, Check(checks::equal_shapes)]));
    BITWISE_XOR = binary!("tfl.bitwise_xor", I8 | U8 | I16 | U16 | I32 | U32).traits(COMMUTATIVE)
        .meaning(|_| is(BinaryFn::Xor))
        .with(&builtin(160, (2, 13)).options(125).demands(&[AllAlike, Broadcasts(4)]));
    RIGHT_SHIFT = binary!("tfl.right_shift", I8 | U8 | I16 | U16 | I32 | U32)
        .meaning(|_| is(BinaryFn::ShiftRight))
        .with(&builtin(161, (2, 13)).options(126).demands(&[AllAlike, Broadcasts(4)]));
    ADD_N = tfl("tfl.add_n")
        .takes(&[port("first", F32 | I32), port("inputs", F32 | I32).variadic()])
        .gives(&[port("sum", F32 | I32)])
        .traits(ELEMENTWISE)
        .meaning(|_| is(BinaryFn::Add))
        .with(&builtin(106, (1, 14)).options(82).demands(&[AllAlike, Check(checks::equal_shapes)]));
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
