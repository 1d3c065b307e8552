"""Small ONNX models in the text form of the `onnx` package, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)
RANDOM = np.random.default_rng(0)


def floats(*shape, low=None, high=1.0):
    numbers = RANDOM.standard_normal(shape) if low is None else RANDOM.uniform(low, high, shape)
    return numbers.astype(np.float32)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def levels(*shape, dtype=np.int8):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class Case:
    """`nodes` give the outputs `y`, `y1` and so on. `fed` has the inputs, and the keywords are the weights.

    `names` has the name of each dynamic axis of an input, or None for a fixed one.
    """

    def __init__(self, nodes, fed, opset=21, names=None, functions="", **weights):
        self.nodes, self.opset, self.names, self.functions, self.weights = nodes, opset, names or {}, functions, weights
        self.fed = fed if isinstance(fed, dict) else {"x": fed}

    def model(self):
        header = f'<ir_version: 10, opset_import: ["" : {self.opset}, "com.microsoft" : 1, "local" : 1]>'
        model = parser.parse_model(f"{header} case () => () {{ {self.nodes} }} {self.functions}")
        graph = model.graph
        for name, value in self.fed.items():
            names = [*self.names.get(name, []), *[None] * value.ndim]
            shape = [own or size for own, size in zip(names, value.shape, strict=False)]
            element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, shape))
        graph.initializer.extend(numpy_helper.from_array(np.asarray(own), name) for name, own in self.weights.items())
        outputs = sorted(name for node in graph.node for name in node.output if name.rstrip("0123456789") == "y")
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        return model


def answers(model, fed):
    """With the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, fed)


IMAGE, TOKENS, SEQUENCE = floats(2, 4, 7, 6), floats(2, 5, 8), floats(5, 2, 3)
ANY_IMAGE, ANY_TOKENS = {"x": ["batch", None, "height", "width"]}, {"x": ["batch", "length"]}
ANY_SIDES = {"x": [None, None, "height", "width"]}
BOXES = np.concatenate([corners := floats(2, 12, 2, low=0, high=4), corners + floats(2, 12, 2, low=1, high=4)], 2)
HEADS = {"x": floats(2, 4, 3, 8), "k": floats(2, 2, 3, 8), "v": floats(2, 2, 3, 6)}
WAVES = {"cos": np.cos(angles := floats(9, 2)), "sin": np.sin(angles)}
PADDING = ints([1, 1, 1, 0, 0], [1, 1, 1, 1, 1], dtype=np.int32)


def recurrent(gates, directions):
    return {
        "w": floats(directions, gates * 4, 3),
        "r": floats(directions, gates * 4, 4) / 2,
        "b": floats(directions, gates * 8),
        "h": floats(directions, 2, 4),
    }


def resize(attributes, scales=None, sizes=None, opset=19, names=None):
    if sizes:
        return Case(f"y = Resize<{attributes}>(x, , , s)", IMAGE, opset, names, s=ints(2, 4, *sizes))
    return Case(f"y = Resize<{attributes}>(x, , s)", IMAGE, opset, names, s=np.float32([1, 1, *scales]))


CASES = {
    "formulas": Case(
        """a = Erf(x)  b = Softplus(a)  c = HardSigmoid<alpha=0.3>(x)  d = Selu(x)  e = Celu<alpha=2.0>(x)
        f = Shrink<bias=0.1>(x)  g = Mish(x)  h = Atan(x)  i = PRelu(x, slope)  j = Clip(x, , top)
        y = Sum(b, c, d, e, f, g, h, i, j)  y1 = Mod<fmod=1>(x, top)  y2 = Mean(x, a)""",
        IMAGE,
        slope=floats(4, 1, 1),
        top=np.float32(0.7),
    ),
    "integers": Case(
        "y = Div(x, d)  y1 = Mod(x, d)  y2 = Mod<fmod=1>(x, d)  y3 = BitwiseAnd(x, d)  y4 = Pow(d, p)  y5 = Abs(x)",
        ints(-7, 7, 1 << 40, -9),
        d=ints(2, -2, 3, -4),
        p=ints(3),
    ),
    "old attributes": Case(
        """a = Clip<min=-0.5, max=0.9>(x)  b = Slice<starts=[1], ends=[-1], axes=[2]>(a)  y = Softmax<axis=2>(b)
        c = Pad<pads=[0, 0, 1, 2, 0, 0, 0, 1], value=3.0>(x)  y1 = ReduceSum<axes=[1], keepdims=0>(c)
        y2, y3 = Split<axis=1, split=[1, 3]>(x)  y4, y5 = TopK<k=2, axis=2>(x)  y6 = Unsqueeze<axes=[0, 3]>(x)
        y7 = Upsample<scales=[1.0, 1.0, 2.0, 1.5], mode="linear">(x)""",
        IMAGE,
        opset=8,
    ),
    "reductions": Case(
        """y = ReduceL2(x, axes)  y1 = ReduceLogSumExp<keepdims=0>(x, axes)  y2 = ReduceProd(x, axes)
        y3 = ReduceMax<noop_with_empty_axes=1>(x)  r = Round(x)  y4 = ArgMax<axis=2, select_last_index=1>(r)
        y5 = CumSum<exclusive=1, reverse=1>(x, one)  y6 = Hardmax<axis=1>(x)  y7 = LogSoftmax<axis=1>(x)""",
        IMAGE,
        names=ANY_IMAGE,
        axes=ints(1, -1),
        one=np.int64(2),
    ),
    "slices and pads": Case(
        """y = Slice(x, starts, ends, axes, steps)  y1 = Pad<mode="reflect">(x, pads, , axes)
        y2 = Pad<mode="wrap">(x, pads, , axes)  y3, y4 = Split<axis=2, num_outputs=2>(x)  y5 = Trilu<upper=0>(x, k)
        y6 = Tile(x, repeats)  y7 = Flatten<axis=-1>(x)""",
        IMAGE,
        names=ANY_IMAGE,
        starts=ints(-2, 1),
        ends=ints(-(1 << 63), (1 << 63) - 1),
        axes=ints(2, 3),
        steps=ints(-2, 3),
        pads=ints(1, 2, 3, 0),
        k=np.int64(-1),
        repeats=ints(1, 2, 1, 2),
    ),
    "indices": Case(
        """y = Gather<axis=2>(x, i)  y1 = GatherND<batch_dims=1>(x, i)  rows = GatherND(x, i)
        y2 = ScatterND<reduction="add">(x, i, rows)  y3 = OneHot<axis=1>(i, depth, values)  r = Relu(x)
        y4 = NonZero(r)  y5 = Compress<axis=1>(x, keep)""",
        {"x": IMAGE, "i": ints([-1, 2], [1, -2])},
        depth=np.int64(4),
        values=np.float32([2, 5]),
        keep=np.array([True, False, True]),
    ),
    "elements": Case(
        """y = GatherElements<axis=1>(x, i)  y1 = ScatterElements<axis=1, reduction="max">(x, i, y)
        y2 = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths)  r = Round(x)  y3, y4, y5, y6 = Unique(r)""",
        {"x": floats(2, 5), "i": ints([-1, 2, 2], [1, -2, 0])},
        lengths=ints(3, 5),
    ),
    "convolutions": Case(
        """y = Conv<group=2, strides=[2, 1], pads=[0, 1, 2, 1], dilations=[1, 2]>(x, w, b)
        y1 = Conv<group=2, strides=[2, 3], auto_pad="SAME_LOWER">(x, w)
        y2 = ConvTranspose<strides=[2, 3], pads=[1, 0, 0, 1], output_padding=[1, 2]>(x, w)
        y3 = ConvTranspose<group=2, strides=[2, 2], auto_pad="SAME_UPPER">(x, w, b)""",
        IMAGE,
        names=ANY_IMAGE,
        w=floats(4, 2, 3, 3),
        b=floats(4),
    ),
    "pools": Case(
        """y, y1 = MaxPool<kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1, storage_order=1>(x)
        y2 = AveragePool<kernel_shape=[3, 3], pads=[1, 0, 1, 2], strides=[2, 2], ceil_mode=1, count_include_pad=1>(x)
        y3 = AveragePool<kernel_shape=[2, 2], dilations=[2, 3], pads=[1, 1, 1, 1]>(x)  y4 = GlobalMaxPool(x)
        y5 = LpPool<kernel_shape=[2, 2], p=3, auto_pad="SAME_LOWER">(x)  y6 = LRN<size=3, alpha=0.5>(x)""",
        IMAGE,
    ),
    "blocks": Case(
        """y = DepthToSpace<blocksize=2, mode="CRD">(x)  y1 = SpaceToDepth<blocksize=2>(y)
        y2 = Col2Im<strides=[1, 2], pads=[1, 0, 0, 1]>(columns, image, block)""",
        {"x": floats(2, 8, 3, 2), "columns": floats(2, 8, 6)},
        image=ints(3, 4),
        block=ints(2, 2),
    ),
    "normalizations": Case(
        """y = BatchNormalization(x, a, b, a, v)  y1 = InstanceNormalization<epsilon=0.01>(x, a, b)
        y2 = GroupNormalization<num_groups=2>(x, a, b)  y3, y4, y5 = LayerNormalization<axis=2>(x, s)
        y6 = LpNormalization<p=1, axis=1>(x)  y7 = RMSNormalization<axis=2>(x, s)""",
        IMAGE,
        opset=23,
        a=floats(4),
        b=floats(4),
        v=floats(4, low=0.1),
        s=floats(7, 6),
    ),
    "determinants": Case("y = Det(x)", np.cos(np.arange(75, dtype=np.float32) ** 2).reshape(3, 5, 5)),
    "products": Case(
        """y = Gemm<transA=1, alpha=0.5, beta=2.0>(m, w, b)  y1 = MatMul(x, w)  y2 = MatMul(y1, b)
        y3 = Einsum<equation="bij, bkj -> bik">(x, x)""",
        {"x": TOKENS, "m": floats(8, 3)},
        names=ANY_TOKENS,
        w=floats(8, 4),
        b=floats(4),
    ),
    "nearest by whole scales": resize('mode="nearest"', (2, 3), names=ANY_IMAGE),
    "nearest, smaller": resize('mode="nearest"', (0.6, 0.7)),
    "nearest, rounded up": resize('nearest_mode="ceil", coordinate_transformation_mode="asymmetric"', sizes=(9, 4)),
    "linear": resize('mode="linear", coordinate_transformation_mode="align_corners"', sizes=(9, 4), names=ANY_SIDES),
    "linear by other scales": resize('mode="linear"', (1.3, 0.6)),
    "linear, symmetric": resize('mode="linear", coordinate_transformation_mode="half_pixel_symmetric"', (1.3, 0.6)),
    "linear, antialiased": resize('mode="linear", antialias=1, exclude_outside=1', sizes=(3, 4)),
    "cubic": resize('mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1', (1.5, 0.8)),
    "cropped": Case(
        """y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0>
        (x, crop, , s)""",
        IMAGE,
        crop=np.float32([0, 0, 0.2, -0.1, 1, 1, 0.9, 1.2]),
        s=ints(2, 4, 4, 5),
    ),
    "sampled": Case(
        'grid = AffineGrid(theta, size)  y = GridSample<padding_mode="reflection">(x, grid)',
        {"x": IMAGE, "theta": floats(2, 2, 3)},
        size=ints(2, 4, 3, 5),
    ),
    "deformed": Case(
        "y = DeformConv<group=2, offset_group=2, strides=[2, 2], pads=[1, 0, 0, 0]>(x, w, offsets, b, mask)",
        {"x": IMAGE, "offsets": floats(2, 16, 4, 3), "mask": floats(2, 8, 4, 3)},
        w=floats(6, 2, 2, 2),
        b=floats(6),
    ),
    "suppression": Case(
        """y = NonMaxSuppression(x, scores, most, overlap, least)  y1 = NonMaxSuppression(x, scores, all)
        y2 = NonMaxSuppression<center_point_box=1>(x, scores, most, overlap)
        y3 = NonMaxSuppression(x, scores, most, overlap, too_high)""",
        {"x": BOXES, "scores": floats(2, 3, 12, low=0)},
        names={"x": [None, "boxes"], "scores": [None, None, "boxes"]},
        most=ints(4),
        all=ints((1 << 63) - 1),
        overlap=np.float32([0.2]),
        least=np.float32([0.3]),
        too_high=np.float32([2]),
    ),
    "regions": Case(
        """y = RoiAlign<output_height=2, output_width=3, sampling_ratio=2, spatial_scale=0.9>(x, boxes, images)
        y1 = RoiAlign<output_height=2, coordinate_transformation_mode="output_half_pixel">(x, boxes, images)
        y2 = RoiAlign<output_width=2, mode="max">(x, boxes, images)""",
        {"x": IMAGE, "boxes": BOXES[0, :3], "images": ints(1, 0, 1)},
        names={"boxes": ["boxes"], "images": ["boxes"]},
    ),
    "spectra": Case(
        "window = HannWindow(len)  y = STFT(x, step, window)  y1 = DFT(x)  y2 = DFT<inverse=1>(y1)",
        floats(2, 20, 1) / 10,
        len=np.int64(6),
        step=np.int64(4),
    ),
    "lstm in both directions": Case(
        'y, y1, y2 = LSTM<hidden_size=4, direction="bidirectional", clip=2.0>(x, w, r, b, lengths, h, , p)',
        {"x": SEQUENCE, "lengths": ints(3, 5, dtype=np.int32)},
        names={"x": ["length"]},
        p=floats(2, 12),
        **recurrent(4, 2),
    ),
    "lstm": Case("y = LSTM<hidden_size=4>(x, w, r, b)", SEQUENCE, **recurrent(4, 1)),
    "gru and rnn": Case(
        """y, y1 = GRU<hidden_size=4, direction="reverse">(x, w, r, b, lengths, h)
        unread, y2 = GRU<hidden_size=4, linear_before_reset=1>(x, w, r, b)
        y3 = RNN<hidden_size=4, activations=["LeakyRelu"], activation_alpha=[0.3]>(x, plain_w, plain_r)""",
        {"x": SEQUENCE, "lengths": ints(3, 5, dtype=np.int32)},
        plain_w=floats(1, 4, 3),
        plain_r=floats(1, 4, 4) / 2,
        **recurrent(3, 1),
    ),
    "branches": Case(
        """sum = ReduceSum<keepdims=0>(x)  positive = Greater(sum, zero)  negative = Not(positive)
        y = If(positive) <then_branch = a () => (r) { r = Concat<axis=0>(x, x) }, else_branch = b () => (r) {
            two = Constant<value_float=2.0>()  r = Mul(x, two) }>
        y1 = If(negative) <then_branch = a () => (r) { r = Abs(x) }, else_branch = b () => (r) { r = Neg(x) }>""",
        floats(3, 2),
        zero=np.float32(0),
    ),
    "loops": Case(
        """y, y1 = Loop(limit, yes, x) <body = a (int64 i, bool c, float[] s) => (d, t, row) {
            t = Concat<axis=0>(s, x)  size = Size(t)  d = Less(size, most)  row = ReduceSum<keepdims=0>(t) }>
        y2, y3 = Loop(three, , x) <body = b (int64 i, bool c, float[3, 2] s) => (d, t, row) {
            f = Cast<to=1>(i)  t = Add(s, f)  d = Identity(c)  row = Neg(t) }>""",
        floats(3, 2),
        limit=np.int64((1 << 63) - 1),
        three=np.int64(3),
        most=np.int64(20),
        yes=np.array(True),
    ),
    "scan": Case(
        """y, y1 = Scan(first, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[1], body = a (float[2, 8] s, float[2, 8] row) => (t, out) {
            t = Add(s, row)  out = Mul(s, row) }>""",
        TOKENS,
        names={"x": [None, "length"]},
        first=floats(2, 8),
    ),
    "sequences": Case(
        """parts = SplitToSequence<axis=1, keepdims=0>(x)  empty = SequenceEmpty()  count = SequenceLength(parts)
        all = Loop(count, yes, empty) <body = a (int64 i, bool c, seq(float[]) s) => (d, t) {
            part = SequenceAt(parts, i)  doubled = Add(part, part)  t = SequenceInsert(s, doubled, zero)
            d = Identity(c) }>
        fewer = SequenceErase(all)  y = ConcatFromSequence<axis=-1, new_axis=1>(fewer)""",
        TOKENS,
        zero=np.int64(0),
        yes=np.array(True),
    ),
    "functions": Case(
        "a = local.Twice<slope=0.5>(x)  y = local.Twice(a)",
        TOKENS,
        functions="""<domain: "local", opset_import: ["" : 21]> Once <rate> (v) => (w) {
            w = LeakyRelu<alpha: float = @rate>(v) }
        <domain: "local", opset_import: ["" : 21, "local" : 1]> Twice <slope: float = 3.0> (v) => (w) {
            u = local.Once<rate: float = @slope>(v)  w = local.Once(u) }""",
    ),
    "shapes": Case(
        """shape = Shape(x)  b = Gather(shape, zero)  n = Gather(shape, one)  bs = Unsqueeze(b, front)
        ns = Unsqueeze(n, front)  by_head = Concat<axis=0>(bs, ns, two, open)  heads = Reshape(x, by_head)
        products = MatMul(heads, w)  wanted = Concat<axis=0>(bs, ns, open)  y = Reshape(products, wanted)
        minus = Equal(wanted, open)  ones = ConstantOfShape<value = int64[1] {1}>(three)
        sizes = Where(minus, ones, wanted)  counted = Range(zero, n, one)  column = Unsqueeze(counted, open)
        y1 = Expand(column, sizes)""",
        TOKENS,
        names=ANY_TOKENS,
        **{"zero": np.int64(0), "one": np.int64(1), "front": ints(0), "two": ints(2), "three": ints(3)},
        open=ints(-1),
        w=floats(4, 3),
    ),
    "attention": Case(
        """y, y1, y2, y3 = Attention<is_causal=1, softcap=2.0, qk_matmul_output_mode=3>(x, k, v, mask, past_k, past_v)
        y4 = Attention<scale=0.3>(x, k, v, seen)  y5 = RotaryEmbedding<interleaved=1, rotary_embedding_dim=4>
        (x, cos, sin, positions)""",
        {**HEADS, "mask": floats(3, 5), "past_k": floats(2, 2, 2, 8), "past_v": floats(2, 2, 2, 6)},
        opset=23,
        seen=np.tri(3, dtype=bool),
        positions=ints([0, 1, 2], [8, 4, 5]),
        **WAVES,
    ),
    "fused layers": Case(
        """y, m, d, y1 = com.microsoft.SkipLayerNormalization<epsilon=0.001>(x, x, a, b, a)
        y2 = com.microsoft.SkipSimplifiedLayerNormalization(x, y, a)  y3 = com.microsoft.FastGelu(x, b)
        y4 = com.microsoft.BiasGelu(x, b)  y5 = com.microsoft.QuickGelu(x)
        y6 = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(x, y)
        y7 = com.microsoft.RotaryEmbedding(x, first, cos, sin)""",
        TOKENS,
        a=floats(8),
        b=floats(8),
        first=ints(2),
        **WAVES,
    ),
    "fused attention": Case(
        """tokens, lengths = com.microsoft.EmbedLayerNormalization(x, , words, places, , a, a, mask)
        y = com.microsoft.Attention<num_heads=2>(tokens, w, b, lengths)
        y1, y2 = com.microsoft.Attention<num_heads=2, unidirectional=1>(tokens, w, b)
        y3 = com.microsoft.MultiHeadAttention<num_heads=4>(tokens, y, y1, b, mask)""",
        {"x": ints([1, 5, 3, 0, 0], [2, 2, 8, 7, 1], dtype=np.int32), "mask": PADDING},
        names={"x": ["batch", "length"], "mask": ["batch", "length"]},
        **{"words": floats(9, 8), "places": floats(7, 8), "a": floats(8), "w": floats(8, 24) / 3, "b": floats(24)},
    ),
    "grouped queries": Case(
        """y, y1, y2 = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1, local_window_size=3>
        (x, k, v, past_k, past_v, last, total, cos, sin)""",
        {
            **{"x": floats(1, 2, 64), "k": floats(1, 2, 32), "v": floats(1, 2, 32)},
            **{"past_k": floats(1, 2, 3, 16), "past_v": floats(1, 2, 3, 16)},
            **{"last": ints(4, dtype=np.int32), "total": np.array(5, np.int32)},
        },
        cos=np.cos(wide_angles := floats(9, 8)),
        sin=np.sin(wide_angles),
    ),
    "integer layers": Case(
        """y, y1, y2 = DynamicQuantizeLinear(x)  y3 = MatMulInteger(q, w, zero, zeros)
        y4 = QLinearMatMul(q, scale, zero, w, scale, weight_zero, wide, zero)
        y5 = QuantizeLinear<axis=2, block_size=3>(x, scales)  y6 = DequantizeLinear<axis=2, block_size=3>(q, scales)""",
        {"x": TOKENS, "q": levels(2, 5, 8, dtype=np.uint8)},
        w=levels(8, 3, dtype=np.uint8),
        **{"zero": np.uint8(120), "weight_zero": np.uint8(99), "zeros": ints(9, 99, 200, dtype=np.uint8)},
        **{"scale": np.float32(0.02), "wide": np.float32(0.25), "scales": floats(2, 5, 3, low=0.01, high=0.1)},
    ),
    "rounding to halves": Case("h = Cast<to=10>(x)  y = Cast<to=1>(h)", TOKENS),
}

NETWORK = Case(
    """a = Conv<pads=[1, 1, 1, 1]>(x, w, b)  c = Relu(a)  d = Conv<pads=[1, 1, 1, 1]>(c, v, b)  e = Add(d, c)
    f = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(e)  g = GlobalAveragePool(f)  h = Flatten(g)
    y = Gemm<transB=1>(h, u, t)""",
    floats(1, 3, 8, 8),
    opset=17,
    names={"x": ["batch"]},
    **{"w": floats(8, 3, 3, 3) / 4, "v": floats(8, 8, 3, 3) / 8, "b": floats(8), "u": floats(5, 8), "t": floats(5)},
)
DENSE = Case(
    "e = Gather(table, x)  g = Mul(e, gain)  a = MatMul(g, w)  b = Relu(a)  y = MatMul(b, v)",
    {"x": RANDOM.integers(0, 40, (2, 6)), "gain": floats(2, 6, 1)},
    **{"table": floats(40, 64), "w": floats(64, 64) / 8, "v": floats(64, 32) / 8},
)


def seeds():
    return [case.model().SerializeToString() for case in CASES.values()]
