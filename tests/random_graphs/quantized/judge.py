"""How far the results of one op may lie apart. Each function returns what is wrong, or None."""

import numpy as np

from .generator import CALIBRATION_SAMPLES
from .operators import DTYPES, TYPES, is_quantized, real

TABLES = {"exp", "log", "rsqrt", "gelu", "logistic", "tanh", "softmax"}
# In decibels: a little below the least that the quantizer accepts under `--strict`.
LEAST_TABLE_SNR = 15
# As a share of the result's range. An overflow is off by far more.
LARGEST_ERROR = 1 / 64


def in_steps(tensor, numbers):
    """Where real numbers lie among the integers of `tensor`, before rounding."""
    limits = np.iinfo(DTYPES[tensor.type])
    steps = np.float64(numbers) / tensor.quantization.scale[0] + tensor.quantization.zeroPoint[0]
    return np.clip(steps, limits.min, limits.max)


def exact_result(operator, operands, in_float):
    """The op's result without a kernel's rounding, in the units of what it stores."""
    if operator.is_conversion():
        in_float = real(operator.operands[0], operands[0])
    return in_steps(operator.result, in_float) if is_quantized(operator.result) else in_float


def distance(a, b):
    return np.abs(np.float64(a) - np.float64(b))


def describe(is_wrong, **sides):
    if not is_wrong.any():
        return None
    first = tuple(np.argwhere(is_wrong)[0])
    values = ", ".join(f"{name} {side[first]}" for name, side in sides.items())
    return f"{is_wrong.sum()} of {is_wrong.size} elements differ, first in sample {first[0]}: {values}"


def rounding_of_hybrid(operator, operands, terms=None):
    """What it changes if `terms` elements of the input round the other way; by default, all of them."""
    largest_weight, all_terms = operator.weights()
    step = np.abs(operands[0]).reshape(len(operands[0]), -1).max(axis=1) / 127
    return (step * largest_weight * (terms or all_terms)).reshape(-1, *[1] * len(operator.result.shape))


def against_reference(operator, operands, ours, theirs):
    if operator.is_hybrid():
        allowed = rounding_of_hybrid(operator, operands, terms=2) + 1e-3 * np.abs(theirs)
    elif operator.result.type == TYPES.FLOAT32:
        allowed = operator.operands[0].quantization.scale[0] / 10
    else:
        allowed = int(is_quantized(operator.result))
    return describe(distance(ours, theirs) > allowed, litesmith=ours, runtime=theirs)


def against_other_kernels(operator, operands, ours, theirs, exact):
    """These may also be nearer to the exact result than the reference kernels are."""
    if operator.is_hybrid():
        allowed = rounding_of_hybrid(operator, operands) + 1e-3 * np.abs(theirs)
        return describe(distance(ours, theirs) > allowed, litesmith=ours, runtime=theirs)
    if not is_quantized(operator.result):
        return against_reference(operator, operands, ours, theirs)
    is_worse = distance(theirs, exact) > distance(ours, exact) + 1
    return describe((distance(ours, theirs) > 1) & is_worse, litesmith=ours, runtime=theirs, exact=exact)


def against_exact(operator, operands, ours, exact):
    """Finds the kernels that cannot hold their values, on which all runtimes may well agree."""
    if operator.result.type == TYPES.BOOL:
        return against_exact_comparison(operator, operands, ours, exact)
    if not is_quantized(operator.result):
        return None
    if operator.name in TABLES and operator.operands[0].type == TYPES.INT16:
        ours, exact = ours[:CALIBRATION_SAMPLES], exact[:CALIBRATION_SAMPLES]
        noise = np.maximum(distance(ours, exact) - 2, 0)
        if np.sum(noise**2) <= np.sum(exact**2) * 10 ** (-LEAST_TABLE_SNR / 10):
            return None
        return describe(noise == noise.max(), litesmith=ours, exact=exact)
    # A resize may be a little off along each of its two axes.
    allowed = LARGEST_ERROR * 256**ours.itemsize * (2.5 if operator.name == "resize_bilinear" else 1)
    return describe(distance(ours, exact) > allowed, litesmith=ours, exact=exact)


def against_exact_comparison(operator, operands, ours, exact):
    """Operands that are within a step of each other may compare either way."""
    computed, sides = iter(operands), []
    for tensor in operator.operands:
        data = operator.data(tensor)
        stored = next(computed) if data is None else data.view(DTYPES[tensor.type]).reshape([1, *tensor.shape])
        missing_axes = ours.ndim - stored.ndim
        sides.append(real(tensor, stored).reshape(len(stored), *[1] * missing_axes, *stored.shape[1:]))
    step = max(tensor.quantization.scale[0] for tensor in operator.operands)
    return describe((ours != exact) & (distance(*sides) > step), litesmith=ours, exact=exact)
