"""Keywords, which are the flags of the command line: they are declared there alone."""

import difflib
import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict, TypeVar

from . import _native
from ._errors import UsageError

Function = TypeVar("Function", bound=Callable[..., Any])

# These choose what a command prints or where it writes, which the functions decide.
_OWN = {"output", "json", "data", "print_pipeline", "prompt", "max_tokens"}


class _Flag(TypedDict):
    name: str
    is_switch: bool
    repeats: bool
    help: str


@functools.cache
def _flags(command: str) -> dict[str, _Flag]:
    by_keyword = {flag["name"].replace("-", "_"): flag for flag in json.loads(_native.flags(command))}
    return {keyword: flag for keyword, flag in by_keyword.items() if keyword not in _OWN}


def documented(function: Function) -> Function:
    """Lists the options of the command of the same name in the function's docstring."""
    lines = [f"        {keyword}: {flag['help']}" for keyword, flag in _flags(function.__name__).items()]
    function.__doc__ = "\n".join([function.__doc__ or "", "    Options:", *lines])
    return function


def arguments(command: str, options: Mapping[str, Any]) -> list[str]:
    return [word for keyword, value in options.items() for word in _words(_find(command, keyword), value)]


def _find(command: str, keyword: str) -> _Flag:
    flags = _flags(command)
    if keyword not in flags:
        hint = "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(keyword, flags, n=1))
        raise UsageError(f"error: `{command}` has no option `{keyword}`{hint}")
    return flags[keyword]


def _words(flag: _Flag, value: Any) -> Iterator[str]:
    name = f"--{flag['name']}"
    if value is None or value is False:
        return
    if flag["is_switch"]:
        if value not in (0, 1):
            raise UsageError(f"error: `{name}` takes True or False, not {value!r}")
        yield from [name] * int(value)
    elif isinstance(value, Mapping):
        yield from (f"{name}={key}={_text(item)}" for key, item in value.items())
    elif flag["repeats"] and _is_list(value) and all(isinstance(item, str | bytes | os.PathLike) for item in value):
        yield from (f"{name}={_text(item)}" for item in value)
    else:
        yield f"{name}={_text(value)}"


def _is_list(value: Any) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | Iterator) and getattr(value, "ndim", 1) > 0
    )


def _text(value: Any) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if _is_list(value):
        return ",".join(map(_text, value))
    return type_name(value)


def type_name(value: Any) -> str:
    """The name of a type of NumPy's, TensorFlow's or JAX's, or of an enum's member. Anything else gives its text."""
    return str(getattr(value, "name", None) or getattr(value, "__name__", value))
