"""The functions of the Python package."""

import html
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from saved_models import attempt, noise

ROOT = Path(__file__).parent.parent
STROKES = ROOT / "examples/strokes/saved_model"
SAMPLES = ROOT / "examples/strokes/samples.npz"
IMAGES = np.load(SAMPLES)["image"]
ENDLESS = b"""
    func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = stablehlo.while(%v = %x) : tensor<f32> cond {
        %again = stablehlo.compare EQ, %v, %v : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %again : tensor<i1>
      } do {
        %next = stablehlo.sine %v : tensor<f32>
        stablehlo.return %next : tensor<f32>
      }
      return %y : tensor<f32>
    }"""


def by_position(model, *inputs):
    interpreter = Interpreter(model_content=bytes(model))
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(details["index"], value.shape)
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def names(package, model):
    (signature,) = package.inspect(model).signatures
    return [end.name for end in signature.inputs], [end.name for end in signature.outputs]


SAMPLE_FORMS = {
    "path": lambda: SAMPLES,
    "paths": lambda: [str(SAMPLES)],
    "array": lambda: IMAGES[:, 0],
    "dict of arrays": lambda: {"image": IMAGES},
    "tuple of arrays": lambda: tuple(IMAGES),
    "lists": lambda: ([image] for image in IMAGES),
    "dicts": lambda: ({"image": image.astype(np.float64)} for image in IMAGES),
    "no batch axis": lambda: iter(IMAGES[:, 0]),
    "plain numbers": lambda: [image.tolist() for image in IMAGES],
    "generator function": lambda: lambda: (yield from IMAGES),
    "labelled batches": lambda: tf.data.Dataset.from_tensor_slices((IMAGES[:, 0], range(48))).batch(10),
    "signatures": lambda: (("serving_default", {"image": image}) for image in IMAGES),
}


@pytest.fixture(scope="module")
def from_command(litesmith, tmp_path_factory):
    output = tmp_path_factory.mktemp("command") / "model.tflite"
    attempt(litesmith, "convert", STROKES, "-o", output, "--quantize", "int8", "--calibration", SAMPLES, "--fast")
    return output.read_bytes()


@pytest.mark.parametrize("form", SAMPLE_FORMS)
def test_every_form_of_samples_gives_the_commands_model(package, from_command, form):
    assert bytes(package.convert(STROKES, quantize="int8", calibration=SAMPLE_FORMS[form](), fast=True)) == from_command


def test_statistics_stand_in_for_samples(package, from_command, tmp_path):
    halves = [package.calibrate(STROKES, tmp_path / f"{n}.stats", calibration=IMAGES[n::2]) for n in (0, 1)]
    assert bytes(package.convert(STROKES, quantize="int8", stats=halves, fast=True)) == from_command


def test_keywords_take_python_values(package, tmp_path):
    with pytest.warns(UserWarning, match="its results are wrong") as caught:
        conversion = package.convert(
            STROKES,
            tmp_path / "model.tflite",
            quantize="int8",
            default_ranges=(-1, 1),
            input_shape={"image": (3, None, 12, 1)},
            signature=["serve"],
            input_type=np.uint8,
            output_type=tf.int8,
            explain=True,
            strict=False,
            threads=1,
        )
    assert caught[0].filename == __file__
    assert conversion.path.read_bytes() == bytes(conversion) and conversion.explanations
    (signature,) = package.inspect(conversion).signatures
    assert (signature.name, signature.inputs[0].shape) == ("serve", [3, 12, 12, 1])
    assert (signature.inputs[0].dtype, signature["outputs"][0]["dtype"]) == ("uint8", "int8")
    assert "min_snr: Give layers more bits" in package.convert.__doc__
    warnings = [remark.message for remark in conversion.diagnostics if remark.severity == "warning"]
    assert warnings == [str(warning.message) for warning in caught]


def test_targets_and_formats_are_keywords(package, tmp_path):
    assert not package.inspect(package.convert(STROKES), target="ethos-u").fit.fits
    assert package.inspect(package.convert(STROKES, target="gpu", runtime_version="2.14"), target="gpu").fit.fits
    assert b"MicroMutableOpResolver" in bytes(package.convert(STROKES, target="micro", emit="c-array"))
    folder = package.convert(STROKES, tmp_path / "model", emit="saved-model", quantize="bf16")
    assert "bfloat16" in package.inspect(folder).weight_bytes
    with pytest.raises(package.UsageError, match="needs an `output`"):
        package.convert(STROKES, emit="saved-model")


def test_errors_have_the_commands_text(package, litesmith, tmp_path):
    with pytest.raises(package.Error) as caught:
        package.convert(STROKES, quantize="int8")
    done = attempt(litesmith, "convert", STROKES, "-o", tmp_path / "model.tflite", "--quantize", "int8")
    assert f"{caught.value}\n" == done.stderr
    with pytest.raises(package.Error, match=r"cannot use sample 1: .*\[1, 5\]"):
        package.convert(STROKES, quantize="int8", calibration=[IMAGES[0], noise(1, 5)])
    with pytest.raises(package.Error, match="holds no samples"):
        package.convert(STROKES, quantize="int8", calibration=iter([]))


@pytest.mark.parametrize(
    ("model", "options", "text"),
    [
        (STROKES, {"quantise": "int8"}, "did you mean `quantize`"),
        (STROKES, {"quantize": "int7"}, "the modes are fp16"),
        (STROKES, {"verify": "no"}, "takes True or False"),
        (STROKES, {"calibration": 3}, "samples are a path"),
        (STROKES, {"calibration": [None]}, "no array of numbers"),
        (3, {}, "a model is a path"),
        (lambda x: x, {}, "needs `example_args`"),
        (tf.function(lambda x: x), {}, "needs an `input_signature`"),
    ],
)
def test_wrong_usage_is_named(package, model, options, text):
    with pytest.raises(package.UsageError, match=text):
        package.convert(model, **options)


def test_run_makes_one_call_or_many(package):
    source = tf.saved_model.load(str(STROKES))
    expected = source.serve(IMAGES[:3, 0]).numpy()
    for data, shape in [
        (IMAGES[:3, 0], (3, 4)),
        ((IMAGES[:3, 0],), (3, 4)),
        ({"image": IMAGES[:3]}, (3, 1, 4)),
        (list(IMAGES[:3]), (3, 1, 4)),
        ([IMAGES[:3, 0]], (1, 3, 4)),
    ]:
        np.testing.assert_allclose(
            package.run(STROKES, data)["output_0"], expected.reshape(shape), atol=1e-5, strict=True
        )


def test_reports_show_in_a_notebook(package, from_command):
    comparison = package.compare(STROKES, from_command, IMAGES[:8])
    assert 20 < comparison.outputs[0].snr_db < 80 and comparison.layers[0].name in repr(comparison)
    conversion = package.convert(STROKES, quantize="int8", calibration=IMAGES[:8], report=True, verify=True)
    assert 20 < conversion.checks[0].snr_db < 80
    for result in (comparison, conversion):
        page = re.fullmatch(r'<iframe sandbox srcdoc="([^"<]*)" [^<]*></iframe>', result._repr_html_())[1]
        assert "<h2>Error by layer</h2>" in html.unescape(page)


@pytest.mark.parametrize(("library", "outputs"), [(keras, ["output_0", "output_1"]), (tf_keras, ["z", "b"])])
def test_keras_models_keep_their_order(package, library, outputs):
    inputs = [library.Input((4,), name="Right"), library.Input((4,), name="Left")]
    hidden = library.layers.Dropout(0.5)(library.layers.Subtract()(inputs))
    model = library.Model(inputs, [library.layers.Dense(2, name=name)(hidden) for name in "zb"])
    sample = noise(3, 4), noise(3, 4, seed=1)
    conversion = package.convert(model)
    assert names(package, conversion) == (["Right", "Left"], outputs)
    for actual in (by_position(conversion, *sample), list(package.run(model, sample).values())):
        np.testing.assert_allclose(actual, model(list(sample)), atol=1e-5)


@pytest.mark.parametrize("library", [keras, tf_keras])
@pytest.mark.parametrize("kind", ["sequential", "dict", "subclass", "example"])
def test_kinds_of_keras_models(package, library, kind):
    class Subclass(library.Model):
        def __init__(self):
            super().__init__()
            self.dense = library.layers.Dense(2)

        def call(self, x):
            return self.dense(x)

    x = noise(3, 4)
    if kind == "dict":
        inputs = {"x": library.Input((4,), name="x")}
        model = library.Model(inputs, {"y": library.layers.Dense(2)(inputs["x"])})
        expected = model({"x": x})["y"]
    else:
        model = library.Sequential([library.layers.Dense(2)]) if kind == "sequential" else Subclass()
        expected = model(x)
    conversion = package.convert(model, example_args=x if kind == "example" else None)
    np.testing.assert_allclose(by_position(conversion, x)[0], expected, atol=1e-5)


def test_keras_on_jax(package):
    script = f"""import sys
sys.path.insert(0, {str(Path(package.__file__).parent.parent)!r})
import keras, litesmith, numpy as np
from ai_edge_litert.interpreter import Interpreter
model = keras.Sequential([keras.Input((5, 3), name="x"), keras.layers.GRU(4), keras.layers.Dropout(0.5)])
x = np.linspace(-1, 1, 30, dtype=np.float32).reshape(2, 5, 3)
runner = Interpreter(model_content=bytes(litesmith.convert(model))).get_signature_runner()
np.testing.assert_allclose(runner(x=x)["output_0"], model(x), atol=1e-5)"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"KERAS_BACKEND": "jax"})


def test_a_tf_function_with_nested_arguments_and_variables(package):
    weight = tf.Variable(noise(4))

    @tf.function
    def function(z, pair, negate):
        result = z * weight - pair[0] / pair[1]
        return [-result + step if negate else result for step in range(11)]

    sample = noise(4, seed=1), noise(4, seed=2), noise(4, seed=3)
    arguments = (sample[0], sample[1:], True)
    conversion = package.convert(function, example_args=arguments)
    assert names(package, conversion)[0] == ["z", "pair_0", "pair_1"]
    np.testing.assert_allclose(by_position(conversion, *sample), function(*arguments), atol=1e-5)


def test_strings_as_samples(package):
    function = tf.function(lambda words: words[::-1], input_signature=[tf.TensorSpec([None], tf.string)])
    assert package.run(function, tf.constant(["é", "bc"]))["output_0"].tolist() == [b"bc", "é".encode()]


def test_jax_functions_and_exports(package):
    weights = noise(4, 64)

    def function(unused, x):
        return jax.nn.relu(x["b"] - x["a"]) @ weights

    samples = [(noise(1), {"b": noise(2, 4, seed=n), "a": noise(2, 4, seed=n + 99)}) for n in range(20)]
    conversion = package.convert(function, example_args=samples[0], quantize="int8", calibration=samples)
    np.testing.assert_allclose(
        by_position(conversion, *jax.tree.leaves(samples[0]))[0], function(*samples[0]), atol=0.3
    )
    exported = jax.export.export(jax.jit(function))(*samples[0])
    assert 25 < package.compare(exported, conversion, samples).outputs[0].snr_db < 80


@pytest.mark.parametrize("command", ["run", "convert"])
def test_ctrl_c_stops_the_work(package, tmp_path, command):
    """The timer is a thread, so it fires only if the GIL is free."""
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        if command == "run":
            package.run(ENDLESS, np.float32(1))
        else:
            package.convert(ENDLESS, tmp_path / "model.tflite", verify=True)
    time.sleep(0.5)
    before = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - before < 0.05
    assert not any(tmp_path.iterdir())
    assert package.inspect(ENDLESS).ops["stablehlo.while"] == 1


def test_calls_from_several_threads(package, from_command):
    def convert(_):
        return bytes(package.convert(STROKES, quantize="int8", calibration=IMAGES, fast=True))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(convert, range(3))) == [from_command] * 3


def test_the_command_and_the_package_need_no_framework(package, tmp_path):
    python = {"env": os.environ | {"PYTHONPATH": str(Path(package.__file__).parent.parent)}, "cwd": tmp_path}
    script = f"""import litesmith, sys
litesmith.TFLiteConverter.from_saved_model({str(STROKES)!r}).convert()
assert not {{"tensorflow", "keras", "jax"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, **python)
    for arguments, status in [(["convert", STROKES, "-o", "model.tflite"], 0), (["inspect", "absent"], 1), (["x"], 2)]:
        assert subprocess.run([sys.executable, "-m", "litesmith", *arguments], **python).returncode == status
    assert (tmp_path / "model.tflite").read_bytes() == bytes(package.convert(STROKES))


@pytest.mark.parametrize("page", ["python.md", "from-tflite-converter.md"])
def test_the_manuals_examples(package, page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)), {})
    assert "int8" in package.inspect("strokes.tflite").weight_bytes


@pytest.mark.parametrize("spell", [os.fsdecode, bytes], ids=["str", "bytes"])
def test_paths_that_are_not_utf8(package, tmp_path, spell):
    model, data = (spell(os.fsencode(tmp_path) + b"/\xff" + end) for end in (b".tflite", b".npz"))
    image = np.ones((1, 12, 12, 1), np.float32)
    np.savez(os.fsdecode(data), image=image)
    converted = package.convert(STROKES, model)
    np.testing.assert_equal(package.run(converted, data), package.run(converted, image))


def test_any_result_can_be_accepted(package):
    assert bytes(package.convert(STROKES, quantize="int8", calibration=np.ones((4, 12, 12, 1)), min_snr="none"))


def test_samples_past_the_memory_limit_give_the_same_model(package):
    images = np.load(SAMPLES)["image"][:8]
    notes = np.zeros(10 << 20, np.uint8)
    few = package.convert(STROKES, quantize="int8", fast=True, calibration=({"image": x} for x in images))
    many = package.convert(
        STROKES, quantize="int8", fast=True, calibration=({"notes": notes, "image": x} for x in images)
    )
    assert bytes(few) == bytes(many)
