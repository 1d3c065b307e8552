"""The stand-ins for `tf.lite.TFLiteConverter` and `tflite_convert`."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from saved_models import attempt, inspect, noise, save

DEFAULT = [tf.lite.Optimize.DEFAULT]
OPS = tf.lite.OpsSet
INT16 = OPS.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
WEIGHTS = noise(32, 64) / 8


def dataset():
    for seed in range(30):
        yield [noise(1, 32, seed=seed)]


def configured(converter, ops=None, types=None, **settings):
    for name, value in settings.items():
        setattr(converter, name, value)
    converter.target_spec.supported_ops = ops or converter.target_spec.supported_ops
    converter.target_spec.supported_types = types or []
    return converter


def real_result(model, x):
    """The types of the input and the output, and the output as real numbers."""
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    (taken,), (given,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero = taken["quantization"]
    interpreter.set_tensor(taken["index"], np.round(x / scale + zero).astype(taken["dtype"]) if scale else x)
    interpreter.invoke()
    y, (scale, zero) = interpreter.get_tensor(given["index"]).astype(np.float32), given["quantization"]
    return (taken["dtype"], given["dtype"]), (y - zero) * scale if scale else y


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return save(tmp_path_factory.mktemp("dense"), lambda x: x @ tf.constant(WEIGHTS), [noise(1, 32)])


INTEGERS = {"optimizations": DEFAULT, "representative_dataset": dataset}


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({"ops": [OPS.TFLITE_BUILTINS, OPS.SELECT_TF_OPS]}, {}),
        ({"optimizations": DEFAULT}, {"quantize": "dynamic-int8"}),
        ({"optimizations": DEFAULT, "types": [tf.float16]}, {"quantize": "fp16"}),
        ({"optimizations": DEFAULT, "types": [tf.float32]}, {}),
        ({"optimizations": DEFAULT, "types": [tf.float32, tf.float16]}, {"quantize": "fp16"}),
        (INTEGERS, {"quantize": "int8"}),
        (INTEGERS | {"representative_dataset": tf.lite.RepresentativeDataset(dataset)}, {"quantize": "int8"}),
        (INTEGERS | {"target_spec": tf.lite.TargetSpec([INT16])}, {"quantize": "int16x8"}),
    ],
)
def test_settings_choose_the_mode(package, dense, settings, options):
    with warnings.catch_warnings(action="error"):
        model = configured(package.TFLiteConverter.from_saved_model(dense), **settings).convert()
    samples = dataset if "representative_dataset" in settings else None
    assert model == bytes(package.convert(dense, calibration=samples, **options))


@pytest.mark.parametrize("types", [(np.int8, np.int8), (np.uint8, np.float32), (np.float32, np.uint8)])
def test_a_keras_model_with_integer_ends(package, types):
    model = keras.Sequential([keras.Input((32,)), keras.layers.Dense(8, activation="relu")])
    converter = configured(
        package.TFLiteConverter.from_keras_model(model),
        ops=[package.OpsSet.TFLITE_BUILTINS_INT8],
        optimizations=[package.Optimize.DEFAULT],
        representative_dataset=dataset,
        inference_input_type=tf.as_dtype(types[0]),
        inference_output_type=types[1],
    )
    actual_types, actual = real_result(converter.convert(), noise(1, 32))
    assert actual_types == types
    np.testing.assert_allclose(actual, model(noise(1, 32)), atol=0.06)


def test_float32_alone_stays_float_with_a_dataset(package, dense):
    converter = configured(package.TFLiteConverter.from_saved_model(dense), types=[tf.float32], **INTEGERS)
    with pytest.warns(match="no effect"):
        assert converter.convert() == bytes(package.convert(dense))


def test_names_have_tensorflows_fingerprints(package):
    names = [("input_name/" * 10)[:length] for length in range(100)] + ["é"]
    expected = tf.fingerprint(names).numpy().view("<u8")[:, 0]
    assert [package._native.fingerprint(name) for name in names] == expected.tolist()


@pytest.mark.parametrize("source", ["saved_model", "keras", "function", "function_with_owner"])
def test_a_list_feeds_the_inputs_that_it_does_in_tensorflow(package, tmp_path, source):
    names = ["m", "z", "a", "attention_mask"]
    function = tf.function(lambda *xs: sum(xs[1:], xs[0])).get_concrete_function(
        *(tf.TensorSpec((1, 8), name=n) for n in names)
    )
    tf.saved_model.save(tf.Module(), str(tmp_path), function)
    layers = [keras.Input((8,), name=name) for name in names]

    def scales(lite):
        converter = {
            "saved_model": lambda: lite.from_saved_model(str(tmp_path)),
            "keras": lambda: lite.from_keras_model(keras.Model(layers, keras.layers.Add()(layers))),
            "function": lambda: lite.from_concrete_functions([function]),
            "function_with_owner": lambda: lite.from_concrete_functions([function], tf.Module()),
        }[source]()
        converter.optimizations, converter.inference_input_type = DEFAULT, tf.int8
        converter.representative_dataset = lambda: ([noise(1, 8, seed=s) * 2**n for n in range(4)] for s in range(9))
        details = Interpreter(model_content=converter.convert()).get_input_details()
        by_scale = sorted(details, key=lambda detail: detail["quantization"][0])
        return [detail["name"].removeprefix("serving_default_").removesuffix(":0") for detail in by_scale]

    assert scales(package.TFLiteConverter) == scales(tf.lite.TFLiteConverter)


def test_concrete_functions_become_signatures(package):
    class Model(tf.Module):
        def __init__(self):
            self.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], [10, 20]), -1)
            self.factor = tf.Variable(3)

        @tf.function(input_signature=[tf.TensorSpec([2], tf.int32)])
        def find(self, keys):
            return {"found": self.table.lookup(keys)}

        @tf.function(input_signature=[tf.TensorSpec([2], tf.int32)])
        def scale(self, x):
            return x * self.factor

    model, x = Model(), np.int32([2, 5])
    functions = [model.find.get_concrete_function(), model.scale.get_concrete_function()]
    interpreter = Interpreter(model_content=package.TFLiteConverter.from_concrete_functions(functions, model).convert())
    assert interpreter.get_signature_runner("find")(keys=x)["found"].tolist() == [20, -1]
    assert interpreter.get_signature_runner("scale")(x=x)["output_0"].tolist() == [6, 15]


def test_loaded_and_frozen_functions(package, dense):
    loaded = tf.saved_model.load(str(dense))
    frozen = tf.compat.v1.wrap_function(lambda x: x @ tf.constant(WEIGHTS), [tf.TensorSpec([1, 32])])
    for function in (loaded.signatures["serving_default"], frozen.prune(frozen.inputs, frozen.outputs)):
        model = package.TFLiteConverter.from_concrete_functions([function]).convert()
        np.testing.assert_allclose(real_result(model, noise(1, 32))[1], noise(1, 32) @ WEIGHTS, atol=1e-5)


def rounded(x, bound, **options):
    return tf.quantization.fake_quant_with_min_max_args(x, -bound, bound, **options)


def test_a_model_trained_for_integers_needs_no_dataset(package, tmp_path):
    source = save(
        tmp_path, lambda x: rounded(rounded(x, 4) @ rounded(WEIGHTS, 1, narrow_range=True), 4), [noise(1, 32)]
    )
    converter = configured(
        package.TFLiteConverter.from_saved_model(source),
        ops=[OPS.TFLITE_BUILTINS_INT8],
        optimizations=DEFAULT,
        inference_input_type=tf.int8,
    )
    types, actual = real_result(converter.convert(), noise(1, 32))
    assert types == (np.int8, np.float32)
    np.testing.assert_allclose(actual, noise(1, 32) @ WEIGHTS, atol=0.1)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"_experimental_disable_per_channel": True}, "_experimental_disable_per_channel"),
        ({"optimizations": [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]}, "EXPERIMENTAL_SPARSITY"),
        ({"target_spec": tf.lite.TargetSpec(experimental_supported_backends=["GPU"])}, "supported_backends"),
        ({"optimizations": DEFAULT, "types": [tf.bfloat16]}, "bfloat16"),
        ({"representative_dataset": dataset}, "representative_dataset"),
    ],
)
def test_a_setting_without_effect_warns(package, dense, settings, name):
    with pytest.warns(UserWarning, match=name):
        configured(package.TFLiteConverter.from_saved_model(dense), **settings).convert()


def test_what_cannot_be_done_fails(package, dense, tmp_path):
    def convert(source, **settings):
        return configured(package.TFLiteConverter.from_saved_model(source), **settings).convert()

    with pytest.raises(ValueError, match="need a `representative_dataset`"):
        convert(dense, optimizations=DEFAULT, ops=[OPS.TFLITE_BUILTINS_INT8])
    sine = save(tmp_path / "sine", tf.sin, [noise(1, 32)])
    assert convert(sine, **INTEGERS)
    with pytest.raises(package.Error, match="stays in float"):
        convert(sine, ops=[OPS.TFLITE_BUILTINS_INT8], **INTEGERS)
    root = save(tmp_path / "root", tf.linalg.sqrtm, [noise(5, 5)])
    with pytest.raises(package.Error, match="MatrixSquareRoot"):
        convert(root, ops=[OPS.TFLITE_BUILTINS, OPS.SELECT_TF_OPS])
    assert b"MatrixSquareRoot" in convert(root, allow_custom_ops=True)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--saved_model_tag_set serve --saved_model_signature_key=serving_default --allow_custom_ops", ""),
        ("--enable_v1_converter --post_training_quantize", "--quantize dynamic-int8"),
        ("--post_training_quantize True --quantize_to_float16=true", "--quantize fp16"),
        ("--post_training_quantize=false --target_ops TFLITE_BUILTINS,SELECT_TF_OPS --output_format=TFLITE", ""),
        (
            "--inference_type INT8 --default_ranges_min -3 --default_ranges_max 3",
            "--quantize int8 --io-type int8 --default-ranges=-3,3",
        ),
    ],
)
def test_flags_of_tflite_convert(litesmith, dense, tmp_path, theirs, ours):
    first, second = tmp_path / "model.lite", tmp_path / "model.tflite"
    done = attempt(litesmith, "convert", "--saved_model_dir", dense, f"--output_file={first}", *theirs.split())
    assert done.returncode == 0 and "no effect" not in done.stderr, done.stderr
    attempt(litesmith, "convert", dense, "-o", second, *ours.split())
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("is_trained", [True, False])
def test_a_frozen_graph_with_the_grid_of_its_input(litesmith, tmp_path, is_trained):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 32], "x")
        y = rounded(x @ rounded(WEIGHTS, 1, narrow_range=True), 4) if is_trained else x @ WEIGHTS
        tf.identity(y, "y")
    source, model = tmp_path / "graph.pb", tmp_path / "model.tflite"
    source.write_bytes(graph.as_graph_def().SerializeToString())
    flags = "--input_arrays=x --input_shapes=1,32 --output_arrays=y --inference_type=QUANTIZED_UINT8 --mean_values=120"
    flags += " --std_dev_values=32" + ("" if is_trained else " --default_ranges_min=-4 --default_ranges_max=4")
    done = attempt(litesmith, "convert", "--graph_def_file", source, "--output_file", model, *flags.split())
    assert done.returncode == 0, done.stderr
    (taken,) = inspect(litesmith, model)["signatures"][0]["inputs"]
    assert (taken["shape"], taken["scale"], taken["zero_point"]) == ([1, 32], 1 / 32, 120)
    types, actual = real_result(model.read_bytes(), noise(1, 32))
    assert types == (np.uint8, np.uint8)
    np.testing.assert_allclose(actual, noise(1, 32) @ WEIGHTS, atol=0.1)


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        ("--dump_graphviz_dir=d --mean_values=1", 0, "`--dump_graphviz_dir` has no effect\nwarning: `--mean_values`"),
        ("--output_format=GRAPHVIZ_DOT", 2, "the only format is TFLITE"),
        ("--input_arrays=a,b --input_shapes=1,2", 2, "one item for each"),
        ("--inference_type=UINT8 --mean_values=127.5 --std_dev_values=2", 2, "whole numbers"),
        ("--input_arrays", 2, "takes a value"),
        ("--order=x1", 1, "no input or output `x1`"),
    ],
)
def test_flags_that_are_not_honoured(litesmith, dense, tmp_path, flags, status, text):
    done = attempt(litesmith, "convert", dense, "--output_file", tmp_path / "model.tflite", *flags.split())
    assert done.returncode == status and text in done.stderr, done.stderr
