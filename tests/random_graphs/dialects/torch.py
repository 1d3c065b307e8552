"""Programs as .pt2 files. Eager PyTorch tries each line, and gives the truth.

A line may call what `torch` has by its bare name, `F` for the functional layers, and a tensor's methods.
"""

import numpy as np
import torch

from ..program import CONSTANTS, SIZES, weights
from .eager import Eager, size_sets  # noqa: F401

STEPS = ["torch"]
MOST_AXES = 5
# `torch.export` takes a size of 1 for a fixed one, so it traces with other sizes than the calls have.
TRACED_SIZES = SIZES[0]

torch.set_num_threads(1)
torch.set_grad_enabled(False)


def wrap(array):
    return torch.from_numpy(np.array(array))


def making_tensors(function):
    return lambda *arguments: wrap(function(*arguments))


def changed_in_place(x, subscript, change):
    """A copy of `x`, after `change` has written to a view of it."""
    copy = x.clone()
    change(copy[subscript])
    return copy


def recurrent(kind, x, units, is_bidirectional, is_batch_first):
    gates, directions = {"lstm": 4, "gru": 3, "rnn_tanh": 1}[kind], 1 + is_bidirectional
    shapes = [[gates * units, x.shape[-1]], [gates * units, units], [gates * units], [gates * units]] * directions
    parameters = [wrap(weights(seed, shape)) for seed, shape in enumerate(shapes)]
    first = x.new_zeros(directions, x.shape[0 if is_batch_first else 1], units)
    state = [first, first] if kind == "lstm" else first
    return getattr(torch, kind)(x, state, parameters, True, 1, 0.0, False, is_bidirectional, is_batch_first)[0]


FUNCTIONS = (
    {name: function for name, function in vars(torch).items() if callable(function) and name.islower()}
    | {name: making_tensors(CONSTANTS[name]) for name in ("w", "positive", "full", "ints")}
    | dict(
        torch=torch,
        F=torch.nn.functional,
        ids=lambda *arguments: wrap(CONSTANTS["ids"](*arguments)).long(),
        constant=lambda x: x.clone(),
        changed_in_place=changed_in_place,
        recurrent=recurrent,
    )
)


class Module(torch.nn.Module):
    def __init__(self, program):
        super().__init__()
        self.program = program

    def forward(self, *inputs):
        values = self.program.run(FUNCTIONS, inputs)
        return [values[name] for name in self.program.outputs]


def write(program, folder):
    inputs = tuple(map(wrap, program.samples(TRACED_SIZES)))
    names = {name: torch.export.Dim(name) for name in TRACED_SIZES}
    shapes = tuple(tuple(names.get(size) for size in type.shape) for type in program.inputs.values())
    exported = torch.export.export(Module(program), inputs, dynamic_shapes=(shapes,))
    # Half of the programs come in the smaller set of core ops.
    torch.export.save(exported.run_decompositions() if program.seed % 2 else exported, folder / "source.pt2")
    return [str(folder / "source.pt2")]


eager = Eager(FUNCTIONS, wrap, lambda tensor: tensor.numpy())
input, trial, type_of, is_finite = eager.input, eager.trial, eager.type_of, eager.is_finite
truth, shaken = eager.truth, eager.shaken
