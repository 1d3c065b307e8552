"""Keras models that train in LiteRT as they do in TensorFlow."""

import os
import re
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from conversions import decibels
from saved_models import SLOW, assert_same_answers, convert, noise, ops_of, save, serving, whole

BATCH = 6


def convolutions(k):
    layers = k.layers
    return [
        k.Input((8, 8, 2)),
        layers.Conv2D(4, 3, padding="same", use_bias=False),
        layers.BatchNormalization(momentum=0.5),
        layers.ReLU(6),
        layers.MaxPool2D(),
        layers.SeparableConv2D(4, 2, activation="elu"),
        layers.UpSampling2D(),
        layers.Conv2D(4, 1, groups=2),
        layers.GroupNormalization(2),
        layers.Conv2DTranspose(3, 2, 2),
        layers.Cropping2D(1),
        layers.AveragePooling2D(3, padding="same"),
        layers.GlobalAveragePooling2D(),
    ]


def words(k):
    layers = k.layers
    return [
        k.Input((5,), dtype="int32"),
        layers.Embedding(9, 4),
        layers.Conv1D(4, 2, activation="gelu"),
        layers.LayerNormalization(),
        layers.MaxPool1D(),
        layers.Flatten(),
    ]


def dense(k):
    return [k.Input((5,)), k.layers.Dense(8, "relu"), k.layers.BatchNormalization(), k.layers.PReLU()]


def recurrent(k):
    return [k.Input((4,), dtype="int32"), k.layers.Embedding(9, 3), k.layers.LSTM(4)]


def dropout(k):
    return [k.Input((5,)), k.layers.Dense(8, "tanh"), k.layers.Dropout(0.3, seed=1)]


def trainable(folder, k, layers, optimizer, batch=None):
    k.utils.set_random_seed(0)
    model = k.Sequential([*layers(k), k.layers.Dense(3)])
    x = tf.TensorSpec((batch, *model.input_shape[1:]), model.inputs[0].dtype, "x")

    def train(x, y):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = k.losses.SparseCategoricalCrossentropy(from_logits=True)(y, logits)
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return {"loss": loss}

    signatures = {
        "train": tf.function(train).get_concrete_function(x, tf.TensorSpec([batch], tf.int32, "y")),
        "infer": tf.function(lambda x: {"logits": model(x)}).get_concrete_function(x),
    }
    owner = tf.Module()
    owner.state = [*signatures["train"].variables, *(optimizer.weights if hasattr(optimizer, "weights") else [])]
    tf.saved_model.save(owner, str(folder / "saved_model"), signatures)
    return folder / "saved_model", x


def assert_trains_alike(model, source, spec):
    loaded, interpreter = tf.saved_model.load(str(source)), Interpreter(str(model))
    shape = (BATCH, *spec.shape[1:])
    x, y = noise(*shape) if spec.dtype.is_floating else whole(*shape, low=0, high=9), whole(BATCH, low=0, high=3)
    sizes = [BATCH] * 3 if spec.shape[0] else [BATCH, 3, BATCH]
    calls = [("infer", {"x": x}), *(("train", {"x": x[:n], "y": y[:n]}) for n in sizes), ("infer", {"x": x})]
    answers = []
    for key, inputs in calls:
        [expected] = loaded.signatures[key](**{name: tf.constant(x) for name, x in inputs.items()}).values()
        [actual] = interpreter.get_signature_runner(key)(**inputs).values()
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)
        answers.append(actual)
    assert np.abs(answers[-1] - answers[0]).max() > 1e-3


CASES = {
    "keras 3, convolutions, momentum": (keras, convolutions, lambda: keras.optimizers.SGD(0.1, 0.9)),
    "keras 3, words, adam": (keras, words, lambda: keras.optimizers.AdamW(0.01, epsilon=1e-3, clipnorm=1.0)),
    "keras 3, dropout, rmsprop": (keras, dropout, lambda: keras.optimizers.RMSprop(0.01)),
    "keras 2, convolutions, legacy adam": (
        tf_keras,
        convolutions,
        lambda: tf_keras.optimizers.legacy.Adam(epsilon=1e-3),
    ),
    "keras 2, words, legacy momentum": (tf_keras, words, lambda: tf_keras.optimizers.legacy.SGD(0.1, 0.9)),
    "keras 2, recurrent, descent": (tf_keras, recurrent, lambda: tf_keras.optimizers.SGD(1.0)),
    "keras 2, dense, adam": (tf_keras, dense, lambda: tf_keras.optimizers.Adam(0.01, epsilon=1e-3)),
}
SLOW_CASES = [
    "keras 3, words, adam",
    "keras 3, dropout, rmsprop",
    "keras 2, convolutions, legacy adam",
    "keras 2, recurrent, descent",
]


@pytest.mark.parametrize("name", [pytest.param(name, marks=[SLOW] if name in SLOW_CASES else []) for name in CASES])
def test_training_with_any_batch_size(litesmith, tmp_path, name):
    k, layers, optimizer = CASES[name]
    source, spec = trainable(tmp_path, k, layers, optimizer())
    assert_trains_alike(convert(litesmith, source), source, spec)


def test_a_fixed_batch_leaves_no_arithmetic_on_shapes(litesmith, tmp_path):
    source, spec = trainable(tmp_path, tf_keras, dense, tf_keras.optimizers.SGD(0.1), BATCH)
    model = convert(litesmith, source)
    assert not {"shape", "where", "broadcast_args"} & ops_of(litesmith, model).keys()
    assert_trains_alike(model, source, spec)


@pytest.mark.parametrize("k", [keras, pytest.param(tf_keras, marks=SLOW)], ids=["keras 3", "keras 2"])
def test_batch_norm_by_the_batch_keeps_no_state(litesmith, tmp_path, k):
    k.utils.set_random_seed(0)
    model = k.Sequential([k.Input((8, 8, 3)), k.layers.Conv2D(4, 3), k.layers.BatchNormalization(), k.layers.ReLU()])
    x = noise(1, 8, 8, 3)
    source = save(tmp_path, lambda x: model(x, training=True), [x], owner=model)
    np.savez(tmp_path / "samples.npz", x0=noise(16, 1, 8, 8, 3))
    for flags, least_db in (
        (["--verify"], 100),
        (["--quantize", "int8", "--calibration", tmp_path / "samples.npz"], 25),
    ):
        converted = convert(litesmith, source, *flags)
        assert not {"var_handle", "call_once"} & ops_of(litesmith, converted).keys()
        actual = Interpreter(str(converted)).get_signature_runner()(**serving(x)[1])["y0"]
        assert decibels(actual, np.asarray(model(x, training=True))) > least_db


def test_an_op_may_take_a_variable_twice(litesmith, tmp_path):
    owner = tf.Module()
    owner.weights = tf.Variable(noise(3, 4))

    def squares(x):
        weights = owner.weights.assign_add(x).read_value()
        return [weights * weights, tf.matmul(weights, weights, transpose_b=True)]

    source = save(tmp_path, squares, [noise(3, 4)], owner=owner)
    assert_same_answers(convert(litesmith, source), source, [serving(noise(3, 4))] * 2)


def test_a_variable_may_grow(litesmith, tmp_path):
    owner = tf.Module()
    owner.seen = tf.Variable(noise(2, 4), shape=[None, 4])
    x = noise(3, 4)
    source = save(tmp_path, lambda x: owner.seen.assign(tf.concat([owner.seen * 2, x], 0)) + 1, [x], owner=owner)
    assert_same_answers(convert(litesmith, source), source, [serving(x)] * 3)


def test_the_example_learns(litesmith, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(Path(litesmith).parent), prepend=os.pathsep)
    runpy.run_path(str(Path(__file__).parent.parent / "examples/fine_tune.py"), run_name="__main__")
    before, after, read_back = map(int, re.findall(r"(\d+)% right", capsys.readouterr().out))
    assert before < 70 and after > 95 and read_back == after
