//! Ops that read shapes, change them, or join and split tensors.

use super::prelude::*;

const JOINABLE: Types = COMMON | I1 | U32 | F8;
const SPLITTABLE: Types = COMMON | F8;
const FILLABLE: Types = F32 | F16 | F8 | I1 | I32 | I64 | INT8 | INT16 | STR;
const KEEPS_TYPE: &[Demand] = &[LikeResult(&[0])];

rows! {
    /// Gives int32, unless it is built with an int64 result.
    SHAPE = tfl("tfl.shape").takes(&[port("input", ANY)]).gives(&[port("output", INDEX)]).quant(QuantRule::Free)
        .meaning(|op| is(ShapeOf(index_dtype(op, 0))))
        .with(&builtin(77, since(1, 10)).options(55).derived(&[(0, Derived::ResultType(0))])
            .records(4, 0)
            .micro("Shape", ANY, &[Gives(I32)]));
    RANK = tfl("tfl.rank").takes(&[port("input", ANY)]).gives(&[port("output", I32)]).quant(QuantRule::Free)
        .meaning(|_| is(RankOf))
        .with(&builtin(110, since(1, 14)).options(86));
    RESHAPE = moves!("tfl.reshape", ANY, ANY_RANK, port("shape", I32)).verify(checks::reshape)
        .axes(AxisRule::Regroups)
        .meaning(|_| is(Reshape))
        .with(&builtin(22, since(1, 5)).demands(KEEPS_TYPE)
            .records(36, 0)
            .micro("Reshape", !STR, &[]).ethos(Q | I32, FIXED_SECOND).gpu(ON_GPU, FIXED_SECOND));
    SQUEEZE = moves!("tfl.squeeze", ANY, 0..=8).attrs(&[attr("squeeze_dims", AttrKind::Ints).or(Literal::Ints(&[])).field(0)])
        .axes(AxisRule::Regroups)
        .meaning(|op| is(Squeeze { axes: op.ints("squeeze_dims")? }))
        .with(&builtin(43, since(1, 6)).options(30).demands(KEEPS_TYPE).features(&[version(2, since(2, 5), In(0, STR))])
            .records(36, 0)
            .micro("Squeeze", !STR, &[]).ethos(Q | I32, &[]));
    EXPAND_DIMS = moves!("tfl.expand_dims", ANY, ANY_RANK, port("dim", INDEX))
        .axes(AxisRule::Regroups)
        .meaning(|_| is(ExpandDims))
        .with(&builtin(70, since(1, 10)).options(52).demands(KEEPS_TYPE)
            .micro("ExpandDims", F32 | INT8 | INT16, &[Constants(&[1]), Takes(1, I32)]).ethos(Q | I8 | I32, &[]));
    TRANSPOSE = moves!("tfl.transpose", COMMON | I1 | U32 | C64 | INT4 | F16 | BF16, 0..=8, port("perm", I32).rank(1))
        .traits(CHECKS_SHAPE)
        .meaning(|_| is(Transpose))
        .with(&builtin(39, since(1, 6)).options(26).demands(&[LikeResult(&[0]), Check(checks::transposition)]).features(&[
            V2_INT8, version(3, since(1, 15), In(0, I1)), version(4, since(2, 3), RankAbove(0, 4)), version(5, since(2, 4), In(0, INT16)),
            version(6, since(2, 12), RankAbove(0, 5)), version(7, since(2, 15), In(0, INT4)), version(8, since(2, 22), Any(&[RankAbove(0, 6), In(0, BF16)])),
            version(9, since(2, 22), In(0, F16)),
        ])
            .micro("Transpose", F32 | INT8 | INT16, &[Constants(&[1]), MaxAxes(5)])
            .ethos(Q | I8, &[Constants(&[1]), Check(ethos::transpose)]).gpu(ON_GPU, FIXED_SECOND)
            .later(&[(NEWEST, In(0, U32))]));
    BROADCAST_TO = moves!("tfl.broadcast_to", COMMON | I1 | U32 | F16 | F8 | C64, 0..=8, port("shape", INDEX).rank(1))
        .traits(BROADCAST)
        .meaning(|_| is(BroadcastTo))
        .with(&builtin(130, since(2, 5)).options(104).demands(KEEPS_TYPE).features(&[
            version(2, since(2, 5), In(0, ANY)), version(3, since(2, 5), In(0, INT8 | INT16)), version(4, since(2, 22), In(0, F8)), version(5, since(2, 22), In(0, F16)),
        ])
            .micro("BroadcastTo", ANY, &[Constants(&[1]), MaxAxes(5)]));
    BROADCAST_ARGS = tfl("tfl.broadcast_args")
        .takes(&[port("s0", INDEX).rank(1), port("s1", INDEX).rank(1)])
        .gives(&[port("r0", INDEX)])
        .meaning(|_| is(BroadcastArgs))
        .with(&builtin(145, since(2, 6)).demands(&[AllAlike])
            .micro("BroadcastArgs", INDEX, &[]));
    TILE = moves!("tfl.tile", COMMON | F16 | I1 | U32 | C64 | STR, ANY_RANK, port("multiples", INDEX))
        .axes(AxisRule::PerAxis(&[1]))
        .meaning(|_| is(Tile))
        .with(&builtin(69, since(1, 10)).options(51).demands(KEEPS_TYPE).features(&[version(2, since(2, 2), In(0, STR)), version(3, since(2, 8), In(0, INT8))])
            .ethos(Q, FIXED_SECOND).gpu(ON_GPU, &[Constants(&[1]), Check(gpu::runtime_input)])
            .later(&[(NEWEST, In(0, INT16 | U32))]));
    FILL = tfl("tfl.fill").takes(&[port("dims", INDEX), port("input", FILLABLE)]).gives(&[port("result", FILLABLE)])
        .quant(QuantRule::SameScale)
        .meaning(|_| is(Fill))
        .with(&builtin(94, since(1, 13)).options(68).demands(&[LikeResult(&[1])]).features(&[
            version(2, since(2, 3), In(1, I1 | STR)), version(3, since(2, 5), In(1, INT8 | INT16)), version(4, since(2, 12), In(1, F16)), version(5, since(2, 22), In(1, F8)),
        ])
            .data(1).micro("Fill", F32 | INT8 | I32, &[Constants(&[0])]));
    ZEROS_LIKE = tfl("tfl.zeros_like").takes(&[port("input", F32 | INDEX)]).gives(&[port("output", F32 | INDEX)])
        .meaning(|_| is(FilledLike(0.0)))
        .with(&builtin(93, since(1, 12)).options(67).demands(KEEPS_TYPE)
            .micro("ZerosLike", F32 | INDEX, &[]));
    RANGE = tfl("tfl.range")
        .takes(&[port("start", F32 | INDEX).rank(0), port("limit", F32 | INDEX).rank(0), port("delta", F32 | INDEX).rank(0)])
        .gives(&[port("result", F32 | INDEX)])
        .meaning(|_| is(Range))
        .with(&builtin(96, since(1, 13)).options(73).demands(&[AllAlike]).features(&[version(2, since(2, 14), In(0, I64))]));
    CONCATENATION = tfl("tfl.concatenation")
        .takes(&[port("values", JOINABLE | F16 | INT4).variadic()])
        .gives(&[port("output", JOINABLE | F16 | INT4)])
        .attrs(&[int("axis", 0), activation(1)])
        .traits(CHECKS_SHAPE)
        .quant(QuantRule::SameScale)
        .axes(AxisRule::Joins)
        .meaning(concatenation)
        .with(&builtin(2, since(1, 5)).options(10).demands(&[AllAlike]).features(&[
            V2_INT8, V3_INT16, version(4, since(2, 14), In(0, U32)), version(5, since(2, 21), In(0, INT4)), version(6, since(2, 22), In(0, F16)),
            version(7, since(2, 22), In(0, F8)),
        ])
            .records(8, 80).reading_twice()
            .micro("Concatenation", MOVABLE | I64 | I1, &[Check(micro::few_parts)]).ethos(Q, &[])
            .gpu(ON_GPU, &[MaxVersion(2)]));
    PACK = tfl("tfl.pack")
        .takes(&[port("values", COMMON | U32 | F8).variadic()])
        .gives(&[port("output", COMMON | U32 | F8)])
        .attrs(&[int("values_count", 0).at_least(1), int("axis", 1)])
        .verify(checks::pack)
        .quant(QuantRule::SameScale)
        .axes(AxisRule::Stacks)
        .meaning(|op| is(Pack { axis: op.int("axis")? }))
        .with(&builtin(83, since(1, 11)).options(59).demands(&[AllAlike])
            .features(&[V2_INT8, V3_INT16, version(4, since(2, 13), In(0, U32)), version(5, since(2, 22), In(0, F8))])
            .records(8, 0)
            .micro("Pack", MOVABLE | I64, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]).later(&[(since(2, 14), In(0, U32))]));
    UNPACK = tfl("tfl.unpack")
        .takes(&[port("input", UNPACKABLE)])
        .gives(&[port("outputs", UNPACKABLE).variadic()])
        .attrs(&[int("num", 0).at_least(0), int("axis", 1)])
        .traits(CHECKS_SHAPE)
        .quant(QuantRule::SameScale)
        .axes(AxisRule::Unstacks)
        .meaning(|op| is(Unpack { axis: op.int("axis")?, count: op.size("num")? }))
        .with(&builtin(88, since(1, 11)).options(64).demands(&[AllAlike]).features(&[
            version(2, since(1, 14), In(0, INT8 | UINT8)), version(3, since(2, 2), In(0, I1)), version(4, since(2, 3), In(0, INT16)),
            version(5, since(2, 22), In(0, F16 | BF16)), version(6, since(2, 22), In(0, F8)),
        ])
            .records(8, 0)
            .micro("Unpack", MOVABLE, &[]).ethos(Q, &[]).gpu(ON_GPU, &[]));
    SPLIT = tfl("tfl.split")
        .takes(&[port("split_dim", I32).ranks(0, 1), port("value", SPLITTABLE)])
        .gives(&[port("outputs", SPLITTABLE).variadic()])
        .attrs(&[int("num_splits", 0).at_least(1)])
        .traits(CHECKS_SHAPE)
        .quant(QuantRule::SameScale)
        .axes(AxisRule::Along { data: 1, axes: 0 })
        .meaning(|op| is(Split { count: op.size("num_splits")? }))
        .with(&builtin(49, since(1, 5)).options(35).demands(&[LikeResult(&[1]), Check(|op| checks::ranked(op, &[0]))]).features(&[
            version(2, since(1, 14), In(1, INT8)), version(3, since(1, 14), In(1, INDEX)), version(4, since(2, 3), In(1, INT16)), version(5, since(2, 22), In(1, F8)),
        ])
            .data(1).records(4, 0)
            .micro("Split", MOVABLE, &[Constants(&[0])]).ethos(Q, &[Constants(&[0])])
            .gpu(ON_GPU, &[Constants(&[0])]).later(&[(since(2, 16), In(1, I64))]));
    SPLIT_V = tfl("tfl.split_v")
        .takes(&[port("value", SPLITTABLE), port("size_splits", INDEX).rank(1), port("split_dim", I32).ranks(0, 1)])
        .gives(&[port("outputs", SPLITTABLE).variadic()])
        .attrs(&[int("num_splits", 0).at_least(1)])
        .traits(CHECKS_SHAPE)
        .quant(QuantRule::SameScale)
        .axes(AxisRule::Along { data: 0, axes: 2 })
        .meaning(|op| is(SplitV { count: op.size("num_splits")? }))
        .with(&builtin(102, since(1, 13)).options(79).demands(&[LikeResult(&[0]), Check(|op| checks::ranked(op, &[1, 2]))])
            .features(&[version(2, since(2, 3), In(0, INT8)), version(3, since(2, 22), In(0, F8))])
            .records(4, 0)
            .micro("SplitV", MOVABLE, &[Constants(&[2])]).ethos(Q, &[Constants(&[1, 2])])
            .gpu(ON_GPU, &[Constants(&[1, 2])]));
}

views! {
    /// The ops that give their input the shape in their second operand.
    ShapedOp for [RESHAPE, BROADCAST_TO] (input, shape) {}
    TileOp for [TILE] (input, multiples) {}
    FillOp for [FILL] (dims, value) {}
    JoinOp for [CONCATENATION, PACK] () { axis: i64 }
    UnpackOp for [UNPACK] (input) { axis: i64 }
}

const UNPACKABLE: Types = F32 | F16 | BF16 | F8 | I1 | I32 | INT8 | UINT8 | INT16;

fn concatenation(op: OpRef) -> Meant {
    is(Adapted::new(Concat { axis: Some(op.int("axis")?) }).then(fused(op)?))
}
