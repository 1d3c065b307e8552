"""Labels, model metadata and raw images, read with Google's own schema and reader."""

import importlib
import json
import sys
import types
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from guide_files import PHOTOS, write_flowers, write_gestures
from saved_models import attempt, inspect, noise, save
from test_sample_files import sound

L = keras.layers
SCALE = ["--mean", "127.5", "--std", "127.5"]
INT8 = ["--quantize", "int8", "--calibration", "flowers"]


@pytest.fixture(scope="module")
def google():
    """MediaPipe's reader, without the package's tasks or its native library, which send usage data."""
    root = Path(sys.prefix) / "metadata-reader"
    stand_ins = {
        name: mock.MagicMock() for name in ("mediapipe.tasks.cc.metadata.python", "mediapipe.tasks.python.core")
    }
    for name in "mediapipe", "mediapipe.tasks", "mediapipe.tasks.python":
        stand_ins[name] = types.ModuleType(name)
        stand_ins[name].__path__ = [str(root.joinpath(*name.split(".")))]
    with mock.patch.dict(sys.modules, stand_ins):
        reader = importlib.import_module("mediapipe.tasks.python.metadata.metadata")
        schema = importlib.import_module("mediapipe.tasks.metadata.metadata_schema_py_generated")

    def read(path):
        displayer = reader.MetadataDisplayer.with_model_file(str(path))
        (subgraph,) = schema.ModelMetadataT.InitFromPackedBuf(displayer.get_metadata_buffer()).subgraphMetadata
        names = displayer.get_packed_associated_file_list()
        return subgraph, {name: displayer.get_associated_file_buffer(name).decode() for name in names}

    return types.SimpleNamespace(read=read, schema=schema)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipping")
    write_flowers(folder)
    write_gestures(folder)
    (folder / "labels.txt").write_bytes("\ufeffdaisy\r\nrose \r\ntulip\r\n\r\n".encode())
    return folder


@pytest.fixture(autouse=True)
def folder(stock, monkeypatch):
    monkeypatch.chdir(stock)


def convert(litesmith, source, *flags, output="out.tflite"):
    done = attempt(litesmith, "convert", source, "-o", output, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(litesmith, source, *flags):
    done = attempt(litesmith, "convert", source, "-o", "refused.tflite", *flags)
    assert done.returncode in (1, 2) and not Path("refused.tflite").exists(), done.stderr
    return done.stderr


def scores(pixels):
    """As a task library computes them: it copies pixels into a uint8 input, whatever its parameters."""
    interpreter = Interpreter("out.tflite")
    (scale, zero_point), runner = (
        interpreter.get_output_details()[0]["quantization"],
        interpreter.get_signature_runner(),
    )
    (stored,) = runner(image=pixels).values()
    return (stored.astype(np.float32) - zero_point) * (scale or 1)


def normalization(tensor):
    (unit,) = tensor.processUnits
    return unit.options.mean.tolist(), unit.options.std.tolist()


def test_a_classifier(litesmith, google):
    convert(litesmith, "flowers.keras", "--labels", "labels.txt", *SCALE)
    subgraph, files = google.read("out.tflite")
    (image,), (output,) = subgraph.inputTensorMetadata, subgraph.outputTensorMetadata
    assert image.content.contentProperties.colorSpace == google.schema.ColorSpaceType.RGB
    assert normalization(image) == ([127.5], [127.5]) and (image.stats.min, image.stats.max) == ([-1], [1])
    (labels,) = output.associatedFiles
    assert labels.type == google.schema.AssociatedFileType.TENSOR_AXIS_LABELS
    assert files == {labels.name.decode(): "daisy\nrose\ntulip\n"}
    shown = inspect(litesmith, "out.tflite")["metadata"]
    assert (shown["inputs"][0]["std"], shown["outputs"][0]["labels"]) == ([127.5], ["daisy", "rose", "tulip"])


def test_a_segmenter_and_a_sound_classifier(litesmith, google):
    keras.Sequential([keras.Input((8, 8, 3)), L.Conv2D(3, 1)]).save("segmenter.keras")
    convert(litesmith, "segmenter.keras", "--labels", "labels.txt", "--std", "255")
    (masks,) = google.read("out.tflite")[0].outputTensorMetadata
    assert masks.content.contentPropertiesType == google.schema.ContentProperties.ImageProperties
    assert (masks.content.range.min, masks.content.range.max, len(masks.associatedFiles)) == (1, 2, 1)

    keras.Sequential([keras.Input((16,)), L.Dense(3)]).save("listener.keras")
    sound("clips/1.wav", np.int16(noise(16, 1) * 999), 16000)
    convert(litesmith, "listener.keras", "--labels", "labels.txt", "--calibration", "clips")
    audio = google.read("out.tflite")[0].inputTensorMetadata[0].content.contentProperties
    assert (audio.sampleRate, audio.channels) == (16000, 1)


def test_a_detector(litesmith, google, tmp_path):
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {name: 0.5 for name in "nms_score_threshold nms_iou_threshold y_scale x_scale h_scale w_scale".split()}
    entries = [
        f'attr {{ key: "{key}" value {{ {type(value).__name__[0]}: {value} }} }}' for key, value in options.items()
    ]

    @tf.function(experimental_implements=" ".join(['name: "TFLite_Detection_PostProcess"', *entries]))
    def placeholder(boxes, scores, anchors):
        return [tf.constant(0.0) for _ in range(4)]

    def detector(image):
        rows = tf.reshape(image, [1, 3, 4])
        return placeholder(rows, tf.sigmoid(rows), tf.ones([3, 4]))[::-1]

    source = save(tmp_path, detector, [noise(1, 2, 2, 3)])
    convert(litesmith, source, "--labels", "labels.txt", *SCALE)
    subgraph = google.read("out.tflite")[0]
    count, score, category, location = subgraph.outputTensorMetadata
    assert [count.name, score.name] == [b"number of detections", b"score"]
    assert subgraph.outputTensorGroups[0].tensorNames == [location.name, category.name, score.name]
    assert location.content.contentProperties.index.tolist() == [1, 0, 3, 2]
    assert category.associatedFiles[0].type == google.schema.AssociatedFileType.TENSOR_VALUE_LABELS
    (tmp_path / "two.txt").write_text("a\nb")
    assert "has 3 classes" in refusal(litesmith, source, "--labels", tmp_path / "two.txt", *SCALE)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--labels four.txt --std 255", "there are 4 labels"),
        ("--labels labels.txt", "--std 255"),
        ("--labels nothing.txt --std 255", "nothing.txt"),
        ("--labels labels.txt --std 255 --quantize int8 --calibration flowers --io-type int8", "--io-type uint8"),
        ("--labels labels.txt --std 60,70,80 --quantize int8 --calibration flowers --io-type uint8", "--raw-images"),
        ("--raw-images", "--std 255"),
        ("--raw-images --std 1 --quantize int8 --calibration flowers --io-type int8", "--output-type int8"),
    ],
)
def test_what_an_app_would_misread_is_refused(litesmith, flags, words):
    Path("four.txt").write_text("a\nb\nc\nd\n")
    assert words in refusal(litesmith, "flowers.keras", *flags.split())


def test_the_labels_are_no_place_for_the_output(litesmith):
    flags = ["--labels", "labels.txt", *SCALE, "--emit", "tflite"]
    assert attempt(litesmith, "convert", "flowers.keras", "-o", "labels.txt", *flags).returncode == 1
    assert "daisy" in Path("labels.txt").read_text()


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [
        (["--raw-images", "--verify"], 1e-5),
        (["--raw-images", "--quantize", "dynamic-int8"], 0.05),
        (["--raw-images", *INT8, "--strict", "--verify"], 0.05),
        (["--raw-images", *INT8, "--io-type", "uint8", "--target", "micro"], 0.05),
        (["--raw-images", "--quantize", "int16x8", "--calibration", "flowers"], 0.02),
        (["--raw-images", "--quantize", "int8", "--calibration", "scaled.npy"], 0.05),
        (["--labels", "labels.txt", *INT8, "--io-type", "uint8"], 0.05),
    ],
)
def test_an_app_feeds_pixels(litesmith, flags, tolerance):
    mean, std = ([120, 125, 130], [125, 130, 128]) if "--raw-images" in flags else ([127.5], [127.5])
    pixels = np.concatenate(list(PHOTOS.values()))
    np.save("scaled.npy", scaled := np.float32((pixels - np.float32(mean)) / std))
    convert(litesmith, "flowers.keras", *flags, "--mean", ",".join(map(str, mean)), "--std", ",".join(map(str, std)))
    actual = np.concatenate([scores(photo[None]) for photo in pixels[::4]])
    np.testing.assert_allclose(actual, keras.models.load_model("flowers.keras")(scaled[::4]), atol=tolerance)


def test_floats_that_are_not_scaled_as_the_source_takes_them(litesmith):
    np.save("unscaled.npy", np.float32(PHOTOS["rose"]))
    flags = ["--raw-images", *SCALE, "--quantize", "int8", "--calibration", "unscaled.npy"]
    assert "pixels as uint8" in refusal(litesmith, "flowers.keras", *flags)


def test_later_commands_take_the_scale_from_the_metadata(litesmith, google):
    convert(litesmith, "flowers.keras", "--labels", "labels.txt", *SCALE, output="float.tflite")
    assert "calibrated from -1 to 1" in convert(litesmith, "float.tflite", *INT8)
    convert(litesmith, "float.tflite", *INT8, "--raw-images")
    subgraph, files = google.read("out.tflite")
    assert normalization(subgraph.inputTensorMetadata[0]) == ([0], [1]) and len(files) == 1
    for model in "float.tflite", "out.tflite":
        attempt(litesmith, "run", model, "--data", "flowers/rose", "-o", f"{model}.npz")
        assert (np.load(f"{model}.npz")["scores"].argmax(-1) == 1).all()
    compared = json.loads(
        attempt(litesmith, "compare", "flowers.keras", "out.tflite", "--data", "flowers", "--json").stdout
    )
    assert compared["outputs"][0]["snr_db"] > 20
    assert compared["classes"][1] == {"name": "rose", "samples": 8, "right_before": 8, "right_after": 8}


def test_accuracy_by_class(litesmith):
    Path("swapped.txt").write_text("rose\ndaisy\ntulip")
    printed = convert(litesmith, "flowers.keras", *INT8, *SCALE, "--labels", "swapped.txt", "--report", "report.html")
    assert "right class: 33.3% before, 33.3% after, on 24 samples" in printed
    assert "`tulip`: 100.0% before, 100.0% after, on 8 samples" in printed
    assert "Accuracy by class" in Path("report.html").read_text()
    flags = ["--quantize", "int8", "--calibration", "gestures.csv", "--columns", "ax-az"]
    assert "`punch`: 100.0% before, 100.0% after, on 12 samples" in convert(litesmith, "gestures.keras", *flags)
    assert "right class" not in convert(litesmith, "flowers.keras", *INT8[:3], "flowers/rose", *SCALE)


def test_the_interpreter_is_litert_s(package):
    lite = importlib.import_module("litesmith.lite")
    assert lite.Interpreter is Interpreter
    with (
        mock.patch.dict(sys.modules, {"ai_edge_litert": None}),
        pytest.raises(ImportError, match=r"litesmith\[litert\]"),
    ):
        lite.Interpreter  # noqa: B018


@pytest.mark.parametrize("flags", ["--raw-images --mean 120,110,100 --std 60,50,40", "--inputs scaled"])
def test_samples_stay_as_the_source_takes_them_when_the_channels_move(litesmith, flags):
    layers = [L.Rescaling(2.0, name="scaled"), L.Conv2D(2, 1, data_format="channels_first")]
    keras.Sequential([keras.Input((3, 4, 5)), *layers]).save("model.keras")
    np.save("nchw.npy", np.random.default_rng(0).uniform(-1.5, 1.5, (8, 3, 4, 5)).astype("f"))
    flags = f"--channels-last {flags} --quantize int8 --calibration nchw.npy --verify --min-snr 30"
    done = attempt(litesmith, "convert", "model.keras", "-o", "model.tflite", *flags.split())
    assert done.returncode == 0, done.stderr
