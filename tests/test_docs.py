"""The manual's commands work as they are written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import language_models
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from guide_files import GESTURES, write_flowers, write_gestures
from onnx_models import floats
from PIL import Image
from source_formats import IMAGES, frozen_detector, jax_classifier, onnx_classifier

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def scripts(page):
    """The shell blocks that use litesmith, less their lines that install it."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    commands = (re.sub(r"^(cargo|pip) install .*\n", "", block, flags=re.MULTILINE) for block in blocks)
    return [script for script in commands if re.search(r"(^|\()litesmith ", script, re.MULTILINE)]


def python_example(page):
    return re.search(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)[1]


def save_joined_detector(folder):
    owner = tf.Module()
    owner.boxes, owner.scores = tf.Variable(floats(3, 3, 1, 4) * 30), tf.Variable(floats(3, 3, 1, 2))

    @tf.function(input_signature=[tf.TensorSpec(IMAGES.shape[1:], name="image")])
    def detect(image):
        scores = tf.sigmoid(tf.nn.conv2d(image, owner.scores, 2, "SAME"))
        return tf.concat([tf.nn.conv2d(image, owner.boxes, 2, "SAME"), scores], -1)

    tf.saved_model.save(owner, str(folder), signatures=detect)


@pytest.fixture(scope="module")
def stock(litesmith, tmp_path_factory):
    """The files that the manual's commands name."""
    folder = tmp_path_factory.mktemp("stock")
    shutil.copytree(ROOT / "examples/strokes", folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples/strokes", folder / "examples/strokes")
    shutil.copytree(ROOT / "examples/lines", folder / "examples/lines")
    subprocess.run([litesmith, "convert", "saved_model", "-o", "model.tflite"], cwd=folder, check=True)
    subprocess.run([litesmith, "opt", "model.tflite", "-o", "model.mlir"], cwd=folder, check=True)
    (folder / "model.onnx").write_bytes(onnx_classifier())
    save_joined_detector(folder / "detector")
    (folder / "frozen.pb").write_bytes(frozen_detector())
    exported = jax_classifier()
    (folder / "model.jax").write_bytes(exported.serialize())
    (folder / "model.mlirbc").write_bytes(exported.mlir_module_serialized)
    np.savez(folder / "inputs.npz", IMAGES)
    (folder / "photos").mkdir()
    for number, shard in enumerate(np.split(IMAGES, 2), 1):
        np.savez(folder / f"shard-{number}.npz", image=shard)
        Image.fromarray(np.uint8(shard[0, 0, ..., 0].clip(0, 1) * 255)).save(folder / f"photos/{number}.png")
    language_models.save(folder / "my-model")
    (folder / "text.txt").write_text("A few words, and then a few more. " * 30)
    write_flowers(folder)
    write_gestures(folder)
    return folder


def run(script, litesmith, stock, folder):
    shutil.copytree(stock, folder, dirs_exist_ok=True)
    environment = {**os.environ, "PATH": f"{Path(litesmith).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize(
    "script", [pytest.param(script, id=f"{page.stem}-{n}") for page in PAGES for n, script in enumerate(scripts(page))]
)
def test_commands(litesmith, stock, tmp_path, script):
    run(script, litesmith, stock, tmp_path)


def test_the_first_example_keeps_its_answers_in_int8(litesmith, stock, tmp_path):
    run(scripts(ROOT / "README.md")[0], litesmith, stock, tmp_path)
    source = tf.saved_model.load(str(ROOT / "examples/strokes/saved_model"))
    interpreter = Interpreter(str(tmp_path / "strokes.tflite"))
    actual = interpreter.get_signature_runner("serving_default")(image=IMAGES[:, 0])["output_0"]
    np.testing.assert_allclose(actual, source.serve(IMAGES[:, 0]), atol=0.03)
    assert sum(tensor["dtype"] == np.float32 for tensor in interpreter.get_tensor_details()) == 2


def test_the_guide_for_photos_ends_with_the_right_label(litesmith, stock, tmp_path, monkeypatch, capsys, package):
    page = ROOT / "docs/guide-android.md"
    printed = run(scripts(page)[0], litesmith, stock, tmp_path)
    assert "right class: 100.0% before, 100.0% after" in printed and "in float: nothing" in printed
    assert "uint8[?, 32, 32, 3], scale 1, zero point 0" in printed and "3 labels: daisy, rose, tulip" in printed
    monkeypatch.chdir(tmp_path)
    exec(python_example(page), {})
    assert capsys.readouterr().out == "rose\n"


def test_the_guide_for_sensors_ends_with_an_array_that_classifies(litesmith, stock, tmp_path):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    printed = run(scripts(ROOT / "docs/guide-microcontroller.md")[0], litesmith, stock, tmp_path)
    assert "right class: 100.0% before, 100.0% after" in printed
    array = re.search(r"\[\d*\] = \{(.*?)\}", (tmp_path / "gestures.h").read_text(), re.DOTALL)[1]
    interpreter = runtime.Interpreter.from_bytes(bytes(int(byte, 0) for byte in re.findall(r"\w+", array)))
    for index, windows in enumerate(GESTURES.values()):
        interpreter.set_input(windows[:1], 0)
        interpreter.invoke()
        assert interpreter.get_output(0).argmax() == index


def test_the_guide_for_language_models_ends_with_a_reply(litesmith, stock, tmp_path, monkeypatch, capsys):
    page = ROOT / "docs/guide-language.md"
    assert "perplexity: " in run(scripts(page)[0], litesmith, stock, tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(python_example(page), {})
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path
