"""Scores int8 quantizers on pretrained models, and prints a Markdown table."""

import argparse
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
Array = NDArray[Any]
Command = list[str | Path]


class Failure(Exception):
    """A step did not finish. The message fits a cell of the table."""


def run(step: str, command: Command) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr[-2000:], file=sys.stderr)
        ending = signal.Signals(-done.returncode).name if done.returncode < 0 else f"exit {done.returncode}"
        raise Failure(f"{step} failed ({ending})")


def nearest_neighbour(embeddings: Array) -> Array:
    """For each embedding, the index of the other one with the greatest cosine."""
    unit = embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)
    cosines = unit @ unit.T
    np.fill_diagonal(cosines, -np.inf)
    return np.asarray(cosines.argmax(axis=1))


def likeliest_class(logits: Array) -> Array:
    return np.asarray(logits.argmax(axis=-1))


PREDICTORS: dict[str, Callable[[Array], Array]] = {
    "minilm": nearest_neighbour,
    "distilbert": likeliest_class,
    "sst2": likeliest_class,
    "vit": likeliest_class,
}


def snr(expected: Array, actual: Array) -> float:
    power, noise = (np.square(values).sum(dtype=np.float64) for values in (expected, actual - expected))
    return float(10 * np.log10(power / noise)) if noise else float("inf")


def build(name: str, cache: Path) -> Path:
    """The model's folder. It is built on first use."""
    folder = cache / name
    if not (folder / "built").exists():
        folder.mkdir(parents=True, exist_ok=True)
        run(f"building {name}", [sys.executable, HERE / "pretrained.py", name, folder])
        run(f"converting {name}", [sys.executable, HERE / "peer.py", folder, "float", folder / "float.tflite"])
        (folder / "built").touch()
    return folder


def quantizers(folder: Path, litesmith: Path, quantizer_python: Path) -> dict[str, Command]:
    """Each command takes the file to write as one more argument."""
    samples = folder / "samples.npz"
    ours: Command = [litesmith, "convert", folder / "model", "--quantize", "int8", "--calibration", samples]
    return {
        "litesmith": [*ours, "-o"],
        "litesmith `--fast`": [*ours, "--fast", "--min-snr", "none", "-o"],
        "litesmith `--strict`": [*ours, "--strict", "-o"],
        "`TFLiteConverter`": [sys.executable, HERE / "peer.py", folder, "int8"],
        "litert-quantizer": [quantizer_python, HERE / "peer_quantizer.py", folder / "float.tflite", samples],
    }


def score(folder: Path, model: Path) -> str:
    """The cells for one file. LiteRT gets a process of its own, since a file can crash it."""
    outputs = folder / "outputs.npy"
    run("LiteRT", [sys.executable, HERE / "infer.py", model, folder / "test.npz", outputs])
    actual, expected, predict = np.load(outputs), np.load(folder / "expected.npy"), PREDICTORS[folder.name]
    agreement, labels = np.mean(predict(actual) == predict(expected)), folder / "labels.npy"
    top1 = f"{np.mean(predict(actual) == np.load(labels)):.1%}" if labels.exists() else ""
    return f"{top1} | {agreement:.1%} | {snr(expected, actual):.1f} dB | {model.stat().st_size / 1e6:.1f} MB"


def rows(folder: Path, commands: dict[str, Command]) -> Iterator[str]:
    yield f"| {folder.name} | none (float32) | {score(folder, folder / 'float.tflite')} |"
    for index, (quantizer, command) in enumerate(commands.items()):
        model = folder / f"int8-{index}.tflite"
        model.unlink(missing_ok=True)
        try:
            run("quantizing", [*command, model])
            cells = score(folder, model)
        except Failure as failure:
            cells = f"{failure} | | |"
        yield f"| {folder.name} | {quantizer} | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PREDICTORS, action="append", help="one model; the default is all")
    parser.add_argument("--litesmith", type=Path, default=HERE.parent / "target/release/litesmith")
    parser.add_argument("--quantizer-python", type=Path, default=sys.executable, help="one that has litert-quantizer")
    parser.add_argument("--cache", type=Path, default=HERE.parent / "target/accuracy", help="takes 5 GB")
    options = parser.parse_args()
    print("| Model | Quantizer | Top-1 | Same answer as float | SNR | Size |\n|---|---|--:|--:|--:|--:|", flush=True)
    for name in options.only or PREDICTORS:
        folder = build(name, options.cache)
        for row in rows(folder, quantizers(folder, options.litesmith.resolve(), options.quantizer_python)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
