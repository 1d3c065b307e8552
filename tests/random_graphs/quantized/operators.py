"""Takes a .tflite file apart, so that each op can be run on the same operands everywhere.

In a whole graph, a step of difference in one op grows in the next, and no tolerance would tell it from a fault.
"""

import copy

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

TYPES = schema.TensorType
DTYPES = {
    TYPES.INT8: np.int8,
    TYPES.UINT8: np.uint8,
    TYPES.INT16: np.int16,
    TYPES.INT32: np.int32,
    TYPES.INT64: np.int64,
}
NAMES = {code: name.lower() for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def is_quantized(tensor):
    parameters = tensor.quantization
    return parameters is not None and (parameters.scale is not None or parameters.details is not None)


def real(tensor, stored):
    """The numbers that `stored` stands for."""
    if not is_quantized(tensor):
        return stored
    parameters, shape = tensor.quantization, [1] * stored.ndim
    if len(parameters.scale) > 1:
        shape[parameters.quantizedDimension] = -1
    return (np.float64(stored) - parameters.zeroPoint.reshape(shape)) * parameters.scale.reshape(shape)


class Operator:
    """An op with one result, and the tensors around it."""

    def __init__(self, model, op):
        self.model, self.op, self.tensors = model, op, model.subgraphs[0].tensors
        self.name = NAMES[model.operatorCodes[op.opcodeIndex].builtinCode]
        self.operands = [self.tensors[index] for index in op.inputs if index >= 0]
        self.result = self.tensors[op.outputs[0]]
        # The indices of the operands that are computed.
        self.inputs = [index for index in op.inputs if index >= 0 and self.data(self.tensors[index]) is None]

    def data(self, tensor):
        return self.model.buffers[tensor.buffer].data

    def is_quantized(self):
        return any(map(is_quantized, [*self.operands, self.result]))

    def is_hybrid(self):
        """Whether it has integer weights and a float input."""
        return any(self.tensors[index].type == TYPES.FLOAT32 for index in self.inputs) and self.name != "quantize"

    def is_conversion(self):
        return self.name in ("quantize", "dequantize")

    def weights(self):
        """The largest magnitude that the weights can hold, and a bound on the terms in one sum."""
        weights = self.operands[1]
        scales = weights.quantization.scale
        if blocks := weights.quantization.details:
            scales = self.data(self.tensors[blocks.scales]).view(np.float16)
        largest = float(np.abs(scales).max()) * (8 if weights.type == TYPES.INT4 else 127)
        return largest, int(np.prod(weights.shape)) // int(self.result.shape[-1])


def read(path):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    return [Operator(model, op) for op in model.subgraphs[0].operators or []]


def side_by_side(operators, in_float=False):
    """A file in which each op takes inputs of its own and gives an output. `in_float` drops all quantization."""
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []

    def add(operator, index, ends):
        tensor, data = copy.copy(operator.tensors[index]), operator.data(operator.tensors[index])
        tensor.name, tensor.buffer = f"t{len(graph.tensors)}", 0
        if in_float and is_quantized(tensor):
            if data is not None:
                stored = data.view(DTYPES[tensor.type]).reshape(tensor.shape)
                data = np.float32(real(tensor, stored)).reshape(-1).view(np.uint8)
            tensor.type, tensor.quantization = TYPES.FLOAT32, None
        elif is_quantized(tensor) and tensor.quantization.details:
            tensor.quantization = copy.deepcopy(tensor.quantization)
            tensor.quantization.details.scales = add(operator, tensor.quantization.details.scales, None)
        if data is None:
            ends.append(len(graph.tensors))
        else:
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = data
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    for operator in operators:
        op = copy.copy(operator.op)
        op.inputs = [add(operator, index, graph.inputs) if index >= 0 else -1 for index in op.inputs]
        op.outputs = [add(operator, op.outputs[0], graph.outputs)]
        op.opcodeIndex = len(model.operatorCodes)
        model.operatorCodes.append(operator.model.operatorCodes[operator.op.opcodeIndex])
        graph.operators.append(op)
    builder = flatbuffers.Builder(4096)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
