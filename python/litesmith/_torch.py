"""PyTorch's modules and exported programs, saved as `.pt2` files, and PyTorch's own answers for them."""

import functools
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree

from ._errors import Error, UsageError
from ._models import Answers, Saved
from ._samples import as_array, leaves


def save(model: Any, place: Path, example_args: tuple[Any, ...] | None) -> Saved:
    if isinstance(model, torch.export.ExportedProgram):
        program = model
    elif example_args is None:
        raise UsageError("error: a PyTorch module needs `example_args`: a tuple of tensors to trace it with")
    else:
        program = export(model, pytree.tree_map_only(np.ndarray, torch.tensor, example_args))
    path = place.with_suffix(".pt2")
    torch.export.save(program, path)
    names = _input_names(program)
    if program.example_inputs is None:
        return Saved(str(path), [name for name in names if name])
    # Samples are flattened with their dicts sorted, whereas PyTorch keeps the order of the keys.
    args, kwargs = pytree.tree_unflatten([(name,) if name else () for name in names], program.call_spec.in_spec)
    inputs = list(leaves((args, tuple(kwargs.values()))))
    return Saved(str(path), inputs, answers=functools.partial(_answers, model, program))


def export(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None, **options: Any) -> Any:
    if isinstance(module, torch.jit.ScriptModule):
        raise UsageError("error: TorchScript cannot be exported\n  = help: pass the module that it was made from")
    try:
        return torch.export.export(module, args, kwargs, **options)
    except Exception as fault:
        raise Error(f"error: PyTorch cannot export the module: {fault}") from fault


def _input_names(program: Any) -> list[str | None]:
    """One for each leaf of the arguments. A Python value, which the program has built in, has none."""
    kinds = torch.export.graph_signature
    arguments = (spec.arg for spec in program.graph_signature.input_specs if spec.kind == kinds.InputKind.USER_INPUT)
    return [None if isinstance(argument, kinds.ConstantArgument) else argument.name for argument in arguments]


def _answers(model: Any, program: Any) -> Answers | None:
    """Of the module itself where there is one. None of its buffers and example inputs change."""
    module = program.module() if model is program else model
    examples = pytree.tree_leaves(program.example_inputs)
    inputs = {name: as_array(value) for name, value in zip(_input_names(program), examples, strict=True) if name}
    args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, program.example_inputs)
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    chance = torch.get_rng_state()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = torch.func.functional_call(module, buffers, args, kwargs)
    if not torch.equal(chance, torch.get_rng_state()):
        return None
    kept = [result for result in pytree.tree_leaves(results) if not isinstance(result, str | None)]
    outputs: list[NDArray[Any]] = [as_array(result) for result in kept]
    has_halves = any(
        getattr(node.meta.get("val"), "dtype", None) in (torch.float16, torch.bfloat16) for node in program.graph.nodes
    )
    return Answers(inputs, outputs, has_halves)


def name_by_position(program: Any, args: tuple[Any, ...]) -> None:
    """Names the inputs that come from `args` as litert-torch does: `args_0`, or `args_0_key` inside a container."""
    placeholders = {node.name: node for node in program.graph.nodes if node.op == "placeholder"}
    paths = (path for path, _ in pytree.tree_flatten_with_path(args)[0])
    for name, path in zip(_input_names(program), paths, strict=False):
        if name:
            steps = (getattr(step, "idx", getattr(step, "key", getattr(step, "name", ""))) for step in path)
            node = placeholders[name]
            node.name = node.target = "_".join(["args", *map(str, steps)])
            program.graph_signature.replace_all_uses(name, node.name)


def has_int64_ends(program: Any) -> bool:
    ends = {*program.graph_signature.user_inputs, *program.graph_signature.user_outputs}
    values = (node.meta.get("val") for node in program.graph.nodes if node.name in ends)
    return any(isinstance(value, torch.SymInt) or getattr(value, "dtype", None) == torch.int64 for value in values)
