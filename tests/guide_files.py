"""The models and the samples that the guides name. Each model's last layer is solved for, which is quick."""

import keras
import numpy as np
from PIL import Image

L = keras.layers
RANDOM = np.random.default_rng(0)
COLORS = {"daisy": (220, 220, 90), "rose": (200, 40, 60), "tulip": (110, 60, 200)}
PHOTOS = {name: np.uint8(RANDOM.normal(color, 30, (8, 32, 32, 3)).clip(0, 255)) for name, color in COLORS.items()}
WAVE = np.sin(np.arange(50) / 2)[:, None]
MOTIONS = {"flex": (6, 0, 1), "punch": (0, 9, 0), "rest": (0, 0, 0)}
GESTURES = {
    name: np.float32(RANDOM.normal(WAVE * swing + (0, 0, 9.8), 0.3, (12, 50, 3)).round(3))
    for name, swing in MOTIONS.items()
}


def classifier(layers, classes):
    keras.utils.set_random_seed(0)
    inputs = np.concatenate(list(classes.values()))
    model = keras.Sequential([*layers(), L.Dense(len(classes), "softmax", name="scores")])
    features = np.asarray(keras.Model(model.inputs[0], model.layers[-2].output)(inputs))
    mean, wanted = features.mean(0), 4 * np.eye(len(classes)).repeat(len(inputs) // len(classes), 0)
    kernel = np.linalg.lstsq(features - mean, wanted - wanted.mean(), rcond=0.05)[0]
    model.layers[-1].set_weights([kernel, -mean @ kernel])
    return model


def photo_layers():
    stem = [L.Conv2D(8, 3, 2, "same", activation="relu"), L.Conv2D(8, 3, 2, activation="relu")]
    return [keras.Input((32, 32, 3), name="image"), *stem, L.GlobalAveragePooling2D()]


def write_flowers(folder):
    classifier(photo_layers, {name: photos / 127.5 - 1 for name, photos in PHOTOS.items()}).save(
        folder / "flowers.keras"
    )
    for name, photos in PHOTOS.items():
        (folder / "flowers" / name).mkdir(parents=True)
        for number, photo in enumerate(photos):
            Image.fromarray(photo).save(folder / "flowers" / name / f"{number}.png")


def write_gestures(folder):
    def layers():
        return [keras.Input((50, 3), name="motion"), L.Conv1D(8, 3, activation="relu"), L.GlobalMaxPooling1D()]

    classifier(layers, GESTURES).save(folder / "gestures.keras")
    rows = [(*row, name) for name, windows in GESTURES.items() for row in windows.reshape(-1, 3)]
    lines = [",".join(map(str, (10 * number, *row))) for number, row in enumerate(rows)]
    (folder / "gestures.csv").write_text("\n".join(["time,ax,ay,az,label", *lines]))
