//! The rows. They follow the kernels of tflite-micro, the constraints that Vela 5.2 reports for the Ethos-U55,
//! the GPU delegate's parsers, and trials of each release of TensorFlow Lite from 2.7 to 2.18.

use litesmith_ir::def::types::*;
use litesmith_tensor::Granularity;
use litesmith_tfl::builtin::When::{self, *};
use litesmith_tfl::ops::*;
use litesmith_tfl::passes::support::has_many_scales;

use super::Limit::{self, *};
use super::{NEWEST, Row, ethos, gpu, ints, micro, row};

pub(super) static ALL: &[&[Row]] = &[LAYERS, ACTIVATIONS, ARITHMETIC, LOGIC, REDUCTIONS, MOVEMENTS, CONTROL];

const INT8: Types = I8 | QI8;
const INT16: Types = I16 | QI16;
/// What most of the microcontrollers' kernels compute with, and what most move.
const SIGNED: Types = F32 | QI8 | QI16;
const MOVABLE: Types = F32 | INT8 | INT16 | I32;
/// What the NPU computes with.
const Q: Types = QI8 | QU8 | QI16;
/// What the GPU takes. It computes in float between the roundings of a quantized model.
const REAL: Types = F32 | F16 | QI8 | QU8;

const ACTIVATED: When = Set("fused_activation_function");
const BLOCKWISE: When = Holds(|op| {
    op.operand_type(1).quantization().is_some_and(|grid| matches!(grid.granularity, Granularity::Blocks(_)))
});
const BROADCASTS_5D: When = All(&[
    Any(&[RankAbove(0, 4), RankAbove(1, 4)]),
    Holds(|op| op.operand_type(0).shape() != op.operand_type(1).shape()),
]);
const NIBBLES_WITH_BYTES: Limit =
    Never(All(&[In(0, !QI8), In(1, QI4)]), "weights of 4 bits need an int8 input");
const FIXED_SECOND: &[Limit] = &[Constant(&[1])];
const PLAIN_INTEGERS: &[Limit] =
    &[Never(All(&[In(0, I32), ACTIVATED]), "it has an activation on plain integers")];
const GPU_BINARY: &[Limit] = &[Version(2), Check(gpu::equal_ranks)];
const GPU_COMPARISON: &[Limit] = &[Check(gpu::comparison)];

#[rustfmt::skip]
static LAYERS: &[Row] = &[
    row(&CONV_2D).micro("Conv2D", SIGNED, &[NIBBLES_WITH_BYTES])
        .ethos(Q, &[Constant(&[1, 2]), Check(ethos::plain_long_strides), Check(ethos::light_weights)])
        .gpu(REAL, &[Version(6), Check(gpu::runtime_input)])
        .later(&[((2, 12), In(1, QI4)), (NEWEST, All(&[In(0, !QI8), In(1, QI4)]))]),
    row(&DEPTHWISE_CONV_2D).micro("DepthwiseConv2D", SIGNED, &[])
        .ethos(Q, &[Constant(&[1, 2]), Check(ethos::short_strides)])
        .gpu(REAL, &[Version(6), Check(gpu::depthwise)])
        .later(&[((2, 13), In(1, QI4))]),
    row(&TRANSPOSE_CONV).data(2).micro("TransposeConv", SIGNED, &[])
        .ethos(Q, &[Constant(&[0, 1, 3]), Check(ethos::transposed_convolution), Check(ethos::light_weights)])
        .gpu(REAL, &[Version(3), Constant(&[0])])
        .later(&[((2, 17), All(&[In(2, F32), In(1, QI8)]))]),
    row(&CONV_3D_TRANSPOSE).later(&[((2, 9), In(3, F32))]),
    row(&FULLY_CONNECTED)
        .micro("FullyConnected", SIGNED, &[
            Takes(1, F32 | QI8 | QI4), NIBBLES_WITH_BYTES, Never(Set("weights_format"), "its weights are shuffled"),
            Never(All(&[In(1, QI4), Any(&[PerAxis(1), BLOCKWISE])]), "weights of 4 bits need one scale"),
        ])
        .ethos(Q, &[Constant(&[2]), Takes(1, F32 | QI8 | QU8), Check(ethos::dense)])
        .gpu(REAL, &[Version(9), Check(gpu::dense)])
        .later(&[
            ((2, 10), PerAxis(1)), ((2, 13), In(1, QI4)), ((2, 14), All(&[In(0, F32), In(1, QI4)])),
            (NEWEST, Any(&[In(1, QI16), BLOCKWISE, All(&[In(1, QI4), PerAxis(1)])])),
            (NEWEST, All(&[In(0, QI16), PerAxis(1), RankAbove(0, 2), Set("keep_num_dims")])),
        ]),
    row(&BATCH_MATMUL)
        .micro("BatchMatMul", SIGNED, &[Never(All(&[In(0, QI16), In(1, QI8)]), "its operands differ in width")])
        .ethos(QI8, &[Check(ethos::small_product)])
        .gpu(REAL, &[Check(gpu::batch_matmul)])
        .later(&[
            ((2, 10), Any(&[RankAbove(0, 4), RankAbove(1, 4), All(&[In(0, F32), In(1, QI8)])])),
            (NEWEST, All(&[In(0, QI16), In(1, QI8)])),
        ]),
    row(&EMBEDDING_LOOKUP).data(1)
        .micro("EmbeddingLookup", F32 | QI8, &[Never(PerAxis(1), "its kernel knows one scale for all rows")])
        .later(&[(NEWEST, BLOCKWISE)]),
    row(&AVERAGE_POOL_2D).micro("AveragePool2D", SIGNED, &[]).ethos(Q, &[Check(ethos::average_pool)]).gpu(REAL, &[]),
    row(&MAX_POOL_2D).micro("MaxPool2D", SIGNED, &[]).ethos(Q, &[Check(ethos::pool)]).gpu(REAL, &[]),
    row(&L2_POOL_2D).micro("L2Pool2D", F32, &[]),
    row(&UNIDIRECTIONAL_SEQUENCE_LSTM).micro("UnidirectionalSequenceLSTM", SIGNED, &[Check(micro::plain_lstm)])
        .ethos(QI8 | QI16, &[Check(micro::plain_lstm)]),
    row(&LSTM).gpu(REAL, &[Version(4)]),
    row(&SVDF).micro("Svdf", F32 | QI8, &[]),
];

#[rustfmt::skip]
static ACTIVATIONS: &[Row] = &[
    row(&RELU).micro("Relu", SIGNED, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&RELU6).micro("Relu6", SIGNED, &[Check(micro::keeps_scale)]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&RELU_N1_TO_1).ethos(Q, &[]).gpu(REAL, &[]),
    row(&RELU_0_TO_1).ethos(Q, &[]).gpu(REAL, &[]),
    row(&LEAKY_RELU).micro("LeakyRelu", SIGNED, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&PRELU).micro("Prelu", F32 | QI8, &[]).ethos(Q, &[]).gpu(REAL, &[Check(gpu::prelu)]),
    row(&ELU).micro("Elu", F32 | QI8, &[]).ethos(QI8, &[]).gpu(REAL, &[]),
    row(&GELU).ethos(QI8 | QU8, &[]).gpu(REAL, &[Version(2)]).later(&[(NEWEST, In(0, QI16))]),
    row(&HARD_SWISH).micro("HardSwish", F32 | QI8, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&LOGISTIC).micro("Logistic", SIGNED, &[Check(micro::fine_steps)]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&TANH).micro("Tanh", SIGNED, &[Check(micro::fine_steps)]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&SOFTMAX).micro("Softmax", SIGNED, &[Check(micro::coarse_logits), Check(micro::few_classes)]).ethos(Q, &[Check(ethos::softmax)])
        .gpu(REAL, &[Version(2), Never(Set("beta"), "its `beta` is not 1")])
        .later(&[(NEWEST, All(&[In(0, QI16), RankAbove(0, 4)]))]),
    row(&LOG_SOFTMAX).micro("LogSoftmax", F32 | QI8, &[Check(micro::coarse_logits), Check(micro::few_classes)]),
    row(&L2_NORMALIZATION).micro("L2Normalization", F32 | QI8, &[]),
];

#[rustfmt::skip]
static ARITHMETIC: &[Row] = &[
    row(&ADD).micro("Add", SIGNED | I32, PLAIN_INTEGERS).ethos(Q | I32, PLAIN_INTEGERS).gpu(REAL, GPU_BINARY)
        .later(&[((2, 13), BROADCASTS_5D)]),
    row(&SUB).micro("Sub", SIGNED | I32, &[]).ethos(Q | I32, PLAIN_INTEGERS)
        .gpu(REAL, GPU_BINARY)
        .later(&[((2, 15), All(&[BROADCASTS_5D, Any(&[RankAbove(0, 5), RankAbove(1, 5)])]))]),
    row(&MUL).micro("Mul", SIGNED | I32, &[]).ethos(Q | I32, PLAIN_INTEGERS)
        .gpu(REAL, &[Version(3), Check(gpu::equal_ranks)])
        .later(&[((2, 15), BROADCASTS_5D)]),
    row(&DIV).micro("Div", F32 | QI8 | I32, &[]).gpu(REAL, GPU_BINARY).later(&[(NEWEST, In(0, QI8 | QI16))]),
    row(&FLOOR_DIV).micro("FloorDiv", F32, &[]).gpu(F32, GPU_BINARY),
    row(&FLOOR_MOD).micro("FloorMod", F32, &[]).gpu(F32, GPU_BINARY),
    row(&POW).gpu(F32, GPU_BINARY),
    row(&MAXIMUM).micro("Maximum", MOVABLE | I64, &[]).ethos(Q, &[]).gpu(REAL, GPU_BINARY),
    row(&MINIMUM).micro("Minimum", MOVABLE | I64, &[]).ethos(Q, &[]).gpu(REAL, GPU_BINARY),
    row(&SQUARED_DIFFERENCE).micro("SquaredDifference", SIGNED | I32, &[]).ethos(Q, &[]).gpu(REAL, GPU_BINARY),
    row(&ADD_N).micro("AddN", F32, &[]).gpu(F32, &[Never(In(2, ANY), "it adds more than two tensors")]),
    row(&ABS).micro("Abs", SIGNED | I16, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&NEG).micro("Neg", F32, &[]).ethos(I32, &[]).gpu(REAL, &[]).later(&[(NEWEST, In(0, I8 | I16))]),
    row(&SIGN).gpu(F32, &[]),
    row(&CEIL).micro("Ceil", F32, &[]),
    row(&FLOOR).micro("Floor", F32, &[]).gpu(REAL, &[]),
    row(&ROUND).micro("Round", F32, &[]),
    row(&EXP).micro("Exp", F32, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&LOG).micro("Log", F32, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&SQRT).micro("Sqrt", F32, &[]).gpu(REAL, &[]),
    row(&RSQRT).micro("Rsqrt", SIGNED, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&SQUARE).micro("Square", F32, &[]).gpu(F32, &[]),
    row(&SIN).micro("Sin", F32, &[]).gpu(REAL, &[]),
    row(&COS).micro("Cos", F32, &[]).gpu(REAL, &[]),
    row(&CAST).micro("Cast", CASTABLE, &[Gives(CASTABLE)])
        .gpu(F32 | I32 | I1, &[
            Gives(F32 | I32 | I1), Never(All(&[In(0, !F32), Out(0, !F32)]), "it casts between integers and booleans"),
            Check(gpu::cast),
        ])
        .later(&[((2, 13), Any(&[In(0, F16), Out(0, F16)]))]),
    row(&QUANTIZE)
        .micro("Quantize", SIGNED | QU8 | QI32, &[
            Gives(Q | QI32), Never(Holds(|op| op.result_type(0).is_ok_and(has_many_scales)), "it gives several scales"),
            Never(Any(&[All(&[In(0, QU8), Out(0, !QI8)]), All(&[In(0, !QI8), Out(0, QU8)])]), "uint8 converts only to and from int8"),
        ])
        .later(&[(NEWEST, All(&[In(0, QI8 | QU8), Out(0, QI16)]))])
        .ethos(Q, &[Gives(Q)]).gpu(REAL, &[Version(2), Gives(REAL)]),
    row(&DEQUANTIZE).micro("Dequantize", Q, &[Never(Holds(|op| has_many_scales(op.operand_type(0))), "its kernel knows one scale")])
        .gpu(REAL, &[Version(3)]),
    row(&DENSIFY).gpu(REAL, &[]),
];

const CASTABLE: Types = F32 | I1 | I8 | I16 | I32 | U32;
const COMPARABLE: Types = F32 | QI8 | I32 | I64;

#[rustfmt::skip]
static LOGIC: &[Row] = &[
    row(&EQUAL).micro("Equal", COMPARABLE | I1, &[]).gpu(REAL, GPU_COMPARISON),
    row(&NOT_EQUAL).micro("NotEqual", COMPARABLE | I1, &[]).gpu(REAL, GPU_COMPARISON),
    row(&LESS).micro("Less", COMPARABLE, &[]).gpu(REAL, GPU_COMPARISON),
    row(&LESS_EQUAL).micro("LessEqual", COMPARABLE, &[]).gpu(REAL, GPU_COMPARISON).later(&[(NEWEST, In(0, INT16))]),
    row(&GREATER).micro("Greater", COMPARABLE, &[]).gpu(REAL, GPU_COMPARISON).later(&[(NEWEST, In(0, INT16))]),
    row(&GREATER_EQUAL).micro("GreaterEqual", COMPARABLE, &[]).gpu(REAL, GPU_COMPARISON),
    row(&LOGICAL_AND).micro("LogicalAnd", I1, &[]).gpu(I1, GPU_BINARY),
    row(&LOGICAL_OR).micro("LogicalOr", I1, &[]),
    row(&LOGICAL_NOT).micro("LogicalNot", I1, &[]),
    row(&SELECT).data(1).gpu(F32, &[Version(1), Check(gpu::select)]).later(&[((2, 14), In(1, U32))]),
    row(&SELECT_V2).data(1).micro("SelectV2", F32 | INT8 | INT16, &[]).gpu(F32, &[Check(gpu::select)])
        .later(&[((2, 10), Any(&[RankAbove(0, 4), RankAbove(1, 4), RankAbove(2, 4)])), ((2, 14), In(1, U32))]),
];

#[rustfmt::skip]
static REDUCTIONS: &[Row] = &[
    row(&SUM).micro("Sum", SIGNED, &[]).ethos(Q | I32, FIXED_SECOND).gpu(REAL, FIXED_SECOND)
        .later(&[((2, 14), In(0, Q)), (NEWEST, In(0, QI16))]),
    row(&MEAN).micro("Mean", SIGNED, &[]).ethos(Q, &[Constant(&[1]), Check(ethos::mean)])
        .gpu(REAL, &[Constant(&[1]), Check(gpu::mean)])
        .later(&[((2, 12), All(&[In(0, Q), RankAbove(0, 4)]))]),
    row(&REDUCE_MAX).micro("ReduceMax", F32 | INT8, &[]).ethos(Q, FIXED_SECOND).gpu(REAL, FIXED_SECOND),
    row(&REDUCE_MIN).micro("ReduceMin", F32 | INT8, &[]).ethos(Q, FIXED_SECOND).gpu(REAL, FIXED_SECOND),
    row(&REDUCE_PROD).gpu(REAL, FIXED_SECOND),
    row(&REDUCE_ALL).micro("ReduceAll", I1, &[]),
    row(&ARG_MAX).micro("ArgMax", F32 | INT8, &[Takes(1, I32), Gives(I32)])
        .ethos(INT8 | QU8, &[Constant(&[1]), Check(ethos::arg_max)]),
    row(&ARG_MIN).micro("ArgMin", F32 | INT8, &[Takes(1, I32), Gives(I32)]),
    row(&CUMSUM).micro("CumSum", F32, &[]).gpu(F32, &[Constant(&[1]), Check(gpu::cumsum)]),
];

#[rustfmt::skip]
static MOVEMENTS: &[Row] = &[
    row(&SHAPE).micro("Shape", ANY, &[Gives(I32)]),
    row(&RESHAPE).micro("Reshape", !STR, &[]).ethos(Q | I32, FIXED_SECOND).gpu(REAL, FIXED_SECOND),
    row(&SQUEEZE).micro("Squeeze", !STR, &[]).ethos(Q | I32, &[]),
    row(&EXPAND_DIMS).micro("ExpandDims", F32 | INT8 | INT16, &[Constant(&[1]), Takes(1, I32)]).ethos(Q | I8 | I32, &[]),
    row(&TRANSPOSE).micro("Transpose", F32 | INT8 | INT16, &[Constant(&[1]), MostAxes(5)])
        .ethos(Q | I8, &[Constant(&[1]), Check(ethos::transpose)]).gpu(REAL, FIXED_SECOND)
        .later(&[(NEWEST, In(0, U32))]),
    row(&BROADCAST_TO).micro("BroadcastTo", ANY, &[Constant(&[1]), MostAxes(5)]),
    row(&BROADCAST_ARGS).micro("BroadcastArgs", INDEX, &[]),
    row(&TILE).ethos(Q, FIXED_SECOND).gpu(REAL, &[Constant(&[1]), Check(gpu::runtime_input)])
        .later(&[(NEWEST, In(0, INT16 | U32))]),
    row(&FILL).data(1).micro("Fill", F32 | INT8 | I32, &[Constant(&[0])]),
    row(&ZEROS_LIKE).micro("ZerosLike", F32 | INDEX, &[]),
    row(&CONCATENATION).micro("Concatenation", MOVABLE | I64 | I1, &[Check(micro::few_parts)]).ethos(Q, &[])
        .gpu(REAL, &[Version(2)]),
    row(&PACK).micro("Pack", MOVABLE | I64, &[]).ethos(Q, &[]).gpu(REAL, &[]).later(&[((2, 14), In(0, U32))]),
    row(&UNPACK).micro("Unpack", MOVABLE, &[]).ethos(Q, &[]).gpu(REAL, &[]),
    row(&SPLIT).data(1).micro("Split", MOVABLE, &[Constant(&[0])]).ethos(Q, &[Constant(&[0])]).gpu(REAL, &[Constant(&[0])])
        .later(&[((2, 16), In(1, I64))]),
    row(&SPLIT_V).micro("SplitV", MOVABLE, &[Constant(&[2])]).ethos(Q, &[Constant(&[1, 2])]).gpu(REAL, &[Constant(&[1, 2])]),
    row(&SLICE).micro("Slice", MOVABLE | I1, &[]).ethos(Q, &[Constant(&[1, 2])])
        .gpu(REAL, &[Version(2), Constant(&[1, 2]), Takes(1, I32), Check(gpu::slice)]),
    row(&STRIDED_SLICE)
        .micro("StridedSlice", MOVABLE | I1, &[
            Constant(&[1, 2, 3]), MostAxes(4), Check(micro::bounds_for_each_axis),
            Never(Any(&[Set("ellipsis_mask"), Set("new_axis_mask"), Set("offset")]), "it has an ellipsis, a new axis or an offset"),
        ])
        .ethos(Q, &[Constant(&[1, 2, 3]), Check(ethos::strided_slice)])
        .gpu(REAL, &[Version(4), Constant(&[1, 2, 3]), Check(gpu::strided_slice)]),
    row(&DYNAMIC_UPDATE_SLICE).micro("DynamicUpdateSlice", MOVABLE, &[]),
    row(&GATHER).micro("Gather", F32 | INT8, &[Takes(1, I32)]).gpu(F32, &[Version(1), Takes(1, I32), Check(gpu::gather)]),
    row(&GATHER_ND).micro("GatherNd", F32 | INT8, &[Takes(1, I32), MostAxes(5)]),
    row(&SCATTER_ND).later(&[((2, 10), In(1, I1))]),
    row(&ONE_HOT).gpu(I32, &[Constant(&[1, 2, 3]), Gives(F32), Check(gpu::one_hot)]),
    row(&REVERSE_V2).micro("ReverseV2", !(F16 | F8), &[]).later(&[((2, 15), Holds(|op| ints(op, 1).len() != 1))]),
    row(&PAD).micro("Pad", MOVABLE, &[Constant(&[1]), Takes(1, I32)]).ethos(Q | I8, FIXED_SECOND)
        .gpu(REAL, &[Constant(&[1]), Takes(1, I32), Check(gpu::four_axes)]),
    row(&PADV2).micro("PadV2", MOVABLE, &[Constant(&[1]), Takes(1, I32)]).ethos(Q | I8, &[Constant(&[1, 2])])
        .gpu(F32, &[Constant(&[1, 2]), Takes(1, I32), Check(gpu::four_axes)]),
    row(&MIRROR_PAD).micro("MirrorPad", F32 | INT8, &[MostAxes(5)]).ethos(Q | I8 | I32, FIXED_SECOND)
        .gpu(REAL, &[Constant(&[1]), Takes(1, I32), Check(gpu::mirror_pad)]),
    row(&RESIZE_BILINEAR).micro("ResizeBilinear", F32 | QI8, FIXED_SECOND)
        .ethos(Q, &[Constant(&[1]), Check(ethos::resize_bilinear)]).gpu(REAL, FIXED_SECOND),
    row(&RESIZE_NEAREST_NEIGHBOR).micro("ResizeNearestNeighbor", F32 | INT8 | INT16, FIXED_SECOND)
        .ethos(Q, &[Constant(&[1]), Check(ethos::resize_nearest)]).gpu(REAL, FIXED_SECOND),
    row(&SPACE_TO_DEPTH).micro("SpaceToDepth", F32 | INT8, &[]).gpu(REAL, &[]),
    row(&DEPTH_TO_SPACE).micro("DepthToSpace", F32 | INT8, &[]).gpu(REAL, &[]),
    row(&SPACE_TO_BATCH_ND).micro("SpaceToBatchNd", F32 | INT8, &[Constant(&[1, 2]), Check(micro::no_padding)])
        .later(&[((2, 13), In(0, INT16))]),
    row(&BATCH_TO_SPACE_ND).micro("BatchToSpaceNd", F32 | INT8, &[Constant(&[1, 2])]).later(&[((2, 13), In(0, INT16))]),
];

static CONTROL: &[Row] = &[
    row(&WHILE).micro("While", ANY, &[]),
    row(&IF).micro("If", ANY, &[]),
    row(&CALL_ONCE).micro("CallOnce", ANY, &[]),
    row(&VAR_HANDLE).micro("VarHandle", ANY, &[]),
    row(&READ_VARIABLE).micro("ReadVariable", ANY, &[]),
    row(&ASSIGN_VARIABLE).micro("AssignVariable", ANY, &[]),
];
