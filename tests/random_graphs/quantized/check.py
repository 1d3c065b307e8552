"""Quantizes one program, runs the file in each runtime, and compares each quantized op with `litesmith run`."""

import dataclasses
import random
import re
import subprocess

import numpy as np

from ..worker import MOST_SECONDS, Crash, Worker
from . import judge, operators, runtimes
from .generator import CALIBRATION_SAMPLES
from .operators import DTYPES, TYPES, is_quantized, real
from .runtimes import BUILTIN, MICRO, REFERENCE, XNNPACK

INTEGER_MODES = [
    f"{mode} {flags}".strip()
    for mode, io_type in [("int8", "int8"), ("int16x8", "int16")]
    for flags in ["", "--fast", "--strict", "--strict", f"--strict --io-type {io_type}", *["--target micro"] * 2,
                  "--target micro --strict"]
]  # fmt: skip
MODES = [*INTEGER_MODES * 2, "int8 --strict --io-type uint8", "fp16", "weight-int8", "dynamic-int8", "dynamic-int4"]
# The refusals that the manual states, by a part of their message. Any other is a fault.
LIMITS = {
    r"\d+ ops? stays? in float": "--strict, with an op in float",
    "as the op next to it stays in float|computes in 8 bits next to it": "--io-type, next to an op of another type",
    "cannot run on": "an op that the device lacks",
}


class Wrong(Exception):
    pass


@dataclasses.dataclass
class Outcome:
    # "right", "refused" or "wrong"
    verdict: str
    detail: str = ""
    # The name and the result's type of each op that was compared.
    compared: tuple = ()


def mode_of(seed):
    return random.Random(seed).choice(MODES)


def aborts_reference(operator):
    """Of these, LiteRT runs other kernels by default."""
    if operator.is_hybrid():
        return operator.operands[1].type == TYPES.INT4
    if operator.name not in ("softmax", "log_softmax") or operator.operands[0].type == TYPES.INT16:
        return False
    logits, is_narrow_softmax = operator.operands[0], operator.name == "softmax" and operator.result.type != TYPES.INT16
    beta = operator.op.builtinOptions.beta if operator.name == "softmax" else 1
    return logits.shape[-1] >= (512 if is_narrow_softmax else 4096) or logits.quantization.scale[0] * beta <= 2**-26


def is_defined(operator, operands):
    """What a kernel makes of a float that no int32 holds depends on the processor."""
    largest = 2**30 * float(operator.result.quantization.scale[0]) if operator.name == "quantize" else np.inf
    return all((np.abs(np.float64(operand)) < largest).all() for operand in operands if operand.dtype == np.float32)


class Checker:
    def __init__(self, litesmith, folder):
        self.litesmith, self.folder, self.worker = litesmith, folder, Worker()

    def close(self):
        self.worker.close()

    def check(self, program, mode):
        done = self.convert(program, mode)
        if done.returncode:
            causes = [cause for part, cause in LIMITS.items() if done.returncode == 1 and re.search(part, done.stderr)]
            return Outcome("refused", causes[0]) if causes else Outcome("wrong", done.stderr.strip() or "it crashes")
        try:
            compared = self.check_file(self.folder / "model.tflite", program.samples, "micro" in mode)
        except Wrong as fault:
            return Outcome("wrong", str(fault))
        return Outcome("right", compared=tuple((operator.name, operator.result.type) for operator in compared))

    def call_litesmith(self, *arguments):
        command = [self.litesmith, "--threads", "1", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=MOST_SECONDS)

    def convert(self, program, mode):
        (self.folder / "program.mlir").write_text(program.text)
        flags = ["--quantize", *mode.split(), "--min-snr", "none"]
        if mode.startswith("int"):
            np.savez(self.folder / "samples.npz", *(samples[:CALIBRATION_SAMPLES] for samples in program.samples))
            flags += ["--calibration", "samples.npz"]
        return self.call_litesmith("convert", "program.mlir", "-o", "model.tflite", *flags)

    def evaluate(self, model, inputs):
        (self.folder / "run.tflite").write_bytes(model)
        np.savez(self.folder / "inputs.npz", *inputs)
        done = self.call_litesmith("run", "run.tflite", "--data", "inputs.npz", "-o", "outputs.npz")
        if done.returncode:
            raise Wrong(f"`litesmith run` fails: {done.stderr.strip()}")
        with np.load(self.folder / "outputs.npz") as outputs:
            return list(outputs.values())

    def in_worker(self, runtime, function, *arguments):
        try:
            return self.worker.call(function, *arguments)
        except Crash:
            raise Wrong(f"with {runtime}: it crashes or hangs") from None
        except (RuntimeError, ValueError) as error:
            raise Wrong(f"with {runtime}: {str(error).strip()}") from None

    def run(self, runtime, model, inputs, outputs=1):
        return self.in_worker(runtime, runtimes.run, runtime, model, inputs, outputs)

    def check_file(self, path, samples, is_for_micro):
        """Returns the ops that were compared."""
        model, all_ops = path.read_bytes(), operators.read(path)
        if not all_ops:
            return []
        graph = all_ops[0].model.subgraphs[0]
        inputs = [stored(graph.tensors[index], values) for index, values in zip(graph.inputs, samples, strict=True)]
        others = [BUILTIN, XNNPACK, *[MICRO] * is_for_micro]
        compared = [operator for operator in all_ops if operator.is_quantized() and operator.inputs]

        needed = [*graph.outputs, *{index for operator in compared for index in operator.inputs}]
        traced = dict(zip(needed, self.in_worker(BUILTIN, runtimes.trace, model, inputs, needed), strict=True))
        expected = traced[graph.outputs[0]]
        for [result] in [self.evaluate(model, inputs), *(self.run(runtime, model, inputs) for runtime in others[1:])]:
            if (result.dtype, result.size) != (expected.dtype, expected.size):
                raise Wrong(f"the output is {result.dtype}{result.shape}, not {expected.dtype}{expected.shape}")

        operands = {operator: [traced[index] for index in operator.inputs] for operator in compared}
        operands = {operator: own for operator, own in operands.items() if is_defined(operator, own)}
        if operands:
            self.compare(operands, others)
        return list(operands)

    def compare(self, operands, others):
        """`operands` holds the computed operands of each op."""

        def run_each(run, chosen):
            inputs = [value for operator in chosen for value in operands[operator]]
            return dict(zip(chosen, run(inputs), strict=True)) if chosen else {}

        ops = list(operands)
        model = operators.side_by_side(ops)
        ours = run_each(lambda inputs: self.evaluate(model, inputs), ops)
        exact = self.exact_results(operands)
        theirs = {
            runtime: run_each(lambda x, own=runtime: self.run(own, model, x, len(ops)), ops) for runtime in others
        }
        if len(safe := [operator for operator in ops if not aborts_reference(operator)]) < len(ops):
            model = operators.side_by_side(safe)
        reference = run_each(lambda inputs: self.run(REFERENCE, model, inputs), safe)

        for operator, own in operands.items():
            result = ours[operator]
            faults = {}
            if operator in reference:
                faults[REFERENCE] = judge.against_reference(operator, own, result, reference[operator])
            faults["the exact result"] = judge.against_exact(operator, own, result, exact[operator])
            for runtime, results in theirs.items():
                other = results[operator].reshape(result.shape)
                faults[runtime] = judge.against_other_kernels(operator, own, result, other, exact[operator])
            for subject, fault in faults.items():
                if fault:
                    raise Wrong(f"{operator.name} of {result.dtype}, against {subject}: {fault}")

    def exact_results(self, operands):
        """From the float kernels, on the numbers that the operands stand for."""
        computing = [operator for operator in operands if not operator.is_conversion() and not operator.is_hybrid()]
        inputs = [value for operator in computing for value in float_operands(operator, operands[operator])]
        results = self.run(BUILTIN, operators.side_by_side(computing, in_float=True), inputs) if computing else []
        in_float = dict(zip(computing, results, strict=True))
        return {
            operator: judge.exact_result(operator, own, in_float.get(operator)) for operator, own in operands.items()
        }


def stored(tensor, numbers):
    return np.round(judge.in_steps(tensor, numbers)).astype(DTYPES[tensor.type]) if is_quantized(tensor) else numbers


def float_operands(operator, operands):
    for index, value in zip(operator.inputs, operands, strict=True):
        tensor = operator.tensors[index]
        # Only the float kernel has an epsilon, which matters for tiny inputs.
        unit = tensor.quantization.scale[0] if operator.name == "l2_normalization" else 1
        yield np.float32(real(tensor, value) / unit) if is_quantized(tensor) else value
