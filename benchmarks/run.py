"""Measures litesmith beside its peers, and prints the ratios as Markdown tables."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

HERE = Path(__file__).parent
CONVERSIONS = [
    ("mobilenet_v2", "float"),
    ("mobilenet_v2", "int8"),
    ("resnet50", "float"),
    ("dense_270mb", "float"),
    ("dense_270mb", "dynamic-int8"),
]
TORCH_MODELS = ["torch_mobilenet_v3_small", "torch_resnet18", "torch_convnext_tiny", "torch_swin_t"]
REPEATS = 3


@dataclass(order=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


def measure(*command: str | Path) -> Cost:
    """A child of this process would start with its peak memory, so GNU time stands between."""
    start = time.perf_counter()
    done = subprocess.run(["time", "--format=\n%M", *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout)


@dataclass
class Bench:
    litesmith: Path
    cache: Path
    torch_python: Path

    def model(self, name: str) -> Path:
        """The model's folder. It is built on first use."""
        folder = self.cache / name
        if not (folder / "built").exists():
            folder.mkdir(parents=True, exist_ok=True)
            if name in TORCH_MODELS:
                measure(self.torch_python, HERE / "torch_models.py", name, folder)
            else:
                measure(sys.executable, HERE / "models.py", name, folder)
            (folder / "built").touch()
        return folder

    def best(self, *command: str | Path) -> Cost:
        """The fastest of a few runs of a command that writes `ours.tflite`, never over an old one."""

        def fresh() -> Cost:
            self.output.unlink(missing_ok=True)
            return measure(*command)

        return min(fresh() for _ in range(REPEATS))

    @property
    def output(self) -> Path:
        return self.cache / "ours.tflite"

    def convert(self, name: str, mode: str = "float") -> Cost:
        folder = self.model(name)
        flags: list[str | Path] = [] if mode == "float" else ["--quantize", mode]
        if mode == "int8":
            flags += ["--calibration", folder / "samples.npz"]
        return self.best(self.litesmith, "convert", folder / "model", "-o", self.output, *flags)


def conversions(bench: Bench) -> Iterator[str]:
    yield "| Model | Mode | litesmith | `TFLiteConverter` | Speed-up | Share of memory |\n|---|---|---|---|---|---|"
    for name, mode in CONVERSIONS:
        ours = bench.convert(name, mode)
        peer = measure(sys.executable, HERE / "peer.py", bench.model(name), mode, bench.cache / "peer.tflite")
        seconds = float(peer.output.split()[-1])
        costs = f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB | {seconds:.1f} s, {peer.megabytes:.0f} MB"
        yield f"| {name} | {mode} | {costs} | {seconds / ours.seconds:.1f}× | {ours.megabytes / peer.megabytes:.1%} |"


def size(bench: Bench) -> Iterator[str]:
    weights = next(bench.model("dense_2400mb").glob("model/variables/*.data-*"))
    copy, ours = bench.best("dd", f"if={weights}", f"of={bench.output}", "bs=1M"), bench.convert("dense_2400mb")
    Interpreter(str(bench.output))
    share = ours.megabytes * 1e6 / weights.stat().st_size
    yield "| Model | litesmith | `dd` | Time over `dd`'s | Memory over weights |\n|---|---|---|---|---|"
    costs = f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB | {copy.seconds:.2f} s"
    yield f"| dense_2400mb | {costs} | {ours.seconds / copy.seconds:.1f}× | {share:.1%} |"


def depth(bench: Bench) -> Iterator[str]:
    short, long = bench.convert("chain_2k").seconds, bench.convert("chain_20k").seconds
    yield "| 2,000 ops | 20,000 ops | Growth |\n|---|---|---|"
    yield f"| {short:.3f} s | {long:.3f} s | {long / short:.1f}× |"


def seconds_in_litert(model: Path, samples: Any, threads: int) -> float:
    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    times = []
    for sample in samples:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def pytorch(bench: Bench) -> Iterator[str]:
    if not bench.torch_python.exists():
        yield "The table for PyTorch needs the environment that scripts/test-torch makes."
        return
    yield "| Model | litesmith | litert-torch | Speed-up | Share of memory | Inference time |"
    yield "|---|---|---|---|---|---|"
    images = np.random.default_rng(0).standard_normal((16, 1, 3, 224, 224), np.float32)
    for name in TORCH_MODELS:
        source, theirs = bench.model(name) / "model.pt2", bench.cache / "peer.tflite"
        ours = bench.best(bench.litesmith, "convert", source, "-o", bench.output)
        peer = measure(bench.torch_python, HERE / "peer_torch.py", source, theirs)
        seconds = float(peer.output.split()[-1])
        turns = [[seconds_in_litert(model, images, 1) for model in (bench.output, theirs)] for _ in range(REPEATS)]
        our_time, their_time = np.min(turns, 0)
        costs = f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB | {seconds:.1f} s, {peer.megabytes:.0f} MB"
        ratios = f"{seconds / ours.seconds:.0f}× | {ours.megabytes / peer.megabytes:.1%} | {our_time / their_time:.2f}×"
        yield f"| {name.removeprefix('torch_')} | {costs} | {ratios} |"


def seconds_in_litesmith(bench: Bench, many: Path, threads: int) -> float:
    """Taking away a run on one sample leaves out reading and planning."""
    samples, one = np.load(many)["arr_0"], bench.cache / "one.npz"
    np.savez(one, samples[:1])

    def total(data: Path) -> float:
        flags = [f"--threads={threads}", f"--data={data}", f"--output={bench.cache / 'results.npz'}"]
        return min(measure(bench.litesmith, "run", bench.output, *flags) for _ in range(REPEATS)).seconds

    return (total(many) - total(one)) / (len(samples) - 1)


def evaluator(bench: Bench) -> Iterator[str]:
    yield "| Model | Threads | `litesmith run` | LiteRT with XNNPACK | Ratio |\n|---|---|---|---|---|"
    for name in ("mobilenet_v2", "resnet50", "minilm"):
        bench.convert(name)
        samples = bench.model(name) / "samples.npz"
        for threads in (1, 2):
            ours = seconds_in_litesmith(bench, samples, threads)
            peer = seconds_in_litert(bench.output, np.load(samples)["arr_0"], threads)
            yield f"| {name} | {threads} | {ours * 1e3:.1f} ms | {peer * 1e3:.1f} ms | {ours / peer:.2f}× |"


TABLES: dict[str, Callable[[Bench], Iterator[str]]] = {
    table.__name__: table for table in (conversions, pytorch, size, depth, evaluator)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TABLES, action="append", help="one table; the default is all")
    parser.add_argument("--litesmith", type=Path, default=HERE.parent / "target/release/litesmith")
    parser.add_argument("--cache", type=Path, default=HERE.parent / "target/benchmark", help="takes 6 GB")
    parser.add_argument("--torch-python", type=Path, default=HERE.parent / ".venv-torch/bin/python")
    options = parser.parse_args()
    for name in options.only or TABLES:
        for line in TABLES[name](Bench(options.litesmith.resolve(), options.cache, options.torch_python)):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
