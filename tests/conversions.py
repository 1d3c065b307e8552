"""Running litesmith on a model in a folder, and its result in LiteRT."""

import subprocess
from collections import Counter

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def run_command(litesmith, model, verb, *flags, status=0):
    """What it prints. `convert` writes model.tflite beside the model, and must leave none if it fails."""
    result = model.with_name("model.tflite")
    output = ["-o", result.name] if verb == "convert" and "-o" not in flags else []
    words = [litesmith, verb, model.name, *output, *flags]
    done = subprocess.run(words, cwd=model.parent, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    assert status == 0 or not result.exists()
    return done.stdout + done.stderr


def invoke_by_position(interpreter, inputs):
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape, strict=True)
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


class Converted:
    def __init__(self, path):
        self.interpreter = Interpreter(model_content=path.read_bytes())
        plain = Interpreter(model_content=path.read_bytes(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
        self.ops = Counter(op["op_name"] for op in plain._get_ops_details())
        self.types = {tensor["dtype"] for tensor in plain.get_tensor_details()}

    def __call__(self, *inputs):
        return invoke_by_position(self.interpreter, inputs)


def assert_answers(outputs, answers):
    for index, (actual, expected) in enumerate(zip(outputs, answers, strict=True)):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True, err_msg=f"output {index}")
        else:
            np.testing.assert_array_equal(actual, expected, strict=True, err_msg=f"output {index}")


def decibels(actual, expected):
    return 10 * np.log10(np.sum(expected**2) / (np.sum((actual - expected) ** 2) + 1e-20))
