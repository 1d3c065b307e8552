""".keras and .h5 files of Keras 3 and Keras 2 give Keras's own answers in LiteRT.

Each case is saved in one form for each version. With KERAS_FORMS=all it is saved in both.
"""

import json
import os
import re
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from keras_cases import CASES, IDS, IMAGE, ROWS, build
from saved_models import attempt, convert, inspect, noise, ops_of

MODULES = {2: tf_keras, 3: keras}
L = keras.layers


def forms(name, version):
    # Keras cannot save a Pipeline as .h5.
    if os.environ.get("KERAS_FORMS") == "all" and name != "newer_preprocessing" or name == "nested_models":
        return ["keras", "h5"]
    return ["keras" if version == 3 else "h5"]


def randomized(model):
    for seed, weight in enumerate(model.weights):
        # These are computed, and not trained.
        if not re.search(r"\b(mean|variance|count|real_kernel|imag_kernel)\b", weight.name):
            values = noise(*weight.shape, seed=seed) / 2
            weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    return model


def saved(folder, model, name="model.keras"):
    model.save(folder / name)
    return folder / name


def answers(model, inputs):
    interpreter = Interpreter(str(model))
    for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], values.shape, strict=True)
    interpreter.allocate_tensors()
    for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def assert_keras_answers(converted, model, *inputs):
    expected = tf.nest.flatten(model(list(inputs) if len(inputs) > 1 else inputs[0], training=False))
    wrong = []
    for index, (actual, wanted) in enumerate(zip(answers(converted, inputs), map(np.asarray, expected), strict=True)):
        tolerance = 1e-4 * np.abs(wanted.astype(np.float32)).max()
        is_alike = (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if not (is_alike and np.allclose(actual, wanted, 1e-4, tolerance)):
            wrong.append((index, actual.shape, actual.dtype, wanted.shape, wanted.dtype))
    assert not wrong


def refusal(litesmith, source, *flags):
    output = source.with_name("refused.tflite")
    done = attempt(litesmith, "convert", source, "-o", output, *flags)
    assert done.returncode == 1 and not output.exists(), done.stderr
    return done.stderr


@pytest.mark.parametrize(("name", "version"), [(name, v) for name, (_, versions, _) in CASES.items() for v in versions])
def test_layers(litesmith, tmp_path, name, version):
    model, values = build(MODULES[version], name)
    randomized(model)
    for form in forms(name, version):
        assert_keras_answers(convert(litesmith, saved(tmp_path, model, f"model.{form}")), model, *values)


def classifier():
    layers = [
        L.Conv2D(4, 3, name="stem"),
        L.BatchNormalization(),
        L.ReLU(name="features"),
        L.Dropout(0.5, name="noise"),
    ]
    layers += [L.GlobalAveragePooling2D(), L.Dense(3, "softmax", name="scores")]
    return randomized(keras.Sequential([keras.Input(IMAGE.shape[1:], name="image"), *layers]))


def rewritten(source, member, change):
    """A copy, compressed, in which the JSON `member` has gone through `change`."""
    copy = source.with_name("changed.keras")
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            contents = old.read(name)
            if name == member:
                change(parsed := json.loads(contents))
                contents = json.dumps(parsed)
            new.writestr(name, contents)
    return copy


def test_names_are_kept_and_layers_are_fused(litesmith, tmp_path):
    converted = convert(litesmith, saved(tmp_path, classifier()), "--verify")
    (signature,) = inspect(litesmith, converted)["signatures"]
    assert [tensor["name"] for tensor in signature["inputs"] + signature["outputs"]] == ["image", "scores"]
    assert ops_of(litesmith, converted) == {"conv_2d": 1, "mean": 1, "fully_connected": 1, "softmax": 1}


def test_dicts_name_the_inputs_and_outputs(litesmith, tmp_path):
    b, a = keras.Input((6,), name="second"), keras.Input((6,), name="first")
    model = keras.Model({"second": b, "first": a}, {"less": a - b, "half": b / 2})
    runner = Interpreter(str(convert(litesmith, saved(tmp_path, model)))).get_signature_runner()
    actual = runner(first=ROWS[0], second=ROWS[1])
    np.testing.assert_allclose([actual["less"], actual["half"]], [ROWS[0] - ROWS[1], ROWS[1] / 2], atol=1e-6)


def test_run_and_tflite_converts_flag_and_an_unzipped_folder(litesmith, tmp_path):
    model = classifier()
    model.save(tmp_path / "folder", zipped=False)
    np.save(tmp_path / "image.npy", IMAGE)
    attempt(litesmith, "run", tmp_path / "folder", "--data", tmp_path / "image.npy", "-o", tmp_path / "out.npz")
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["scores"], model(IMAGE), atol=1e-5)
    flags = [f"--keras_model_file={saved(tmp_path, model, 'model.h5')}", f"--output_file={tmp_path / 'out.tflite'}"]
    assert attempt(litesmith, "convert", *flags).returncode == 0
    assert_keras_answers(tmp_path / "out.tflite", model, IMAGE)


@pytest.mark.parametrize("length", [7, None])
def test_an_lstm_is_fused_only_where_that_is_exact(litesmith, tmp_path, length):
    x = keras.Input((length, 6))
    plain = L.Bidirectional(L.LSTM(3))(L.LSTM(4, return_sequences=True)(x))
    model = randomized(keras.Model(x, [plain, L.LSTM(3, "relu")(x), L.LSTM(3)(L.Masking()(x))]))
    converted = convert(litesmith, saved(tmp_path, model))
    ops = ops_of(litesmith, converted)
    assert (ops["unidirectional_sequence_lstm"], ops["while"]) == (3, 2)
    assert_keras_answers(converted, model, ROWS)


@pytest.mark.parametrize("k", MODULES.values(), ids=map(str, MODULES))
def test_stateful_layers_go_on_from_the_last_call(litesmith, tmp_path, k):
    x, L = k.Input((7, 6), 2, name="rows"), k.layers
    layers = [L.LSTM(2, stateful=True), L.Bidirectional(L.GRU(2, stateful=True))]
    model = randomized(k.Model(x, [layer(x) for layer in layers]))
    runner = Interpreter(str(convert(litesmith, saved(tmp_path, model), "--verify"))).get_signature_runner()
    for rows in ROWS, ROWS / 9, ROWS * 0:
        actual = runner(rows=rows)
        for layer, expected in zip(layers, model(rows), strict=True):
            np.testing.assert_allclose(actual[layer.name], expected, atol=1e-5)


@pytest.mark.parametrize("k", MODULES.values(), ids=map(str, MODULES))
def test_integer_lookups(litesmith, tmp_path, k):
    x, lookup = k.Input((7,), dtype="int64"), k.layers.IntegerLookup
    adapted = lookup(output_mode="multi_hot", mask_token=1)
    adapted.adapt(np.array([5, 5, 7, 2]))
    given = [lookup(vocabulary=[7, 3], mask_token=0, num_oov_indices=2), lookup(vocabulary=[-1, 4, 2])]
    model = k.Model(x, [layer(x) for layer in (adapted, *given)])
    assert_keras_answers(convert(litesmith, saved(tmp_path, model)), model, IDS.astype(np.int64))


def test_masks_follow_the_release_that_saved_the_file(litesmith, tmp_path):
    """Before 3.16, a recurrent layer handed its mask on."""
    layers = [L.Embedding(9, 4, mask_zero=True), L.GRU(3, return_sequences=True), L.GlobalAveragePooling1D()]
    model = randomized(keras.Sequential([keras.Input((7,), dtype="int32"), *layers]))
    older = rewritten(saved(tmp_path, model), "metadata.json", lambda facts: facts.update(keras_version="3.12.0"))
    expected = layers[2](layers[1](layers[0](IDS)), mask=IDS != 0)
    np.testing.assert_allclose(answers(convert(litesmith, older), [IDS])[0], expected, atol=1e-5)


def test_a_cut_goes_by_the_layers_own_names(litesmith, tmp_path):
    model = classifier()
    source, front = saved(tmp_path, model), keras.Model(model.inputs[0], model.get_layer("noise").output)
    assert_keras_answers(convert(litesmith, source, "--outputs", "noise"), front, IMAGE)
    (scores,) = answers(convert(litesmith, source, "--inputs", "features"), [front(IMAGE).numpy()])
    np.testing.assert_allclose(scores, model(IMAGE), atol=1e-5)


class Doubling(L.Layer):
    def call(self, x):
        return x * 2


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_code_is_named_and_can_be_cut_off(litesmith, tmp_path, name):
    x = keras.Input((6,))
    middle = L.Dense(2, name="middle")
    model = keras.Model(x, Doubling()(Doubling(name="mine")(middle(L.Lambda(lambda x: x + 1, name="shift")(x)))))
    message = refusal(litesmith, source := saved(tmp_path, model, name))
    assert "`shift` (Lambda)" in message and "`mine` (Doubling)" in message and 'model.export("saved_model")' in message
    assert message.count("error:") == 2 and "2 layers of this class" in message
    (actual,) = answers(convert(litesmith, source, "--inputs", "shift", "--outputs", "middle"), [ROWS[0]])
    np.testing.assert_allclose(actual, middle(ROWS[0]), atol=1e-5)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda x: L.Dropout(0.5, name="it")(x, training=True), "training=True"),
        (lambda x: L.Dense(2, lambda y: y * 2, name="it")(x), "Python code"),
        (lambda x: L.Hashing(4, name="it")(keras.ops.cast(x, "int32")), "not among the layers"),
    ],
)
def test_what_cannot_be_exact_is_refused(litesmith, tmp_path, build, words):
    x = keras.Input((7, 6), 2)
    message = refusal(litesmith, saved(tmp_path, keras.Model(x, build(x))))
    assert "`it`" in message and words in message


def test_a_model_that_keras_has_quantized_is_refused(litesmith, tmp_path):
    model = keras.Sequential([keras.Input((6,)), L.Dense(2)])
    model.quantize("int8")
    assert "--quantize" in refusal(litesmith, saved(tmp_path, model))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"filters": 5}, "weight `kernel` is float32[3, 3, 4, 4], but its settings need float32[3, 3, 4, 5]"),
        ({"use_bias": False}, "it needs 1 weights, but the file has 2"),
        ({"of_a_later_keras": 2}, "setting `of_a_later_keras`"),
        ({"padding": "circular"}, 'padding="circular"'),
        ({"strides": [0, 1]}, "`strides` must be a positive integer"),
    ],
)
def test_settings_are_checked(litesmith, tmp_path, change, words):
    source = saved(tmp_path, keras.Sequential([keras.Input(IMAGE.shape[1:]), L.Conv2D(4, 3, name="stem")]))
    changed = rewritten(source, "config.json", lambda config: config["config"]["layers"][1]["config"].update(change))
    message = refusal(litesmith, changed)
    assert "`stem` (Conv2D)" in message and words in message


def test_files_that_hold_no_whole_model(litesmith, tmp_path):
    model = classifier()
    model.save_weights(tmp_path / "model.weights.h5")
    assert "only a Keras model's weights" in refusal(litesmith, tmp_path / "model.weights.h5")
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"] = ROWS
    assert "holds no Keras model" in refusal(litesmith, tmp_path / "data.h5")
    for name in ("model.keras", "model.h5"):
        source = saved(tmp_path, model, name)
        source.write_bytes(source.read_bytes()[:-3000])
        assert "damaged" in refusal(litesmith, source)
