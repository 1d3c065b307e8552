"""Converts one program in float, in one quantized mode and for one device, and judges what LiteRT makes of it."""

import dataclasses
import random
import re
import subprocess

import numpy as np

from . import framework, noise, runtime
from .program import SIZES, Type
from .worker import MOST_SECONDS, Crash, Worker

MODES = [
    "fp16", "weight-int8", "dynamic-int8", "dynamic-int4", "int8", "int8", "int16x8", "int16x8", "int8 --fast",
    "int8 --strict", "int16x8 --strict", "int8 --io-type int8", "int8 --io-type uint8", "int16x8 --io-type int16",
]  # fmt: skip
OLD_RUNTIMES = ["--runtime-version 2.3", "--runtime-version 2.7", "--runtime-version 2.14"]
# These fix the dynamic sizes, so only static programs get them. What they write still runs in LiteRT.
TARGETS = ["--target micro", "--target gpu", "--quantize int8 --target micro", "--quantize int8 --target ethos-u"]
# Each is also tried alone on tfl programs, where no other pass can hide or undo its fault.
PASSES = """canonicalize tfl-optimize tfl-optimize-batch-matmul tfl-optimize-broadcast-like tfl-rank-reduction
    tfl-push-transpose-through-ewise tfl-simplify-dynamic-shapes""".split()
BEFORE_WRITING = "-tfl-copy-aliased-results -tfl-runtime-verify"
# The refusals that the manual states, by a part of their message. Any other is a fault.
LIMITS = {
    "as the op next to it stays in float|computes in 8 bits next to it": "--io-type, next to an op of another type",
    r"\d+ ops? stays? in float": "--strict, with an op in float",
    "has no effect, as the model has no float": "--io-type, with no float input or output",
    "cannot run on": "an op that the device or the older runtime lacks",
    "the sizes of the filter must be known": "a convolution with a filter of dynamic size",
    "size of the images must be known|new size must be a": "a bicubic, area or antialiased resize of dynamic size",
    r"(BicubicGrad|Mfcc)\).*\n.*sizes must be known": "a bicubic gradient or a cepstrum of dynamic size",
    "only float32 outputs change their type": "--io-type, with an output of another narrow integer",
    "segment_.*i(32|64)>, but its elements must be": "a segment reduction of uint32 or int64",
    "convolves along at most 3 axes": "a convolution along four axes",
    r"FakeQuant.*\n.*broadcasts over at most": "a trained grid of few bits on six axes",
    "the kernel fails on a tensor without elements": "a size of 0 beside a dynamic one",
    "the window slides along must be known|windows of symbolic size|select_and_scatter.*sizes must be known"
    "|size of its axis must be known|reduced axes must be known"
    "|several keys needs a known length": "a reduction or a sort with no kernel, along a dynamic axis",
    "its (weights|images) are empty|axis .* is empty": "a convolution or a search along an axis without elements",
    "the height and the width of its input must be fixed": "a Keras crop of images of dynamic size",
    "runtimes disagree": "an ONNX operator on which the standard and ONNX Runtime differ",
    r"\((onnx|aten)\..*must be known(.*\n)+.*`--input-shape`": "an op of ONNX or PyTorch that needs a dynamic size",
}


@dataclasses.dataclass
class Outcome:
    # "right", "rounding", "not finite", "refused" or "wrong"
    verdict: str
    detail: str = ""
    fired: frozenset = frozenset()


def refusal(done):
    causes = [cause for part, cause in LIMITS.items() if done.returncode == 1 and re.search(part, done.stderr)]
    return Outcome("refused", causes[0]) if causes else Outcome("wrong", done.stderr.strip() or "it crashes")


def is_trained(program):
    """Such a model gets integer kernels with no flag."""
    return any("quantiz" in line for line in program.lines.values())


class Checker:
    def __init__(self, litesmith, folder):
        self.litesmith, self.folder, self.framework, self.runtime = litesmith, folder, Worker(), Worker()

    def close(self):
        self.framework.close()
        self.runtime.close()

    def generate(self, dialect, seed):
        return self.framework.call(framework.generate, dialect, seed)

    def variants(self, dialect, program):
        """The commands to try. After a semicolon, another takes the file that the first wrote."""
        rng = random.Random(program.seed)
        if is_trained(program):
            return ["convert", f"convert --quantize {rng.choice(['int8', 'int16x8'])}"]
        alone = []
        if dialect == "tfl":
            alone = [f"opt -tfl-avoid-kernel-faults -{rng.choice(PASSES)} {BEFORE_WRITING}"]
        if any(isinstance(type := program.types[name], Type) and len(type.shape) > 4 for name in program.lines):
            alone = ["convert; opt -tfl-rank-reduction -tfl-copy-aliased-results"]
        mode = rng.choice(MODES)
        device = rng.choice(OLD_RUNTIMES if program.is_dynamic() else [*TARGETS, *TARGETS, *OLD_RUNTIMES])
        return ["convert", f"convert --quantize {mode}", *alone, f"convert {device}"]

    def check(self, dialect, program, variants):
        """An outcome for each variant, or None if the framework cannot export or run the program."""
        exported = self.framework.call(framework.export, dialect, program, self.folder)
        return exported and [self.check_variant(dialect, program, *exported, variant) for variant in variants]

    def check_variant(self, dialect, program, source, calls, variant):
        fired = frozenset()
        for command in variant.split(";"):
            done = self.call_litesmith(program, source, *command.split())
            if done.returncode:
                return refusal(done)
            fired |= frozenset(re.findall(r"(\w+): applied to", done.stdout + done.stderr))
            source = [(self.folder / "new.tflite").replace(self.folder / "model.tflite")]
        # XNNPACK has faults of its own on what one pass leaves, such as a bound of infinity.
        tried = list(runtime.KERNELS)[: 1 if variant.startswith("opt") else None]
        is_quantized = "--quantize" in variant or is_trained(program)
        outcomes = [self.run(dialect, program, calls, kernels, is_quantized) for kernels in tried]
        worst = max(outcomes, key=lambda outcome: (outcome.verdict == "wrong", outcome.verdict != "right"))
        return dataclasses.replace(worst, fired=fired)

    def call_litesmith(self, program, source, command, *flags):
        # The modes with float activations take samples too, but need none.
        if "--quantize" in flags and (flags[1].startswith("int") or program.seed % 7 == 0):
            samples = zip(*(program.samples(SIZES[0], number) for number in range(4)), strict=True)
            np.savez(self.folder / "samples.npz", *map(np.stack, samples))
            flags = [*flags, "--calibration", self.folder / "samples.npz"]
            # Many programs are ruined by any rounding, and their files must run all the same.
            flags += ["--min-snr", "none"]
        arguments = ["--threads", "1", command, *source, *flags, "--explain", "-o", self.folder / "new.tflite"]
        return subprocess.run([self.litesmith, *arguments], capture_output=True, text=True, timeout=MOST_SECONDS)

    def run(self, dialect, program, calls, kernels, is_quantized):
        try:
            found = self.runtime.call(runtime.run, self.folder / "model.tflite", kernels, [call[0] for call in calls])
        except Crash:
            found = "LiteRT crashes or hangs"
        if isinstance(found, str):
            return Outcome("wrong", f"with {kernels}: {found}")
        verdict = "right"
        for (inputs, expected), actual in zip(calls, found, strict=True):
            if is_quantized:
                shapes = [[result.shape for result in side] for side in (actual, expected)]
                if shapes[0] != shapes[1]:
                    return Outcome("wrong", f"with {kernels}: the shapes are {shapes[0]}, not {shapes[1]}")
            elif any(map(noise.difference, expected, actual)) or len(expected) != len(actual):
                verdict = "rounding"
                spreads = self.framework.call(framework.spreads, dialect, program, inputs, expected)
                if spreads is None:
                    return Outcome("not finite")
                for name, *compared in zip(program.outputs, expected, actual, spreads, strict=True):
                    if fault := noise.difference(*compared):
                        return Outcome("wrong", f"with {kernels}: {name} {fault}")
        return Outcome(verdict)

    def explain(self, dialect, program, variant):
        """Cuts a failing program after its first wrong value, and looks for the rewrites at fault."""
        names = [
            name for name in program.lines if isinstance(program.types[name], Type) and name not in program.infinite
        ]
        for part in [*(part for name in names if (part := program.giving([name])).inputs), program]:
            [outcome] = self.check(dialect, part, [variant]) or [Outcome("right")]
            if outcome.verdict == "wrong":
                break
        without = [f"{variant} --disable {name}" for name in sorted(outcome.fired) if not name.startswith("lower")]
        outcomes = zip(without, self.check(dialect, part, [*without, variant]), strict=False)
        cures = [flags.split()[-1] for flags, other in outcomes if other.verdict in ("right", "rounding")]
        return f"{outcome.detail}\n{part}" + (f"\nIt is right without {' or '.join(cures)}." if cures else "")
