"""A stand-in for the package `litert_torch`: `from litesmith import litert_torch`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _commands
from ._commands import StrPath
from ._errors import UsageError

# These change how litert-torch works, and not the model that it writes.
_WITHOUT_EFFECT = {"lightweight_conversion", "runtime_constant_folding", "use_v2", "enable_timing"}


class Model:
    """A converted model."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def model_content(self) -> bytes:
        return self._content

    def export(self, path: StrPath) -> None:
        Path(os.fsdecode(path)).write_bytes(self._content)

    def __call__(self, *args: Any, signature_name: str = "serving_default", **kwargs: Any) -> Any:
        """Runs it in litesmith's evaluator, from its first state. It gives an array, or a tuple or a dict of them."""
        inputs = {f"args_{position}": value for position, value in enumerate(args)} | kwargs
        outputs = _commands.run(self._content, inputs, signature=signature_name)
        if list(outputs) != [f"output_{position}" for position in range(len(outputs))]:
            return outputs
        return outputs["output_0"] if len(outputs) == 1 else tuple(outputs.values())


def load(path: StrPath) -> Model:
    return Model(Path(os.fsdecode(path)).read_bytes())


def convert(
    module: Any,
    sample_args: Any = None,
    sample_kwargs: Mapping[str, Any] | None = None,
    *,
    strict_export: bool | str = False,
    quant_config: Any = None,
    dynamic_shapes: Any = None,
    enable_x64: bool = False,
    **options: Any,
) -> Model:
    """Converts as litert-torch does: int64 becomes int32 unless `enable_x64`, and inputs are `args_0` and so on.

    Further keywords are those of `litesmith.convert`, such as `quantize`, `calibration` and `channels_last`.
    """
    from . import _torch

    if getattr(quant_config, "generative_recipe", None) is not None:
        raise UsageError('error: litert-torch\'s recipes are not supported\n  = help: pass `quantize="dynamic-int8"`')
    args, kwargs = tuple(sample_args or ()), dict(sample_kwargs or {})
    program = _torch.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=strict_export is True)
    _torch.name_by_position(program, args)
    options = {keyword: value for keyword, value in options.items() if keyword not in _WITHOUT_EFFECT}
    if not enable_x64 and _torch.has_int64_ends(program):
        sides = {side: options.get(side) or options.get("io_type") for side in ("input_type", "output_type")}
        options |= sides | {"io_type": "int32"}
    return Model(bytes(_commands.convert(program, **options)))
