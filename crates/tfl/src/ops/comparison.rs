//! Comparisons, logic and selection.

use super::prelude::*;

/// The kernels take all 8-bit operands for quantized ones, and abort without a scale.
const ORDERED: Types = F32 | F16 | I16 | I32 | I64 | Q;
const SELECTABLE: Types = COMMON | F16 | I1 | U32;
const COMPARES: &[Demand] = &[Alike(&[0, 1]), Broadcasts(4), Check(checks::comparable_scales)];
const WITH_INT16: &[Feature] = &[V2_INT8, (3, (2, 13), In(0, INT16))];
const SELECTS: &[Port] = &[port("condition", I1), port("x", SELECTABLE), port("y", SELECTABLE)];

rows! {
    EQUAL = binary!("tfl.equal", ORDERED | I1 | STR => I1).traits(COMMUTATIVE).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::Equal)))
        .integer(|op| integer::comparison(op, Relation::Equal))
        .with(&builtin(71, (1, 14)).options(53).demands(COMPARES).features(&[
            V2_INT8, (3, (2, 3), In(0, STR)), (4, (2, 13), In(0, I16)), (5, (2, 21), In(0, QI16)),
        ]));
    NOT_EQUAL = short!("tfl.not_equal", ORDERED & !I16 | I1 | STR => I1).traits(COMMUTATIVE).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::NotEqual)))
        .integer(|op| integer::comparison(op, Relation::NotEqual))
        .with(&builtin(72, (1, 14)).options(54).demands(COMPARES)
            .features(&[V2_INT8, (3, (2, 3), In(0, STR)), (4, (2, 21), In(0, INT16))]));
    LESS = short!("tfl.less", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::Less)))
        .integer(|op| integer::comparison(op, Relation::Less))
        .with(&builtin(58, (1, 14)).options(41).demands(COMPARES).features(WITH_INT16));
    LESS_EQUAL = short!("tfl.less_equal", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::LessEqual)))
        .integer(|op| integer::comparison(op, Relation::LessEqual))
        .with(&builtin(63, (1, 14)).options(46).demands(COMPARES).features(&[V2_INT8]));
    GREATER = short!("tfl.greater", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::Greater)))
        .integer(|op| integer::comparison(op, Relation::Greater))
        .with(&builtin(61, (1, 14)).options(44).demands(COMPARES).features(&[V2_INT8, (3, (2, 22), In(0, F16))]));
    GREATER_EQUAL = short!("tfl.greater_equal", ORDERED => I1).quant(QuantRule::Free)
        .meaning(|_| is(Compare::new(Relation::GreaterEqual)))
        .integer(|op| integer::comparison(op, Relation::GreaterEqual))
        .with(&builtin(62, (1, 14)).options(45).demands(COMPARES).features(WITH_INT16));
    LOGICAL_AND = short!("tfl.logical_and", I1).traits(COMMUTATIVE)
        .meaning(|_| is(BinaryFn::And))
        .with(&builtin(86, (1, 11)).options(62).demands(&[Broadcasts(4)]));
    LOGICAL_OR = short!("tfl.logical_or", I1).traits(COMMUTATIVE)
        .meaning(|_| is(BinaryFn::Or))
        .with(&builtin(84, (1, 11)).options(60).demands(&[Broadcasts(4)]));
    LOGICAL_NOT = unary!("tfl.logical_not", I1)
        .meaning(|_| is(Unary::Not))
        .with(&builtin(87, (1, 11)).options(63));
    /// The condition has the shape of `x` and `y`, or is a scalar, or picks along their first axis.
    SELECT = tfl("tfl.select").takes(SELECTS).gives(&[port("output", SELECTABLE)]).quant(QuantRule::SameScale)
        .axes(AxisRule::AnyOfOneRank)
        .meaning(|_| is(Select { by_rows: true }))
        .with(&builtin(64, (1, 14)).options(47).demands(&[LikeResult(&[1, 2])])
            .features(&[(2, (1, 14), In(1, INT8)), (3, (2, 12), RankAbove(1, 4)), (4, (2, 12), In(1, U32))]));
    SELECT_V2 = tfl("tfl.select_v2").takes(SELECTS).gives(&[port("output", SELECTABLE)]).traits(ELEMENTWISE)
        .quant(QuantRule::SameScale)
        .meaning(|_| is(Select { by_rows: false }))
        .with(&builtin(123, (2, 2)).options(98).demands(&[LikeResult(&[1, 2]), Broadcasts(5)])
            .features(&[(2, (2, 12), In(1, U32))]));
}
