//! Constants, shapes, and ops that only move elements.

use super::matrices::{BandPart, MainDiagonal};
use super::prelude::*;

pub(super) const MASKS: &[AttrSpec] = &[
    int("begin_mask", 0),
    int("end_mask", 0),
    int("ellipsis_mask", 0),
    int("new_axis_mask", 0),
    int("shrink_axis_mask", 0),
];
const BLOCKS: &[AttrSpec] = &[attr("block_size", AttrKind::I64).at_least(2), text("data_format", "NHWC")];
const BAD_INDICES: &[AttrSpec] = &[unread("bad_indices_policy")];

macro_rules! scatter {
    ($name:ident, $combine:ident) => {
        tf!($name(tensor, indices, updates) -> output: T).attrs(BAD_INDICES).meaning(|_| is(TensorScatter::$combine))
    };
}

rows! {
    CONST = tf!(Const() -> output: dtype).attrs(&[attr("value", AttrKind::Any)]).traits(CONSTANT).names_result(|_| "cst".into());
    /// One that is left in a graph was not fed.
    PLACEHOLDER = tf!(Placeholder() -> output: dtype).effect(Effect::Reads);
    PLACEHOLDER_WITH_DEFAULT = tf!(PlaceholderWithDefault(input) -> output: dtype).meaning(|_| is(Identity));
    IDENTITY = tf!(Identity(input) -> output: T).meaning(|_| is(Identity));
    IDENTITY_N = tf!(IdentityN(input[]) -> output[]: T).meaning(|_| is(Identity));
    SNAPSHOT = tf!(Snapshot(input) -> output: T).meaning(|_| is(Identity));
    STOP_GRADIENT = tf!(StopGradient(input) -> output: T).meaning(|_| is(Identity));
    PREVENT_GRADIENT = tf!(PreventGradient(input) -> output: T).attrs(&[unread("message")]).meaning(|_| is(Identity));
    CHECK_NUMERICS = tf!(CheckNumerics(tensor) -> output: T).attrs(&[unread("message")]).meaning(|_| is(Identity));
    ENSURE_SHAPE = tf!(EnsureShape(input) -> output: T).attrs(&[attr("shape", AttrKind::Any)])
        .meaning(|op| is(EnsureShape(op.attr("shape").and_then(super::shape_in))));
    XLA_SHARDING = tf!(XlaSharding(input) -> output: T).attrs(&[unread("sharding"), unread("_XlaSharding")]).meaning(|_| is(Identity));

    SHAPE = tf!(Shape(input) -> output: out_type | int32).meaning(|op| is(ShapeOf(index_dtype(op, 0)))).twin("tfl.shape");
    SHAPE_N = tf!(ShapeN(input[]) -> output[N]: out_type | int32).meaning(|op| is(ShapeOf(index_dtype(op, 0))));
    SIZE = tf!(Size(input) -> output: out_type | int32).meaning(|op| is(SizeOf(index_dtype(op, 0))));
    RANK = tf!(Rank(input) -> output: int32).meaning(|_| is(RankOf)).twin("tfl.rank");
    BROADCAST_ARGS = tf!(BroadcastArgs(s0, s1) -> r0: T | int32).meaning(|_| is(BroadcastArgs)).twin("tfl.broadcast_args");
    INVERT_PERMUTATION = tf!(InvertPermutation(x) -> y: T | int32).meaning(|_| is(InvertPermutation));

    RESHAPE = tf!(Reshape(tensor, shape) -> output: T).meaning(|_| is(Reshape)).twin("tfl.reshape");
    EXPAND_DIMS = tf!(ExpandDims(input, dim) -> output: T).meaning(|_| is(ExpandDims)).twin("tfl.expand_dims");
    SQUEEZE = tf!(Squeeze(input) -> output: T).attrs(&[ints("squeeze_dims", &[])])
        .meaning(|op| is(Squeeze { axes: op.ints("squeeze_dims")? })).twin("tfl.squeeze");
    BITCAST = tf!(Bitcast(input) -> output: type).meaning(|op| is(Bitcast(result_dtype(op, 0)?))).twin("tfl.bitcast");
    TRANSPOSE = tf!(Transpose(x, perm) -> y: T).meaning(|_| is(Transpose)).twin("tfl.transpose");
    REVERSE_V2 = tf!(ReverseV2(tensor, axis) -> output: T).meaning(|_| is(Reverse)).twin("tfl.reverse_v2");
    REVERSE_SEQUENCE = tf!(ReverseSequence(input, seq_lengths) -> output: T)
        .attrs(&[attr("seq_dim", AttrKind::I64), int("batch_dim", 0)])
        .meaning(|op| is(ReverseSequence { sequence_axis: op.int("seq_dim")?, batch_axis: op.int("batch_dim")? }))
        .twin("tfl.reverse_sequence");
    ROLL = tf!(Roll(input, shift, axis) -> output: T).meaning(|_| is(Roll));
    BROADCAST_TO = tf!(BroadcastTo(input, shape) -> output: T).traits(BROADCAST).meaning(|_| is(BroadcastTo))
        .twin("tfl.broadcast_to");
    TILE = tf!(Tile(input, multiples) -> output: T).meaning(|_| is(Tile)).twin("tfl.tile");
    SPACE_TO_DEPTH = tf!(SpaceToDepth(input) -> output: T).attrs(BLOCKS)
        .meaning(|op| is(SpaceToDepth { block: op.size("block_size")?, channels_first: super::is_channels_first(op)? }));
    DEPTH_TO_SPACE = tf!(DepthToSpace(input) -> output: T).attrs(BLOCKS)
        .meaning(|op| is(DepthToSpace { block: op.size("block_size")?, channels_first: super::is_channels_first(op)? }));
    SPACE_TO_BATCH_ND = tf!(SpaceToBatchND(input, block_shape, paddings) -> output: T).meaning(|_| is(SpaceToBatch))
        .twin("tfl.space_to_batch_nd");
    BATCH_TO_SPACE_ND = tf!(BatchToSpaceND(input, block_shape, crops) -> output: T).meaning(|_| is(BatchToSpace))
        .twin("tfl.batch_to_space_nd");

    SLICE = tf!(Slice(input, begin, size) -> output: T).meaning(|_| is(Slice)).twin("tfl.slice");
    STRIDED_SLICE = tf!(StridedSlice(input, begin, end, strides) -> output: T).attrs(MASKS).meaning(|op| is(StridedSlice::of(op)?));
    TENSOR_STRIDED_SLICE_UPDATE = tf!(TensorStridedSliceUpdate(input, begin, end, strides, value) -> output: T).attrs(MASKS)
        .flow(like::<0>);
    XLA_DYNAMIC_UPDATE_SLICE = tf!(XlaDynamicUpdateSlice(input, update, indices) -> output: T).meaning(|_| is(DynamicUpdateSlice))
        .twin("tfl.dynamic_update_slice");
    CONCAT_V2 = tf!(ConcatV2(values[], axis) -> output: T).meaning(|_| is(Concat { axis: None }));
    PACK = tf!(Pack(values[]) -> output: T).attrs(&[int("axis", 0)]).meaning(|op| is(Pack { axis: op.int("axis")? }))
        .twin("tfl.pack");
    UNPACK = tf!(Unpack(value) -> output[num]: T).attrs(&[int("axis", 0)])
        .meaning(|op| is(Unpack { axis: op.int("axis")?, count: op.results().len() })).twin("tfl.unpack");
    SPLIT = tf!(Split(split_dim, value) -> output[num_split]: T).meaning(|op| is(Split { count: op.results().len() }))
        .twin("tfl.split");
    SPLIT_V = tf!(SplitV(value, size_splits, split_dim) -> output[num_split]: T).meaning(|op| is(SplitV { count: op.results().len() }))
        .twin("tfl.split_v");
    PAD = tf!(Pad(input, paddings) -> output: T).meaning(|_| is(Pad)).twin("tfl.pad");
    PAD_V2 = tf!(PadV2(input, paddings, constant_values) -> output: T).meaning(|_| is(Pad)).twin("tfl.padv2");
    MIRROR_PAD = tf!(MirrorPad(input, paddings) -> output: T).attrs(&[attr("mode", AttrKind::Enum(&["REFLECT", "SYMMETRIC"]))])
        .meaning(|op| is(MirrorPad { repeats_border: op.str("mode")? == "SYMMETRIC" })).twin("tfl.mirror_pad");

    GATHER = tf!(Gather(params, indices) -> output: Tparams).attrs(&[unread("validate_indices")])
        .meaning(|_| is(Gather { axis: Some(0), batch_dims: 0 }));
    GATHER_V2 = tf!(GatherV2(params, indices, axis) -> output: Tparams).attrs(&[int("batch_dims", 0)])
        .meaning(|op| is(Gather { axis: None, batch_dims: op.int("batch_dims")? }));
    GATHER_ND = tf!(GatherNd(params, indices) -> output: Tparams).attrs(BAD_INDICES).meaning(|_| is(GatherNd))
        .twin("tfl.gather_nd");
    SCATTER_ND = tf!(ScatterNd(indices, updates, shape) -> output: T).attrs(BAD_INDICES).meaning(|_| is(ScatterNd))
        .twin("tfl.scatter_nd");
    TENSOR_SCATTER_UPDATE = scatter!(TensorScatterUpdate, Update);
    TENSOR_SCATTER_ADD = scatter!(TensorScatterAdd, Add);
    TENSOR_SCATTER_SUB = scatter!(TensorScatterSub, Sub);
    TENSOR_SCATTER_MIN = scatter!(TensorScatterMin, Min);
    TENSOR_SCATTER_MAX = scatter!(TensorScatterMax, Max);
    SPARSE_TO_DENSE = tf!(SparseToDense(sparse_indices, output_shape, sparse_values, default_value) -> dense: T)
        .attrs(&[flag("validate_indices", true)])
        .meaning(|_| is(SparseToDense)).twin("tfl.sparse_to_dense");
    WHERE = tf!(Where(input) -> index: int64).meaning(|_| is(Where)).twin("tfl.where");

    FILL = tf!(Fill(dims, value) -> output: T).meaning(|_| is(Fill)).twin("tfl.fill");
    ZEROS_LIKE = tf!(ZerosLike(x) -> y: T).meaning(|_| is(FilledLike(0.0))).twin("tfl.zeros_like");
    ONES_LIKE = tf!(OnesLike(x) -> y: T).meaning(|_| is(FilledLike(1.0)));
    RANGE = tf!(Range(start, limit, delta) -> output: Tidx | int32).meaning(|_| is(Range)).twin("tfl.range");
    ONE_HOT = tf!(OneHot(indices, depth, on_value, off_value) -> output: T).attrs(&[int("axis", -1)])
        .meaning(|op| is(OneHot { axis: op.int("axis")? })).twin("tfl.one_hot");

    MATRIX_BAND_PART = tf!(MatrixBandPart(input, num_lower, num_upper) -> band: T).meaning(|_| is(BandPart));
    MATRIX_DIAG = tf!(MatrixDiag(diagonal) -> output: T).meaning(|_| is(MatrixDiag)).twin("tfl.matrix_diag");
    MATRIX_DIAG_V2 = tf!(MatrixDiagV2(diagonal, k, num_rows, num_cols, padding_value) -> output: T)
        .meaning(|_| is(MainDiagonal::Make));
    MATRIX_DIAG_V3 = tf!(MatrixDiagV3(diagonal, k, num_rows, num_cols, padding_value) -> output: T).attrs(&[unread("align")])
        .meaning(|_| is(MainDiagonal::Make));
    MATRIX_SET_DIAG = tf!(MatrixSetDiag(input, diagonal) -> output: T).meaning(|_| is(MatrixSetDiag))
        .twin("tfl.matrix_set_diag");
    MATRIX_SET_DIAG_V3 = tf!(MatrixSetDiagV3(input, diagonal, k) -> output: T).attrs(&[unread("align")])
        .meaning(|_| is(MainDiagonal::Set));
    MATRIX_DIAG_PART_V3 = tf!(MatrixDiagPartV3(input, k, padding_value) -> diagonal: T).attrs(&[unread("align")])
        .meaning(|_| is(MainDiagonal::Take));
}
