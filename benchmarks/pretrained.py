"""Builds one of the accuracy benchmark's models: `pretrained.py NAME FOLDER`.

Writes the SavedModel, its calibration and test samples, the labels, and TensorFlow's outputs.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import tensorflow as tf
import transformers
from numpy.typing import NDArray
from PIL import Image
from skimage import data

Tokens = NDArray[np.int32]
LENGTH = 64
CALIBRATION_SAMPLES = 32
MASKED = slice(4, None, 8)


def paragraphs() -> list[str]:
    """The prose of Python's language reference. Topics repeat each other, so each paragraph is kept once."""
    blocks = (block for name in sorted(topics) for block in topics[name].split("\n\n"))
    prose = (" ".join(block.split()) for block in blocks if block[:1].isalpha())
    return list(dict.fromkeys(text for text in prose if text.endswith(".")))


def passages(tokenizer: Any, windows: int) -> Tokens:
    """Shuffled passages that do not overlap, each of `windows` consecutive inputs."""
    ids = np.array(tokenizer(" ".join(paragraphs()), add_special_tokens=False, verbose=False)["input_ids"], np.int32)
    step = windows * (LENGTH - 2)
    cut = ids[: len(ids) // step * step].reshape(-1, windows, LENGTH - 2)
    framed = np.pad(cut, [(0, 0), (0, 0), (1, 1)], constant_values=tokenizer.sep_token_id)
    framed[..., 0] = tokenizer.cls_token_id
    return np.random.default_rng(0).permutation(framed)


def save(folder: Path, model: Any, forward: Callable[..., Any], **samples: NDArray[Any]) -> None:
    """The first samples are for calibration, and the rest for the test."""
    function = tf.function(lambda **inputs: {"output": forward(**inputs)})
    specs = {name: tf.TensorSpec((1, *array.shape[1:]), array.dtype, name=name) for name, array in samples.items()}
    signature = function.get_concrete_function(**specs)
    module = tf.Module()
    module.weights = list(model.variables)
    tf.saved_model.save(module, str(folder / "model"), signatures=signature)
    calibration: dict[str, Any] = {name: array[:CALIBRATION_SAMPLES, None] for name, array in samples.items()}
    test: dict[str, Any] = {name: array[CALIBRATION_SAMPLES:, None] for name, array in samples.items()}
    np.savez(folder / "samples.npz", **calibration)
    np.savez(folder / "test.npz", **test)
    calls = (dict(zip(test, map(tf.constant, call), strict=True)) for call in zip(*test.values(), strict=True))
    np.save(folder / "expected.npy", np.concatenate([signature(**call)["output"] for call in calls]))


def minilm(folder: Path) -> None:
    """Embeds both halves of each passage. A half's label is the index of the other half."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.TFAutoModel.from_pretrained(name)
    samples = passages(transformers.AutoTokenizer.from_pretrained(name), windows=2).reshape(-1, LENGTH)
    np.save(folder / "labels.npy", np.arange(len(samples) - CALIBRATION_SAMPLES) ^ 1)
    save(folder, model, lambda ids: tf.reduce_mean(model(ids).last_hidden_state, axis=1), ids=samples)


def distilbert(folder: Path) -> None:
    """Predicts every eighth token of 96 passages. The labels are the tokens that were masked."""
    name = "distilbert/distilbert-base-uncased"
    model, count = transformers.TFAutoModelForMaskedLM.from_pretrained(name), 96
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    samples = passages(tokenizer, windows=1)[: CALIBRATION_SAMPLES + count, 0]
    np.save(folder / "labels.npy", samples[CALIBRATION_SAMPLES:, MASKED])
    samples[:, MASKED] = tokenizer.mask_token_id
    save(folder, model, lambda ids: model(ids).logits[:, MASKED], ids=samples)


def sst2(folder: Path) -> None:
    """Gives the sentiment of 256 sentences, padded to one length. They have no labels."""
    name, count = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", 256
    model = transformers.TFAutoModelForSequenceClassification.from_pretrained(name)
    sentences = list(dict.fromkeys(text.split(". ")[0] for text in paragraphs()))
    chosen = np.random.default_rng(0).permutation(sentences)[: CALIBRATION_SAMPLES + count].tolist()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    padded = tokenizer(chosen, padding="max_length", truncation=True, max_length=LENGTH)
    ids, mask = (np.array(padded[key], np.int32) for key in ("input_ids", "attention_mask"))
    save(folder, model, lambda ids, mask: model(ids, attention_mask=mask).logits, ids=ids, mask=mask)


def vit(folder: Path) -> None:
    """Classifies 48 random crops of a few photographs. They have no labels."""
    side, count = 224, 48
    model = transformers.TFAutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    photographs = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), data.stereo_motorcycle()[0]]
    random, crops = np.random.default_rng(0), []
    for index in range(CALIBRATION_SAMPLES + count):
        photograph = photographs[index % len(photographs)]
        size = int(min(photograph.shape[:2]) * random.uniform(0.5, 1))
        top, left = (random.integers(extent - size + 1) for extent in photograph.shape[:2])
        crops.append(Image.fromarray(photograph[top : top + size, left : left + size]).resize((side, side)))
    images = np.array(crops, np.float32).transpose(0, 3, 1, 2) / np.float32(127.5) - 1
    save(folder, model, lambda image: model(image).logits, image=images)


if __name__ == "__main__":
    {"minilm": minilm, "distilbert": distilbert, "sst2": sst2, "vit": vit}[sys.argv[1]](Path(sys.argv[2]))
