"""One small model of each format that litesmith reads. As a script, it writes them into a new folder."""

import shutil
import sys
from pathlib import Path

import jax
import keras
import language_models
import numpy as np
import tensorflow as tf
from onnx_models import Case, floats

EXAMPLES = Path(__file__).parent.parent / "examples"
IMAGES = np.load(EXAMPLES / "strokes/samples.npz")["image"]


def frozen_detector():
    with tf.Graph().as_default() as graph:
        features = tf.reduce_mean(tf.compat.v1.placeholder(tf.float32, [None, None, None, 3], "image"), [1, 2])
        tf.nn.softmax(features, name="scores")
        tf.split(features, 3, 1, name="boxes")
    return graph.as_graph_def().SerializeToString()


def onnx_classifier():
    (samples,) = np.load(EXAMPLES / "lines/samples.npz").values()
    image = samples[0].reshape(1, *samples.shape[-3:])
    weights = floats(4, image.shape[1], 3, 3)
    return Case("a = Conv(x, w)  y = Relu(a)", image, w=weights).model().SerializeToString()


def jax_classifier():
    weights = np.random.default_rng(0).standard_normal((144, 16), np.float32)
    return jax.export.export(jax.jit(lambda image: jax.nn.relu(image.reshape(1, -1) @ weights)))(IMAGES[0])


def write_all(folder):
    shutil.copytree(EXAMPLES / "strokes/saved_model", folder / "saved_model")
    shutil.copy(EXAMPLES / "lines/model.pt2", folder)
    language_models.save(folder / "language")
    (folder / "model.onnx").write_bytes(onnx_classifier())
    (folder / "frozen.pb").write_bytes(frozen_detector())
    (folder / "model.jax").write_bytes(jax_classifier().serialize())
    (folder / "model.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved_model")).convert()
    )
    for suffix in ("keras", "h5"):
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).save(folder / f"model.{suffix}")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
