"""Samples that are lists, which TensorFlow's converter gives to the inputs in an order of its own."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from . import _native
from ._results import SignatureInfo, TensorInfo


def named(samples: Iterable[Any], signatures: Sequence[SignatureInfo]) -> Iterator[Any]:
    """Turns each list into a dict, as TensorFlow reads it: its inputs are sorted by a hash of their names.

    A list that TensorFlow could not take in that order stays a list.
    """
    inputs = sorted(signatures[0].inputs, key=lambda given: _native.fingerprint(given.name))
    has_one_order = all(signature.inputs == signatures[0].inputs for signature in signatures)
    for sample in samples:
        is_list = has_one_order and isinstance(sample, list) and len(sample) == len(inputs) > 1
        if is_list and all(map(_fits, sample, inputs)):
            yield {given.name: array for given, array in zip(inputs, sample, strict=True)}
        else:
            yield sample


def _fits(value: Any, given: TensorInfo) -> bool:
    array = np.asarray(value)
    if ("float" in array.dtype.name) != ("float" in given.dtype):
        return False
    if given.shape is None:
        return True
    # A sample may hold a batch of any size.
    sizes = zip(given.shape[1:], array.shape[1:], strict=False)
    return array.ndim == len(given.shape) and all(wanted in (None, size) for wanted, size in sizes)
