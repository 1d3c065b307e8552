"""Models of Keras 3 and Keras 2 convert to few builtin ops, and give TensorFlow's answers in LiteRT."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from quantized_models import decibels
from saved_models import assert_same_answers, convert, inspect, noise, ops_of, whole

IMAGE, STEPS, IDS = noise(2, 12, 12, 4), noise(2, 7, 5), whole(2, 7, low=0, high=4)
both_versions = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])


def residual_block(L, x):
    wide = L.ReLU(6.0)(L.BatchNormalization()(L.Conv2D(8, 1, use_bias=False)(x)))
    wide = L.ReLU(6.0)(L.BatchNormalization()(L.DepthwiseConv2D(3, padding="same")(wide)))
    return L.Dense(3, "softmax")(L.GlobalAveragePooling2D()(L.Add()([x, L.Conv2D(4, 1)(wide)])))


def transformer_block(L, ids):
    x = L.Embedding(4, 8)(ids)
    x = L.LayerNormalization()(x + L.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return L.Dense(8)(L.Dense(16, "gelu")(x))


def chain(*makers):
    def apply(L, x):
        for layer in (layer for make in makers for layer in tf.nest.flatten(make(L))):
            x = layer(x)
        return x

    return apply


FEED_FORWARD = {
    "residual_block": (residual_block, IMAGE),
    "transformer_block": (transformer_block, IDS),
    "convolutions": (
        chain(
            lambda L: [L.ZeroPadding2D(((0, 1), (2, 1))), L.Conv2D(6, 3, dilation_rate=2), L.PReLU(shared_axes=[1, 2])],
            lambda L: [L.SeparableConv2D(4, 2, activation="swish"), L.Conv2DTranspose(3, 3, 2), L.Cropping2D(1)],
        ),
        IMAGE,
    ),
    "sequences": (
        chain(
            lambda L: [L.Conv1D(6, 3, padding="causal", dilation_rate=2), L.MaxPooling1D(), L.UpSampling1D(3)],
            lambda L: [L.Conv1DTranspose(4, 3, 2, "same"), L.AveragePooling1D(3, 2, "same"), L.GlobalMaxPooling1D()],
        ),
        STEPS,
    ),
    "normalizations": (
        chain(lambda L: [L.Rescaling(0.5, 1), L.GroupNormalization(2), L.LayerNormalization(), L.UnitNormalization()]),
        IMAGE,
    ),
    "resampling": (
        chain(lambda L: [L.UpSampling2D(), L.Resizing(9, 7), L.Permute((2, 1, 3)), L.Dropout(0.5), L.Flatten()]),
        IMAGE,
    ),
}

RECURRENT = {
    "lstm": (chain(lambda L: L.LSTM(6)), STEPS),
    "stacked": (
        chain(lambda L: [L.GRU(4, return_sequences=True), L.SimpleRNN(3, return_sequences=True), L.LSTM(2)]),
        STEPS,
    ),
    "bidirectional": (chain(lambda L: L.Bidirectional(L.LSTM(4, return_sequences=True))), STEPS),
    "masked": (
        chain(
            lambda L: [L.Embedding(4, 3, mask_zero=True), L.Bidirectional(L.GRU(4, return_sequences=True)), L.LSTM(3)]
        ),
        IDS,
    ),
    "states": (lambda L, x: L.LSTM(4, return_state=True, go_backwards=True)(x), STEPS),
}


def exported(k, folder, build, shape, dtype="float32", batch_size=None):
    k.utils.set_random_seed(0)
    x = k.Input(shape, batch_size=batch_size, dtype=dtype, name="x")
    model = k.Model(x, build(k.layers, x))
    # Fresh biases and statistics are zeros and ones, which would hide a wrong folding.
    model.set_weights([w + np.abs(noise(*w.shape)) / 4 * (w.ndim == 1) for w in model.get_weights()])
    path = folder / "saved_model"
    model.export(str(path), verbose=False) if k is keras else tf.saved_model.save(model, str(path))
    return path


def assert_converts(litesmith, source, samples):
    model = convert(litesmith, source, "--verify")
    assert_same_answers(model, source, [("serving_default", {"x": x}) for x in samples])
    return model


@both_versions
@pytest.mark.parametrize("name", FEED_FORWARD)
def test_feed_forward_layers(litesmith, tmp_path, k, name):
    build, x = FEED_FORWARD[name]
    assert_converts(litesmith, exported(k, tmp_path, build, x.shape[1:], x.dtype.name), [x, x[:1]])


@both_versions
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_take_any_batch_and_length(litesmith, tmp_path, k, name):
    build, x = RECURRENT[name]
    assert_converts(litesmith, exported(k, tmp_path, build, (None, *x.shape[2:]), x.dtype.name), [x, x[:1, :3], x])


@both_versions
def test_a_stateful_layer_remembers(litesmith, tmp_path, k):
    source = exported(k, tmp_path, chain(lambda L: L.LSTM(3, stateful=True)), STEPS.shape[1:], batch_size=2)
    assert "assign_variable" in ops_of(litesmith, assert_converts(litesmith, source, [STEPS] * 3))


@both_versions
def test_batch_norms_biases_and_activations_leave_no_op(litesmith, tmp_path, k):
    model = convert(litesmith, exported(k, tmp_path, residual_block, IMAGE.shape[1:]))
    layers = {"conv_2d": 2, "depthwise_conv_2d": 1, "add": 1, "mean": 1, "fully_connected": 1, "softmax": 1}
    assert ops_of(litesmith, model) == layers


@both_versions
def test_gelu_and_dilation_are_recognised(litesmith, tmp_path, k):
    build = chain(lambda L: L.Conv2D(3, 3, dilation_rate=2, padding="same", activation="gelu"))
    assert ops_of(litesmith, convert(litesmith, exported(k, tmp_path, build, (None, None, 4)))) == {
        "conv_2d": 1,
        "gelu": 1,
    }


def test_a_fixed_input_shape_leaves_no_shape_arithmetic(litesmith, tmp_path):
    source = exported(keras, tmp_path, transformer_block, (None,), "int32")
    assert "shape" in ops_of(litesmith, convert(litesmith, source))
    model = convert(litesmith, source, "--input-shape", "x=2,7")
    assert not ops_of(litesmith, model).keys() & {"shape", "pack", "reduce_prod", "range"}
    assert [signature["outputs"][0]["shape"] for signature in inspect(litesmith, model)["signatures"]] == [[2, 7, 8]]
    assert_same_answers(model, source, [("serving_default", {"x": IDS})])


def keys_of(model):
    return sorted(Interpreter(str(model)).get_signature_list())


@pytest.mark.parametrize("endpoint", ["serve", "predict"])
def test_an_export_has_one_signature(litesmith, tmp_path, endpoint):
    model, archive = keras.Sequential([keras.Input((5,)), keras.layers.Dense(2)]), keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(endpoint, lambda x: model(x), [tf.TensorSpec((None, 5), name="x")])
    archive.write_out(str(source := tmp_path / "saved_model"), verbose=False)
    assert keys_of(convert(litesmith, source, "--verify")) == ["serving_default"]
    assert keys_of(convert(litesmith, source, "--signature", endpoint)) == [endpoint]
    both = convert(litesmith, source, "--signature", endpoint, "--signature", "serving_default")
    assert keys_of(both) == [endpoint, "serving_default"]


def test_keys_that_the_user_gave_one_function_all_stay(litesmith, tmp_path):
    function = tf.function(lambda x: x + 1).get_concrete_function(tf.TensorSpec((2,)))
    source = tmp_path / "saved_model"
    tf.saved_model.save(tf.Module(), str(source), signatures={"serving_default": function, "predict": function})
    assert keys_of(convert(litesmith, source)) == ["predict", "serving_default"]


@pytest.mark.parametrize(("policy", "output"), [("mixed_float16", np.float16), ("mixed_bfloat16", np.float32)])
def test_mixed_precision_is_dropped_for_quantization(litesmith, tmp_path, policy, output):
    build = chain(
        lambda L: [L.Conv1D(8, 3, dtype=policy), L.BatchNormalization(dtype=policy), L.Dense(8, "gelu", dtype=policy)]
    )
    source = exported(keras, tmp_path, build, STEPS.shape[1:])
    np.savez(tmp_path / "samples.npz", x=noise(32, 2, 7, 5))
    flags = ["--quantize", "int8", "--calibration", tmp_path / "samples.npz"]
    model = convert(litesmith, source, *flags)
    ops = ops_of(litesmith, model)
    assert (ops.get("cast", 0), ops["quantize"], ops["gelu"], "mul" in ops) == (output == np.float16, 1, 1, False)
    (actual,) = Interpreter(str(model)).get_signature_runner()(x=STEPS).values()
    loaded = tf.saved_model.load(str(source))
    expected = np.float32(loaded.serve(STEPS))
    assert actual.dtype == output and decibels(expected, actual) > 28
    assert "cast" not in ops_of(litesmith, convert(litesmith, source, *flags, "--strict", "--io-type", "int8"))
    assert ops_of(litesmith, convert(litesmith, source))["cast"] > 1


@both_versions
@pytest.mark.parametrize("batch_size, length", [(2, 7), (None, None)], ids=["fixed", "dynamic"])
def test_a_stateless_lstm_is_one_op_that_forgets(litesmith, tmp_path, k, batch_size, length):
    # Cells that grow past 10 would show a limit on them.
    growing = {"bias_initializer": k.initializers.Constant(4), "unit_forget_bias": False}
    build = chain(lambda L: [L.LSTM(4, return_sequences=True, **growing), L.LSTM(3)])
    source = exported(k, tmp_path, build, (length, 5), batch_size=batch_size)
    model = assert_converts(litesmith, source, [STEPS, STEPS] + ([] if length else [noise(1, 30, 5)]))
    assert ops_of(litesmith, model)["unidirectional_sequence_lstm"] == 2
    again = convert(litesmith, model.rename(model.with_name("first.tflite")))
    assert_same_answers(again, source, [("serving_default", {"x": STEPS})] * 2)


@pytest.mark.parametrize("settings", [{"return_state": True}, {"activation": "relu"}, {"stateful": True}], ids=str)
def test_an_lstm_that_the_fused_op_cannot_stand_for_stays_a_loop(litesmith, tmp_path, settings):
    source = exported(keras, tmp_path, chain(lambda L: L.LSTM(3, **settings)), STEPS.shape[1:], batch_size=2)
    assert "while" in ops_of(litesmith, assert_converts(litesmith, source, [STEPS, STEPS]))
