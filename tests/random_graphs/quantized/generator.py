"""Seeded float programs of a few tfl ops, with the ranges and sizes at which integer kernels fail."""

import math

import numpy as np

ACTIVATIONS = ["NONE", "NONE", "NONE", "RELU", "RELU", "RELU6", "RELU_N1_TO_1"]
# The share of programs that start with a sum, a row or an image near a kernel's limit.
LARGE_SHARE = 0.05
CALIBRATION_SAMPLES = 2
# The last sample reaches this much further than calibration did.
OVERSHOOT = 1.5


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def attribute(value):
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f'"{value}"'
    return f"{value} : i32" if isinstance(value, int) else f"{value:.6e} : f32"


class Value:
    def __init__(self, name, shape, element="f32"):
        self.name, self.shape = name, tuple(int(size) for size in shape)
        self.type = "none" if element == "none" else tensor(self.shape, element)


class Program:
    """`text` is the MLIR, and `samples` holds the calibration samples and one more for each input."""

    def __init__(self, seed, steps=None):
        """`steps` builds the program and returns its result, in place of random steps."""
        self.rng, self.lines, self.inputs, self.samples, self.ops = np.random.default_rng(seed), [], [], [], []
        value = (steps or random_steps)(self)
        arguments = ", ".join(f"{input.name}: {input.type}" for input in self.inputs)
        header = f"func.func @main({arguments}) -> {value.type} {{"
        self.text = "\n".join([header, *self.lines, f"return {value.name} : {value.type}", "}"])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def magnitude(self):
        return 10 ** (self.rng.uniform(-6, 5) if self.chance(0.35) else self.rng.uniform(-1, 1.3))

    def numbers(self, shape, kind=None):
        uniform, normal = self.rng.random(shape), self.rng.standard_normal(shape)
        kinds = {
            "normal": lambda: normal,
            "uniform": lambda: 2 * uniform - 1,
            "positive": lambda: uniform,
            "negative": lambda: -0.4 - uniform,
            "offset": lambda: 1 + normal / 100,
            "heavy tails": lambda: normal * np.exp(6 * uniform - 4),
            "sparse": lambda: normal * (uniform < 0.1),
            "constant": lambda: np.full(shape, self.pick([0.0, 1.0, -1.0])),
        }
        return kinds[kind or self.pick(["normal", "uniform", *kinds])]()

    def input(self, shape, kind=None, magnitude=None):
        samples = self.numbers([CALIBRATION_SAMPLES, *shape], kind) * (magnitude or self.magnitude())
        extremes = [samples.min(), samples.max()]
        last = self.rng.choice(self.pick([extremes, extremes[:1], extremes[1:]]), shape) * OVERSHOOT
        self.samples.append(np.float32([*samples, last]))
        self.inputs.append(Value(f"%x{len(self.inputs)}", shape))
        return self.inputs[-1]

    def line(self, text, shape, element):
        value = Value(f"%v{len(self.lines)}", shape, element)
        self.lines.append(f"{value.name} = {text} -> {value.type}")
        return value

    def constant(self, values, element="f32"):
        values = np.asarray(values, np.float32 if element == "f32" else np.int32)
        data = f'dense<"0x{values.tobytes().hex()}"> : {tensor(values.shape, element)}'
        return self.line(f'"tfl.pseudo_const"() {{value = {data}}} : ()', values.shape, element)

    def ints(self, values):
        return self.constant(values, "i32")

    def weights(self, shape, kind=None):
        return self.constant(self.numbers(shape, kind) * self.magnitude() / math.sqrt(math.prod(shape[1:])))

    def no_value(self):
        return self.line('"tfl.no_value"() {value} : ()', [], "none")

    def bias(self, channels):
        return self.no_value() if self.chance(0.4) else self.weights([channels])

    def op(self, name, operands, shape, element="f32", **attributes):
        self.ops.append(name)
        names, types = (", ".join(getattr(operand, field) for operand in operands) for field in ("name", "type"))
        listed = ", ".join(f"{key} = {attribute(value)}" for key, value in attributes.items())
        return self.line(f'"tfl.{name}"({names}) {{{listed}}} : ({types})', shape, element)

    def activation(self):
        return {"fused_activation_function": self.pick(ACTIVATIONS)}

    def partner(self, x):
        """A second operand for an element-wise op."""
        shape = self.pick([x.shape, x.shape[-1:], ()])
        return self.pick([lambda: x, lambda: self.input(x.shape), lambda: self.weights(shape)])()


def function(p, x):
    name = p.pick("relu relu6 relu_n1_to_1 relu_0_to_1 abs elu hard_swish logistic tanh exp".split())
    return p.op(name, [x], x.shape)


def gelu(p, x):
    return p.op("gelu", [x], x.shape, approximate=p.chance(0.5))


def function_of_positives(p, x):
    square = p.op("mul", [x, x], x.shape, fused_activation_function="NONE") if p.chance(0.5) else None
    epsilon = p.constant(p.pick([1e-6, 1e-3, 1.0]))
    positive = p.op("add", [square or p.op("abs", [x], x.shape), epsilon], x.shape, fused_activation_function="NONE")
    return p.op(p.pick(["log", "sqrt", "rsqrt"]), [positive], x.shape)


def leaky(p, x):
    if p.chance(0.5):
        return p.op("leaky_relu", [x], x.shape, alpha=p.pick([0.001, 0.2, 0.9, 3.0, -0.5]))
    return p.op("prelu", [x, p.weights([1, 1, x.shape[-1]])], x.shape)


def normalization(p, x, name=None):
    name = name or p.pick(["softmax", "softmax", "log_softmax", "l2_normalization"])
    attributes = {
        "softmax": {"beta": p.pick([1.0, 1.0, 0.3])},
        "l2_normalization": {"fused_activation_function": "NONE"},
    }
    return p.op(name, [x], x.shape, **attributes.get(name, {}))


def arithmetic(p, x):
    return p.op(p.pick(["add", "sub", "mul"]), [x, p.partner(x)], x.shape, **p.activation())


def other_binary(p, x):
    return p.op(p.pick(["maximum", "minimum", "squared_difference"]), [x, p.partner(x)], x.shape)


def dense(p, x, kind=None, channels=None):
    channels = channels or p.pick([1, 4, 9, 70])
    operands = [x, p.weights([channels, x.shape[-1]], kind), p.bias(channels)]
    attributes = {"keep_num_dims": True, "weights_format": "DEFAULT", **p.activation()}
    return p.op("fully_connected", operands, [*x.shape[:-1], channels], **attributes)


def wide_dense(p, x):
    """Has enough weights for the modes with float activations."""
    rows = p.op("reshape", [x, p.ints([1, 1, 1, -1])], [1, 1, 1, math.prod(x.shape)])
    wide = dense(p, rows, channels=64) if rows.shape[-1] < 128 else rows
    return dense(p, wide, channels=16)


def batch_matmul(p, x):
    columns, is_transposed = p.pick([1, 3, 8]), p.chance(0.5)
    shape = [columns, x.shape[-1]] if is_transposed else [x.shape[-1], columns]
    other = p.input([*x.shape[:2], *shape]) if p.chance(0.7) else p.weights(shape)
    return p.op("batch_matmul", [x, other], [*x.shape[:-1], columns], adj_x=False, adj_y=is_transposed)


def window(p, x):
    """The size of a window, the attributes that place it, and the height and width of the result."""
    size = [int(p.rng.integers(1, min(side, 3) + 1)) for side in x.shape[1:3]]
    stride, padding = p.pick([1, 1, 2]), p.pick(["SAME", "VALID"])
    covered = [side - (own - 1) * (padding == "VALID") for side, own in zip(x.shape[1:3], size, strict=True)]
    attributes = {"stride_h": stride, "stride_w": stride, "padding": padding, **p.activation()}
    return size, attributes, [-(-side // stride) for side in covered]


def convolution(p, x):
    size, attributes, image = window(p, x)
    attributes |= {"dilation_h_factor": 1, "dilation_w_factor": 1}
    if p.chance(0.6):
        name, channels = "conv_2d", p.pick([1, 4, 9, 40])
        weights = p.weights([channels, *size, x.shape[3]])
    else:
        attributes["depth_multiplier"] = p.pick([1, 1, 2])
        name, channels = "depthwise_conv_2d", x.shape[3] * attributes["depth_multiplier"]
        weights = p.weights([1, *size, channels])
    return p.op(name, [x, weights, p.bias(channels)], [x.shape[0], *image, channels], **attributes)


def transposed_convolution(p, x):
    stride, size, channels = p.pick([1, 2]) if max(x.shape[1:3]) < 10 else 1, p.pick([2, 3]), p.pick([1, 4, 9])
    shape = [x.shape[0], x.shape[1] * stride, x.shape[2] * stride, channels]
    operands = [p.ints(shape), p.weights([channels, size, size, x.shape[3]]), x, p.bias(channels)]
    return p.op("transpose_conv", operands, shape, stride_h=stride, stride_w=stride, padding="SAME", **p.activation())


def pool(p, x):
    (height, width), attributes, image = window(p, x)
    name, shape = p.pick(["average_pool_2d", "max_pool_2d"]), [x.shape[0], *image, x.shape[3]]
    return p.op(name, [x], shape, filter_height=height, filter_width=width, **attributes)


def reduction(p, x, names=("mean", "mean", "sum", "sum", "reduce_max", "reduce_min", "reduce_prod"), axes=None):
    axes = axes or p.pick([[1, 2], [1, 2], [3], [1], [0, 1, 2, 3]])
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return p.op(p.pick(names), [x, p.ints(axes)], shape, keep_dims=True)


def resize(p, x, size=None, name=None):
    name = name or p.pick(["resize_bilinear", "resize_bilinear", "resize_nearest_neighbor"])
    size = size or [p.pick([1, 3, 7, 16, min(3 * side, 24)]) for side in x.shape[1:3]]
    corners, centers = p.pick([(False, True), (False, False), (True, False)])
    shape = [x.shape[0], *size, x.shape[3]]
    return p.op(name, [x, p.ints(size)], shape, align_corners=corners, half_pixel_centers=centers)


def movement(p, x):
    batch, height, width, channels = x.shape
    if p.chance(0.5):
        operands, shape = [x, p.input(x.shape)], [batch, height, width, 2 * channels]
        return p.op("concatenation", operands, shape, axis=3, fused_activation_function="NONE")
    if p.chance(0.5):
        return p.op("pad", [x, p.ints([[0, 0], [1, 0], [0, 2], [0, 0]])], [batch, height + 1, width + 2, channels])
    return p.op("slice", [x, p.ints([0] * 4), p.ints([-1, -1, -1, 1])], [batch, height, width, 1])


def comparison(p, x):
    return p.op(p.pick(["less", "greater_equal", "equal"]), [x, p.partner(x)], x.shape, "i1")


def position(p, x):
    return p.op("arg_max", [x, p.ints(3)], x.shape[:3], "i32")


def one_sided(p):
    """Terms of one sign overflow first."""
    return p.pick(["positive", "negative", "offset", None])


def long_dense(p):
    depth = p.pick([600, 1024, 4096, 4096, 9000, 9000, 140_000])
    return dense(p, p.input([1, 1, 1, depth], one_sided(p)), one_sided(p), channels=2)


def long_product(p):
    depth = p.pick([600, 4096, 4096, 70_000])
    operands = [p.input([1, 1, depth], one_sided(p)), p.input([1, depth, 1], one_sided(p))]
    return p.op("batch_matmul", operands, [1, 1, 1], adj_x=False, adj_y=False)


def long_reduction(p):
    side = p.pick([60, 260, 380])
    x = p.input([1, side, side, 1], one_sided(p))
    if p.chance(0.7):
        return reduction(p, x, ["mean", "sum"], [1, 2])
    attributes = {"stride_h": 1, "stride_w": 1, "padding": "VALID", "fused_activation_function": "NONE"}
    return p.op("average_pool_2d", [x], [1, 1, 1, 1], filter_height=side, filter_width=side, **attributes)


def long_row(p):
    return normalization(p, p.input([1, p.pick([511, 512, 600, 1000, 1000, 4095, 4096, 9000, 70_000])]))


def long_resize(p):
    side = p.pick([1, 20, 50, 128, 300])
    new_side = p.pick([3 * side, 2 * side, 5 * side + 1, side // 3 + 1, 1500])
    return resize(p, p.input([1, 2, side, 1]), [p.pick([2, 5]), new_side], "resize_bilinear")


def random_steps(p):
    if p.chance(LARGE_SHARE):
        return p.pick(LARGE_STEPS)(p)
    value = p.input([p.pick([1, 1, 2]), *(p.pick([1, 2, 3, 5, 8, 17]) for _ in range(3))])
    for _ in range(p.pick([0, 0, 1, 1, 2, 3])):
        value = p.pick(STEPS)(p, value)
    return p.pick(STEPS + LAST_STEPS)(p, value)


STEPS = [
    *[function] * 5, gelu, *[function_of_positives] * 2, leaky, *[normalization] * 2, *[arithmetic] * 3, other_binary,
    dense, dense, wide_dense, batch_matmul, *[convolution] * 3, transposed_convolution, pool, reduction, reduction,
    resize, movement,
]  # fmt: skip
LAST_STEPS = [comparison, position]
LARGE_STEPS = [long_dense, long_product, long_reduction, long_row, long_row, long_resize]
