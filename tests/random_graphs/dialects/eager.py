"""What the dialects share whose framework computes each line at once, and so tries it and gives the truth."""

import numpy as np

from ..program import Type, evaluate, names_in

LARGEST = 1e25


class Eager:
    """`wrap` makes one of the framework's tensors from an array, and `unwrap` an array from it."""

    def __init__(self, functions, wrap=np.asarray, unwrap=np.asarray):
        self.functions, self.wrap, self.unwrap = functions, wrap, unwrap

    def input(self, program, name):
        """While a program is built, a value is a list of tensors: one for each set of sizes, or one for all."""
        return [self.wrap(program.sample(name, sizes)) for sizes in program.giving([name]).size_sets()]

    def trial(self, line, values):
        operands = {name: values[name] for name in names_in(line)}
        runs = range(max(map(len, operands.values()), default=1))
        return [evaluate(line, self.functions, {k: v[run % len(v)] for k, v in operands.items()}) for run in runs]

    def type_of(self, value):
        first, last = value[0], value[-1]
        if isinstance(first, list | tuple):
            return [self.type_of(parts) for parts in zip(first, last, strict=True)]
        first, last = self.unwrap(first), self.unwrap(last)
        if (0 in first.shape) != (0 in last.shape):
            raise ValueError("a dynamic size is 0")
        return Type(
            first.dtype.name, tuple(a if a == b else None for a, b in zip(first.shape, last.shape, strict=True))
        )

    def is_finite(self, value):
        return all((np.abs(self.unwrap(tensor).astype(np.float64)) < LARGEST).all() for tensor in value)

    def truth(self, program, inputs):
        return [self.unwrap(result) for result in program.results(self.functions, map(self.wrap, inputs))]

    def shaken(self, program, inputs, noises):
        """For each array of noise, all values."""

        def run(noise):
            def shake(value, floor):
                if isinstance(value, list | tuple):
                    return [shake(part, floor) for part in value]
                array = self.unwrap(value)
                if array.dtype != np.float32:
                    return value
                return self.wrap(np.asarray(array + (np.abs(array) + floor) * noise.take(array.shape), np.float32))

            values = program.run(self.functions, map(self.wrap, inputs), shake)
            return {name: self.unwrap(value) for name, value in values.items() if not isinstance(value, list | tuple)}

        return [run(noise) for noise in noises]


def size_sets(program):
    return program.size_sets()
