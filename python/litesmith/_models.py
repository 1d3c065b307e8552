"""Models from Python, saved as files that the commands read. A framework is imported only for a model of its own."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ._errors import UsageError
from ._results import Conversion


@dataclass
class Answers:
    """One call of a model in its own framework."""

    inputs: dict[str, NDArray[Any]]
    outputs: list[NDArray[Any]]
    has_halves: bool


@dataclass
class Saved:
    path: str
    inputs: list[str] = field(default_factory=list)
    """The names of the inputs in the model's own order, where the file has them in another."""
    options: dict[str, Any] = field(default_factory=dict)
    """What `convert` needs to keep the model's interface."""
    answers: Callable[[], Answers | None] | None = None
    """Calls the live model, if that can be done. It gives None where the results depend on chance."""


def save(model: Any, place: Path, example_args: Any = None) -> Saved:
    if example_args is not None and not isinstance(example_args, tuple):
        example_args = tuple(example_args) if isinstance(example_args, list) else (example_args,)
    if isinstance(model, Conversion):
        model = model.path or bytes(model)
    if isinstance(model, Saved):
        return model
    if isinstance(model, str | os.PathLike):
        return Saved(os.fsdecode(model))
    if isinstance(model, bytes | bytearray | memoryview):
        place.write_bytes(model)
        return Saved(str(place))

    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if packages & {"keras", "tf_keras", "tensorflow"}:
        from . import _tensorflow

        is_keras = bool(packages & {"keras", "tf_keras"})
        return (_tensorflow.save_keras if is_keras else _tensorflow.save_function)(model, place, example_args)
    if "torch" in packages:
        from . import _torch

        return _torch.save(model, place, example_args)
    if packages & {"onnx", "onnx_ml_pb2"}:
        return save(_serialize_onnx(model), place)
    if hasattr(model, "mlir_module_serialized"):
        return save(model.serialize(), place)
    if callable(model):
        return save(_export_jax(model, example_args), place)
    kinds = "a path, bytes, a PyTorch module, an ONNX model, a Keras model, a tf.function or a JAX function"
    raise UsageError(f"error: a model is {kinds}, not {type(model).__name__}")


def _serialize_onnx(model: Any) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        return bytes(model.SerializeToString())
    except (EncodeError, ValueError) as cause:
        advice = "save it with `onnx.save(model, path, save_as_external_data=True)`, and give the path"
        raise UsageError(f"error: an ONNX model in memory can have at most 2 GB: {advice}") from cause


def _export_jax(function: Any, example_args: tuple[Any, ...] | None) -> bytes:
    if example_args is None:
        raise UsageError("error: a JAX function needs `example_args`: arrays, or jax.ShapeDtypeStructs")
    import jax

    exported = jax.export.export(jax.jit(function, keep_unused=True), platforms=["cpu"])(*example_args)
    return bytes(exported.mlir_module_serialized)
