"""Fine-tunes the head of a Keras model in LiteRT, and reads the new weights back through a signature.

Run it with `python examples/fine_tune.py`, with `litesmith` on the path. It writes only to a temporary folder.
"""

import subprocess
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

SIDE, CLASSES, BATCH, STEPS = 12, 2, 32, 200


def drawings(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Noisy images of one line each, along a row or a column, and which of the two that is."""
    random = np.random.default_rng(seed)
    labels, images = random.integers(0, CLASSES, count), random.normal(0, 0.1, (count, SIDE, SIDE, 1))
    for image, is_upright in zip(images, labels, strict=True):
        (image.swapaxes(0, 1) if is_upright else image)[random.integers(SIDE)] += 1
    return images.astype(np.float32), labels.astype(np.int32)


def export(model: keras.Model, head: keras.Layer, folder: Path) -> None:
    """Three signatures, which share the head's variables. The other weights become constants."""
    optimizer = keras.optimizers.Adam(0.05)
    optimizer.build(head.weights)
    images = tf.TensorSpec(model.input_shape, name="images")
    labels = tf.TensorSpec([None], tf.int32, name="labels")

    def train(images: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images)))
        optimizer.apply(tape.gradient(loss, head.weights), head.weights)
        return {"loss": loss}

    def infer(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"logits": model(images)}

    def weights() -> dict[str, tf.Tensor]:
        return {"kernel": head.kernel.value, "bias": head.bias.value}

    signatures = {
        "train": tf.function(train).get_concrete_function(images, labels),
        "infer": tf.function(infer).get_concrete_function(images),
        "weights": tf.function(weights).get_concrete_function(),
    }
    owner = tf.Module()
    owner.state = [variable.value for variable in [*model.variables, *optimizer.variables]]
    tf.saved_model.save(owner, str(folder), signatures)


def main() -> None:
    keras.utils.set_random_seed(0)
    base = [keras.layers.Conv2D(16, 3, activation="relu"), keras.layers.GlobalMaxPooling2D()]
    head = keras.layers.Dense(CLASSES)
    model = keras.Sequential([keras.Input((SIDE, SIDE, 1)), *base, head])
    with tempfile.TemporaryDirectory() as name:
        source, converted = Path(name, "saved_model"), Path(name, "model.tflite")
        export(model, head, source)
        subprocess.run(["litesmith", "convert", source, "-o", converted], check=True)
        interpreter = Interpreter(model_content=converted.read_bytes())

    # From here on, it is what an app does.
    train, infer, weights = map(interpreter.get_signature_runner, ("train", "infer", "weights"))
    test_images, test_labels = drawings(256, seed=STEPS)
    print(f"before: {np.mean(infer(images=test_images)['logits'].argmax(1) == test_labels):.0%} right")
    for step in range(STEPS):
        images, labels = drawings(BATCH, seed=step)
        train(images=images, labels=labels)
    print(f"after: {np.mean(infer(images=test_images)['logits'].argmax(1) == test_labels):.0%} right")

    learnt = weights()
    head.set_weights([learnt["kernel"], learnt["bias"]])
    print(f"in Keras, with the weights read back: {np.mean(np.argmax(model(test_images), 1) == test_labels):.0%} right")


if __name__ == "__main__":
    main()
