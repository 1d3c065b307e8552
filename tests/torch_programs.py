"""The recorded PyTorch programs, which fixtures/make_torch.py writes."""

import io
import json
import re
import zipfile
from itertools import count, takewhile
from pathlib import Path

import numpy as np

ARRAYS = np.load(Path(__file__).parent / "fixtures" / "torch.npz")
CASES = [name.removesuffix("/out_0_0") for name in ARRAYS if name.endswith("/out_0_0")]
ODD_NUMBERS = [0, 1, 2, 3, 5, 7, 12, -1, -2, -9, 65536, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]


def content(case):
    return ARRAYS[f"{case}/model"].tobytes()


def calls(case):
    """The inputs and the outputs of each call."""

    def side(kind, call):
        return [ARRAYS[name] for name in ARRAYS if name.startswith(f"{case}/{kind}_{call}_")]

    return list(takewhile(lambda pair: pair[1], ((side("in", call), side("out", call)) for call in count())))


def members(case):
    """By their names inside the archive's one folder."""
    with zipfile.ZipFile(io.BytesIO(content(case))) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def archive_of(parts, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in parts.items():
            archive.writestr(f"renamed/{name}", data)
    return file.getvalue()


def edited(case, member, edit):
    """The archive, after `edit` has changed the JSON of one member in place."""
    parts = members(case)
    edit(document := json.loads(parts[member]))
    return archive_of(parts | {member: json.dumps(document)})


def single_calls(case):
    """For each node of a case, a program that makes only that call, with its operands as inputs."""
    program = json.loads(members(case)["models/model.json"])
    whole = program["graph_module"]["graph"]
    for node in whole["nodes"]:
        results, tensors = node["outputs"], whole["tensor_values"]
        if list(results[0] if results else {}) == ["as_tensors"]:
            results = [{"as_tensor": result} for result in results[0]["as_tensors"]]
        named = dict.fromkeys(re.findall(r'"name": "(\w+)"', json.dumps([given["arg"] for given in node["inputs"]])))
        inputs = [{"as_tensor": {"name": name}} for name in named if name in tensors]
        used = {
            name: tensors[name]
            for name in re.findall(r'"name": "(\w+)"', json.dumps([inputs, results]))
            if name in tensors
        }
        graph = {"inputs": inputs, "outputs": results, "nodes": [node | {"metadata": {}}], "tensor_values": used}
        specs = {
            "input_specs": [{"user_input": {"arg": arg}} for arg in inputs],
            "output_specs": [{"user_output": {"arg": arg}} for arg in results],
        }
        yield node["target"], program | {"graph_module": {"graph": graph, "signature": specs, "module_call_graph": []}}


def seeds():
    """For the fuzzer: a graph and a list of weights, for each op alone and for each whole case."""
    for program in dict(pair for case in CASES for pair in single_calls(case)).values():
        yield json.dumps(program).encode() + b'<shard>{"config": {}}'
    for parts in map(members, CASES):
        lists = [
            json.loads(parts[f"data/{kind}/model_{kind}_config.json"])["config"] for kind in ("weights", "constants")
        ]
        weights = {path: payload | {"path_name": "storage"} for listed in lists for path, payload in listed.items()}
        graph = re.sub(rb'"metadata": \{"(?:[^"\\]|\\.|", "|": ")*"\}', b'"metadata": {}', parts["models/model.json"])
        yield graph + b"<shard>" + json.dumps({"config": weights}).encode()


def damaged(text, random):
    """`text`, with one of the numbers in its JSON changed."""
    numbers = list(re.finditer(r"(?<=[ \[])-?\d+(?=[,\]}])", text))
    number = random.choice(numbers)
    return f"{text[: number.start()]}{random.choice(ODD_NUMBERS)}{text[number.end() :]}"
