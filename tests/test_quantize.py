"""Every mode, in LiteRT."""

import re

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from quantized_models import Case, cnn, decibels, images, tensor_types, transformer
from saved_models import attempt, convert, noise, ops_of, whole


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("cnn"), cnn, images(48, 1), images(16, 2))


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    ids = whole(48, 1, 24, low=0, high=96)
    return Case(tmp_path_factory.mktemp("transformer"), transformer, ids[:40], ids[40:])


@pytest.mark.parametrize(
    ("mode", "vision_db", "language_db", "share_of_size"),
    [
        ("fp16", 60, 60, 0.6),
        ("weight-int8", 36, 36, 0.45),
        ("dynamic-int8", 34, 30, 0.45),
        ("dynamic-int4", 17, 14, 0.35),
        ("int8", 30, 22, 0.5),
        ("int16x8", 42, 36, 0.5),
    ],
)
def test_modes(litesmith, vision, language, mode, vision_db, language_db, share_of_size):
    for case, least in (vision, vision_db), (language, language_db):
        size = convert(litesmith, case.source).stat().st_size
        samples = ["--calibration", case.data] if mode.startswith("int") else []
        model = convert(litesmith, case.source, "--quantize", mode, *samples)
        assert case.decibels(model) > least
        assert model.stat().st_size < size * share_of_size


@pytest.mark.parametrize("mode", ["dynamic-int8", "dynamic-int4"])
def test_a_tied_table_is_stored_once(litesmith, language, mode):
    content = convert(litesmith, language.source, "--quantize", mode, "--calibration", language.data).read_bytes()
    tensors = schema.ModelT.InitFromPackedBuf(content, 0).subgraphs[0].tensors
    assert len({tensor.buffer for tensor in tensors if np.array_equal(tensor.shape, (96, 64))}) == 1


@pytest.mark.parametrize("io", ["int8", "uint8"])
def test_integer_inputs_and_outputs(litesmith, vision, io):
    flags = "--quantize", "int8", "--calibration", vision.data, "--io-type", io, "--strict"
    model = convert(litesmith, vision.source, *flags)
    assert "float32" not in tensor_types(model)
    run = Interpreter(str(model)).get_signature_runner()
    (scale, zero), (out_scale, out_zero) = (
        details[name]["quantization"]
        for details, name in ((run.get_input_details(), "x0"), (run.get_output_details(), "y0"))
    )
    stored = np.clip(np.round(vision.unseen / scale) + zero, np.iinfo(io).min, np.iinfo(io).max).astype(io)
    answers = np.stack([(run(x0=x)["y0"].astype(np.float32) - out_zero) * out_scale for x in stored])
    assert decibels(vision.expected, answers) > 30


def test_float_ops_are_listed_and_strict_has_none(litesmith, language):
    flags = (
        "convert",
        language.source,
        "-o",
        language.folder / "m.tflite",
        "--quantize=int8",
        "--calibration",
        language.data,
    )
    notes = attempt(litesmith, *flags).stderr
    assert "it normalizes" in notes and "masks" in notes and "fully_connected" not in notes
    assert "in float: nothing" in attempt(litesmith, *flags, "--strict").stdout


def dense(x, seed=0):
    return x @ (noise(x.shape[-1], 8, seed=seed) / 3) + noise(8, seed=seed)


SHARED = noise(8, 8) / 3
GRAPHS = {
    "uneven concatenation": lambda x: dense(tf.concat([y := dense(x), tf.sigmoid(y), dense(x, 1) * 4], -1)) + y,
    "moves": lambda x: dense(
        tf.reverse(tf.transpose(tf.pad(dense(x), [[0, 0], [1, 1], [0, 0], [0, 0]]), [0, 2, 1, 3]), [1])
    ),
    "split and gates": lambda x: dense(tf.tanh((parts := tf.split(dense(x), 2, -1))[0]) * tf.sigmoid(parts[1])),
    "pools": lambda x: dense(tf.nn.avg_pool2d(tf.nn.max_pool2d(dense(x), 2, 1, "SAME"), 2, 2, "VALID")),
    "resize": lambda x: dense(tf.image.resize(tf.nn.leaky_relu(dense(x)), (8, 8))),
    "reductions": lambda x: dense(tf.reduce_mean(y := dense(x), 1) + tf.reduce_sum(y, 2) - tf.reduce_max(y, 1)),
    "bounds and choices": lambda x: dense(tf.where(x > 0, tf.maximum(y := dense(x), -0.5), tf.minimum(y, 1e30))),
    "functions": lambda x: dense(tf.exp((y := dense(x)) / 4) + tf.abs(y) + tf.nn.elu(y) + tf.nn.silu(y) + tf.sin(y)),
    "softmaxes": lambda x: tf.nn.softmax(y := dense(x)) + tf.nn.log_softmax(y) / 4 + tf.math.l2_normalize(y, -1),
    "division": lambda x: dense(dense(x) / (tf.square(dense(x, 1)) + 1)),
    "shared constants": lambda x: (x @ SHARED + SHARED[0]) @ SHARED * 30 + SHARED[0],
    "computed weights": lambda x: tf.matmul(y := dense(x)[0, 0], y + 3, transpose_b=True),
    "transposed convolution": lambda x: tf.nn.conv2d_transpose(x, noise(3, 3, 5, 8), (1, 8, 8, 5), 2) + noise(5),
    "grouped convolution": lambda x: dense(tf.nn.relu(tf.nn.conv2d(dense(x), noise(3, 3, 4, 6), 1, "SAME"))),
    "channel of zeros": lambda x: dense(x @ (noise(8, 8) * np.float32(np.arange(8) > 1))),
    "range of no width": lambda x: dense(tf.nn.relu(dense(x) - 100)) + dense(x),
    "bias beyond int32": lambda x: (x * 1e-6) @ noise(8, 3) + np.float32([0.01, 21, -214]),
    "loop": lambda x: tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, tf.tanh(dense(y))), (0, x))[1],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_with_integer_activations(litesmith, tmp_path, name):
    case = Case(tmp_path, GRAPHS[name], noise(64, 1, 4, 4, 8), noise(4, 1, 4, 4, 8) * np.float32(0.8))
    least = 12 if name == "bounds and choices" else 24
    for flags, gain in (["int8", "--fast", "--min-snr=none"], 0), (["int8"], 0), (["int16x8"], 12):
        done = attempt(
            litesmith,
            "convert",
            case.source,
            "-o",
            model := tmp_path / "m.tflite",
            "--calibration",
            case.data,
            "--quantize",
            *flags,
        )
        assert done.returncode == 0 and "lacks ranges" not in done.stderr, done.stderr
        assert not re.search(r"= note: .*fully_connected\)", done.stderr), "a layer stays in float"
        assert case.decibels(model) > least + gain, flags


@pytest.mark.parametrize(("mode", "least"), [("dynamic-int8", 32), ("int8", 26), ("int16x8", 32)])
def test_a_fused_lstm(litesmith, tmp_path, mode, least):
    tf_keras.utils.set_random_seed(0)
    layer = tf_keras.layers.LSTM(32, return_sequences=True)
    case = Case(tmp_path, layer, noise(32, 1, 6, 32), noise(3, 1, 6, 32), owner=layer)
    fused = convert(litesmith, case.source).rename(tmp_path / "fused.tflite")
    model = convert(litesmith, fused, "--quantize", mode, "--calibration", case.data)
    assert "unidirectional_sequence_lstm" in ops_of(litesmith, model)
    assert "int8" in tensor_types(model) and ("int16" in tensor_types(model)) == (mode == "int8")
    assert case.decibels(model) > least


def test_constants_beyond_float16_keep_their_values(litesmith, tmp_path):
    case = Case(tmp_path, lambda x: x * (noise(64) * 1e6) * (noise(64, seed=1) * 1e-9) * x, noise(1, 64), noise(2, 64))
    assert case.decibels(convert(litesmith, case.source, "--quantize", "fp16")) > 60


def test_default_ranges_and_a_second_quantization(litesmith, vision):
    model = convert(litesmith, vision.source, "--quantize", "int8", "--default-ranges", "-6,6")
    assert ops_of(litesmith, model)["quantize"] == 1 and vision.decibels(model) > 10
    again = attempt(litesmith, "convert", model, "-o", vision.folder / "again.tflite", "--quantize", "dynamic-int8")
    assert again.returncode == 1 and "already quantized" in again.stderr


q = tf.quantization
BOUNDS = np.linspace(1.5, 3, 8, dtype=np.float32)
WEIGHTS = {
    "per tensor": lambda w: q.fake_quant_with_min_max_args(w, -3, 3, narrow_range=True),
    "per channel": lambda w: q.fake_quant_with_min_max_vars_per_channel(w, -BOUNDS, BOUNDS, narrow_range=True),
    "4 bits off centre": lambda w: q.fake_quant_with_min_max_vars(w, -1.0, 2.0, num_bits=4),
    "2 bits": lambda w: q.fake_quant_with_min_max_vars(w, -1.0, 1.0, num_bits=2, narrow_range=True),
    "scaled": lambda w: q.quantize_and_dequantize_v2(w, 0.0, 0.0, narrow_range=True),
}


@pytest.mark.parametrize(
    ("weights", "bits"), [*((name, 8) for name in WEIGHTS), ("per channel", 5), ("per channel", 12), ("per tensor", 16)]
)
def test_training_for_integers(litesmith, tmp_path, weights, bits):
    def rounded(x, low, high):
        return q.fake_quant_with_min_max_vars(x, low, high, num_bits=bits)

    def trained(x):
        x = tf.nn.conv2d(rounded(x, -2.0, 2.5), WEIGHTS[weights](noise(3, 3, 3, 8)), 1, "SAME")
        x = rounded(tf.nn.relu(x * BOUNDS + noise(8)), 0.0, 20.0)
        return rounded(tf.reshape(x, (1, -1)) @ WEIGHTS[weights](noise(512, 8)), -300.0, 300.0)

    case = Case(tmp_path, trained, images(1, 1), images(8, 2))
    model = convert(litesmith, case.source, "--strict")
    assert ("int16" in tensor_types(model)) == (bits > 8)
    assert case.decibels(model) > (40 if bits >= 8 else 25)


def test_a_trained_range_clips_only_the_use_that_it_was_trained_on(litesmith, tmp_path):
    def trained(x):
        total = q.fake_quant_with_min_max_args(x, -4, 4) + q.fake_quant_with_min_max_args(-2 * x, -8, 8)
        return total - q.fake_quant_with_min_max_args(total, 0, 1)

    case = Case(tmp_path, trained, images(1, 1), images(4, 2))
    assert case.decibels(convert(litesmith, case.source)) > 40
