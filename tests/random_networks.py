"""Seeded convolutional networks as float MLIR, with each kind of layer that can be computed in tiles."""

import dataclasses
import math

import numpy as np

LARGEST_TENSOR = 120_000


@dataclasses.dataclass
class Value:
    name: str
    shape: tuple
    element: str = "f32"

    @property
    def type(self):
        return "none" if self.shape is None else f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}>"


def attribute(value):
    if isinstance(value, str):
        return value if value.startswith("#") else f'"{value}"'
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value} : {'f32' if isinstance(value, float) else 'i32'}"


def positions(size, span, stride, padding):
    return -(-size // stride) if padding == "SAME" else (size - span) // stride + 1


class Network:
    """An image or a sequence goes through a few blocks. A sequence is an image of one row."""

    def __init__(self, seed):
        self.rng, self.lines = np.random.default_rng(seed), []
        size = (1, self.pick(range(300, 600))) if seed % 4 == 3 else self.rng.integers(20, 45, 2).tolist()
        self.input = Value("%x", (self.pick([1, 1, 1, 2]), *size, self.pick([1, 3, 4])))
        x = self.conv(self.input, stride=1)
        earlier = [x]
        for _ in range(self.pick(range(2, 6))):
            y = self.pick(self.BLOCKS)(self, x)
            if math.prod(y.shape) < LARGEST_TENSOR and y.shape[2] > 5:
                skip = [own for own in earlier[:-1] if own.shape[:3] == y.shape[:3]]
                x = self.concatenate([self.pick(skip), y]) if skip and self.pick([True, False]) else y
                earlier.append(x)
        self.outputs = [self.pick([self.mean, self.per_pixel, self.per_pixel])(x)]
        if self.pick(range(4)) == 0:
            self.outputs.append(self.conv(self.pick(earlier), 2))

    def text(self):
        names, types = (", ".join(getattr(own, part) for own in self.outputs) for part in ("name", "type"))
        header = f"func.func @main(%x: {self.input.type}) -> ({types}) {{"
        return "\n".join([header, *self.lines, f"return {names} : {types}", "}"])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def op(self, kind, operands, *shapes, **attrs):
        results = [Value(f"%v{len(self.lines)}_{index}", tuple(shape)) for index, shape in enumerate(shapes)]
        attrs = ", ".join(f"{name} = {attribute(value)}" for name, value in attrs.items())
        made, used = (", ".join(own.name for own in values) for values in (results, operands))
        gives, takes = (", ".join(own.type for own in values) for values in (results, operands))
        layer = f"{kind}_{len(self.lines)}"
        self.lines.append(f'{made} = "tfl.{kind}"({used}) {{{attrs}}} : ({takes}) -> ({gives}) loc("{layer}")')
        return results[0] if len(results) == 1 else results

    def constant(self, values):
        values = np.asarray(values)
        element, dtype = ("f32", np.float32) if values.dtype.kind == "f" else ("i32", np.int32)
        value, data = Value(f"%c{len(self.lines)}", values.shape, element), values.astype(dtype).tobytes().hex()
        attrs = f'value = dense<"0x{data}"> : {value.type}'
        self.lines.append(f'{value.name} = "tfl.pseudo_const"() {{{attrs}}} : () -> {value.type}')
        return value

    def weights(self, shape, terms):
        return self.constant(self.rng.normal(size=shape) * math.sqrt(2 / terms))

    def width(self):
        return self.pick([6, 8, 12, 16, 24])

    def window(self, x, stride=None, padding=None, dilates=True):
        """A window's size, the size of its result, and its attributes."""
        padding = padding or self.pick(["SAME", "SAME", "VALID"])
        sizes, outputs, attrs = [], [], {"padding": padding}
        for axis, length in zip("hw", x.shape[1:3], strict=True):
            size = min(length, self.pick([1, 2, 3, 3, 3, 4, 5]))
            step = min(length, stride or self.pick([1, 1, 1, 2, 2, 3]))
            dilation = self.pick([1, 1, 2, 3]) if dilates and step == 1 and length > 15 else 1
            attrs |= {f"stride_{axis}": step} | ({f"dilation_{axis}_factor": dilation} if dilates else {})
            sizes.append(size)
            outputs.append(positions(length, (size - 1) * dilation + 1, step, padding))
        return sizes, outputs, attrs | {"fused_activation_function": self.pick(["NONE", "RELU", "RELU6"])}

    def conv(self, x, width=None, **window):
        width, (sizes, outputs, attrs) = width or self.width(), self.window(x, **window)
        weights = self.weights((width, *sizes, x.shape[3]), math.prod(sizes) * x.shape[3])
        return self.op("conv_2d", [x, weights, self.weights([width], 50)], (x.shape[0], *outputs, width), **attrs)

    def pointwise(self, x, width):
        operands = [x, self.weights((width, 1, 1, x.shape[3]), x.shape[3]), self.weights([width], 50)]
        steps = dict.fromkeys(["stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"], 1)
        shape = (*x.shape[:3], width)
        return self.op("conv_2d", operands, shape, padding="VALID", fused_activation_function="NONE", **steps)

    def depthwise(self, x, **window):
        multiplier, (sizes, outputs, attrs) = self.pick([1, 1, 1, 2]), self.window(x, **window)
        width = x.shape[3] * multiplier
        operands = [x, self.weights((1, *sizes, width), math.prod(sizes)), self.weights([width], 50)]
        shape = (x.shape[0], *outputs, width)
        return self.op("depthwise_conv_2d", operands, shape, depth_multiplier=multiplier, **attrs)

    def pool(self, x):
        (height, width), outputs, attrs = self.window(x, dilates=False)
        kind, shape = self.pick(["max_pool_2d", "average_pool_2d"]), (x.shape[0], *outputs, x.shape[3])
        return self.op(kind, [x], shape, filter_height=height, filter_width=width, **attrs)

    def binary(self, kind, a, b):
        return self.op(kind, [a, b], a.shape, fused_activation_function="NONE")

    def concatenate(self, parts):
        shape = (*parts[0].shape[:3], sum(part.shape[3] for part in parts))
        return self.op("concatenation", parts, shape, axis=3, fused_activation_function="NONE")

    def reshape(self, x, shape):
        return self.op("reshape", [x, self.constant(shape)], shape)

    def mean(self, x):
        return self.op("mean", [x, self.constant([1, 2])], (x.shape[0], 1, 1, x.shape[3]), keep_dims=True)

    def per_pixel(self, x):
        scores = self.pointwise(x, 2)
        return self.pick([scores, self.op("softmax", [scores], scores.shape, beta=1.0)])

    def residual(self, x):
        same = {"stride": 1, "padding": "SAME"}
        return self.binary("add", x, self.conv(self.conv(x, **same), x.shape[3], **same))

    def bottleneck(self, x):
        y = self.pointwise(self.depthwise(self.pointwise(x, 32)), x.shape[3])
        return self.binary("add", x, y) if y.shape == x.shape else y

    def branches(self, x):
        same = {"stride": 1, "padding": "SAME"}
        if x.shape[3] % 2:
            return self.concatenate([self.conv(x, **same), self.depthwise(x, **same)])
        half = (*x.shape[:3], x.shape[3] // 2)
        kept, changed = self.op("split", [self.constant(3), x], half, half, num_splits=2)
        return self.concatenate([kept, self.conv(changed, **same)])

    def squeeze_excite(self, x):
        gates = self.pointwise(self.pointwise(self.mean(x), 4), x.shape[3])
        return self.binary("mul", x, self.op("logistic", [gates], gates.shape))

    def activation(self, x):
        kind = self.pick(["tanh", "logistic", "hard_swish"])
        shape = [self.pick([1, size]) for size in x.shape[1:]]
        return self.binary(self.pick(["add", "mul"]), self.op(kind, [x], x.shape), self.weights(shape, 2))

    def padded(self, x):
        amounts = [[0, 0], *(self.rng.integers(0, min(3, size), 2).tolist() for size in x.shape[1:3]), [0, 0]]
        shape = [size + sum(amount) for size, amount in zip(x.shape, amounts, strict=True)]
        mirror = {"mode": f"#tfl<mirror_pad_attr {self.pick(['REFLECT', 'SYMMETRIC'])}>"}
        kind, attrs = self.pick([("pad", {}), ("mirror_pad", mirror)])
        return self.conv(self.op(kind, [x, self.constant(amounts)], shape, **attrs), padding="VALID")

    def cropped(self, x):
        start = [0, *(self.pick(range(min(3, size))) for size in x.shape[1:3]), 0]
        shape = [size - first for size, first in zip(x.shape, start, strict=True)]
        return self.op("slice", [x, self.constant(start), self.constant(shape)], shape)

    def upsampled(self, x):
        factor, kind = self.pick([2, 2, 3]), self.pick(["resize_nearest_neighbor", "resize_bilinear"])
        size = [length * (factor if length > 1 else 1) for length in x.shape[1:3]]
        operands, centers = [self.pointwise(x, 6), self.constant(size)], self.pick([True, False])
        y = self.op(kind, operands, (x.shape[0], *size, 6), align_corners=False, half_pixel_centers=centers)
        return self.conv(y, 6)

    def transposed(self, x):
        sizes, _, attrs = self.window(x, stride=2, dilates=False)
        strides, shape = [attrs["stride_h"], attrs["stride_w"]], [x.shape[0]]
        for length, size, stride in zip(x.shape[1:3], sizes, strides, strict=True):
            shape.append(length * stride + (max(size - stride, 0) if attrs["padding"] == "VALID" else 0))
        weights = self.weights((8, *sizes, x.shape[3]), 2 * x.shape[3])
        operands = [self.constant([*shape, 8]), weights, x, self.weights([8], 50)]
        return self.op("transpose_conv", operands, (*shape, 8), **attrs)

    def shuffled(self, x):
        batch, height, width, _ = x.shape
        return self.op("depth_to_space", [self.pointwise(x, 16)], (batch, 2 * height, 2 * width, 4), block_size=2)

    def dense(self, x):
        """On each position, with the two spatial axes swapped or, for a sequence, as one."""
        batch, height, width, depth = x.shape
        if height == 1:
            x = self.reshape(x, (batch, width, depth))
        else:
            x = self.op("transpose", [x, self.constant([0, 2, 1, 3])], (batch, width, height, depth))
        operands = [x, self.weights((24, depth), depth), self.weights([24], 50)]
        attrs = {"fused_activation_function": "RELU", "keep_num_dims": True, "weights_format": "DEFAULT"}
        y = self.op("fully_connected", operands, (*x.shape[:-1], 24), **attrs)
        return self.reshape(y, (batch, 1, width, 24)) if height == 1 else y

    BLOCKS = (
        conv, depthwise, pool, residual, residual, bottleneck, bottleneck, branches, squeeze_excite, activation,
        padded, cropped, upsampled, transposed, shuffled, dense,
    )  # fmt: skip
