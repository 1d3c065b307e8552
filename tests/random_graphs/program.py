"""A program is lines of Python, `v3 = add(v1, 2.0)`, whose functions each dialect defines in its own way."""

import dataclasses
import functools
import re

import numpy as np

# The sizes that dynamic dimensions get. A program has to run with each set.
SIZES = ({"a": 3, "b": 2}, {"a": 1, "b": 4})
# These only move, choose or compare numbers, so every correct implementation gives the same bits.
EXACT = re.compile(
    r"(abs|arg_m..|broadcast_to|cast|ceil|concat|constant|equal|expand_dims|fill|floor|gather|greater\w*|index|less\w*"
    r"|m..imum|max_pool|mirror_pad|neg|not_equal|pack|pad|reduce_m..|relu6?|reshape|reverse|round|select|sign|slice"
    r"|split|squeeze|tile|top_k|transpose|unpack|zeros_like)\(|v\d+\["
)
# Kernels compute these to a fixed number of places, even near zero.
APPROXIMATED = re.compile(
    r"elu|erf|log|sin|cos|tan|soft|sigmoid|swish|silu|mish|fft|gamma|resize|lstm|gru|rnn", re.IGNORECASE
)


def weights(seed, shape):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


CONSTANTS = {
    "w": weights,
    "positive": lambda seed, shape: np.abs(weights(seed, shape)) + np.float32(0.5),
    "full": lambda value, shape: np.full(shape, value, np.bool_ if isinstance(value, bool) else np.float32),
    "ids": lambda seed, shape, low, high: np.random.default_rng(seed).integers(low, high, shape, np.int32),
    "ints": lambda values: np.array(values, np.int32),
    "ints64": lambda values: np.array(values, np.int64),
    "inf": float("inf"),
    "s": np.s_,
}


@dataclasses.dataclass(frozen=True)
class Type:
    dtype: str
    # A dynamic size is None, or for an input the name of one of SIZES.
    shape: tuple

    def __str__(self):
        return f"{self.dtype}[{', '.join(str('?' if size is None else size) for size in self.shape)}]"


@dataclasses.dataclass
class Program:
    seed: int
    inputs: dict = dataclasses.field(default_factory=dict)
    lines: dict = dataclasses.field(default_factory=dict)
    outputs: list = dataclasses.field(default_factory=list)
    # Of each line: a Type, a list of them, or None for a constant.
    types: dict = dataclasses.field(default_factory=dict)
    # The lines that are meant to hold infinities, such as masked scores.
    infinite: set = dataclasses.field(default_factory=set)

    def giving(self, outputs):
        """The part that these outputs need."""
        needed = set(outputs)
        for name, line in reversed(self.lines.items()):
            needed.update(names_in(line) if name in needed else [])
        inputs, lines = ({k: v for k, v in both.items() if k in needed} for both in (self.inputs, self.lines))
        return dataclasses.replace(self, inputs=inputs, lines=lines, outputs=outputs)

    def is_dynamic(self):
        return any(isinstance(size, str) for type in self.inputs.values() for size in type.shape)

    def size_sets(self):
        return SIZES if self.is_dynamic() else SIZES[:1]

    def sample(self, name, sizes, number=0):
        rng = np.random.default_rng([self.seed, int(name[1:]), number])
        values = rng.uniform(-4, 4, [sizes.get(size, size) for size in self.inputs[name].shape])
        # Halves make ties, zeros, and values that lie on a bound.
        return np.asarray(np.round(values * 2) / 2 + 0.0 if self.seed % 3 == 0 else values, np.float32)

    def samples(self, sizes, number=0):
        return [self.sample(name, sizes, number) for name in self.inputs]

    def run(self, functions, inputs, shake=None):
        """All values by name. `shake(value, floor)` disturbs what goes into and comes out of each rounding line."""
        values = dict(zip(self.inputs, inputs, strict=True))
        for name, line in self.lines.items():
            if shake is None or EXACT.match(line):
                values[name] = evaluate(line, functions, values)
            else:
                shaken = {operand: shake(values[operand], 0) for operand in names_in(line)}
                values[name] = shake(evaluate(line, functions, shaken), 0.3 if APPROXIMATED.search(line) else 1e-30)
        return values

    def results(self, functions, inputs):
        values = self.run(functions, inputs)
        for name, type in self.types.items():
            if name in self.lines and isinstance(type, Type) and 0 in list(values[name].shape) and 0 not in type.shape:
                raise ValueError("a dynamic size is 0, which most of LiteRT's kernels refuse")
        return [values[name] for name in self.outputs]

    def __str__(self):
        inputs = [f"{name}: {type}" for name, type in self.inputs.items()]
        types = {name: f"  # {type}" if isinstance(type, Type) else "" for name, type in self.types.items()}
        lines = [f"{name} = {line}{types[name]}" for name, line in self.lines.items()]
        return "\n".join([*inputs, *lines, f"return {', '.join(self.outputs)}"])


def names_in(line):
    return list(dict.fromkeys(re.findall(r"\bv\d+\b", line)))


@functools.lru_cache(1024)
def compiled(line):
    return compile(line, "<program>", "eval")


def evaluate(line, functions, values):
    return eval(compiled(line), CONSTANTS | functions | values)
