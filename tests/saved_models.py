"""Saving with TensorFlow, converting, and comparing LiteRT's answers with TensorFlow's."""

import json
import os
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

SLOW = pytest.mark.skipif(os.environ.get("FLEX_CASES") != "all", reason="runs with FLEX_CASES=all")
# Fixed sizes take the same lowerings as a dynamic batch, and fold more of them.
BATCHES = pytest.mark.parametrize("dynamic", [pytest.param((), marks=SLOW), (0,)], ids=["fixed", "dynamic"])


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def whole(*shape, low=-9, high=10, dtype=np.int32):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


def save(folder, function, inputs, dynamic=(), owner=None, **options):
    """`function` takes the inputs in order, which are named x0, x1, ... Axes in `dynamic` get no size."""
    shapes = [[None if axis in dynamic else size for axis, size in enumerate(np.shape(x))] for x in inputs]
    specs = [tf.TensorSpec(shape, x.dtype, f"x{n}") for n, (shape, x) in enumerate(zip(shapes, inputs, strict=True))]
    named = tf.function(lambda *xs: {f"y{n}": y for n, y in enumerate(tf.nest.flatten(function(*xs)))})
    path = folder / "saved_model"
    tf.saved_model.save(owner or tf.Module(), str(path), signatures=named.get_concrete_function(*specs), **options)
    return path


def attempt(litesmith, *arguments):
    return subprocess.run([litesmith, *map(str, arguments)], capture_output=True, text=True, errors="replace")


def convert(litesmith, source, *flags):
    model = source.with_name("model.tflite")
    done = attempt(litesmith, "convert", source, "-o", model, *flags)
    assert done.returncode == 0, done.stderr
    return model


def inspect(litesmith, model):
    return json.loads(attempt(litesmith, "inspect", model, "--json").stdout)


def ops_of(litesmith, model):
    return {name.removeprefix("tfl."): count for name, count in inspect(litesmith, model)["ops"].items()}


def assert_close(actual, expected):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, strict=expected.dtype.kind != "O")
        return
    assert actual.dtype == expected.dtype
    tolerance = 2e-5 if expected.dtype != np.float16 else 2e-3
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * largest)


def assert_same_answers(model, source, calls, answer=None):
    """Each call is a signature's key with inputs by name. State carries on. Returns the last answers."""
    loaded, interpreter = tf.saved_model.load(str(source)), Interpreter(str(model))
    runners = {key: interpreter.get_signature_runner(key) for key, _ in calls}
    for key, inputs in calls:
        if answer:
            expected = {"y0": answer(*inputs.values())}
        else:
            expected = loaded.signatures[key](**{name: tf.constant(x) for name, x in inputs.items()})
        actual = runners[key](**{name: np.asarray(x) for name, x in inputs.items()})
        assert actual.keys() == expected.keys()
        for name, value in expected.items():
            assert_close(actual[name], value)
    return expected


def serving(*inputs):
    return "serving_default", {f"x{n}": x for n, x in enumerate(inputs)}


def check(litesmith, folder, function, inputs, dynamic=(), owner=None, more=(), answer=None):
    """Converts, and compares LiteRT on the inputs and on each of `more`, and `litesmith run` on the inputs.

    `answer` stands in for a function that TensorFlow cannot run on a CPU.
    """
    source = save(folder, function, inputs, dynamic, owner)
    np.savez(folder / "inputs.npz", **{name: np.asarray(x)[None] for name, x in serving(*inputs)[1].items()})
    model = convert(litesmith, source, "--verify", "--calibration", folder / "inputs.npz")
    expected = assert_same_answers(model, source, [serving(*call) for call in (*more, inputs)], answer)
    done = attempt(litesmith, "run", source, "--data", folder / "inputs.npz", "-o", folder / "outputs.npz")
    assert done.returncode == 0, done.stderr
    with np.load(folder / "outputs.npz") as evaluated:
        for name, value in expected.items():
            assert_close(evaluated[name][0], value)
    return model
