"""Programs as .keras and .h5 files. Keras tries each line, and gives the truth.

A line calls a layer by its name, on its inputs and with its settings as keywords, or a function of `ops`.
"""

import functools

import keras
import numpy as np

from ..program import SIZES, weights
from .eager import Eager, size_sets  # noqa: F401

STEPS = ["keras"]
MOST_AXES = 5


def apply(layer, *inputs):
    """Its weights follow from their shapes alone, so that each call of a line gets the same."""
    layer(*keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype), inputs))
    for seed, variable in enumerate(layer.weights):
        numbers = weights(seed, variable.shape)
        variable.assign(np.abs(numbers) + 0.5 if "variance" in variable.name else numbers)
    return layer(*inputs)


def call(name, *inputs, **settings):
    return apply(getattr(keras.layers, name)(**settings), *inputs)


def constant(_):
    raise ValueError("a Keras model has no constants of its own")


FUNCTIONS = {name: functools.partial(call, name) for name in dir(keras.layers) if name[0].isupper()} | dict(
    ops=keras.ops, layers=keras.layers, apply=apply, constant=constant
)


def write(program, folder):
    shapes = [[None if size in SIZES[0] else size for size in type.shape] for type in program.inputs.values()]
    if any(0 in shape for shape in shapes):
        raise ValueError("litesmith takes an input without elements for a sign of a damaged file")
    inputs = [keras.Input(batch_shape=shape, name=f"arr_{at}") for at, shape in enumerate(shapes)]
    outputs = [keras.layers.Identity()(result) for result in program.results(FUNCTIONS, inputs)]
    # The older format cannot hold the functions of `ops`.
    is_old = program.seed % 4 == 0 and not any("ops." in line for line in program.lines.values())
    path = folder / ("source.h5" if is_old else "source.keras")
    keras.Model(inputs, outputs).save(path)
    return [str(path)]


eager = Eager(FUNCTIONS, keras.ops.convert_to_tensor, lambda tensor: np.asarray(keras.ops.convert_to_numpy(tensor)))
input, trial, type_of, is_finite = eager.input, eager.trial, eager.type_of, eager.is_finite
truth, shaken = eager.truth, eager.shaken
