"""Each kind of advice in a refusal of a TensorFlow model is followed to the letter, and leads to a right model."""

import re
import shlex

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from saved_models import SLOW, assert_close, attempt, convert, noise, save

X, IMAGES = noise(3, 3), noise(2, 8, 8, 3)
BOTH_KERAS = pytest.mark.parametrize("k", [keras, pytest.param(tf_keras, marks=SLOW)], ids=["keras 3", "keras 2"])


def refusal(litesmith, source, *flags):
    done = attempt(litesmith, "convert", source, "-o", source.with_name("model.tflite"), *flags)
    assert done.returncode == 1 and not source.with_name("model.tflite").exists()
    return done.stderr


def follow_all(litesmith, source, *flags):
    """The model that each way out gives, by the last flag that it names."""
    advice = refusal(litesmith, source, *flags).partition("= help:")[2]
    models = {}
    for words in map(shlex.split, re.findall(r"`(--[^`]*)`", advice)):
        last_flag = [word for word in words if word.startswith("--")][-1]
        models[last_flag] = convert(litesmith, source, *flags, *words).read_bytes()
    return models


def runner(model):
    return Interpreter(model_content=model).get_signature_runner()


def decomposed(x):
    """An op of three results that has no builtin, of which two are used."""
    values, left, _ = tf.linalg.svd(tf.tanh(x, name="squashed"), name="svd")
    return left * values + x


def test_a_cut_names_all_the_results_in_use(litesmith, tmp_path):
    models = follow_all(litesmith, save(tmp_path, decomposed, [X]))
    assert models.keys() == {"--inputs", "--outputs", "--allow-custom-ops"}
    assert_close(runner(models["--inputs"])(**{"x0": X, "svd": X[0], "svd:1": -X})["y0"], X - X * X[0])
    assert_close(runner(models["--outputs"])(x0=X)["squashed"], np.tanh(X))


def test_a_cut_gets_round_all_blockers_at_once(litesmith, tmp_path):
    def in_loop(x):
        return tf.while_loop(lambda x: tf.reduce_sum(x) < 9, lambda x: [tf.abs(decomposed(x)) + 1], [x], name="loop")[0]

    def function(x):
        return tf.sin(in_loop(tf.random.gamma([], tf.abs(decomposed(x))))) + tf.random.poisson([], x * x)

    assert {"--inputs", "--outputs"} <= follow_all(litesmith, save(tmp_path, function, [X])).keys()


def test_no_cut_is_offered_that_would_leave_nothing(litesmith, tmp_path):
    source = save(tmp_path, lambda x: tf.linalg.svd(x, compute_uv=False), [X], dynamic=(0,))
    assert follow_all(litesmith, source).keys() == {"--allow-custom-ops"}


def test_sizes_are_asked_for_where_they_help(litesmith, tmp_path):
    source = save(tmp_path, lambda x: tf.math.cumprod(x, 1), [X], dynamic=(0, 1))
    x = noise(1, 32)
    assert_close(runner(follow_all(litesmith, source)["--input-shape"])(x0=x)["y0"], np.cumprod(x, 1))


def test_a_cut_of_a_graph_def(litesmith, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.identity(decomposed(tf.compat.v1.placeholder(tf.float32, [3, 3], "x")), "y")
    (source := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    advice = refusal(litesmith, source, "--outputs", "y")
    convert(litesmith, source, "--outputs", *re.search(r"`--outputs (\S+)`", advice).groups())


def test_one_cause_is_one_error_whatever_the_signatures(litesmith, tmp_path):
    def spelled(x):
        return {
            "y": tf.strings.length(tf.strings.as_string(x, name="first") + tf.strings.as_string(-x, name="second")) * 2
        }

    functions = {"a": spelled, "b": lambda x: spelled(x + 1), "plain": lambda x: {"y": x * 2}}
    signatures = {
        key: tf.function(f).get_concrete_function(tf.TensorSpec([3, 3], name="x")) for key, f in functions.items()
    }
    tf.saved_model.save(tf.Module(), str(source := tmp_path / "saved_model"), signatures)
    np.savez(tmp_path / "samples.npz", x=X[None])
    for flags in ([], ["--quantize", "int8", "--calibration", tmp_path / "samples.npz"]):
        message = refusal(litesmith, source, *flags)
        assert (
            message.count("tf.AsString") == message.count("the same goes for `second`") == message.count("help:") == 1
        )
    models = follow_all(litesmith, source)
    assert {"--inputs", "--signature"} <= models.keys()
    assert_close(runner(models["--signature"])(x=X)["y"], X * 2)


def test_a_list_gets_the_shape_that_is_asked_for(litesmith, tmp_path):
    def history(shape):
        def function(x):
            def step(index, items):
                return index + 1, items.write(index, tf.squeeze(x[: index + 2]))

            items = tf.TensorArray(tf.float32, 2, infer_shape=False, element_shape=shape)
            return tf.while_loop(lambda index, _: index < 2, step, (0, items))[1].concat()

        return function

    assert "`element_shape`" in refusal(litesmith, save(tmp_path / "without", history(None), [X]))
    model = convert(litesmith, save(tmp_path / "with", history([None, 3]), [X]))
    assert_close(runner(model.read_bytes())(x0=X)["y0"], np.concatenate([X[:2], X]))


def test_each_result_of_a_formula_can_be_an_output(litesmith, tmp_path):
    source = save(tmp_path, lambda x: [part * 2 for part in tf.dynamic_partition(x, [1, 0, 1], 2, "parts")], [X])
    outputs = runner(convert(litesmith, source, "--outputs", "parts,parts:1").read_bytes())(x0=X)
    assert_close(outputs["parts"], X[1:2])
    assert_close(outputs["parts:1"], X[::2])


def classifier(k, *front):
    k.utils.set_random_seed(0)
    body = [k.layers.Conv2D(4, 3, activation="relu", name="conv"), k.layers.Flatten(name="flat")]
    return k.Sequential([k.Input(IMAGES.shape[1:], name="image"), *front, *body, k.layers.Dense(2, name="conv_1")])


@BOTH_KERAS
def test_keras_layers_are_cut_at_by_name(litesmith, tmp_path, k):
    model = classifier(k)
    model.export(str(source := tmp_path / "saved_model"))
    features = np.asarray(model.layers[0](IMAGES))
    assert_close(runner(convert(litesmith, source, "--outputs", "conv").read_bytes())(image=IMAGES)["conv"], features)
    [logits] = runner(convert(litesmith, source, "--inputs", "conv").read_bytes())(conv=features).values()
    assert_close(logits, model(IMAGES))
    source.with_name("model.tflite").unlink()
    assert "did you mean `flat`" in refusal(litesmith, source, "--outputs", "flats")


@BOTH_KERAS
def test_active_augmentation_is_named_with_the_way_to_export_without_it(litesmith, tmp_path, k):
    model = classifier(k, k.layers.RandomFlip(name="random_flip_2"), k.layers.RandomRotation(0.1, name="tilt"))
    model.export(str(source := tmp_path / "saved_model"))
    message = refusal(litesmith, source)
    assert "layers `random_flip_2`, `tilt` are switched on" in message
    convert(litesmith, source, "--inputs", "tilt")

    code = "\n".join(re.findall(r"`(archive[^`]*)`", message))
    exec(code, {"keras": k, "tf": tf, "model": model, "folder": str(plain := tmp_path / "plain")})
    call = runner(convert(litesmith, plain).read_bytes())
    [logits] = call(**dict.fromkeys(call.get_input_details(), IMAGES)).values()
    assert_close(logits, model(IMAGES, training=False))


@SLOW
def test_a_model_that_is_random_on_purpose_converts(litesmith, tmp_path):
    image = keras.Input(IMAGES.shape[1:], name="image")
    noisy = keras.layers.Conv2D(4, 3)(keras.layers.Dropout(0.2)(image, training=True))
    keras.Model(image, keras.layers.GaussianNoise(1.0)(noisy, training=True)).export(
        str(source := tmp_path / "saved_model")
    )
    [expected] = tf.saved_model.load(str(source)).signatures["serving_default"](image=tf.constant(IMAGES)).values()
    [actual] = runner(convert(litesmith, source).read_bytes())(image=IMAGES).values()
    assert_close(actual, expected)
