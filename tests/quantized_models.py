"""Small models to quantize, and their quality in LiteRT."""

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from saved_models import noise, save

GAINS = np.geomspace(1, 30000, 16, dtype=np.float32)


def cnn(x, gains=1.0):
    """`gains` make the inner channels uneven, and change no result."""
    x = tf.nn.relu(tf.nn.conv2d(x, noise(3, 3, 3, 16) * gains / 5, 1, "SAME", name="stem") + noise(16) * gains / 5)
    x = tf.nn.relu(tf.nn.depthwise_conv2d(x, noise(3, 3, 16, 1) / 3, [1, 2, 2, 1], "SAME", name="depthwise"))
    x = tf.nn.relu6(
        tf.nn.conv2d(x, noise(1, 1, 16, 64) / np.float32(gains).reshape(-1, 1) / 4, 1, "SAME", name="pointwise")
    )
    return tf.matmul(tf.reshape(x, (-1, 1024)), noise(1024, 10) / 32, name="head") + noise(10)


def images(count, seed):
    """Smooth, as photographs are: neighbouring pixels are alike."""
    return (noise(count, 1, 8, 8, 3, seed=seed) / 3 + noise(count, 1, 1, 1, 3, seed=seed)).astype(np.float32)


def normalized(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-12)


def transformer(ids):
    """One block with a mask and a channel of outliers. Its output layer is its table."""
    table, outliers = noise(96, 64), np.where(np.arange(64) == 5, 60, 1).astype(np.float32)
    x = normalized(tf.gather(table, ids))
    query, key, value = (x @ (noise(64, 64, seed=seed) / 8) for seed in range(3))
    mask = tf.cast(ids == 0, tf.float32)[:, None, :] * -1e30
    x = x + tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 8 + mask) @ value
    x = x + tf.nn.gelu(normalized(x) @ (noise(64, 128) / 8)) @ (noise(128, 64) * outliers / 12)
    return tf.matmul(normalized(x / outliers), table, transpose_b=True)


class Case:
    """A saved model with samples to calibrate on, and others to be judged on."""

    def __init__(self, folder, function, samples, unseen, owner=None):
        self.folder, self.samples, self.unseen = folder, samples, unseen
        self.source, self.data = save(folder, function, [samples[0]], owner=owner), folder / "samples.npz"
        self.expected = np.stack([function(tf.constant(x)) for x in unseen])
        np.savez(self.data, x0=samples)

    def answers(self, model):
        run = Interpreter(str(model)).get_signature_runner()
        return np.stack([run(x0=x)["y0"] for x in self.unseen])

    def decibels(self, model):
        return decibels(self.expected, self.answers(model))

    def centred_decibels(self, model):
        """Against how much each column varies, as litesmith measures."""
        mean = self.expected.mean(0)
        return decibels(self.expected - mean, self.answers(model) - mean)


def decibels(expected, actual):
    return 10 * np.log10(np.sum(np.float64(expected) ** 2) / max(np.sum(np.float64(expected - actual) ** 2), 1e-60))


def tensor_types(model):
    return {np.dtype(tensor["dtype"]).name for tensor in Interpreter(str(model)).get_tensor_details()}
