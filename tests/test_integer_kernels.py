"""Values at the limits of LiteRT's integer kernels: the evaluator shows what happens, and the quantizer avoids it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from random_graphs.quantized import judge, operators, runtimes
from random_graphs.quantized.check import Checker
from random_graphs.quantized.generator import CALIBRATION_SAMPLES, Program, attribute

PLAIN = {"fused_activation_function": "NONE"}
DENSE = {"keep_num_dims": False, "weights_format": "DEFAULT", **PLAIN}
HALF_PIXELS = {"align_corners": False, "half_pixel_centers": True}


def whole_window(side):
    return {"filter_height": side, "filter_width": side, "stride_h": 1, "stride_w": 1, "padding": "VALID", **PLAIN}


@pytest.fixture(scope="module")
def checker(litesmith, tmp_path_factory):
    checker = Checker(litesmith, tmp_path_factory.mktemp("kernels"))
    yield checker
    checker.close()


def test_a_few_random_graphs(litesmith):
    command = [sys.executable, "-m", "tests.random_graphs.quantized", "0:150", "--litesmith", litesmith]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def quantized(bits, scale, shape, zero_point=0):
    return f"tensor<{''.join(f'{size}x' for size in shape)}!quant.uniform<i{bits}:f32, {scale:.9e}:{zero_point}>>"


def ints(*values):
    type = f"tensor<{len(values)}xi32>"
    return f'"tfl.pseudo_const"() {{value = dense<{list(values)}> : {type}}} : () -> {type}', type


def filled(level, scale, shape):
    type, stored = quantized(8, scale, shape), f"tensor<{''.join(f'{size}x' for size in shape)}i8>"
    return f'"tfl.pseudo_qconst"() {{qtype = {type}, value = dense<{level}> : {stored}}} : () -> {type}', type


NONE = '"tfl.no_value"() {value} : () -> none', "none"
ALL_16_BITS, POSITIVE_16_BITS, HIGH_16_BITS = (-32768, 32767), (0, 32767), (30000, 32767)
# The op, its input's bits, scale, shape and least and greatest integer, its constants, its result, and its attributes.
# In each, the reference kernel is more than a step from the exact result.
INEXACT = {
    "dense layer without a bias": (
        "fully_connected", (16, 1e-4, [1, 4096], POSITIVE_16_BITS), [filled(100, 0.01, [2, 4096]), NONE],
        quantized(16, 0.5, [1, 2]), DENSE,
    ),
    "long 8-bit dense layer": (
        "fully_connected", (8, 0.01, [1, 150000], (120, 127)), [filled(127, 0.01, [1, 150000]), NONE],
        quantized(8, 2000, [1, 1]), DENSE,
    ),
    "mean": (
        "mean", (16, 1e-4, [1, 80000], HIGH_16_BITS), [ints(1)], quantized(16, 1e-4, [1]), {"keep_dims": False},
    ),
    "sum": ("sum", (16, 1e-4, [1, 80000], HIGH_16_BITS), [ints(1)], quantized(16, 10, [1]), {"keep_dims": False}),
    "average": (
        "average_pool_2d", (16, 1e-4, [1, 280, 280, 1], HIGH_16_BITS), [], quantized(16, 1e-4, [1, 1, 1, 1]),
        whole_window(280),
    ),
    "product": (
        "reduce_prod", (8, 0.02, [400, 6], (-100, 100)), [ints(1)], quantized(8, 1e-4, [400]), {"keep_dims": False},
    ),
    "log": ("log", (16, 1e-3, [3000], (1, 3000)), [], quantized(16, 5e-4, [3000]), {}),
    "rsqrt": ("rsqrt", (16, 1e-3, [3000], (1, 3000)), [], quantized(16, 1e-3, [3000]), {}),
    "exp": ("exp", (16, 0.01, [3000], (-500, 0)), [], quantized(16, 1e-4, [3000]), {}),
    "gelu": ("gelu", (16, 0.01, [3000], (-500, 500)), [], quantized(16, 1e-3, [3000]), {}),
    "gelu by tanh": ("gelu", (16, 0.01, [3000], (-500, 500)), [], quantized(16, 1e-3, [3000]), {"approximate": True}),
    "tanh": ("tanh", (16, 1e-4, [3000], ALL_16_BITS), [], quantized(16, 2**-15, [3000]), {}),
    "coarse logistic": ("logistic", (16, 9, [3000], ALL_16_BITS), [], quantized(16, 2**-15, [3000]), {}),
    "softmax": ("softmax", (16, 0.02, [3, 2000], ALL_16_BITS), [], quantized(16, 2**-15, [3, 2000]), {"beta": 1.0}),
    "l2_normalization": (
        "l2_normalization", (8, 0.01, [1, 150000], (120, 127)), [], quantized(8, 2**-7, [1, 150000]), PLAIN,
    ),
    "resize by three": (
        "resize_bilinear", (8, 0.01, [1, 2, 128, 1], (-128, 127)), [ints(2, 384)], quantized(8, 0.01, [1, 2, 384, 1]),
        HALF_PIXELS,
    ),
    "comparison of small values": (
        "greater", (8, 1e-4, [300], (-128, 127)), [filled(3, 1e-4, [1])], "tensor<300xi1>", {},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", INEXACT)
def test_the_evaluator_errs_as_the_kernel_does(checker, name):
    op, (bits, scale, shape, levels), constants, result, attributes = INEXACT[name]
    input = quantized(bits, scale, shape)
    names = ", ".join(["%x", *(f"%c{index}" for index in range(len(constants)))])
    types = ", ".join([input, *(type for _, type in constants)])
    listed = ", ".join(f"{key} = {attribute(value)}" for key, value in attributes.items())
    lines = [
        f"func.func @main(%x: {input}) -> {result} {{",
        *(f"%c{index} = {text}" for index, (text, _) in enumerate(constants)),
        f'%y = "tfl.{op}"({names}) {{{listed}}} : ({types}) -> {result}',
        f"return %y : {result}",
        "}",
    ]
    (checker.folder / "op.mlir").write_text("\n".join(lines))
    done = checker.call_litesmith("translate", "--mlir-to-tflite-flatbuffer", "op.mlir", "-o", "op.tflite")
    assert done.returncode == 0, done.stderr
    path = checker.folder / "op.tflite"
    x = np.random.default_rng(0).integers(*levels, [1, *shape], endpoint=True).astype(f"int{bits}")

    [ours] = checker.evaluate(path.read_bytes(), [x])
    # Without a bias, only the default kernel of a 16-bit dense layer sums in 32 bits.
    kernels = runtimes.BUILTIN if (op, bits) == ("fully_connected", 16) else runtimes.REFERENCE
    [theirs] = checker.run(kernels, path.read_bytes(), [x])
    [exact] = checker.exact_results({operators.read(path)[0]: [x]}).values()
    step = int(ours.dtype != bool)
    assert judge.distance(ours, theirs).max() <= step
    assert judge.distance(exact, theirs).max() > step


def unary(name, kind, magnitude, shape=(1, 2000), **attributes):
    return lambda p: p.op(name, [p.input(shape, kind, magnitude)], shape, **attributes)


def dense(depth, weights="offset"):
    def steps(p):
        operands = [p.input([1, depth], "positive", 1), p.constant(p.numbers([2, depth], weights)), p.no_value()]
        return p.op("fully_connected", operands, [1, 2], **DENSE)

    return steps


def bias_beside_tiny_weights(p):
    weights = p.constant([[1.0] * 5, [1e-7] * 5])
    return p.op("fully_connected", [p.input([9, 5], "uniform", 1e-3), weights, p.constant([1, 0.005])], [9, 2], **DENSE)


def long_product(p):
    operands = [p.input([1, 1, 70000], "offset", 1), p.input([1, 70000, 1], "offset", 1)]
    return p.op("batch_matmul", operands, [1, 1, 1], adj_x=False, adj_y=False)


def long_reduction(name):
    return lambda p: p.op(name, [p.input([1, 400, 400, 1], "offset", 1), p.ints([1, 2])], [1, 1], keep_dims=False)


def long_average(p):
    return p.op("average_pool_2d", [p.input([1, 400, 400, 1], "offset", 1)], [1, 1, 1, 1], **whole_window(400))


def resize(factor):
    shape = [1, 4 * factor, 128 * factor, 2]
    return lambda p: p.op(
        "resize_bilinear", [p.input([1, 4, 128, 2], "uniform", 1), p.ints(shape[1:3])], shape, **HALF_PIXELS
    )


def log_of_energies(p):
    x = p.input([500, 4], "heavy tails", 1)
    operands = [p.op("mul", [x, x], x.shape, **PLAIN), p.constant(np.ones([1, 4])), p.constant([1e-6])]
    return p.op("log", [p.op("fully_connected", operands, [500, 1], **DENSE)], [500, 1])


def gelu_with_an_outlier(p):
    x = p.input([1, 2000], "normal", 1)
    p.samples[0][..., 0] = -300
    return p.op("gelu", [x], x.shape)


def clamped_product(p):
    operands = [p.input([1, 2000], "uniform", 1000), p.input([1, 2000], "uniform", 100)]
    return p.op("mul", operands, [1, 2000], fused_activation_function="RELU6")


def small_comparison(p):
    return p.op("greater", [p.input([1, 2000], "uniform", 0.01), p.constant(0.002)], [1, 2000], "i1")


def softmax(classes, kind, magnitude):
    return unary("softmax", kind, magnitude, [1, classes], beta=1.0)


TABLE, DRIFT = "lookup table is too coarse", "at the wrong places"
# The program, the mode, the least signal-to-noise ratio in decibels, and the reason if an op stays in float.
LIMITS = {
    "16-bit dense layer without a bias": (dense(4096), "int16x8 --fast", 50, None),
    "16-bit dense layer without a bias for micro": (dense(4096), "int16x8 --target micro --strict", 50, None),
    "bias beside tiny weights": (bias_beside_tiny_weights, "int16x8 --strict --target micro", 60, None),
    "long 8-bit dense layer": (dense(160000), "int8", 35, None),
    "long dense layer with a float input": (dense(160000), "dynamic-int8", 35, None),
    "weights of one sign with a float input": (dense(4096), "dynamic-int8", 35, None),
    "long product of activations": (long_product, "int8 --strict", 35, None),
    "long mean": (long_reduction("mean"), "int16x8 --strict", 60, None),
    "long sum": (long_reduction("sum"), "int16x8 --strict --target micro", 60, None),
    "long average": (long_average, "int16x8 --strict", 60, None),
    "log over decades": (log_of_energies, "int16x8 --fast", 10, "log"),
    "log near one": (unary("log", "offset", 3), "int16x8", 60, None),
    "gelu with outliers": (gelu_with_an_outlier, "int16x8", 45, TABLE),
    "gelu": (unary("gelu", "normal", 1), "int16x8", 60, None),
    "exp of a wide range": (unary("exp", "negative", 15), "int16x8", 45, None),
    "tanh of tiny values": (unary("tanh", "uniform", 1e-3), "int16x8", 60, TABLE),
    "tanh": (unary("tanh", "normal", 1), "int16x8", 60, None),
    "tanh of huge values": (unary("tanh", "negative", 1e6), "int16x8 --strict", 60, None),
    "tanh of huge values for micro": (unary("tanh", "sparse", 1e4), "int8 --strict --fast --target micro", 15, None),
    "16-bit softmax of many classes": (softmax(2000, "normal", 10), "int16x8", 45, TABLE),
    "16-bit softmax of few classes": (softmax(10, "normal", 3), "int16x8", 55, None),
    "flat softmax for micro": (softmax(1000, "uniform", 0.1), "int8 --strict --target micro", 0, None),
    "peaked softmax for micro": (softmax(1000, "normal", 6), "int8 --strict --target micro", 20, None),
    "softmax of 9,000 classes for micro": (softmax(9000, "offset", 1), "int8 --target micro", 0, "softmax"),
    "resize by three": (resize(3), "int16x8", 60, DRIFT),
    "resize by three under --strict": (resize(3), "int16x8 --strict", 60, None),
    "resize by three for micro": (resize(3), "int8 --strict --target micro", 35, None),
    "resize by two": (resize(2), "int8", 35, None),
    "elu of tiny values for micro": (unary("elu", "uniform", 2e-6), "int8 --strict --target micro", 20, None),
    "hard_swish that is zero": (unary("hard_swish", "negative", 10), "int8", 60, None),
    "product far beyond its activation": (clamped_product, "int8 --strict", 0, None),
    "comparison of small values": (small_comparison, "int8 --strict", 18, None),
}


@pytest.mark.parametrize("name", LIMITS)
def test_the_quantizer_minds_a_limit(checker, name):
    steps, mode, least_snr, reason = LIMITS[name]
    program, path = Program(0, steps), checker.folder / "model.tflite"
    done = checker.convert(program, mode)
    assert done.returncode == 0, done.stderr
    in_float = [operator.name for operator in operators.read(path) if not operator.is_quantized()]
    if reason:
        assert in_float and (reason in done.stderr or reason in in_float), done.stderr
    elif mode.startswith("int"):
        assert not in_float, done.stderr
    checker.check_file(path, program.samples, "micro" in mode)

    samples = [own[:CALIBRATION_SAMPLES] for own in program.samples]
    [actual] = checker.run(runtimes.MICRO if "micro" in mode else runtimes.BUILTIN, path.read_bytes(), samples)
    assert checker.call_litesmith("convert", "program.mlir", "-o", "float.tflite").returncode == 0
    [expected] = checker.run(runtimes.BUILTIN, (checker.folder / "float.tflite").read_bytes(), samples)
    noise = np.sum(judge.distance(expected, actual) ** 2)
    assert noise <= np.sum(np.float64(expected) ** 2) * 10 ** (-least_snr / 10)


@pytest.mark.parametrize(("kind", "is_hybrid"), [("normal", True), ("offset", False)])
def test_only_weights_that_overflow_are_widened_at_load(checker, kind, is_hybrid):
    assert checker.convert(Program(0, dense(4096, kind)), "dynamic-int8").returncode == 0
    assert operators.read(checker.folder / "model.tflite")[-1].is_quantized() == is_hybrid


@pytest.mark.parametrize(
    ("steps", "mode", "cause"),
    [
        (log_of_energies, "int16x8 --strict", TABLE),
        (softmax(9000, "offset", 1), "int8 --strict --target micro", "4096 classes"),
    ],
)
def test_strict_refuses_what_no_kernel_holds(checker, steps, mode, cause):
    done = checker.convert(Program(0, steps), mode)
    assert done.returncode == 1 and cause in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("steps", "mode", "rewrite", "fault"),
    [
        (dense(4096), "int16x8 --fast", "add_wide_bias", "fully_connected of int16, against"),
        (resize(3), "int8 --strict", "resize_by_products", "resize_bilinear of int8, against the exact result"),
        (small_comparison, "int8 --strict", "magnify_compared_values", "greater of bool, against the exact result"),
        (clamped_product, "int8 --strict --fast", "coarsen_result", "mul of int8, against"),
    ],
)
def test_a_planted_fault_is_caught(checker, steps, mode, rewrite, fault):
    outcome = checker.check(Program(0, steps), f"{mode} --disable {rewrite}")
    assert outcome.verdict == "wrong" and fault in outcome.detail, outcome


def test_an_evaluator_that_is_two_steps_off_is_caught(checker, monkeypatch):
    evaluate = checker.evaluate

    def two_steps_off(model, inputs):
        return [result ^ 2 if result.dtype == np.int16 else result for result in evaluate(model, inputs)]

    monkeypatch.setattr(checker, "evaluate", two_steps_off)
    outcome = checker.check(Program(0, unary("tanh", "normal", 1)), "int16x8")
    assert outcome.verdict == "wrong" and "against the reference kernels" in outcome.detail, outcome
