"""Samples as users have them, and statistics as files."""

import json
import os
import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from quantized_models import Case, cnn, images
from saved_models import attempt, convert, noise


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("cnn"), cnn, images(24, 1), images(64, 2))


def quantized(litesmith, case, *flags):
    return convert(litesmith, case.source, "--quantize", "int8", *flags).read_bytes()


def test_every_form_gives_the_same_model(litesmith, case, tmp_path):
    x = case.samples
    np.savez(tmp_path / "positional.npz", x)
    np.savez(tmp_path / "rows.npz", x0=x[:, 0], labels=np.arange(24))
    np.savez_compressed(tmp_path / "awkward.npz", x0=np.asfortranarray(x.astype(">f8")))
    header = json.dumps({"x0": {"dtype": "F32", "shape": x.shape, "data_offsets": [0, x.nbytes]}}).encode()
    (tmp_path / "x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + x.tobytes())
    for folder in "npy", "npz":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / ".DS_Store").touch()
    for index, sample in enumerate(x):
        np.save(tmp_path / "npy" / f"{index:02}.npy", sample[0])
        np.savez(tmp_path / "npz" / f"{index:02}.npz", x0=sample)
    clean = quantized(litesmith, case, "--calibration", case.data)
    for path in [*tmp_path.iterdir(), f"serving_default={case.data}"]:
        assert quantized(litesmith, case, "--calibration", path) == clean, path


def test_images(litesmith, case, tmp_path):
    pixels = np.clip(case.samples[:, 0] * 40 + 128, 0, 255).astype(np.uint8)
    (folder := tmp_path / "photos" / "cats").mkdir(parents=True)
    for index, image in enumerate(pixels):
        Image.fromarray(np.pad(image, [(0, 0), (2, 2), (0, 0)])).save(folder / f"{index:02}.png")
    np.savez(tmp_path / "same.npz", x0=(np.float32(pixels) - np.float32([128, 120, 110])) / np.float32(40))
    from_images = quantized(litesmith, case, "--calibration", folder.parent, "--mean", "128,120,110", "--std", "40")
    assert from_images == quantized(litesmith, case, "--calibration", tmp_path / "same.npz")


def test_the_thread_count_changes_nothing(litesmith, case, monkeypatch):
    models = set()
    for threads in "1", "3":
        monkeypatch.setitem(os.environ, "RAYON_NUM_THREADS", threads)
        models.add(quantized(litesmith, case, "--calibration", case.data))
    assert len(models) == 1


def test_shards_merge_to_the_whole(litesmith, case, tmp_path):
    shards = [tmp_path / f"{index}.stats" for index in range(3)]
    for shard, samples in zip(shards, np.split(case.samples, [5, 16]), strict=True):
        np.savez(tmp_path / "shard.npz", x0=samples)
        assert (
            attempt(
                litesmith, "calibrate", case.source, "--calibration", tmp_path / "shard.npz", "-o", shard
            ).returncode
            == 0
        )
    whole, merged = (
        case.decibels(convert(litesmith, case.source, "--quantize", "int8", *flags))
        for flags in (["--calibration", case.data], ["--stats", *shards])
    )
    assert abs(whole - merged) < 0.2

    other = Case(tmp_path, lambda x: cnn(x, np.float32(-1)), case.samples, case.unseen[:1])
    (cut := tmp_path / "cut.stats").write_bytes(shards[0].read_bytes()[:-9])
    for source, stats, fault in (other.source, shards[0], "another model"), (case.source, cut, "not a whole file"):
        done = attempt(
            litesmith, "convert", source, "-o", tmp_path / "m.tflite", "--quantize", "int8", "--stats", stats
        )
        assert done.returncode == 1 and fault in done.stderr


def with_nan(x):
    x = x.copy()
    x[7, 0, 1, 1, 1] = np.nan
    return x


@pytest.mark.parametrize(
    ("arrays", "status", "message"),
    [
        (lambda x: {"x0": with_nan(x)}, 1, "sample 7 of the input `x0` holds NaN"),
        (lambda x: {"x0": x[:0]}, 1, "float32[samples, 1, 8, 8, 3]"),
        (lambda x: {"x0": x[:, :, :5]}, 1, "float32[samples, 1, 8, 8, 3]"),
        (lambda x: {"image": x}, 1, "no array for the input `x0`"),
        (lambda x: {"x0": x.astype(np.uint8)}, 1, "holds uint8"),
        (lambda x: {"x0": x * 0}, 1, "`x0` is zero in every sample"),
        (lambda x: {"x0": x * 0 + 1}, 0, "warning: all values"),
        (lambda x: {"x0": x[[3] * 9]}, 0, "warning: all 9 samples"),
    ],
)
def test_bad_samples(litesmith, case, tmp_path, arrays, status, message):
    np.savez(data := tmp_path / "bad.npz", **arrays(case.samples))
    done = attempt(
        litesmith, "convert", case.source, "-o", tmp_path / "m.tflite", "--quantize=int8", "--calibration", data
    )
    assert (done.returncode, (tmp_path / "m.tflite").exists()) == (status, status == 0)
    assert message in done.stderr


def test_each_signature_has_its_own_samples(litesmith, tmp_path):
    def signature(width):
        return tf.function(lambda x: {"y": x @ noise(width, 4)}).get_concrete_function(
            tf.TensorSpec((1, width), name="x")
        )

    tf.saved_model.save(tf.Module(), str(source := tmp_path / "model"), {"narrow": signature(3), "wide": signature(5)})
    for width in 3, 5:
        np.savez(tmp_path / f"{width}.npz", x=noise(9, 1, width))
    flags = (
        "convert",
        source,
        "-o",
        tmp_path / "m.tflite",
        "--quantize=int8",
        "--strict",
        "--calibration",
        tmp_path / "3.npz",
    )
    assert "no sample reached it" in attempt(litesmith, *flags).stderr
    assert attempt(litesmith, *flags, "--calibration", f"wide={tmp_path / '5.npz'}").returncode == 0
