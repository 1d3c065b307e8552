"""`verify=True` for a live model: holding what litesmith reads from the saved file to the framework's own answers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._models import Answers

# As for `--verify`. Two correct computations in half floats differ by their rounding.
MIN_DB = 60.0
MIN_HALF_DB = 20.0


def check(answers: Answers, outputs: Mapping[str, NDArray[Any]]) -> dict[str, float]:
    """The signal-to-noise ratio of each output. Fails if one differs."""
    if len(outputs) != len(answers.outputs):
        raise Error(f"error: the exported program gives {len(outputs)} outputs, but PyTorch {len(answers.outputs)}")
    figures = {name: _decibels(wanted, outputs[name]) for name, wanted in zip(outputs, answers.outputs, strict=True)}
    for name, decibels in figures.items():
        if decibels < (MIN_HALF_DB if answers.has_halves else MIN_DB):
            raise Error(
                f"error: the output `{name}` differs from PyTorch's, so no file was written: {decibels:.1f} dB\n"
                "  = help: see whether `torch.export.export(model, example_args).module()` gives the model's answers"
            )
    return figures


def _decibels(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    """Integers, NaNs and infinities have to be equal."""
    if expected.shape != actual.shape:
        return -math.inf
    finite = np.isfinite(expected) & np.isfinite(actual) & (expected.dtype.kind in "fc")
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=expected.dtype.kind in "fc"):
        return -math.inf
    signal = expected[finite].astype(np.complex128)
    power, noise = (float(np.sum(np.abs(part) ** 2)) for part in (signal, signal - actual[finite]))
    if noise == 0:
        return math.inf
    return 10 * math.log10(power / noise) if power else -math.inf
