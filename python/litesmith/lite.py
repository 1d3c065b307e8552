"""A stand-in for the converter and the interpreter in `tf.lite`."""

import enum
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _commands, _list_order, _models, _samples
from ._errors import UsageError, warn
from ._options import type_name

__all__ = ["OpsSet", "Optimize", "RepresentativeDataset", "TFLiteConverter", "TargetSpec"]


# These run models, which is LiteRT's job. They are left out of `__all__`, so that `import *` needs no runtime.
_FROM_LITERT = ("Interpreter", "OpResolverType", "load_delegate")


def __getattr__(name: str) -> Any:
    if name == "experimental":
        return SimpleNamespace(**{own: __getattr__(own) for own in _FROM_LITERT[1:]})
    if name not in _FROM_LITERT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from ai_edge_litert import interpreter
    except ImportError as cause:
        raise ImportError(f"`{name}` is LiteRT's; install it with `pip install 'litesmith[litert]'`") from cause
    return getattr(interpreter, name)


class Optimize(enum.Enum):
    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(enum.Enum):
    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = (
        "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
    )
    EXPERIMENTAL_STABLEHLO_OPS = "EXPERIMENTAL_STABLEHLO_OPS"


_QUANTIZING = {"DEFAULT", "OPTIMIZE_FOR_SIZE", "OPTIMIZE_FOR_LATENCY"}
_FLOAT_OPS = {"TFLITE_BUILTINS", "SELECT_TF_OPS"}
_INT8_OPS = OpsSet.TFLITE_BUILTINS_INT8.name
_INT16_OPS = OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8.name


@dataclass
class RepresentativeDataset:
    input_gen: Callable[[], Iterable[Any]]


@dataclass
class TargetSpec:
    supported_ops: Any = field(default_factory=lambda: {OpsSet.TFLITE_BUILTINS})
    supported_types: Any = field(default_factory=set)
    experimental_select_user_tf_ops: Any = field(default_factory=set)
    experimental_supported_backends: Any = field(default_factory=set)


class TFLiteConverter:
    """Takes the settings of `tf.lite.TFLiteConverter`, with TensorFlow's enums and types or with ours."""

    def __init__(self, save: Callable[[Path], _models.Saved], *, keeps_order: bool = False) -> None:
        """Use one of the `from_` methods."""
        self._save = save
        # Whether TensorFlow keeps the order of the inputs, which it loses on the way through a SavedModel.
        self._keeps_order = keeps_order
        self.optimizations: Any = set()
        self.representative_dataset: Any = None
        self.target_spec: Any = TargetSpec()
        self.inference_input_type: Any = np.float32
        self.inference_output_type: Any = np.float32
        self.allow_custom_ops = False
        self._known = {*vars(self), "_known"}

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: _commands.StrPath,
        signature_keys: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
    ) -> "TFLiteConverter":
        options = {"signature": signature_keys, "tags": tags}
        return cls(lambda _: _models.Saved(os.fsdecode(saved_model_dir), options=options))

    @classmethod
    def from_keras_model(cls, model: Any) -> "TFLiteConverter":
        return cls(lambda place: _models.save(model, place))

    @classmethod
    def from_concrete_functions(cls, funcs: Sequence[Any], trackable_obj: Any = None) -> "TFLiteConverter":
        """One function is the signature `serving_default`. Several are named after themselves."""
        from . import _tensorflow

        if not funcs or not all(hasattr(function, "captured_inputs") for function in funcs):
            raise UsageError("error: `funcs` is a list of concrete functions: call `get_concrete_function` on each")
        by_key = {_tensorflow.DEFAULT if len(funcs) == 1 else function.graph.name: function for function in funcs}
        if len(by_key) < len(funcs):
            raise UsageError("error: the functions become signatures, so their names must differ")
        return cls(
            lambda place: _tensorflow.save_functions(by_key, place, trackable_obj), keeps_order=trackable_obj is None
        )

    def convert(self, **options: Any) -> bytes:
        """Returns the .tflite file. Keywords are those of `litesmith.convert`, and overrule the settings."""
        for setting in self._unknown_settings():
            warn(f"litesmith ignores `{setting}`")
        with _commands.scratch() as folder:
            saved = self._save(folder / "source")
            settings: dict[str, Any] = {"allow_custom_ops": bool(self.allow_custom_ops)} | self._quantization(saved)
            if "calibration" in settings and not self._keeps_order and not options.keys() & {"order", "inputs"}:
                settings["calibration"] = _in_tensorflows_order(settings["calibration"], saved)
            if "io_type" not in options:
                for side, asked in [
                    ("input_type", self.inference_input_type),
                    ("output_type", self.inference_output_type),
                ]:
                    settings[side] = None if type_name(asked) == "float32" else asked
            return bytes(_commands.convert(saved, **settings | options))

    def _unknown_settings(self) -> Iterable[str]:
        yield from (name for name in vars(self) if name not in self._known)
        for name, value in vars(self.target_spec).items():
            # The other fields start empty.
            if value and name not in ("supported_ops", "supported_types"):
                yield f"target_spec.{name}"
        for setting, given, known in [
            ("optimizations", self.optimizations, _QUANTIZING),
            ("target_spec.supported_ops", self.target_spec.supported_ops, {*_FLOAT_OPS, _INT8_OPS, _INT16_OPS}),
            ("target_spec.supported_types", self.target_spec.supported_types, {"float32", "float16", "int8"}),
        ]:
            yield from (f"{name}` in `{setting}" for name in sorted(_names(given) - known))

    def _quantization(self, saved: _models.Saved) -> dict[str, Any]:
        ops, types = _names(self.target_spec.supported_ops), _names(self.target_spec.supported_types)
        samples = getattr(self.representative_dataset, "input_gen", self.representative_dataset)
        wants_integers = bool(ops & {_INT8_OPS, _INT16_OPS}) or types == {"int8"}
        if not _names(self.optimizations) & _QUANTIZING:
            unused = {
                "representative_dataset": samples is not None,
                "target_spec.supported_ops": ops & {_INT8_OPS, _INT16_OPS},
                "target_spec.supported_types": types & {"float16", "int8"},
            }
            for setting in filter(unused.get, unused):
                warn(f"`{setting}` has no effect without `optimizations = [Optimize.DEFAULT]`")
            return {}
        if types == {"float32"} and not wants_integers:
            if samples is not None:
                warn("`representative_dataset` has no effect with `supported_types = [float32]`")
            return {}
        if "float16" in types and "int8" not in types and not wants_integers:
            if samples is not None:
                warn("`representative_dataset` has no effect with float16")
            return {"quantize": "fp16"}

        strict = wants_integers and (not ops & _FLOAT_OPS or types == {"int8"})
        if samples is not None:
            return {"quantize": "int16x8" if _INT16_OPS in ops else "int8", "calibration": samples, "strict": strict}
        if _was_trained_for_integers(saved):
            return {"strict": strict}
        if wants_integers:
            raise UsageError("error: integer activations need a `representative_dataset`")
        return {"quantize": "dynamic-int8"}


def _names(values: Any) -> set[str]:
    """A setting may also be one value, or None."""
    return set(map(type_name, values if isinstance(values, list | tuple | set | frozenset) else filter(None, [values])))


def _in_tensorflows_order(dataset: Any, saved: _models.Saved) -> Any:
    samples = dataset() if callable(dataset) else dataset
    if _samples.is_path(samples) or _samples.is_whole(samples) or not isinstance(samples, Iterable):
        return samples
    keys = saved.options.get("signature")
    signatures = _commands.inspect(saved).signatures
    chosen = [signature for signature in signatures if not keys or signature.name in _names(keys)]
    return _list_order.named(samples, chosen or signatures)


def _was_trained_for_integers(saved: _models.Saved) -> bool:
    ops = _commands.inspect(saved).ops
    return any(name.startswith(("tf.FakeQuantWithMinMax", "tf.QuantizeAndDequantize")) for name in ops)
