"""A short run of the random graphs, and the smallest form of each fault that they have found."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from random_graphs import framework, noise, runtime
from random_graphs.check import Checker

INT8, INT16 = "convert --quantize int8", "convert --quantize int16x8"
# The dialect, the command, the shapes of `x` and `y`, and the program.
FAULTS = {
    "overwritten view": (
        "tf",
        "convert",
        [[2, 3]],
        "v = add(tanh(x), 1.0); sub(reshape(mul(reshape(v, [-1]), 2.0), [2, 3]), v)",
    ),
    "atan2 does not broadcast": ("tf", "convert", [["a", 2], [1, 2]], "atan2(broadcast_to(y, shape_of(x)), x)"),
    "window along three axes": (
        "stablehlo",
        "convert",
        [[2, 5, 4, 1]],
        "lax.reduce_window(x, -inf, lax.max, [2, 2, 2, 1], [1] * 4, 'SAME')",
    ),
    "large shift before a layer": (
        "tf",
        "convert",
        [[4, 3]],
        "dense(sub(floor(add(x, 4e6)), 4e6), w(1, [3, 2]), w(2, [2]))",
    ),
    "bias of a layer without inputs": ("tfl", "convert", [[2, 0]], "dense(x, w(1, [0, 3]), w(2, [3]))"),
    "product of nothing": ("tf", "convert", [[3, 2, 0]], "matmul(x, x, False, True)"),
    "empty slice": ("tfl", "convert", [[5, 0]], "index(x, s[..., -1:0:-1, -2:])"),
    "empty reverse": ("tfl", "convert", [[6, 0, 4]], "reverse(x, [0])"),
    "empty parts": ("stablehlo", "convert", [["a", 0]], "pack([x, x], 2)"),
    "no window fits": (
        "stablehlo",
        "convert",
        [[2, 2, 1, 5]],
        "jax.grad(lambda z: max_pool(z, [2, 2], [1, 2], 'VALID').sum())(x)",
    ),
    "scatter that may have no update": ("stablehlo", "convert", [["a"]], "x.at[s[1::2,]].set(3)"),
    "segments with gaps": ("tf", "convert", [[3, 2]], "tf.math.segment_sum(x, [1, 1, 3])"),
    "tile of five axes": ("stablehlo", "convert", [["a", 4, 3, 1, 3]], "tile(x, [2, 1, 1, 2, 2])"),
    "slice of six axes": ("stablehlo", "convert", [[1, "a", 4, 1, 3, 4]], "index(x, s[..., :1, ::-1, :1])"),
    "sum of seven axes": ("tf", "convert", [[2, 3]], "tf.reduce_sum(tf.reshape(x, [2, 1, 1, 1, 1, 1, 3]), [0, 1])"),
    "loop that swaps dynamic sizes": (
        "tf",
        "convert",
        [["b", 2], ["a", 2]],
        "tf.while_loop(lambda i, a, b: i < 65, lambda i, a, b: (i + 1, b, a), (0, tanh(x), y))[2]",
    ),
    "copy in a branch of a file": (
        "stablehlo",
        "convert; opt -tfl-rank-reduction",
        [[3]],
        "v = lax.cond(jnp.max(x) > -9, lambda: [x * 2] * 2, lambda: [x, -x]); sub(v[0], v[1])",
    ),
    "layer of seven axes": (
        "tf",
        "convert",
        [[1, 3, 2, 2, 2, 3]],
        "tf.repeat(dense(x, w(1, [3, 4]), w(2, [4])), 2, 2)",
    ),
    "blocks for few outputs": ("tfl", "convert --quantize dynamic-int4", [[2, 768]], "dense(x, w(1, [768, 2]), None)"),
    "search among int64": ("tf", "convert", [[3, 4]], "arg_min(cast(x, 'int64'), -1)"),
    "scales near powers of two": ("tfl", INT16, [[64]], "v = tanh(mul(x, 9.0)); add(v, reverse(v, [0]))"),
    "sum of which little is kept": ("tfl", INT8, [[3, 6]], "relu6(add(mul(x, 8e6), 3.0))"),
    "square that is always zero": ("tfl", INT8, [[3, 6]], "squared_difference(x, x)"),
    "layer that is always zero": ("tfl", INT8, [[3, 4]], "relu(dense(abs(x), full(-1.0, [4, 2]), None))"),
    "bound far beyond the range": ("tfl", INT16, [[3]], "relu6(sub(full(-9.0, [3]), x))"),
    "comparison of wide ranges": ("tf", INT8, [[3, 4]], "greater(mul(x, 100.0), 1.0)"),
    "number that adds axes": ("tf", INT8, [[3, 2]], "add(div(4.0, x), full(1.0, [1, 1, 1]))"),
}


@pytest.fixture(scope="module")
def checker(litesmith, tmp_path_factory):
    checker = Checker(litesmith, tmp_path_factory.mktemp("random"))
    yield checker
    checker.close()


def outcome(checker, dialect, command, shapes, text):
    program = checker.framework.call(framework.parse, dialect, shapes, text)
    return checker.check(dialect, program, [command])[0]


def test_a_short_run_is_clean(litesmith):
    command = [sys.executable, "-m", "tests.random_graphs", "0:150", "--litesmith", litesmith]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.splitlines()[-1].split()[0]) > 140


@pytest.mark.parametrize(("dialect", "count"), [("onnx", 20), ("keras", 6)])
def test_a_short_run_of_a_format_is_clean(litesmith, dialect, count):
    command = [
        sys.executable,
        "-m",
        "tests.random_graphs",
        f"0:{count}",
        "--dialect",
        dialect,
        "--litesmith",
        litesmith,
    ]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.splitlines()[-1].split()[0]) > 0.8 * count


def test_a_wrong_result_from_onnx_is_caught(checker):
    text = "v = Add(Tanh(x), 1.0); Sub(Reshape(Mul(Reshape(v, [-1]), 2.0), [2, 3]), v)"
    assert outcome(checker, "onnx", "convert", [[2, 3]], text).verdict == "right"
    assert outcome(checker, "onnx", "convert --disable copy_overwritten_view", [[2, 3]], text).verdict == "wrong"


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_stays_away(checker, name):
    found = outcome(checker, *FAULTS[name])
    assert found.verdict == "right", found.detail


@pytest.mark.parametrize("relation", ["greater", "less_equal"])
def test_16_bit_comparisons_mind_the_scales(checker, relation):
    assert outcome(checker, "tfl", INT16, [[4]], f"{relation}(x, 0.25)").verdict == "right"
    calls = [[np.array([-1, 0.1, 0.5, 1], np.float32)]]
    [[found]] = checker.runtime.call(runtime.run, checker.folder / "model.tflite", "builtin kernels", calls)
    assert list(found == (relation == "greater")) == [False, False, True, True]


def test_a_wrong_result_is_caught(checker):
    dialect, command, shapes, text = FAULTS["overwritten view"]
    assert outcome(checker, dialect, f"{command} --disable copy_overwritten_view", shapes, text).verdict == "wrong"


def test_a_huge_element_hides_no_error():
    expected = np.array([1e9, 1, 2, 3], np.float32)
    assert noise.difference(expected, expected * np.float32(1.00001)) is None
    assert "in 1 of 4" in noise.difference(expected, expected + np.array([0, 0.001, 0, 0], np.float32))
