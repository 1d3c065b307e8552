"""Samples from Python, written to files one at a time so that memory does not grow with their number."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UsageError


def save(samples: Any, place: Path, names: Sequence[str]) -> list[str]:
    """The sources to give to `--calibration`. Arrays without names go to the inputs in `names`, or by position."""
    if callable(samples):
        samples = samples()
    if is_path(samples):
        return [os.fsdecode(samples)]
    if isinstance(samples, list | tuple) and samples and all(isinstance(path, str | os.PathLike) for path in samples):
        return [os.fsdecode(path) for path in samples]
    if is_whole(samples):
        return [os.fspath(save_arrays(samples, place, names))]
    if not isinstance(samples, Iterable):
        raise UsageError(f"error: samples are a path, an array, a dict or an iterable, not {type(samples).__name__}")

    place.mkdir()
    folders: dict[str | None, Path] = {}
    for index, sample in enumerate(samples):
        key, inputs = sample if _names_signature(sample) else (None, sample)
        if key not in folders:
            folders[key] = place / str(len(folders))
            folders[key].mkdir()
        save_arrays(inputs, folders[key] / f"{index:09}", names)
    return [f"{key}={folder}" if key else str(folder) for key, folder in folders.items()] or [str(place)]


def is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def is_whole(samples: Any) -> bool:
    """Whether this holds one array for each input, as a file does, and not one sample after another."""
    return isinstance(samples, Mapping) or hasattr(samples, "__array__")


def _names_signature(sample: Any) -> bool:
    is_pair = isinstance(sample, tuple) and len(sample) == 2
    return is_pair and isinstance(sample[0], str) and isinstance(sample[1], Mapping)


def save_arrays(inputs: Any, place: Path, names: Sequence[str]) -> Path:
    if isinstance(inputs, Mapping):
        arrays = {name: _entry(inputs, name) for name in inputs}
    else:
        leaves = map(_array, _leaves(inputs))
        arrays = {names[at] if at < len(names) else f"arr_{at}": leaf for at, leaf in enumerate(leaves)}
    path = place.with_suffix(".npz")
    # Not `numpy.savez`, which keeps some names for its own arguments.
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, value)
    return path


def _entry(inputs: Mapping[str, Any], name: str) -> NDArray[Any]:
    """What is no array, such as notes beside the samples, is a fault only if an input needs it."""
    try:
        return _array(inputs[name])
    except ValueError:
        return np.empty(0, object)


def _leaves(value: Any) -> Iterator[Any]:
    """In the order in which TensorFlow and JAX flatten. A list of plain numbers is one array."""
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from _leaves(value[key])
    elif isinstance(value, tuple) or isinstance(value, list) and not _is_literal(value):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _is_literal(value: Any) -> bool:
    return all(map(_is_literal, value)) if isinstance(value, list) else type(value) in (bool, int, float, str, bytes)


def _array(value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype == object:
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise UsageError(f"error: a sample holds a {type(value).__name__}, which is no array of numbers or strings")
        return np.array(array.tolist())
    # Files of NumPy's cannot hold bfloat16.
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
