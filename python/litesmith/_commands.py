"""A function for each command: it saves a live model, calls the library, and reads the results."""

import atexit
import io
import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _answers, _models, _native, _options, _samples, _signals
from ._errors import Error, UsageError, warn
from ._results import Comparison, Conversion, Inspection, Record

StrPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]

atexit.register(_native.abandon_outputs)


@_options.documented
def convert(
    model: Any,
    output: StrPath | None = None,
    *,
    calibration: Any = None,
    example_args: Any = None,
    report: StrPath | bool = False,
    **options: Any,
) -> Conversion:
    """Converts a model, and quantizes it if asked. Without `output`, the result holds the file's bytes.

    A model is a path, bytes, a Keras or ONNX model, a tf.function, an ExportedProgram, or a PyTorch module or a JAX
    function with `example_args`. Samples are a path, or any iterable of arrays, tuples or dicts. With `report=True`,
    the result shows the report in a notebook.
    """
    with scratch() as folder:
        saved = _models.save(model, folder / "source", example_args)
        samples = _native.Samples.of_paths([])
        if calibration is not None:
            samples = _samples.collect(calibration, _input_names(saved, options))
        page = folder / "report.html" if report is True else _path(report) if report else None
        if output is None:
            options["emit"] = options.get("emit") or "tflite"
        target = folder / "model" if output is None else _path(output)
        words = _options.arguments("convert", _shaped(saved, options) | {"report": page})
        own_figures = _check_source(saved) if options.get("verify") and not _is_cut(options) else {}
        outcome = _outcome(_native.convert(saved.path, str(target), samples, words))
        for check in outcome.fields.checks:
            check["snr_db"] = min(check.snr_db, own_figures.get(check.name, math.inf))
        if output is None and target.is_dir():
            raise UsageError("error: this format is a folder, so it needs an `output`")
        content = target.read_bytes() if output is None else b""
        last = f"a model of {len(content)} bytes" if output is None else outcome.lines[-1]
        return Conversion(
            path=None if output is None or str(target) == "-" else target.absolute(),
            remarks=outcome.remarks,
            diagnostics=outcome.diagnostics,
            checks=outcome.fields.checks,
            verdict=outcome.fields.verdict,
            explanations=outcome.fields.explanations,
            report=page.read_text("utf-8") if page else None,
            _content=content,
            _text="\n".join([*outcome.remarks, *outcome.lines[:-1], last]),
        )


@_options.documented
def calibrate(model: Any, output: StrPath, *, calibration: Any, example_args: Any = None, **options: Any) -> Path:
    """Saves the statistics of samples for `convert(..., stats=...)`, and returns the path of the file."""
    with scratch() as folder:
        saved = _models.save(model, folder / "source", example_args)
        samples = _samples.collect(calibration, _input_names(saved, options))
        words = _options.arguments("calibrate", _shaped(saved, options))
        _outcome(_native.calibrate(saved.path, os.fsdecode(output), samples, words))
        return _path(output)


@_options.documented
def compare(
    source: Any, model: Any, data: Any, *, example_args: Any = None, report: StrPath | None = None, **options: Any
) -> Comparison:
    """Measures a converted model against its source, and names the layers that lose accuracy."""
    with scratch() as folder:
        original, converted = (
            _models.save(source, folder / "source", example_args),
            _models.save(model, folder / "model"),
        )
        samples = _samples.collect(data, original.inputs, is_for_one_signature=True)
        page = _path(report or folder / "report.html")
        words = _options.arguments("compare", options | {"report": page})
        outcome = _outcome(_native.compare(original.path, converted.path, samples, words))
        return Comparison(outcome.fields, "\n".join(outcome.lines), page.read_text("utf-8"))


@_options.documented
def inspect(model: Any, *, example_args: Any = None, **options: Any) -> Inspection:
    """Gives a model's signatures, shapes, op counts and sizes."""
    with scratch() as folder:
        saved = _models.save(model, folder / "model", example_args)
        outcome = _outcome(_native.inspect(saved.path, _options.arguments("inspect", options)))
        return Inspection(outcome.fields, "\n".join(outcome.lines))


@_options.documented
def run(model: Any, data: Any, *, example_args: Any = None, **options: Any) -> dict[str, NDArray[Any]]:
    """Runs a model, and returns its outputs by name.

    An array, a tuple or a dict of the inputs' own rank is one call. With one more axis in front, or from a list or
    another iterable of samples, there is a call for each, and the outputs get that axis too.
    """
    with scratch() as folder:
        saved = _models.save(model, folder / "model", example_args)
        if isinstance(data, tuple):
            samples = _samples.of_arrays(data, saved.inputs)
        else:
            samples = _samples.collect(data, saved.inputs, is_for_one_signature=True)
        results = _native.run(saved.path, samples, _options.arguments("run", options))
        with np.load(io.BytesIO(results)) as arrays:
            named = {name: arrays[name] for name in arrays}
        order = [name for name in saved.options.get("order", []) if name in named]
        return {name: named[name] for name in [*order, *named]}


def chat(model: StrPath, prompt: str, *, max_tokens: int | None = None) -> str:
    """The reply of a .litertlm file to `prompt`, with the likeliest token at each step, and by default at most 256."""
    return _native.chat(os.fsdecode(model), prompt, max_tokens)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, whose name is left out of errors."""
    with _signals.unwinding(), tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True) as folder:
        try:
            yield Path(folder)
        except Error as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise


def _path(name: StrPath) -> Path:
    return Path(os.fsdecode(name))


def _outcome(text: str) -> Record:
    outcome: Record = json.loads(text, object_hook=Record)
    for remark in outcome.diagnostics:
        if remark.severity == "warning":
            warn("\n  ".join([remark.message, *remark.notes, *filter(None, [remark.help])]))
    return outcome


def _check_source(saved: _models.Saved) -> dict[str, float]:
    """How close each output of the saved file comes to the live model's, if that can be called."""
    answers = saved.answers() if saved.answers else None
    return _answers.check(answers, run(saved, answers.inputs)) if answers else {}


def _is_cut(options: Mapping[str, Any]) -> bool:
    return bool(options.get("inputs") or options.get("outputs"))


def _shaped(saved: _models.Saved, options: Mapping[str, Any]) -> dict[str, Any]:
    given = {keyword: value for keyword, value in options.items() if value is not None}
    # A cut has inputs and outputs of its own, in the order that it names them.
    return saved.options | ({"order": None} if _is_cut(given) else {}) | given


def _input_names(saved: _models.Saved, options: Mapping[str, Any]) -> list[str]:
    return [] if options.get("inputs") else saved.inputs
