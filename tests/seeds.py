"""Small sound files of every format, for the fuzzers and the tests to damage.

As a script, it writes the fuzzers' corpus: `python tests/seeds.py LITESMITH FOLDER`.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import keras_seeds
import language_models
import model_metadata as meta
import numpy as np
import onnx_models
import tensorflow as tf
import test_foreign_files
import test_tf_ops
import test_tfl_ops
import test_tflite_files
import torch_programs
from saved_models import noise, save
from tfl_programs import Program

ROOT = Path(__file__).parent.parent
INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"


def write_companions(litesmith, folder):
    """A SavedModel with variables, its .tflite file, samples, and their statistics."""
    owner = tf.Module()
    owner.kernel, owner.dense = tf.Variable(noise(2, 2, 2, 3)), tf.Variable(noise(3, 2))

    def network(x):
        features = tf.nn.relu(tf.nn.conv2d(x, owner.kernel, 1, "SAME"))
        return tf.nn.softmax(tf.reduce_mean(features, [1, 2]) @ owner.dense)

    save(folder, network, [noise(1, 4, 4, 2)], dynamic=(0,), owner=owner)
    np.savez(folder / "samples.npz", noise(4, 1, 4, 4, 2))
    for command in (
        "convert saved_model -o model.tflite",
        "calibrate model.tflite --calibration samples.npz -o model.stats",
    ):
        subprocess.run([litesmith, *command.split()], cwd=folder, check=True, capture_output=True)


def graph_def(function, inputs, dynamic=False):
    """Its output is the node `out`."""
    with tf.Graph().as_default() as graph:
        shapes = [[None, *x.shape[1:]] if dynamic and np.ndim(x) else np.shape(x) for x in inputs]
        arguments = [tf.compat.v1.placeholder(x.dtype, shape) for x, shape in zip(inputs, shapes, strict=True)]
        tf.identity_n(tf.nest.flatten(function(*arguments)), name="out")
    return graph.as_graph_def()


def looping(x):
    def step(turn, total):
        return turn + 1, tf.cond(turn > 1, lambda: total * x, lambda: total - x)

    return tf.while_loop(lambda turn, _: turn < 100, step, (0, x))[1]


def graph_defs():
    cases = [*test_tf_ops.CASES.values(), *test_tf_ops.LAYERS.values(), (looping, noise(2))]
    for index, (function, *inputs) in enumerate(cases):
        graph = graph_def(function, inputs, dynamic=index % 4 == 3 and function not in FIXED)
        yield str(graph).encode() if index % 2 == 0 else graph.SerializeToString()
    tf.compat.v1.disable_control_flow_v2()
    yield graph_def(looping, [noise(2)]).SerializeToString()
    tf.compat.v1.enable_control_flow_v2()


FIXED = [test_tf_ops.CASES[name][0] for name in test_tf_ops.FIXED_SIZES]


def jax_exports():
    with np.load(ROOT / "tests/fixtures/jax.npz") as arrays:
        return {name.removesuffix("/model"): arrays[name].tobytes() for name in arrays if name.endswith("/model")}


def tfl_texts():
    for case in test_tfl_ops.EXACT + test_tfl_ops.APPROXIMATE + test_tfl_ops.RECURRENT:
        yield from (Program(*case, kind).text().encode() for kind in ("f32", "qi8"))
    yield from (getattr(test_tflite_files, name).encode() for name in ("LOOP", "STATE", "SPARSE", "CARRIED"))


def pass_tests():
    for path in sorted((ROOT / "crates/litesmith/tests/passes").rglob("*.test")):
        yield from (case.encode() for case in re.split(r"\n\n(?=//)", path.read_text()) if "func.func" in case)


def emitted(litesmith, models, form):
    """Those of `models` that the format can hold."""
    runs = (
        subprocess.run([litesmith, "opt", "-", "--emit", form], input=model, capture_output=True) for model in models
    )
    return [done.stdout for done in runs if done.returncode == 0]


def described(companions):
    """The .tflite file, with model metadata and labels."""
    tensors = [test_foreign_files.described_tensor("scores", "kinds.txt")]
    data = meta.encode({meta.SUBGRAPHS: [{meta.INPUTS: tensors, meta.OUTPUTS: tensors}]})
    return test_foreign_files.with_metadata(companions / "model.tflite", companions, data).read_bytes()


def language_settings(companions):
    """Each begins with the number of the file that it replaces."""
    adapter = language_models.save_adapter(companions / "language", "lora")
    language_models.save(adapter)
    for config in language_models.CONFIGS.values():
        yield b"\0" + json.dumps(language_models.BASE | config).encode()
    yield from (b"\1" + template.encode() for template in language_models.TEMPLATES.values())
    yield b"\2" + (adapter / "adapter_config.json").read_bytes()


def litertlm(litesmith, companions):
    flags = ["--emit", "litertlm", "--quantize", "dynamic-int4", "--context", "8", "-o", "-"]
    return subprocess.run([litesmith, "convert", companions / "language", *flags], capture_output=True).stdout


def write_corpus(litesmith, folder):
    (companions := folder / "companions").mkdir(parents=True)
    write_companions(litesmith, companions)
    saved, tfl, jax = companions / "saved_model", list(tfl_texts()), list(jax_exports().values())
    graphs = list(graph_defs())
    corpus = {
        "mlir": [*tfl[::3], *pass_tests(), *emitted(litesmith, jax + graphs, "mlir")],
        "bytecode": [*jax, *emitted(litesmith, jax[::2] + tfl[::9], "bytecode")],
        "tflite": [
            (companions / "model.tflite").read_bytes(),
            described(companions),
            *emitted(litesmith, tfl, "tflite"),
        ],
        "graph_def": graphs,
        "saved_model": [(saved / "saved_model.pb").read_bytes()],
        "checkpoint": [(saved / INDEX).read_bytes() + b"<shard>" + (saved / SHARD).read_bytes()],
        "exported_program": [torch_programs.content("lstm"), *torch_programs.seeds()],
        "onnx": onnx_models.seeds(),
        "keras": list(keras_seeds.files(companions)),
        "keras_config": list(keras_seeds.configs(companions)),
        "language_settings": list(language_settings(companions)),
        "litertlm": [litertlm(litesmith, companions)],
        "samples": list(keras_seeds.samples(companions)),
        "statistics": [(companions / "model.stats").read_bytes()],
    }
    for target, seeds in corpus.items():
        (folder / target).mkdir()
        for index, seed in enumerate(
            seed for seed in seeds if len(seed) < 20_000 or target.startswith(("keras", "litertlm"))
        ):
            (folder / target / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    write_corpus(*(Path(argument).resolve() for argument in sys.argv[1:]))
