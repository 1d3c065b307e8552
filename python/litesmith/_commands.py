"""A function for each command: it saves what is live, runs the command in this process, and reads the results."""

import atexit
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _models, _native, _options, _samples, _signals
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

    A model is a path, bytes, a Keras model, a tf.function, or a JAX function with `example_args`. Samples are a
    path, or any iterable of arrays, tuples or dicts. With `report=True`, the result shows the report in a notebook.
    """
    with scratch() as folder:
        saved = _models.save(model, folder / "source", example_args)
        if calibration is not None:
            options["calibration"] = _samples.save(calibration, folder / "samples", _input_names(saved, options))
        page = folder / "report.html" if report is True else _path(report) if report else None
        if output is None:
            options["emit"] = options.get("emit") or "tflite"
        target = folder / "model" if output is None else _path(output)
        outcome = _call("convert", [saved.path], _shaped(saved, options) | {"report": page}, output=target)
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
        options["calibration"] = _samples.save(calibration, folder / "samples", _input_names(saved, options))
        _call("calibrate", [saved.path], _shaped(saved, options), output=output)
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
        samples = _only(_samples.save(data, folder / "samples", original.inputs))
        page = _path(report or folder / "report.html")
        outcome = _call("compare", [original.path, converted.path], options | {"report": page}, data=samples)
        return Comparison(outcome.fields, "\n".join(outcome.lines), page.read_text("utf-8"))


@_options.documented
def inspect(model: Any, *, example_args: Any = None, **options: Any) -> Inspection:
    """Gives a model's signatures, shapes, op counts and sizes."""
    with scratch() as folder:
        outcome = _call("inspect", [_models.save(model, folder / "model", example_args).path], options)
        return Inspection(outcome.fields, "\n".join(outcome.lines))


@_options.documented
def run(model: Any, data: Any, *, example_args: Any = None, **options: Any) -> dict[str, NDArray[Any]]:
    """Runs a model, and returns its outputs by name.

    An array, a tuple or a dict of the inputs' own rank is one call. With one more axis in front, or from a list or
    another iterable of samples, there is a call for each, and the outputs get that axis too.
    """
    with scratch() as folder:
        saved, results = _models.save(model, folder / "model", example_args), folder / "results.npz"
        if isinstance(data, tuple) or _samples.is_whole(data):
            samples, lacks_axis = _samples.save_arrays(data, folder / "samples", saved.inputs), False
        else:
            samples = Path(_only(_samples.save(data, folder / "samples", saved.inputs)))
            # The command takes a single file for a single call.
            lacks_axis = folder in samples.parents and len(os.listdir(samples)) == 1
        _call("run", [saved.path], options, data=samples, output=results)
        with np.load(results) as arrays:
            named = {name: arrays[name] for name in arrays}
        order = [name for name in saved.options.get("order", []) if name in named]
        return {name: named[name][None] if lacks_axis else named[name] for name in [*order, *named]}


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


def _call(command: str, models: list[str], options: Mapping[str, Any], **files: StrPath) -> Record:
    named = [f"--{flag}={os.fsdecode(path)}" for flag, path in files.items()]
    text = _native.call([command, *named, *_options.arguments(command, options), "--", *models])
    outcome: Record = json.loads(text, object_hook=Record)
    for remark in outcome.diagnostics:
        if remark.severity == "warning":
            warn("\n  ".join([remark.message, *remark.notes, *filter(None, [remark.help])]))
    return outcome


def _shaped(saved: _models.Saved, options: Mapping[str, Any]) -> dict[str, Any]:
    given = {keyword: value for keyword, value in options.items() if value is not None}
    # A cut has inputs and outputs of its own, in the order that it names them.
    is_cut = bool(given.get("inputs") or given.get("outputs"))
    return saved.options | ({"order": None} if is_cut else {}) | given


def _input_names(saved: _models.Saved, options: Mapping[str, Any]) -> list[str]:
    return [] if options.get("inputs") else saved.inputs


def _only(sources: list[str]) -> str:
    if len(sources) != 1:
        raise UsageError("error: `data` is one file, or the samples of one signature")
    return sources[0]
