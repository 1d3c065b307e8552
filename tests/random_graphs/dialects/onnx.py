"""Programs as ONNX files, one operator a line. ONNX Runtime tries each line, and gives the truth.

A line calls an operator by its name, with attributes as keywords, and `outputs=N` if it has several.
"""

import functools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from ..program import SIZES
from .eager import Eager, size_sets  # noqa: F401

STEPS = ["onnx"]
MOST_AXES = 5
OPSET, IR_VERSION = 21, 10
OPERATORS = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
# Their plain numbers have the type of the tensors among their operands. Other integers are int64.
SAME_TYPES = set("Add Sub Mul Div Mod Max Min Clip Where Equal Less LessOrEqual Greater GreaterOrEqual".split())

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


class Symbol:
    """A value of the graph that is being written, with the numbers that it has for one sample."""

    def __init__(self, name, sample):
        self.name, self.sample, self.shape = name, sample, sample.shape


def arrays(operator, operands):
    """The operands as arrays, or None where one is left out."""
    operands = [own.sample if isinstance(own, Symbol) else own for own in operands]
    tensors = [own for own in operands if isinstance(own, np.ndarray)]

    def array(own):
        if own is None or isinstance(own, np.ndarray):
            return own
        if operator in SAME_TYPES and tensors[-1].dtype != bool:
            return np.array(own, tensors[-1].dtype)
        plain = np.array(own)
        return plain.astype({"f": np.float32, "i": np.int64, "b": np.bool_}[plain.dtype.kind])

    return [array(own) for own in operands]


def described(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def model_of(nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(nodes, "random", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def run(model, fed):
    """With the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, fed)


def compute(operator, *operands, outputs=1, **attributes):
    named = {f"in{at}": own for at, own in enumerate(arrays(operator, operands))}
    fed, results = {name: own for name, own in named.items() if own is not None}, [f"out{at}" for at in range(outputs)]
    node = helper.make_node(operator, [name if name in fed else "" for name in named], results, **attributes)
    found = run(model_of([node], [described(name, own.dtype, own.shape) for name, own in fed.items()], results), fed)
    return found if outputs > 1 else found[0]


class Writer:
    def __init__(self):
        self.nodes, self.weights = [], []

    def name_of(self, operand, array):
        if operand is None or isinstance(operand, Symbol):
            return operand.name if operand else ""
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, operator, *operands, outputs=1, **attributes):
        names = [self.name_of(*pair) for pair in zip(operands, arrays(operator, operands), strict=True)]
        results = [f"node{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        samples = compute(operator, *operands, outputs=outputs, **attributes)
        return list(map(Symbol, results, samples)) if outputs > 1 else Symbol(results[0], samples)


def functions(call):
    return {name: functools.partial(call, name) for name in OPERATORS} | {
        "constant": functools.partial(call, "Identity")
    }


def write(program, folder):
    writer = Writer()
    inputs = [Symbol(f"arr_{at}", sample) for at, sample in enumerate(program.samples(SIZES[0]))]
    outputs = [writer.add("Identity", result).name for result in program.results(functions(writer.add), inputs)]
    declared = [described(f"arr_{at}", "float32", type.shape) for at, type in enumerate(program.inputs.values())]
    model = model_of(writer.nodes, declared, outputs, writer.weights)
    # The whole graph must be valid too, and not only each node with its sizes known.
    run(model, {symbol.name: symbol.sample for symbol in inputs})
    onnx.save(model, folder / "source.onnx")
    return [str(folder / "source.onnx")]


eager = Eager(functions(compute))
input, trial, type_of, is_finite = eager.input, eager.trial, eager.type_of, eager.is_finite
truth, shaken = eager.truth, eager.shaken
