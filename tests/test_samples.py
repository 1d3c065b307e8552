"""Samples that could mean two things are refused, and what else their files hold does not matter."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from saved_models import attempt, convert, noise, save

ROWS = noise(20, 1, 4)
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    Image.fromarray(PIXELS).save("photos/0.png")


def run(litesmith, model, data, *flags):
    return attempt(litesmith, "run", model, "--data", data, "-o", "out.npz", *flags)


def calibrate(litesmith, model, data, *flags):
    return attempt(litesmith, "calibrate", model, "--calibration", data, "-o", "out.stats", *flags)


def result():
    with np.load("out.npz") as arrays:
        return arrays["y0"]


@pytest.mark.parametrize("command", [run, calibrate])
def test_images_for_a_float_input_need_a_scale(litesmith, tmp_path, command):
    source = save(tmp_path, tf.negative, [noise(1, 6, 6, 3)])
    done = command(litesmith, source, "photos")
    assert done.returncode == 1 and "--std 1" in done.stderr
    for flags in (["--std", "1"], ["--mean", "0"]):
        assert command(litesmith, source, "photos", *flags).returncode == 0


def test_images_for_an_integer_input_need_none(litesmith, tmp_path):
    assert run(litesmith, save(tmp_path, tf.identity, [PIXELS]), "photos").returncode == 0
    np.testing.assert_array_equal(result(), PIXELS)


def test_gray_is_that_of_pillow_and_tensorflow(litesmith, tmp_path):
    assert run(litesmith, save(tmp_path, tf.identity, [noise(6, 6, 1)]), "photos", "--std", "1").returncode == 0
    np.testing.assert_array_equal(result()[..., 0], Image.fromarray(PIXELS).convert("L"))
    np.testing.assert_allclose(result(), tf.image.rgb_to_grayscale(np.float32(PIXELS)), atol=0.55)


@pytest.mark.parametrize("flag", ["--mean", "--std"])
def test_arrays_take_no_scale(litesmith, tmp_path, flag):
    np.savez("rows.npz", x0=ROWS)
    done = calibrate(litesmith, save(tmp_path, tf.negative, [ROWS[0]]), "rows.npz", flag, "2")
    assert done.returncode == 1 and "apply to images" in done.stderr


def test_like_inputs_of_a_saved_model_have_no_position(litesmith, tmp_path):
    source = save(tmp_path, tf.subtract, [ROWS[0], ROWS[1]])
    np.savez("both.npz", ROWS, ROWS * 9)
    quantizing = ["-o", "out.tflite", "--quantize", "int8", "--calibration", "both.npz"]
    for done in (
        run(litesmith, source, "both.npz"),
        calibrate(litesmith, source, "both.npz"),
        attempt(litesmith, "convert", source, *quantizing),
    ):
        assert done.returncode == 1 and "`x0` and `x1` go by position" in done.stderr

    np.savez("named.npz", x1=ROWS, x0=ROWS * 9)
    in_order = ["--order", "x1,x0", "--quantize", "int8", "--calibration"]
    by_position = convert(litesmith, source, *in_order, "both.npz").read_bytes()
    assert by_position == convert(litesmith, source, *in_order, "named.npz").read_bytes()
    assert run(litesmith, convert(litesmith, source), "both.npz").returncode == 0


@pytest.mark.parametrize("other", [ROWS[..., :1], np.int32(ROWS)], ids=["shape", "type"])
def test_unlike_inputs_may_go_by_position(litesmith, tmp_path, other):
    source = save(tmp_path, lambda x, y: x - tf.cast(y, tf.float32), [ROWS[0], other[0]])
    np.savez("both.npz", ROWS, other)
    assert calibrate(litesmith, source, "both.npz").returncode == 0


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_what_is_no_array_matters_only_to_an_input(litesmith, package, tmp_path, savez):
    source, notes = save(tmp_path, tf.negative, [ROWS[0]]), np.array({"taken": "indoors"})
    savez("rows.npz", x0=ROWS, notes=notes, day=np.datetime64("2020-01-01"), table=np.zeros(2, "i4,f4"))
    assert run(litesmith, source, "rows.npz").returncode == 0
    np.testing.assert_array_equal(result(), -ROWS)
    np.testing.assert_array_equal(package.run(source, {"x0": ROWS, "notes": notes})["y0"], -ROWS)
    savez("notes.npz", x0=notes)
    done = run(litesmith, source, "notes.npz")
    assert done.returncode == 1 and "`x0`" in done.stderr
