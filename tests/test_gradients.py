"""Gradients and the steps of optimizers, converted and run in LiteRT, give TensorFlow's answers."""

import numpy as np
import pytest
import tensorflow as tf
from saved_models import BATCHES, SLOW, assert_same_answers, check, convert, noise, save, serving

raw = tf.raw_ops
X, IMAGE, VOLUME = noise(3, 4), noise(2, 7, 6, 4), noise(2, 4, 5, 3, 2)
PADS = [[0, 0], [1, 2], [2, 0], [0, 0]]
PADDINGS = ("SAME", "VALID")


def gradients(function):
    """For each result of `function`, the gradients of its inputs."""

    def of_inputs(*xs):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(xs)
            losses = [tf.reduce_sum(tf.sin(y)) for y in tf.nest.flatten(function(*xs))]
        found = [gradient for loss in losses for gradient in tape.gradient(loss, xs)]
        return [tf.convert_to_tensor(gradient) for gradient in found if gradient is not None]

    return of_inputs


def weights(*shape):
    return noise(*shape) / 4


def with_filter(shape, layer):
    """The filter is made of the second input, whose first axis may then be dynamic like the image's."""
    return lambda x, w: layer(x, tf.reshape(w, shape)), IMAGE if len(shape) < 5 else VOLUME, weights(np.prod(shape))


def batch_norms(x, w):
    scale, offset, mean, variance = tf.unstack(tf.reshape(w, [4, 4]))
    fused = tf.compat.v1.nn.fused_batch_norm
    return [fused(x, scale, offset)[0], fused(x, scale, offset, mean, variance**2 + 0.5, is_training=False)[0]]


ACTIVATIONS = "relu relu6 leaky_relu elu selu softplus softsign sigmoid tanh gelu silu softmax log_softmax"
CASES = {
    "activations": (lambda x: tf.stack([getattr(tf.nn, name)(x * 4) for name in ACTIVATIONS.split()]), X),
    "roots": (lambda x: [tf.sqrt(x), tf.math.rsqrt(x), tf.math.reciprocal(x), raw.Inv(x=x)], np.abs(X) + 0.5),
    "broadcasts": (lambda x, y, z: [x * y, x - z, tf.maximum(x, y) / 2, x + x * z], X, noise(1, 4), noise(4)),
    "reductions": (lambda x: [tf.reduce_mean(x, 0), tf.reduce_max(x, [1, 2]), tf.math.reduce_variance(x, -1)], IMAGE),
    "slices": (lambda x: [x[:, 1:5:2, ::-1], x[0], x[..., None, -1], x[1:, :, 2:], *tf.split(x, 2, 3)], IMAGE),
    "joins": (lambda x, y: [tf.concat([x, y, x], -1), tf.stack([x, y], 1), tf.tile(x, [2, 1])], X, -X),
    "pads": (lambda x: [tf.pad(x, PADS, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")], IMAGE),
    "gathers": (lambda x: [tf.gather(x, [2, 0, 2]), tf.gather(x, [[1], [1]], axis=1), tf.gather_nd(x, [[0, 1]])], X),
    "segments": (
        lambda x: [
            getattr(tf.sparse, f"segment_{name}")(x, [0, 2, 2], [0, 0, 1], sparse_gradient=is_sparse)
            for name, is_sparse in (("sum", False), ("mean", True), ("sqrt_n", False))
        ],
        X,
    ),
    "cross_entropies": (
        lambda x: [
            tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(-X), x),
            tf.nn.sparse_softmax_cross_entropy_with_logits([3, 0, 1], x),
            tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(-X), x),
        ],
        X,
    ),
    "conv": with_filter(
        [3, 2, 4, 5],
        lambda x, w: [
            tf.nn.bias_add(tf.nn.conv2d(x, w, [2, 1], "SAME"), w[0, 0, 0]),
            tf.nn.conv2d(x, w, 3, "VALID"),
            tf.nn.conv2d(x, w, 2, PADS),
            tf.nn.conv2d(x, w, 1, "SAME", dilations=[2, 1]),
            tf.nn.conv2d(x, w[:1, :1], 1, "SAME"),
        ],
    ),
    "transposed_conv": with_filter(
        [3, 2, 5, 4], lambda x, w: tf.nn.conv2d_transpose(x, w, [tf.shape(x)[0], 14, 12, 5], 2, "SAME")
    ),
    "conv3d": with_filter([2, 3, 2, 2, 3], lambda x, w: [tf.nn.conv3d(x, w, [1, 2, 1, 2, 1], p) for p in PADDINGS]),
    "depthwise": with_filter(
        [3, 2, 4, 2],
        lambda x, w: [
            tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
            tf.nn.depthwise_conv2d(x, w[..., :1], [1] * 4, "VALID"),
            tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME", dilations=[2, 2]),
        ],
    ),
    "dilation": with_filter([2, 3, 4], lambda x, w: tf.nn.dilation2d(x, w, [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1])),
    "pools": (
        lambda x: [pool(x, [3, 2], [2, 3], p) for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d) for p in PADDINGS],
        IMAGE,
    ),
    "pools_with_ties": (lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), np.round(IMAGE)),
    "other_pools": (
        lambda x: [
            raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 1, 2, 1], padding="SAME"),
            *(tf.nn.max_pool_with_argmax(x, 3, 2, "SAME", include_batch_in_index=flag)[0] for flag in (False, True)),
            gradients(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"))(x),
        ],
        IMAGE,
    ),
    "pools_3d": (
        lambda x: [pool(x, [2, 3, 2], [2, 1, 2], p) for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d) for p in PADDINGS],
        VOLUME,
    ),
    "resizes": (
        lambda x: [
            tf.image.resize(x, [14, 4]),
            tf.image.resize(x, [10, 12], "nearest"),
            tf.image.resize(x, [9, 5], "bicubic"),
            tf.compat.v1.image.resize_bilinear(x, [9, 9], align_corners=True),
        ],
        IMAGE,
    ),
    "batch_norms": (batch_norms, IMAGE, noise(16)),
}


@BATCHES
@pytest.mark.parametrize("name", CASES)
def test_gradients(litesmith, tmp_path, name, dynamic):
    function, *inputs = CASES[name]
    check(litesmith, tmp_path, gradients(function), inputs, dynamic)


def test_an_axis_that_broadcasts_in_some_calls_only(litesmith, tmp_path):
    def function(x, y):
        return [
            *gradients(tf.multiply)(x, y),
            tf.pad(raw.BroadcastGradientArgs(s0=tf.shape(x), s1=[3, 1])[0], [[1, 0]]),
        ]

    check(litesmith, tmp_path, function, [X, -X], (0, 1), more=[[X[:1], X], [X, X[:, :1]]])


# The variables beside `var`, and the other operands.
ADAM = dict(beta1_power=0.8, lr=0.1, beta1=0.9, beta2=0.99, epsilon=1e-3)
RMS_PROP = dict(lr=0.1, rho=0.9, momentum=0.5, epsilon=1e-3)
PENALTIES = dict(l1=0.3, l2=0.2)
STEPS = [
    ("GradientDescent", "", dict(alpha=0.1)),
    *(
        (name, "accum", dict(lr=0.1, momentum=0.9, use_nesterov=flag))
        for name in ("Momentum", "KerasMomentum")
        for flag in (False, True)
    ),
    *(("Adam", "m v", dict(ADAM, beta2_power=0.9, use_nesterov=flag)) for flag in (False, True)),
    ("AdamWithAmsgrad", "m v vhat", dict(ADAM, beta2_power=0.9)),
    ("AdaMax", "m v", ADAM),
    ("Adadelta", "accum accum_update", dict(lr=0.1, rho=0.9, epsilon=1e-3)),
    ("Adagrad", "accum", dict(lr=0.1, update_slots=False)),
    ("AdagradV2", "accum", dict(lr=0.1, epsilon=0.01)),
    ("AdagradDA", "gradient_accumulator gradient_squared_accumulator", dict(PENALTIES, lr=0.1, global_step=2)),
    ("RMSProp", "ms mom", RMS_PROP),
    ("CenteredRMSProp", "mg ms mom", RMS_PROP),
    ("Ftrl", "accum linear", dict(PENALTIES, lr=0.1, lr_power=-0.5)),
    ("FtrlV2", "accum linear", dict(PENALTIES, lr=0.1, lr_power=-0.7, l2_shrinkage=0.1, multiply_linear_by_lr=True)),
    ("ProximalGradientDescent", "", dict(PENALTIES, alpha=0.1)),
    ("ProximalAdagrad", "accum", dict(PENALTIES, lr=0.1)),
    ("AddSign", "m", dict(lr=0.1, alpha=1.0, sign_decay=0.9, beta=0.8)),
    ("PowerSign", "m", dict(lr=0.1, logbase=1.0, sign_decay=0.9, beta=0.8)),
]


@pytest.mark.parametrize("rows", ["all", pytest.param("distinct", marks=SLOW), "repeated"])
def test_steps_of_optimizers(litesmith, tmp_path, rows):
    prefix = "ResourceApply" if rows == "all" else "ResourceSparseApply"
    steps = [step for step in STEPS if hasattr(raw, prefix + step[0])]
    owner = tf.Module()
    # Between 0 and 1, as sums of squares are positive and no smaller than the squares of means.
    start = np.abs(np.tanh(X))
    owner.slots = [{slot: tf.Variable(start) for slot in ["var", *slots.split()]} for _, slots, _ in steps]

    def step(grad, ids):
        sparse = {"all": {}, "distinct": {"indices": tf.unique(ids)[0]}, "repeated": {"indices": ids}}[rows]
        grad = grad[:2] if rows == "distinct" else grad
        for (name, _, settings), slots in zip(steps, owner.slots, strict=True):
            named = {"delta" if "Descent" in name and not sparse else "grad": grad}
            handles = {slot: variable.handle for slot, variable in slots.items()}
            getattr(raw, prefix + name)(**handles, **settings, **named, **sparse)
        return tf.stack([variable.read_value() for slots in owner.slots for variable in slots.values()])

    ids = np.int32([2, 0, 2])
    source = save(tmp_path, step, [X, ids], owner=owner)
    assert_same_answers(convert(litesmith, source), source, [serving(noise(3, 4, seed=n), ids) for n in range(3)])


def test_updates_of_parts_of_variables(litesmith, tmp_path):
    owner = tf.Module()
    owner.table = table = tf.Variable(X)

    def update(x, ids):
        states = []
        for name in "Add Sub Mul Div Min Max".split():
            getattr(raw, f"ResourceScatter{name}")(resource=table.handle, indices=ids, updates=x)
            states.append(table.read_value())
        raw.ResourceScatterUpdate(resource=table.handle, indices=ids[0], updates=2.0)
        for name in "sub min max".split():
            states.append(getattr(table, f"scatter_nd_{name}")([[1, 2], [0, 0]], x[0, :2]).read_value())
        table[::-2, 1:3].assign(x[:2, :2])
        updated = raw.TensorStridedSliceUpdate(input=x, begin=[1], end=[3], strides=[1], value=x[:2])
        return [*states, table.read_value(), updated]

    ids = np.int32([2, 0, 2])
    source = save(tmp_path, update, [X, ids], owner=owner)
    assert_same_answers(convert(litesmith, source), source, [serving(noise(3, 4, seed=n), ids) for n in range(2)])
