"""What runs beside LiteRT and tflite-micro, in a process of its own. Arrays have their samples along the first axis."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

REFERENCE, BUILTIN, XNNPACK, MICRO = "the reference kernels", "the builtin kernels", "XNNPACK", "tflite-micro"
RESOLVERS = {
    REFERENCE: OpResolverType.BUILTIN_REF,
    BUILTIN: OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    XNNPACK: OpResolverType.AUTO,
}


def run(runtime, model, inputs, outputs):
    """The first `outputs` outputs of the file `model`, which is bytes."""
    if runtime == MICRO:
        return run_in_micro(model, inputs, outputs)
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=RESOLVERS[runtime], num_threads=1)
    return call(interpreter, inputs, [detail["index"] for detail in interpreter.get_output_details()])


def trace(model, inputs, tensors):
    """The values that the builtin kernels give these tensors."""
    kernels = {"experimental_op_resolver_type": RESOLVERS[BUILTIN], "experimental_preserve_all_tensors": True}
    return call(Interpreter(model_content=model, num_threads=1, **kernels), inputs, tensors)


def call(interpreter, inputs, tensors):
    interpreter.allocate_tensors()
    indices, results = [detail["index"] for detail in interpreter.get_input_details()], []
    for sample in zip(*inputs, strict=True):
        for index, value in zip(indices, sample, strict=True):
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        results.append([interpreter.get_tensor(index) for index in tensors])
    return [np.stack(column) for column in zip(*results, strict=True)]


def run_in_micro(model, inputs, outputs):
    from tflite_micro import runtime

    arena = (1 << 20) + 16 * sum(input[0].nbytes for input in inputs) + 4 * len(model)
    interpreter, results = runtime.Interpreter.from_bytes(model, arena_size=max(arena, 4 << 20)), []
    for sample in zip(*inputs, strict=True):
        for position, value in enumerate(sample):
            interpreter.set_input(np.asarray(value), position)
        interpreter.invoke()
        results.append([interpreter.get_output(position).copy() for position in range(outputs)])
    return [np.stack(column) for column in zip(*results, strict=True)]
