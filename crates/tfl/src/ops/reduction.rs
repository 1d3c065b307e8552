//! Reductions over axes and over segments.

use super::prelude::*;

macro_rules! reduction {
    ($name:literal, $types:expr) => {
        tfl($name)
            .takes(&[port("input", $types), port("axes", I32)])
            .gives(&[port("output", $types)])
            .attrs(&[flag("keep_dims", 0)])
    };
}

const NUMBERS: Types = F32 | I32 | I64 | Q;
const EXTREMUM: &[Feature] = &[V2_INT8, version(3, since(2, 5), In(0, INT16))];
const SEARCHED: &[Port] = &[port("input", F32 | I32 | I1 | INT8 | UINT8), port("dim", INDEX)];
const POSITION: &[Feature] = &[V2_INT8, version(3, since(2, 9), In(0, I1))];
const INDEX_TYPE: &[(u16, Derived)] = &[(0, Derived::ResultType(0))];

const fn unsorted_segments(name: &'static str) -> OpDef {
    const OPERANDS: &[Port] =
        &[port("input", F32 | I32), port("segment_ids", I32), port("num_segments", I32)];
    tfl(name).takes(OPERANDS).gives(SEGMENTS)
}

const SEGMENTS: &[Port] = &[port("output", F32 | I32)];

rows! {
    SUM = reduction!("tfl.sum", NUMBERS).quant(QuantRule::Free)
        .axes(AxisRule::Reduces)
        .meaning(|op| reduce(op, ReduceFn::Sum))
        .integer(|op| integer::sum(op, false))
        .with(&builtin(74, since(1, 10)).options(27).demands(&[LikeResult(&[0])]).features(&[version(2, since(1, 15), In(0, INT8))])
            .records(1, 44).reading_twice()
            .micro("Sum", SIGNED, &[]).scratch(memory::reduction).ethos(Q | I32, FIXED_SECOND)
            .gpu(ON_GPU, FIXED_SECOND).later(&[(since(2, 14), In(0, Q)), (NEWEST, In(0, QI16))]));
    MEAN = reduction!("tfl.mean", NUMBERS).quant(QuantRule::Free)
        .axes(AxisRule::Reduces)
        .meaning(|op| reduce(op, ReduceFn::Mean))
        .integer(|op| integer::sum(op, true))
        .with(&builtin(40, since(1, 6)).options(27).demands(&[LikeResult(&[0])]).features(&[V2_INT8, version(3, since(2, 4), In(0, INT16))])
            .records(1, 44).reading_twice()
            .micro("Mean", SIGNED, &[]).scratch(memory::reduction).ethos(Q, &[Constants(&[1]), Check(ethos::mean)])
            .gpu(ON_GPU, &[Constants(&[1]), Check(gpu::mean)])
            .later(&[(since(2, 12), All(&[In(0, Q), RankAbove(0, 4)]))]));
    REDUCE_PROD = reduction!("tfl.reduce_prod", F32 | I32 | I64 | QI8 | QI16).quant(QuantRule::Free)
        .axes(AxisRule::Reduces)
        .meaning(|op| reduce(op, ReduceFn::Prod))
        .integer(integer::reduce_product)
        .with(&builtin(81, since(1, 11)).options(27).demands(&[LikeResult(&[0])]).features(&[version(2, since(2, 6), In(0, Q))])
            .gpu(ON_GPU, FIXED_SECOND));
    REDUCE_MAX = reduction!("tfl.reduce_max", COMMON).quant(QuantRule::SameScale)
        .axes(AxisRule::Reduces)
        .meaning(|op| reduce(op, ReduceFn::Max))
        .with(&builtin(82, since(1, 11)).options(27).demands(&[LikeResult(&[0])]).features(EXTREMUM)
            .records(1, 44).reading_twice()
            .micro("ReduceMax", F32 | INT8, &[]).scratch(memory::indices).ethos(Q, FIXED_SECOND)
            .gpu(ON_GPU, FIXED_SECOND));
    REDUCE_MIN = reduction!("tfl.reduce_min", COMMON).quant(QuantRule::SameScale)
        .axes(AxisRule::Reduces)
        .meaning(|op| reduce(op, ReduceFn::Min))
        .with(&builtin(89, since(1, 11)).options(27).demands(&[LikeResult(&[0])]).features(EXTREMUM)
            .records(1, 44).reading_twice()
            .micro("ReduceMin", F32 | INT8, &[]).scratch(memory::indices).ethos(Q, FIXED_SECOND)
            .gpu(ON_GPU, FIXED_SECOND));
    REDUCE_ANY = reduction!("tfl.reduce_any", I1)
        .axes(AxisRule::Reduces)
        .meaning(|op| reduce(op, ReduceFn::Max))
        .with(&builtin(91, since(1, 11)).options(27));
    REDUCE_ALL = reduction!("tfl.reduce_all", I1)
        .axes(AxisRule::Reduces)
        .meaning(|op| reduce(op, ReduceFn::Min))
        .with(&builtin(140, since(2, 6)).options(27)
            .records(1, 44).reading_twice()
            .micro("ReduceAll", I1, &[]).scratch(memory::indices));
    /// Gives int32, unless it is built with an int64 result.
    ARG_MAX = tfl("tfl.arg_max").takes(SEARCHED).gives(&[port("output", INDEX)]).quant(QuantRule::Free)
        .axes(AxisRule::Reduces)
        .meaning(|op| is(ArgReduce { largest: true, index_type: index_dtype(op, 0) }))
        .with(&builtin(56, since(1, 9)).options(40).derived(INDEX_TYPE).features(POSITION)
            .records(4, 0)
            .micro("ArgMax", F32 | INT8, &[Takes(1, I32), Gives(I32)])
            .ethos(INT8 | QU8, &[Constants(&[1]), Check(ethos::arg_max)]));
    ARG_MIN = tfl("tfl.arg_min").takes(SEARCHED).gives(&[port("output", INDEX)]).quant(QuantRule::Free)
        .axes(AxisRule::Reduces)
        .meaning(|op| is(ArgReduce { largest: false, index_type: index_dtype(op, 0) }))
        .with(&builtin(79, since(1, 9)).options(57).derived(INDEX_TYPE).features(POSITION)
            .records(4, 0)
            .micro("ArgMin", F32 | INT8, &[Takes(1, I32), Gives(I32)]));
    CUMSUM = tfl("tfl.cumsum")
        .takes(&[port("input", F32 | I32 | I64), port("axis", I32).rank(0)])
        .gives(&[port("output", F32 | I32 | I64)])
        .attrs(&[flag("exclusive", 0).optional(), flag("reverse", 1).optional()])
        .axes(AxisRule::Along { data: 0, axes: 1 })
        .meaning(|op| is(Cumulative { function: ReduceFn::Sum, exclusive: op.bool("exclusive")?, reverse: op.bool("reverse")? }))
        .with(&builtin(128, since(2, 4)).options(102).demands(&[LikeResult(&[0])])
            .records(2, 0)
            .micro("CumSum", F32, &[]).gpu(F32, &[Constants(&[1]), Check(gpu::cumsum)]));
    SEGMENT_SUM = tfl("tfl.segment_sum").takes(&[port("input", F32 | I32), port("segment_ids", I32)]).gives(SEGMENTS)
        .meaning(|_| is(Segments(ReduceFn::Sum)))
        .with(&builtin(125, since(2, 2)).options(100).demands(&[LikeResult(&[0])]));
    UNSORTED_SEGMENT_SUM = unsorted_segments("tfl.unsorted_segment_sum")
        .meaning(|_| is(Segments(ReduceFn::Sum)))
        .with(&builtin(155, since(2, 10)).options(121).demands(&[LikeResult(&[0])]));
    UNSORTED_SEGMENT_PROD = unsorted_segments("tfl.unsorted_segment_prod")
        .meaning(|_| is(Segments(ReduceFn::Prod)))
        .with(&builtin(153, since(2, 10)).options(118).demands(&[LikeResult(&[0])]));
    UNSORTED_SEGMENT_MAX = unsorted_segments("tfl.unsorted_segment_max")
        .meaning(|_| is(Segments(ReduceFn::Max)))
        .with(&builtin(154, since(2, 10)).options(119).demands(&[LikeResult(&[0])]));
    UNSORTED_SEGMENT_MIN = unsorted_segments("tfl.unsorted_segment_min")
        .meaning(|_| is(Segments(ReduceFn::Min)))
        .with(&builtin(157, since(2, 11)).options(120).demands(&[LikeResult(&[0])]));
    REDUCE_WINDOW = tfl("tfl.reduce_window")
        .takes(&[
            port("input", ANY), port("init_value", ANY), port("window_shape", I64), port("window_strides", I64),
            port("window_dilations", I64),
        ])
        .gives(&[port("output", ANY)])
        .attrs(&[int("reduce_function", 0).within(1, 6)])
        .with(&builtin(205, since(2, 15)).options_2(20).demands(&[LikeResult(&[0, 1])]));
}

views! {
    ReduceOp for [SUM, MEAN, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN, REDUCE_ANY, REDUCE_ALL] (input, axes) { keep_dims: bool }
    CumsumOp for [CUMSUM] (input, axis) { exclusive: bool, reverse: bool }
}

fn reduce(op: OpRef, function: ReduceFn) -> Meant {
    is(Reduce { function, axes: None, keep_dims: op.bool("keep_dims")? })
}
