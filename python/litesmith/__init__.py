"""Compiles and quantizes PyTorch, ONNX, TensorFlow, Keras and JAX models to small, fast, checked .tflite files."""

from numpy import float16, float32, int8, int16, uint8

from . import lite, litert_torch
from ._commands import calibrate, chat, compare, convert, inspect, run
from ._errors import Error, UsageError
from ._native import __version__
from ._results import Comparison, Conversion, Inspection
from .lite import OpsSet, Optimize, RepresentativeDataset, TargetSpec, TFLiteConverter

__all__ = [
    "Comparison",
    "Conversion",
    "Error",
    "Inspection",
    "OpsSet",
    "Optimize",
    "RepresentativeDataset",
    "TFLiteConverter",
    "TargetSpec",
    "UsageError",
    "__version__",
    "calibrate",
    "chat",
    "compare",
    "convert",
    "float16",
    "float32",
    "inspect",
    "int8",
    "int16",
    "lite",
    "litert_torch",
    "run",
    "uint8",
]
