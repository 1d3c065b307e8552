//! Slices, gathers and scatters.

use super::prelude::*;

const GATHERABLE: Types = COMMON | F16 | I1 | STR | F8;
/// The kernel fills in stored zeros, which are wrong for quantized types.
const SCATTERABLE: Types = F32 | I1 | I32 | I64 | I8 | U8;
const SPARSE: Types = COMMON & !INT16;
const UPDATABLE: Types = F32 | F16 | BF16 | I1 | INT4 | INT8 | INT16 | I32 | I64;
const KEEPS_TYPE: &[Demand] = &[LikeResult(&[0])];

const fn mask(name: &'static str, field: u16) -> AttrSpec {
    int(name, field).usually(Literal::Int(0))
}

rows! {
    SLICE = moves!("tfl.slice", COMMON | I1 | U32 | C64 | STR | INT4 | F16, 0..=5, port("begin", INDEX).rank(1), port("size", INDEX).rank(1))
        .verify(checks::operands_fit)
        .axes(AxisRule::PerAxis(&[1, 2]))
        .meaning(|_| is(Slice))
        .with(&builtin(65, since(1, 14)).options(48).demands(&[LikeResult(&[0]), Alike(&[1, 2])]).features(&[
            V2_INT8, version(3, since(1, 14), In(0, STR)), version(4, since(2, 4), In(0, INT16)), version(5, since(2, 5), RankAbove(0, 4)),
            version(6, since(2, 14), In(0, U32)), version(7, since(2, 21), In(0, INT4)), version(8, since(2, 22), In(0, F16)),
        ])
            .micro("Slice", MOVABLE | I1, &[]).ethos(Q, &[Constants(&[1, 2])])
            .gpu(ON_GPU, &[MaxVersion(2), Constants(&[1, 2]), Takes(1, I32), Check(gpu::slice)]));
    STRIDED_SLICE = moves!(
            "tfl.strided_slice", COMMON | F16 | I1 | U32 | C64 | STR, 0..=6,
            port("begin", I32).rank(1), port("end", I32).rank(1), port("strides", I32).rank(1)
        )
        .attrs(&[
            mask("begin_mask", 0), mask("end_mask", 1), mask("ellipsis_mask", 2), mask("new_axis_mask", 3),
            mask("shrink_axis_mask", 4), flag("offset", 5),
        ])
        .axes(AxisRule::PerAxis(&[1, 2, 3]))
        .meaning(|op| is(StridedSlice::of(op)?))
        .with(&builtin(45, since(1, 6)).options(32).demands(&[LikeResult(&[0]), Check(checks::new_axes)]).features(&[
            V2_INT8, version(3, since(2, 1), In(0, I1)), version(4, since(2, 2), RankAbove(0, 4)), version(5, since(2, 5), In(0, STR)),
            version(6, since(2, 6), Any(&[Set("ellipsis_mask"), Set("new_axis_mask")])), version(7, since(2, 14), In(0, U32)),
            version(8, since(2, 14), Set("offset")), version(4, since(2, 22), RankAbove(0, 5)),
        ])
            .records(24, 84)
            .micro("StridedSlice", MOVABLE | I1, &[
                Constants(&[1, 2, 3]), MaxAxes(4), Check(micro::bounds_for_each_axis),
                Never(Any(&[Set("ellipsis_mask"), Set("new_axis_mask"), Set("offset")]), "it has an ellipsis, a new axis or an offset"),
            ])
            .ethos(Q, &[Constants(&[1, 2, 3]), Check(ethos::strided_slice)])
            .gpu(ON_GPU, &[MaxVersion(4), Constants(&[1, 2, 3]), Check(gpu::strided_slice)]));
    DYNAMIC_UPDATE_SLICE = tfl("tfl.dynamic_update_slice")
        .takes(&[port("operand", UPDATABLE), port("update", UPDATABLE), port("start_indices", INDEX).rank(1)])
        .gives(&[port("output", UPDATABLE)])
        .quant(QuantRule::SameScale)
        .meaning(|_| is(DynamicUpdateSlice))
        .with(&builtin(151, since(2, 9)).options(117).demands(&[LikeResult(&[0, 1])]).features(&[
            version(2, since(2, 17), In(2, I64)), version(3, since(2, 19), In(0, F16)), version(4, since(2, 20), In(0, INT16)), version(5, since(2, 21), In(0, INT4)),
            version(6, since(2, 22), In(0, BF16)),
        ])
            .micro("DynamicUpdateSlice", MOVABLE, &[]));
    GATHER = tfl("tfl.gather")
        .takes(&[port("params", GATHERABLE | INT4).ranks(1, usize::MAX), port("indices", I16 | INDEX)])
        .gives(&[port("output", GATHERABLE | INT4)])
        .attrs(&[int("axis", 0), int("batch_dims", 1).or(Literal::Int(0))])
        .quant(QuantRule::Lookup { table: 0 })
        .axes(AxisRule::Gathers)
        .meaning(|op| is(Gather { axis: Some(op.int("axis")?), batch_dims: op.int("batch_dims")? }))
        .with(&builtin(36, since(1, 6)).options(23).demands(&[LikeResult(&[0]), Check(checks::strings_are_a_list)]).features(&[
            V2_INT8, version(3, since(1, 15), In(0, I1)), version(4, since(2, 4), In(0, INT16)), version(5, since(2, 5), Set("batch_dims")),
            version(6, since(2, 13), In(1, I16)), version(7, since(2, 15), In(0, INT4)), version(8, since(2, 22), In(0, F8)),
        ])
            .records(8, 0).persistent(memory::result_shape)
            .micro("Gather", F32 | INT8, &[Takes(1, I32)])
            .gpu(F32, &[MaxVersion(1), Takes(1, I32), Check(gpu::gather)]));
    GATHER_ND = tfl("tfl.gather_nd")
        .takes(&[port("params", GATHERABLE).ranks(1, usize::MAX), port("indices", I16 | INDEX).ranks(1, usize::MAX)])
        .gives(&[port("output", GATHERABLE)])
        .quant(QuantRule::SameScale)
        .meaning(|_| is(GatherNd))
        .with(&builtin(107, since(1, 14)).options(83).demands(KEEPS_TYPE).features(&[
            version(2, since(2, 3), In(0, STR)), version(3, since(2, 5), In(0, INT16)), version(4, since(2, 13), In(1, I16)), version(5, since(2, 16), In(0, I1)),
            version(6, since(2, 22), In(0, F8)),
        ])
            .persistent(memory::result_shape)
            .micro("GatherNd", F32 | INT8, &[Takes(1, I32), MaxAxes(5)]));
    /// Sums the updates into zeros.
    SCATTER_ND = tfl("tfl.scatter_nd")
        .takes(&[port("indices", I32), port("updates", SCATTERABLE), port("shape", I32).rank(1)])
        .gives(&[port("output", SCATTERABLE)])
        .meaning(|_| is(ScatterNd))
        .with(&builtin(122, since(2, 1)).options(97).demands(&[LikeResult(&[1])])
            .later(&[(since(2, 10), In(1, I1))]));
    SPARSE_TO_DENSE = tfl("tfl.sparse_to_dense")
        .takes(&[
            port("sparse_indices", INDEX).ranks(0, 2), port("output_shape", INDEX).rank(1),
            port("sparse_values", SPARSE).ranks(0, 1), port("default_value", SPARSE),
        ])
        .gives(&[port("dense", SPARSE)])
        .attrs(&[flag("validate_indices", 0).optional()])
        .quant(QuantRule::SameScale)
        .meaning(|_| is(SparseToDense))
        .with(&builtin(68, since(1, 9)).options(50).demands(&[LikeResult(&[2, 3])])
            .features(&[version(2, since(1, 14), In(2, I64)), version(3, since(1, 15), In(2, INT8 | UINT8))]));
    ONE_HOT = tfl("tfl.one_hot")
        .takes(&[port("indices", INDEX), port("depth", I32), port("on_value", HOT), port("off_value", HOT)])
        .gives(&[port("output", HOT)])
        .attrs(&[int("axis", 0).usually(Literal::Int(-1))])
        .meaning(|op| is(OneHot { axis: op.int("axis")? }))
        .with(&builtin(85, since(1, 11)).options(61).demands(&[LikeResult(&[2, 3])])
            .gpu(I32, &[Constants(&[1, 2, 3]), Gives(F32), Check(gpu::one_hot)]));
    MATRIX_DIAG = moves!("tfl.matrix_diag", F32 | I32 | I64 | I8 | U8, 1..=usize::MAX).quant(QuantRule::Float)
        .meaning(|_| is(MatrixDiag))
        .with(&builtin(113, since(1, 14)).options(88).demands(&[AllAlike]));
    MATRIX_SET_DIAG = moves!("tfl.matrix_set_diag", COMMON, 2..=usize::MAX, port("diagonal", COMMON))
        .meaning(|_| is(MatrixSetDiag))
        .with(&builtin(115, since(1, 14)).options(90).demands(&[AllAlike]));
    REVERSE_V2 = moves!("tfl.reverse_v2", COMMON | F16 | I1 | F8, 0..=8, port("axis", I32).rank(1))
        .axes(AxisRule::Along { data: 0, axes: 1 })
        .meaning(|_| is(Reverse))
        .with(&builtin(105, since(1, 14)).options(81).demands(&[LikeResult(&[0]), Check(checks::adjacent_axes)])
            .features(&[version(2, since(2, 2), In(0, I1)), version(3, since(2, 5), In(0, INT8)), version(4, since(2, 22), In(0, F8))])
            .micro("ReverseV2", !(F16 | F8), &[]).later(&[(since(2, 15), Holds(|op| limits::ints(op, 1).len() != 1))]));
    REVERSE_SEQUENCE = moves!("tfl.reverse_sequence", COMMON & !INT8, ANY_RANK, port("seq_lengths", INDEX).rank(1))
        .attrs(&[int("seq_dim", 0).at_least(0), int("batch_dim", 1).at_least(0)])
        .meaning(|op| is(ReverseSequence { sequence_axis: op.int("seq_dim")?, batch_axis: op.int("batch_dim")? }))
        .with(&builtin(112, since(1, 14)).options(87).demands(KEEPS_TYPE));
}

views! {
    SliceOp for [SLICE, STRIDED_SLICE] (input, begin) {}
    GatherOp for [GATHER] (params, indices) { axis: i64, batch_dims: i64 }
}

const HOT: Types = F32 | I1 | I8 | U8 | I32 | I64;
