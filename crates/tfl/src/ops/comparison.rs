//! Comparisons, logic and selection.

use super::prelude::*;

/// The kernels take all 8-bit operands for quantized ones, and abort without a scale.
const ORDERED: Types = F32 | F16 | I16 | I32 | I64 | Q;
const SELECTABLE: Types = COMMON | F16 | I1 | U32;
const COMPARES: &[Demand] = &[Alike(&[0, 1]), Broadcasts(4), Check(checks::comparable_scales)];
const WITH_INT16: &[Feature] = &[V2_INT8, version(3, since(2, 13), In(0, INT16))];
const SELECTS: &[Port] = &[port("condition", I1), port("x", SELECTABLE), port("y", SELECTABLE)];

rows! {
    EQUAL = binary!("tfl.equal", ORDERED | I1 | STR => I1).traits(COMMUTATIVE).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::Equal)))
        .integer(|op| integer::comparison(op, Relation::Equal))
        .with(&builtin(71, since(1, 14)).options(53).demands(COMPARES).features(&[
            V2_INT8, version(3, since(2, 3), In(0, STR)), version(4, since(2, 13), In(0, I16)), version(5, since(2, 21), In(0, QI16)),
        ])
            .records(0, 32)
            .micro("Equal", COMPARABLE_ON_MICRO | I1, &[]).gpu(ON_GPU, GPU_COMPARISON));
    NOT_EQUAL = short!("tfl.not_equal", ORDERED & !I16 | I1 | STR => I1).traits(COMMUTATIVE).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::NotEqual)))
        .integer(|op| integer::comparison(op, Relation::NotEqual))
        .with(&builtin(72, since(1, 14)).options(54).demands(COMPARES)
            .features(&[V2_INT8, version(3, since(2, 3), In(0, STR)), version(4, since(2, 21), In(0, INT16))])
            .records(0, 32)
            .micro("NotEqual", COMPARABLE_ON_MICRO | I1, &[]).gpu(ON_GPU, GPU_COMPARISON));
    LESS = short!("tfl.less", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::Less)))
        .integer(|op| integer::comparison(op, Relation::Less))
        .with(&builtin(58, since(1, 14)).options(41).demands(COMPARES).features(WITH_INT16)
            .records(0, 32)
            .micro("Less", COMPARABLE_ON_MICRO, &[]).gpu(ON_GPU, GPU_COMPARISON));
    LESS_EQUAL = short!("tfl.less_equal", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::LessEqual)))
        .integer(|op| integer::comparison(op, Relation::LessEqual))
        .with(&builtin(63, since(1, 14)).options(46).demands(COMPARES).features(&[V2_INT8])
            .records(0, 32)
            .micro("LessEqual", COMPARABLE_ON_MICRO, &[]).gpu(ON_GPU, GPU_COMPARISON).later(&[(NEWEST, In(0, INT16))]));
    GREATER = short!("tfl.greater", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::Greater)))
        .integer(|op| integer::comparison(op, Relation::Greater))
        .with(&builtin(61, since(1, 14)).options(44).demands(COMPARES).features(&[V2_INT8, version(3, since(2, 22), In(0, F16))])
            .records(0, 32)
            .micro("Greater", COMPARABLE_ON_MICRO, &[]).gpu(ON_GPU, GPU_COMPARISON).later(&[(NEWEST, In(0, INT16))]));
    GREATER_EQUAL = short!("tfl.greater_equal", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::GreaterEqual)))
        .integer(|op| integer::comparison(op, Relation::GreaterEqual))
        .with(&builtin(62, since(1, 14)).options(45).demands(COMPARES).features(WITH_INT16)
            .records(0, 32)
            .micro("GreaterEqual", COMPARABLE_ON_MICRO, &[]).gpu(ON_GPU, GPU_COMPARISON));
    LOGICAL_AND = short!("tfl.logical_and", I1).traits(COMMUTATIVE)
        .meaning(|_| is(BinaryFn::And))
        .with(&builtin(86, since(1, 11)).options(62).demands(&[Broadcasts(4)])
            .micro("LogicalAnd", I1, &[]).gpu(I1, GPU_BINARY));
    LOGICAL_OR = short!("tfl.logical_or", I1).traits(COMMUTATIVE)
        .meaning(|_| is(BinaryFn::Or))
        .with(&builtin(84, since(1, 11)).options(60).demands(&[Broadcasts(4)])
            .micro("LogicalOr", I1, &[]));
    LOGICAL_NOT = unary!("tfl.logical_not", I1)
        .meaning(|_| is(Unary::Not))
        .with(&builtin(87, since(1, 11)).options(63)
            .micro("LogicalNot", I1, &[]));
    /// The condition has the shape of `x` and `y`, or is a scalar, or picks along their first axis.
    SELECT = tfl("tfl.select").takes(SELECTS).gives(&[port("output", SELECTABLE)]).quant(QuantRule::SameScale)
        .axes(AxisRule::AnyOfOneRank)
        .meaning(|_| is(Select { by_rows: true }))
        .with(&builtin(64, since(1, 14)).options(47).demands(&[LikeResult(&[1, 2])])
            .features(&[version(2, since(1, 14), In(1, INT8)), version(3, since(2, 12), RankAbove(1, 4)), version(4, since(2, 12), In(1, U32))])
            .data(1).gpu(F32, &[MaxVersion(1), Check(gpu::select)]).later(&[(since(2, 14), In(1, U32))]));
    SELECT_V2 = tfl("tfl.select_v2").takes(SELECTS).gives(&[port("output", SELECTABLE)]).traits(ELEMENTWISE)
        .quant(QuantRule::SameScale)
        .meaning(|_| is(Select { by_rows: false }))
        .with(&builtin(123, since(2, 2)).options(98).demands(&[LikeResult(&[1, 2]), Broadcasts(5)])
            .features(&[version(2, since(2, 12), In(1, U32))])
            .data(1).records(0, 1)
            .micro("SelectV2", F32 | INT8 | INT16, &[]).gpu(F32, &[Check(gpu::select)])
            .later(&[(since(2, 10), Any(&[RankAbove(0, 4), RankAbove(1, 4), RankAbove(2, 4)])), (since(2, 14), In(1, U32))]));
}
