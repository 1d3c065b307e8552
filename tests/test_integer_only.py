"""Transformers, detectors and streaming models with no float op, run in LiteRT and on devices."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from device_runtimes import run_all
from quantized_models import Case, decibels
from saved_models import attempt, convert, inspect, noise, ops_of, save
from test_device_ops import needs
from test_devices import decibels_in, decibels_on_micro

WIDTH, LENGTH = 64, 16


def int8(case, *flags):
    return ["--quantize", "int8", "--calibration", case.data, *flags]


def result_types(model):
    """The type of each op's result, by kind, but for the conversions to float at the model's end."""
    interpreter = Interpreter(
        str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    types = {}
    for graph in range(interpreter.num_subgraphs()):
        types[graph] = [np.dtype(tensor["dtype"]).name for tensor in interpreter.get_tensor_details(graph)]
    ends = {detail["index"] for detail in interpreter.get_input_details() + interpreter.get_output_details()}
    return {name for graph, names in types.items() for at, name in enumerate(names) if graph or at not in ends}


def by_moments(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, noise(WIDTH) / 8, 1 + noise(WIDTH, seed=1) / 8, 1e-12)


def by_mean_square(x):
    mean = tf.reduce_mean(x, -1)
    variance = tf.maximum(tf.reduce_mean(x * x, -1) - mean * mean, 0)
    return (x - mean[..., None]) * (tf.math.rsqrt(variance[..., None] + 1e-6) * (1 + noise(WIDTH) / 8))


def by_root_mean_square(x):
    return x / tf.sqrt(tf.reduce_sum(tf.square(x), -1, keepdims=True) / WIDTH + 1e-2)


def by_groups(x):
    groups = tf.reshape(x, [-1, LENGTH, 2, 2, WIDTH // 4])
    mean, variance = tf.nn.moments(groups, [2, 4], keepdims=True)
    return tf.reshape((groups - mean) * tf.math.rsqrt(variance + 1e-3), [-1, LENGTH, WIDTH])


def sequences(count, seed):
    """The first position has one channel that is hundreds of times the others, as in trained transformers."""
    values = noise(count, 1, LENGTH, WIDTH, seed=seed)
    values[:, :, 0, 5] = 300
    return values


@pytest.mark.parametrize("normalize", [by_moments, by_mean_square, by_root_mean_square, by_groups])
def test_a_normalization_holds_rows_of_very_different_sizes(litesmith, tmp_path, normalize):
    case = Case(tmp_path, lambda x: normalize(x) @ (noise(WIDTH, 8) / 8), sequences(8, 0), sequences(4, 1))
    model = convert(litesmith, case.source, *int8(case, "--strict"))
    assert "float32" not in result_types(model)
    assert case.decibels(model) > 30


def test_rows_of_zeros_stay_zero(litesmith, tmp_path):
    samples = noise(8, 1, LENGTH, WIDTH) * (np.arange(LENGTH) < 12)[:, None].astype(np.float32)
    case = Case(tmp_path, lambda x: by_moments(x) @ (noise(WIDTH, 8) / 8), samples, samples[:2])
    assert case.decibels(convert(litesmith, case.source, *int8(case, "--strict"))) > 30


def dense(x, outputs, seed, gains=1.0):
    return x @ (noise(x.shape[-1], outputs, seed=seed) * np.float32(gains) / np.float32(x.shape[-1] ** 0.5))


def attend(x, mask=lambda scores: scores, seed=0, heads=2):
    split = lambda y: tf.transpose(tf.reshape(y, [-1, x.shape[1], heads, y.shape[-1] // heads]), [0, 2, 1, 3])  # noqa: E731
    query, key, value = (split(dense(x, x.shape[-1], seed + own)) for own in range(3))
    scores = tf.matmul(query, key, transpose_b=True) / (x.shape[-1] // heads) ** 0.5
    return tf.reshape(tf.transpose(tf.nn.softmax(mask(scores)) @ value, [0, 2, 1, 3]), [-1, *x.shape[1:]])


def encoder(x):
    """Two layers with a causal mask. One unit of each feed-forward block, and one channel after it, is an outlier."""
    causal = np.triu(np.full((LENGTH, LENGTH), -np.inf, np.float32), 1)
    for layer in (0, 10):
        x = x + dense(attend(by_moments(x), lambda scores: scores + causal, layer), WIDTH, layer + 3)
        gains = np.where(np.arange(128) == 7, 40, 1)
        hidden = tf.nn.gelu(dense(by_moments(x), 128, layer + 4, gains))
        x = x + dense(hidden / np.float32(gains), WIDTH, layer + 5, np.where(np.arange(WIDTH) == 5, 8, 1))
    return by_moments(x)


@pytest.fixture(scope="module")
def two_layers(tmp_path_factory):
    samples, unseen = noise(32, 1, LENGTH, WIDTH), noise(4, 1, LENGTH, WIDTH, seed=1)
    return Case(tmp_path_factory.mktemp("encoder"), encoder, samples, unseen)


def test_a_transformer_keeps_8_bit_layers(litesmith, two_layers):
    model = convert(litesmith, two_layers.source, *int8(two_layers, "--strict"))
    assert "float32" not in result_types(model) and two_layers.decibels(model) > 22
    compared = attempt(litesmith, "compare", two_layers.source, model, "--data", two_layers.data, "--json")
    widths = {(layer["op"], layer["bits"]) for layer in json.loads(compared.stdout)["layers"]}
    assert {bits for op, bits in widths if op in ("fully_connected", "batch_matmul")} == {8}
    assert {("gelu", 16), ("softmax", 16), ("rsqrt", 16)} <= widths


def test_the_default_cures_outlier_units_too(litesmith, two_layers):
    assert two_layers.decibels(convert(litesmith, two_layers.source, *int8(two_layers))) > 22


@needs("vela")
@needs("micro")
def test_a_transformer_runs_whole_on_the_ethos_u(litesmith, two_layers):
    model = convert(litesmith, two_layers.source, "--target", "ethos-u", "--calibration", two_layers.data)
    assert run_all("vela", [(model,)]) == [[]]
    signature = inspect(litesmith, model)["signatures"][0]
    assert [end["dtype"] for end in signature["inputs"] + signature["outputs"]] == ["int8", "int8"]
    assert decibels_in("micro", litesmith, two_layers, model, 1, 1 << 20) > 20


@needs("micro")
def test_a_transformer_runs_on_microcontrollers(litesmith, two_layers):
    model = convert(litesmith, two_layers.source, *int8(two_layers, "--strict", "--target", "micro"))
    assert "float32" not in result_types(model)
    assert decibels_on_micro(litesmith, two_layers, model) > 20


MASKS = {
    "flags times a constant": (np.int32, lambda scores, keep: scores + (1 - tf.cast(keep, tf.float32)) * -1e9),
    "subtracted": (np.bool_, lambda scores, keep: scores - 1e30 * (1 - tf.cast(keep, tf.float32))),
    "mild": (np.int64, lambda scores, keep: scores + (tf.cast(keep, tf.float32) - 1) * 10000),
    "selected": (np.bool_, lambda scores, keep: tf.where(keep, scores, -np.inf)),
    "given": (np.float32, lambda scores, mask: scores + mask),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_hides_its_positions(litesmith, tmp_path, kind):
    dtype, mask = MASKS[kind]
    function = lambda x, keep: attend(x, lambda scores: mask(scores, keep[:, None, None]))  # noqa: E731
    values, keep = noise(12, 1, LENGTH, WIDTH), np.arange(LENGTH) < np.arange(4, 16)[:, None, None]
    masks = np.where(keep, 0, -1e9).astype(dtype) if kind == "given" else keep.astype(dtype)
    source = save(tmp_path, function, [values[0], masks[0]])
    # Flags show that they are a mask even if no sample has padding.
    np.savez(tmp_path / "samples.npz", x0=values, x1=masks if kind == "given" else np.ones_like(masks))
    model = convert(litesmith, source, "--quantize", "int8", "--strict", "--calibration", tmp_path / "samples.npz")
    assert "float32" not in result_types(model)
    run = Interpreter(str(model)).get_signature_runner()
    assert decibels(function(tf.constant(values[8]), masks[8]), run(x0=values[8], x1=masks[8])["y0"]) > 20


def test_a_mask_that_is_an_output_is_not_changed(litesmith, tmp_path):
    samples = noise(8, 1, 4, 4)
    masked = lambda x: x + np.triu(np.full((4, 4), -1e9, np.float32), 1)  # noqa: E731
    source = save(tmp_path, lambda x: (tf.nn.softmax(masked(x)), masked(x)), [samples[0]])
    np.savez(tmp_path / "samples.npz", x0=samples)
    flags = ["--quantize", "int8", "--strict", "--calibration", tmp_path / "samples.npz"]
    done = attempt(litesmith, "convert", source, "-o", tmp_path / "model.tflite", *flags)
    assert done.returncode == 1 and "it sees masks" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--strict"]])
@pytest.mark.parametrize(("length", "products"), [(1500, 3), (16, 2)])
def test_probabilities_of_long_sequences_are_not_lost(litesmith, tmp_path, flags, length, products):
    def sounds(count, seed):
        values = noise(count, 1, length, 8, seed=seed) + noise(count, 1, 1, 8, seed=seed) / 2
        values[:, :, 0] *= 3
        return values

    case = Case(tmp_path, lambda x: attend(x, heads=1), sounds(4, 0), sounds(4, 0)[:2])
    model = convert(litesmith, case.source, *int8(case, *flags))
    assert ops_of(litesmith, model)["batch_matmul"] == products
    assert case.decibels(model) > 18


@pytest.mark.parametrize(("least", "is_integer"), [(1.0, True), (0.0, False)])
def test_a_quotient_needs_a_divisor_clear_of_zero(litesmith, tmp_path, least, is_integer):
    samples = noise(16, 1, 8, 8)
    case = Case(tmp_path, lambda x: dense(x, 8, 0) / (x * x + least), samples, samples[:4])
    model = tmp_path / "model.tflite"
    done = attempt(litesmith, "convert", case.source, "-o", model, *int8(case, "--strict"))
    assert (done.returncode == 0) == is_integer, done.stderr
    assert not is_integer or case.decibels(model) > 25


def detect(image):
    levels = []
    for stride in (2, 4):
        head = tf.sigmoid(tf.nn.conv2d(image, noise(3, 3, 3, 7, seed=stride) / 5, stride, "SAME"))
        level = tf.concat([head[..., :4] * 320, head[..., 4:]], -1)
        levels.append(tf.reshape(level, [1, -1, 7]))
    return tf.concat(levels, 1)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("detector"), detect, noise(16, 1, 8, 8, 3), noise(4, 1, 8, 8, 3, seed=1))


def test_boxes_and_scores_share_an_output_in_16_bits(litesmith, detector):
    model = convert(litesmith, detector.source, *int8(detector, "--strict"))
    assert "float32" not in result_types(model)
    assert decibels(detector.expected[..., 4:], detector.answers(model)[..., 4:]) > 30


def test_an_8_bit_output_of_both_is_refused_and_can_be_split(litesmith, detector, tmp_path):
    model, flags = tmp_path / "model.tflite", int8(detector, "--strict", "--output-type", "int8")
    done = attempt(litesmith, "convert", detector.source, "-o", model, *flags)
    assert done.returncode == 1 and "`--split-outputs`" in done.stderr and not model.exists()

    extras = ["--split-outputs", "--verify", "--report", tmp_path / "report.html"]
    done = attempt(litesmith, "convert", detector.source, "-o", model, *flags, *extras)
    assert done.returncode == 0, done.stderr
    run = Interpreter(str(model)).get_signature_runner()
    stored = run(x0=detector.unseen[0])
    for name, expected in zip(["y0_part0", "y0_part1"], np.split(detector.expected[0], [4], -1), strict=True):
        scale, zero = run.get_output_details()[name]["quantization"]
        assert decibels(expected, (np.float32(stored[name]) - zero) * scale) > 30
    compared = attempt(litesmith, "compare", detector.source, model, "--data", detector.data, "--json")
    assert json.loads(compared.stdout)["outputs"][0]["snr_db"] > 25


def test_an_output_that_is_not_joined_cannot_be_split(litesmith, two_layers, tmp_path):
    done = attempt(litesmith, "convert", two_layers.source, "-o", tmp_path / "model.tflite", "--split-outputs")
    assert done.returncode == 1 and "no float output" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--strict"]])
def test_a_streaming_model_keeps_its_state_in_integers(litesmith, tmp_path, flags):
    owner = tf.Module()
    owner.frames, owner.level = tf.Variable(np.zeros((1, 4, 8), np.float32)), tf.Variable(np.ones((1, 8), np.float32))

    def step(frame):
        frames = owner.frames.assign(tf.concat([owner.frames[:, 1:], frame[:, None]], 1))
        return owner.level.assign(owner.level * 0.5 + dense(tf.reshape(frames, [1, 32]), 8, 0))

    samples = noise(64, 1, 8)
    source = save(tmp_path, step, [samples[0]], owner=owner)
    np.savez(tmp_path / "samples.npz", x0=samples)
    model = convert(litesmith, source, "--quantize", "int8", "--calibration", tmp_path / "samples.npz", *flags)
    assert "float32" not in result_types(model)
    run = Interpreter(str(model)).get_signature_runner()
    expected, actual = zip(*((step(tf.constant(x)).numpy(), run(x0=x)["y0"]) for x in samples[::-1]), strict=True)
    assert decibels(np.stack(expected), np.stack(actual)) > 28


@pytest.mark.parametrize("kind", ["sequences", "given state", "last"])
def test_a_loop_has_no_float_state(litesmith, tmp_path, kind):
    keras.utils.set_random_seed(0)
    layer = keras.layers.GRU(8, return_sequences=kind == "sequences")
    layer.build((1, 6, 4))
    function = lambda x: layer(x, initial_state=tf.tanh(dense(x[:, 0], 8, 0)) if kind == "given state" else None)  # noqa: E731
    owner = tf.Module()
    owner.weights = [weight.value for weight in layer.variables]
    case = Case(tmp_path, function, noise(32, 1, 6, 4), noise(4, 1, 6, 4, seed=1), owner)
    model = convert(litesmith, case.source, *int8(case, "--strict"))
    assert "float32" not in result_types(model) and case.decibels(model) > 25


def test_repairs_do_no_harm_with_few_independent_samples(litesmith, tmp_path):
    case = Case(tmp_path, lambda x: dense(x, 64, 0) + noise(64), noise(20, 1, 128), noise(200, 1, 128, seed=1))
    weights = ["--quantize", "weight-int8", "--calibration", case.data]
    for flags in (int8(case), weights):
        plain = case.decibels(convert(litesmith, case.source, *flags, "--fast"))
        assert case.decibels(convert(litesmith, case.source, *flags)) > plain - 0.2
