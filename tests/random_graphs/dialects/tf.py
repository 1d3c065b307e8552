"""Programs as GraphDefs. Eager TensorFlow tries each line, and gives the truth."""

import numpy as np
import tensorflow as tf

from ..program import SIZES, Type, evaluate, names_in
from . import tf_flex

STEPS = ["common", "formulas", "frameworks", "tf", "flex"]
MOST_AXES = 6
LARGEST = 1e25

tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
tf.debugging.disable_traceback_filtering()


def biased(y, bias):
    return y if bias is None else tf.nn.bias_add(y, bias)


def dense(x, kernel, bias):
    y = tf.tensordot(x, kernel, 1) if len(x.shape) > 2 else tf.matmul(x, kernel)
    return biased(y, bias)


def conv_transposed(x, kernel, strides, padding):
    reach = [0, 0] if padding == "SAME" else np.maximum(np.subtract(kernel.shape[:2], strides), 0).tolist()
    batch, *image, _ = tf.unstack(tf.shape(x))
    shape = [batch, *(image[axis] * strides[axis] + reach[axis] for axis in (0, 1)), kernel.shape[2]]
    return tf.nn.conv2d_transpose(x, kernel, tf.stack(shape), strides, padding)


def loop(count, body, x):
    return tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, body(x)), (0, x))[1]


def scan(body, first, xs):
    return tf.scan(body, xs, first)


def lstm(steps, kernel, recurrent, bias, first):
    def step(state, x):
        i, f, g, o = tf.split(tf.matmul(x, kernel) + tf.matmul(state[0], recurrent) + bias, 4, 1)
        memory = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(memory), memory

    return tf.scan(step, steps, (tf.fill([tf.shape(steps)[1], len(recurrent)], first),) * 2)[0]


SAME_NAMES = """
    abs add atan2 broadcast_to cast ceil concat constant cos cumsum equal erf erfc exp expand_dims fill floor greater
    greater_equal less less_equal log logical_and logical_not logical_or matmul maximum minimum not_equal one_hot pow
    reduce_all reduce_any reduce_max reduce_min reduce_prod reshape reverse round rsqrt sign sin slice split sqrt
    square squared_difference squeeze tanh tile transpose zeros_like elu gelu leaky_relu log_softmax relu relu6
    softmax
"""

FUNCTIONS = {
    name: next(getattr(home, name) for home in (tf, tf.math, tf.nn) if hasattr(home, name))
    for name in SAME_NAMES.split()
} | dict(
    tf=tf,
    flex=tf_flex,
    sub=tf.subtract,
    mul=tf.multiply,
    div=tf.realdiv,
    neg=tf.negative,
    floor_div=tf.math.floordiv,
    floor_mod=tf.math.floormod,
    logistic=tf.sigmoid,
    select=tf.where,
    sum=tf.reduce_sum,
    mean=tf.reduce_mean,
    arg_max=lambda x, axis: tf.argmax(x, axis, tf.int32),
    arg_min=lambda x, axis: tf.argmin(x, axis, tf.int32),
    top_k=lambda x, k: list(tf.math.top_k(x, k)),
    shape_of=tf.shape,
    pack=tf.stack,
    unpack=lambda x, axis: tf.unstack(x, axis=axis),
    index=lambda x, subscript: x[subscript],
    gather=lambda x, indices, axis: tf.gather(x, indices, axis=axis),
    pad=lambda x, amounts, value: tf.pad(x, amounts, constant_values=value),
    mirror_pad=tf.pad,
    dense=dense,
    conv=lambda x, kernel, bias, strides, dilations, padding: biased(
        tf.nn.conv2d(x, kernel, strides, padding, dilations=dilations), bias
    ),
    depthwise=lambda x, kernel, bias, stride, dilations, padding: biased(
        tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding, dilations=dilations), bias
    ),
    conv_transposed=conv_transposed,
    max_pool=tf.nn.max_pool2d,
    average_pool=tf.nn.avg_pool2d,
    loop=loop,
    scan=scan,
    lstm=lstm,
    branch=tf.cond,
)


def input(program, name):
    """While a program is built, a value is a list of tensors: one for each set of sizes, or one for all."""
    return [tf.constant(program.sample(name, sizes)) for sizes in program.giving([name]).size_sets()]


def trial(line, values):
    operands = {name: values[name] for name in names_in(line)}
    count = max(map(len, operands.values()), default=1)
    return [evaluate(line, FUNCTIONS, {k: v[run % len(v)] for k, v in operands.items()}) for run in range(count)]


def type_of(value):
    first, last = value[0], value[-1]
    if isinstance(first, list | tuple):
        return [type_of(parts) for parts in zip(first, last, strict=True)]
    if not tf.is_tensor(first):
        return None
    if (0 in first.shape) != (0 in last.shape):
        raise ValueError("a dynamic size is 0")
    sizes = zip(first.shape, last.shape, strict=True)
    return Type(first.dtype.name, tuple(a if a == b else None for a, b in sizes))


def is_finite(value):
    return all((np.abs(tensor.numpy()) < LARGEST).all() for tensor in value)


def write(program, folder):
    """The arguments of `convert` that name the model."""
    with tf.Graph().as_default() as graph:
        shapes = [[None if size in SIZES[0] else size for size in type.shape] for type in program.inputs.values()]
        inputs = [tf.compat.v1.placeholder("float32", shape, f"arr_{at}") for at, shape in enumerate(shapes)]
        results = [tf.identity(result, "result") for result in program.results(FUNCTIONS, inputs)]
    if any(op.type == "VarHandleOp" for op in graph.get_operations()):
        return [tf_flex.save_with_variables(graph, inputs, results, folder / "saved_model")]
    outputs = [result.op.name for result in results]
    (folder / "source.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return [str(folder / "source.pb"), "--outputs", ",".join(outputs)]


def size_sets(program):
    return program.size_sets()


def truth(program, inputs):
    return [result.numpy() for result in program.results(FUNCTIONS, map(tf.constant, inputs))]


def shaken(program, inputs, noises):
    """For each array of noise, all values."""

    def run(noise):
        def shake(value, floor):
            if not tf.is_tensor(value) or value.dtype != tf.float32:
                return value
            return value + (tf.abs(value) + floor) * noise.take(value.shape)

        values = program.run(FUNCTIONS, map(tf.constant, inputs), shake)
        return {name: value.numpy() for name, value in values.items() if tf.is_tensor(value)}

    return [run(noise) for noise in noises]
