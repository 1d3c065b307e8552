"""What the functions return."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal


class Record(dict[str, Any]):
    """An object of the command line's JSON, whose fields are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class TensorInfo(Record):
    name: str
    dtype: str
    shape: list[int | None] | None
    scale: float | None
    zero_point: int | None


class SignatureInfo(Record):
    name: str | None
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


class Remark(Record):
    severity: Literal["warning", "note"]
    message: str
    notes: list[str]
    help: str | None


class OutputCheck(Record):
    signature: str | None
    name: str
    snr_db: float
    agreement: float | None


class OutputError(Record):
    name: str
    snr_db: float
    max_error: float
    top1_agreement: float | None
    agreement: float | None
    worst_part: str | None


class LayerHarm(Record):
    name: str
    op: str
    snr_db: float
    is_estimate: bool
    bits: int
    bytes: int
    cause: str
    cure: str


class ClassAccuracy(Record):
    name: str
    samples: int
    right_before: int
    right_after: int


class TensorMetadata(Record):
    name: str
    content: Literal["features", "image", "audio", "boxes"]
    mean: list[float]
    std: list[float]
    sample_rate: int | None
    labels: list[str]


class Metadata(Record):
    name: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class Misfit(Record):
    layer: str | None
    op: str | None
    cause: str
    help: str
    runs_on_cpu: bool


class LiveTensor(Record):
    name: str | None
    shape: list[int] | None
    offset: int
    bytes: int


class Peak(Record):
    layer: str | None
    op: str | None
    bytes: int
    tensors: list[LiveTensor]


class Fit(Record):
    target: str | None
    runtime_version: str | None
    runs: bool
    fits: bool
    misfits: list[Misfit]
    arena_bytes: int | None
    peak: Peak | None
    multiply_accumulates: int | None


class _Printed(Record):
    """It shows as the command prints it."""

    def __init__(self, fields: Record, text: str) -> None:
        super().__init__(fields)
        self._text = text

    def __repr__(self) -> str:
        return self._text


class Inspection(_Printed):
    """What a model takes, gives and holds."""

    signatures: list[SignatureInfo]
    ops: dict[str, int]
    weight_bytes: dict[str, int]
    bytes: int
    fit: Fit  # only with `target` or `runtime_version`
    metadata: Metadata  # only where the model has any
    container: Record  # only for a .litertlm file


class Comparison(_Printed):
    """The error of each output, and the layers that round, the most harmful first."""

    outputs: list[OutputError]
    layers: list[LayerHarm]
    classes: list[ClassAccuracy]

    def __init__(self, fields: Record, text: str, report: str) -> None:
        super().__init__(fields, text)
        self.report = report

    def _repr_html_(self) -> str:
        return _framed(self.report)


@dataclass(frozen=True, repr=False)
class Conversion:
    """A converted model. `bytes(conversion)` is its file, and the other functions take it as a model."""

    path: Path | None
    """Where it was written, if an output was named."""
    remarks: list[str]
    """Warnings and notes."""
    diagnostics: list[Remark]
    """The same, in parts."""
    checks: list[OutputCheck]
    """One for each output, with `verify=True`."""
    verdict: list[str]
    """For a quantized model: its size, its inputs' ranges, its outputs' accuracy, and what stays in float."""
    explanations: list[str]
    """The rewrites that fired or nearly did, with `explain=True`."""
    report: str | None
    """The web page, if one was asked for."""
    _content: bytes
    _text: str

    def __bytes__(self) -> bytes:
        return self.path.read_bytes() if self.path else self._content

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str | None:
        return self.report and _framed(self.report)


def _framed(page: str) -> str:
    """The frame keeps the page's styles out of the notebook."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: 40rem; border: 0"></iframe>'
