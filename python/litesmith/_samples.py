"""Samples from Python, handed to the library one at a time."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UsageError
from ._native import Samples


def collect(samples: Any, names: Sequence[str], *, is_for_one_signature: bool = False) -> Samples:
    """Arrays without names go to the inputs in `names`, or by position."""
    if callable(samples):
        samples = samples()
    if is_path(samples):
        samples = [os.fsdecode(samples)]
    if isinstance(samples, list | tuple) and samples and all(isinstance(path, str | os.PathLike) for path in samples):
        _check_sources(len(samples), is_for_one_signature)
        return Samples.of_paths([os.fsdecode(path) for path in samples])
    if is_whole(samples):
        return of_arrays(samples, names)
    if not isinstance(samples, Iterable):
        raise UsageError(f"error: samples are a path, an array, a dict or an iterable, not {type(samples).__name__}")

    collected = Samples.of_arrays(is_sequence=True)
    signatures: set[str | None] = set()
    for sample in samples:
        key, inputs = sample if _names_signature(sample) else (None, sample)
        signatures.add(key)
        _check_sources(len(signatures), is_for_one_signature)
        _add_group(collected, key or None, inputs, names)
    return collected


def of_arrays(inputs: Any, names: Sequence[str]) -> Samples:
    """Samples with one array for each input, as a file has."""
    collected = Samples.of_arrays(is_sequence=False)
    _add_group(collected, None, inputs, names)
    return collected


def _check_sources(count: int, is_for_one_signature: bool) -> None:
    if count > 1 and is_for_one_signature:
        raise UsageError("error: `data` is one file, or the samples of one signature")


def is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def is_whole(samples: Any) -> bool:
    """Whether this holds one array for each input, as a file does, and not one sample after another."""
    return isinstance(samples, Mapping) or hasattr(samples, "__array__")


def _names_signature(sample: Any) -> bool:
    is_pair = isinstance(sample, tuple) and len(sample) == 2
    return is_pair and isinstance(sample[0], str) and isinstance(sample[1], Mapping)


def _add_group(collected: Samples, signature: str | None, inputs: Any, names: Sequence[str]) -> None:
    if isinstance(inputs, Mapping):
        arrays = {name: _entry(inputs, name) for name in inputs}
    else:
        flat = map(as_array, leaves(inputs))
        arrays = {names[at] if at < len(names) else f"arr_{at}": leaf for at, leaf in enumerate(flat)}
    collected.start_group(signature)
    for name, value in arrays.items():
        collected.start_array(str(name))
        np.save(collected, value)


def _entry(inputs: Mapping[str, Any], name: str) -> NDArray[Any]:
    """What is no array, such as notes beside the samples, is a fault only if an input needs it."""
    try:
        return as_array(inputs[name])
    except ValueError:
        return np.empty(0, object)


def leaves(value: Any) -> Iterator[Any]:
    """In the order in which TensorFlow and JAX flatten. A list of plain numbers is one array."""
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from leaves(value[key])
    elif isinstance(value, tuple) or isinstance(value, list) and not _is_literal(value):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _is_literal(value: Any) -> bool:
    return all(map(_is_literal, value)) if isinstance(value, list) else type(value) in (bool, int, float, str, bytes)


def as_array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        # A tensor of PyTorch's may track gradients, lie on another device, or be bfloat16.
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    array = np.asarray(value)
    if array.dtype == object:
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise UsageError(f"error: a sample holds a {type(value).__name__}, which is no array of numbers or strings")
        return np.array(array.tolist())
    # Files of NumPy's cannot hold bfloat16.
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
