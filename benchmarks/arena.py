"""Measures the arena, the file and the time of int8 models in tflite-micro, beside TFLiteConverter's files."""

import argparse
import bisect
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tflite_micro.python.tflite_micro.runtime import Interpreter

ARENA_SIZES = range(1024, 8 << 20, 64)
SAMPLES = 8
REPEATS = 5


def resnet() -> Any:
    image = keras.Input((64, 64, 3), batch_size=1)
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    for stage in range(3):
        width, stride = 16 << stage, 2 if stage else 1
        shortcut = layers.Conv2D(width, 1, stride)(x) if stage else x
        x = layers.Conv2D(width, 3, stride, "same", activation="relu")(x)
        x = layers.ReLU()(layers.Conv2D(width, 3, padding="same")(x) + shortcut)
    return keras.Model(image, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def unet() -> Any:
    x = image = keras.Input((96, 96, 3), batch_size=1)
    skips = []
    for width in (8, 16):
        skips.append(layers.Conv2D(width, 3, padding="same", activation="relu")(x))
        x = layers.MaxPool2D()(skips[-1])
    x = layers.Conv2D(32, 3, padding="same", activation="relu")(x)
    for skip in reversed(skips):
        x = layers.Concatenate()([skip, layers.Resizing(*skip.shape[1:3], "nearest")(x)])
        x = layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(x)
    return keras.Model(image, layers.Conv2D(2, 1)(x))


def mobilenet(family: Any, size: int, alpha: float) -> Any:
    inner = family((size, size, 3), alpha=alpha, weights=None, classifier_activation=None)
    # With the initial statistics of its batch norms, all its activations would fade to zero.
    for layer in inner.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    inner(np.random.default_rng(0).random((2, size, size, 3), np.float32), training=True)
    image = keras.Input((size, size, 3), batch_size=1)
    return keras.Model(image, inner(image))


# Each with the share of the peer's arena that it is given.
MODELS: dict[str, tuple[Callable[[], Any], float]] = {
    "MobileNet v2, 224": (lambda: mobilenet(keras.applications.MobileNetV2, 224, 1.0), 0.4),
    "MobileNet v1 0.25, 128": (lambda: mobilenet(keras.applications.MobileNet, 128, 0.25), 0.7),
    "ResNet-8, 64": (resnet, 0.6),
    "U-Net, 96": (unet, 0.5),
}


@dataclass
class Figures:
    arena: int
    size: int
    seconds: float
    output: bytes

    @classmethod
    def of(cls, model: bytes) -> "Figures":
        arena = ARENA_SIZES[bisect.bisect_left(ARENA_SIZES, True, key=lambda size: loads(model, size))]
        interpreter = Interpreter.from_bytes(model, arena_size=arena)
        image = np.random.default_rng(0).integers(-128, 128, interpreter.get_input_details(0)["shape"], np.int8)
        seconds = []
        for _ in range(REPEATS):
            interpreter.set_input(image, 0)
            start = time.process_time()
            interpreter.invoke()
            seconds.append(time.process_time() - start)
        return cls(arena, len(model), min(seconds), interpreter.get_output(0).tobytes())

    def beside(self, peer: "Figures") -> str:
        arena = f"{self.arena / 1e3:.0f} kB, {self.arena / peer.arena:.0%}"
        return f"{arena} | {self.size / peer.size:.2f} | {self.seconds / peer.seconds:.2f}"


def loads(model: bytes, arena: int) -> bool:
    """In a process of its own, as some kernels crash when the arena runs out."""
    if os.fork() == 0:
        try:
            os.close(2)
            Interpreter.from_bytes(model, arena_size=arena)
            os._exit(0)
        finally:
            os._exit(1)
    return os.wait()[1] == 0


def peer_model(folder: Path, samples: Any) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "model"), ["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in samples)
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def own_model(litesmith: Path, folder: Path, *flags: str) -> bytes:
    command = [str(litesmith), "convert", "model", "-o", "model.tflite", "--target", "micro", "--quantize", "int8"]
    command += ["--io-type", "int8", "--calibration", "samples.npy", "--fast", "--min-snr", "none", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if least := re.search(r"at least (\d+) bytes", done.stderr):
        return own_model(litesmith, folder, "--max-arena", least[1])
    done.check_returncode()
    return (folder / "model.tflite").read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litesmith", type=Path, default=Path("target/release/litesmith"))
    litesmith = parser.parse_args().litesmith.resolve()
    rows = ["| Model | Its arena from TFLiteConverter | `--max-arena` | Arena | File | Time |", "|---" * 6 + "|"]
    for name, (build, share) in MODELS.items():
        keras.utils.set_random_seed(0)
        model = build()
        samples = np.random.default_rng(0).random((SAMPLES, *model.input_shape), np.float32)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            model.export(folder / "model", verbose=False)
            np.save(folder / "samples.npy", samples)
            peer, unsplit = Figures.of(peer_model(folder, samples)), Figures.of(own_model(litesmith, folder))
            rows.append(f"| {name} | {peer.arena / 1e3:.0f} kB | None | {unsplit.beside(peer)} |")
            for label, budget in ((f"{share:.0%} of that", int(share * peer.arena)), ("The least", 1)):
                split = Figures.of(own_model(litesmith, folder, "--max-arena", str(budget)))
                assert split.output == unsplit.output, name
                rows.append(f"| | | {label} | {split.beside(peer)} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
