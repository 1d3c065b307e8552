"""Statistics and recipes that litesmith 0.1.0 wrote keep giving models. To write the fixtures again, run

PYTHONPATH=tests python tests/test_stored_files.py PATH_OF_LITESMITH_0.1.0
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from quantized_models import Case, tensor_types
from saved_models import attempt, convert, noise, save

FIXTURES = Path(__file__).parent / "fixtures"
RECIPE = FIXTURES / "layers.v1.toml"


def layers(x, between=lambda x: x):
    hidden = tf.nn.relu(tf.matmul(x, noise(8, 8), name="first") + noise(8))
    return tf.matmul(between(hidden), noise(8, 4), name="second")


def scattered(x):
    row = tf.argmax(x[0, :4], output_type=tf.int32)
    return x + tf.tensor_scatter_nd_update(x, [[0, row]], [0.0]) + tf.scatter_nd([[0, row]], [0.1], [1, 8])


def suppressed(x):
    boxes = [[0.0, 0.0, 1.0, 1.0 + index] for index in range(8)]
    _, scores = tf.image.non_max_suppression_with_scores(boxes, x[0] + 1, 1, soft_nms_sigma=0.5)
    return x + tf.reduce_sum(scores)


# The graphs of all but the first differ from those that the statistics were gathered on.
MODELS = {
    "layers": layers,
    "floor_div": lambda x: layers(x, lambda x: x + x // 100),
    "scatter": lambda x: layers(x, scattered),
    "soft_suppression": lambda x: layers(x, suppressed),
}


def case_of(folder, name):
    return Case(folder, MODELS[name], noise(64, 1, 8), noise(16, 1, 8, seed=1))


def integer_layers(model):
    interpreter = Interpreter(str(model))
    types = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    dense = [op for op in interpreter._get_ops_details() if op["op_name"] == "FULLY_CONNECTED"]
    return sum(types[op["outputs"][0]] == np.int8 for op in dense)


@pytest.mark.parametrize("name", MODELS)
def test_statistics_of_version_1(litesmith, tmp_path, name):
    case = case_of(tmp_path, name)
    model = convert(litesmith, case.source, "--quantize", "int8", "--stats", FIXTURES / f"{name}.v1.stats")
    assert integer_layers(model) == 2
    assert case.decibels(model) > 20


def test_statistics_of_version_1_are_refused_for_other_weights(litesmith, tmp_path):
    source = save(tmp_path, lambda x: tf.matmul(tf.nn.relu(x @ -noise(8, 8) + noise(8)), noise(8, 4)), [noise(1, 8)])
    flags = "--quantize", "int8", "--stats", FIXTURES / "layers.v1.stats"
    done = attempt(litesmith, "convert", source, "-o", tmp_path / "m.tflite", *flags)
    assert done.returncode == 1 and "another model" in done.stderr


def test_a_recipe_of_version_1(litesmith, tmp_path):
    case = case_of(tmp_path, "layers")
    model = convert(litesmith, case.source, "--recipe", RECIPE, "--calibration", case.data)
    assert "int16" in tensor_types(model)
    assert case.decibels(model) > 35


def test_statistics_serve_another_graph_of_their_model(litesmith, tmp_path):
    case = case_of(tmp_path, "layers")
    statistics, model = tmp_path / "s.stats", tmp_path / "m.tflite"
    assert attempt(litesmith, "calibrate", case.source, "--calibration", case.data, "-o", statistics).returncode == 0
    flags = "-o", model, "--quantize", "int8", "--stats", statistics, "--disable", "fuse_activation"

    done = attempt(litesmith, "convert", case.source, *flags)
    assert done.returncode == 0 and "the statistics lack some values" in done.stderr and "`first" in done.stderr
    assert case.decibels(model) > 25

    done = attempt(litesmith, "convert", case.source, *flags, "--calibration", case.data)
    assert done.returncode == 0 and "lack" not in done.stderr
    assert integer_layers(model) == 2


if __name__ == "__main__":
    release = sys.argv[1]
    for name in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            case = case_of(Path(folder), name)
            samples = "--calibration", case.data
            done = attempt(release, "calibrate", case.source, *samples, "-o", FIXTURES / f"{name}.v1.stats")
            assert done.returncode == 0, done.stderr
            if name == "layers":
                convert(
                    release, case.source, "--quantize", "int8", *samples, "--min-snr", "42", "--save-recipe", RECIPE
                )
