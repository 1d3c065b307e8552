"""Whole models for devices and older runtimes, and C arrays."""

import json
import shutil
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from device_runtimes import OLD_RELEASE, run_all
from quantized_models import Case, cnn, decibels, images, transformer
from saved_models import attempt, convert, inspect, noise, ops_of, save, whole
from test_device_ops import fit_of, needs


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    case = Case(tmp_path_factory.mktemp("cnn"), cnn, images(24, 0), images(4, 1))
    save(case.folder, cnn, [case.samples[0]], dynamic=[0])
    return case


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    ids = whole(28, 1, 12, low=0, high=96)
    return Case(tmp_path_factory.mktemp("transformer"), transformer, ids[:24], ids[24:])


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    keras.utils.set_random_seed(0)
    layers = [keras.Input((6, 4)), keras.layers.LSTM(8, return_sequences=True), keras.layers.GRU(5)]
    model, samples = keras.Sequential(layers), noise(28, 1, 6, 4)
    return Case(tmp_path_factory.mktemp("lstm"), model, samples[:24], samples[24:], owner=model)


def quantized(case, mode):
    return ["--quantize", mode, "--calibration", case.data] if mode else []


def decibels_in(runtime, litesmith, case, model, *arguments):
    """Takes and gives real numbers, whatever the model's types."""
    signature = inspect(litesmith, model)["signatures"][0]
    (input,), (output,) = signature["inputs"], signature["outputs"]
    calls = case.unseen
    if input["scale"]:
        limits = np.iinfo(input["dtype"])
        calls = (np.round(calls / input["scale"]) + input["zero_point"]).clip(limits.min, limits.max)
    (answers,) = run_all(runtime, [(model, [[x] for x in calls.astype(input["dtype"])], *arguments)])
    real = (np.float64(answers)[:, 0] - (output["zero_point"] or 0)) * (output["scale"] or 1)
    return decibels(case.expected, real)


def decibels_on_micro(litesmith, case, model):
    return decibels_in("micro", litesmith, case, model, 1, fit_of(litesmith, model, "--target", "micro")["arena_bytes"])


@needs("micro")
@pytest.mark.parametrize("name", ["picture", "text", "sequence"])
@pytest.mark.parametrize(("mode", "least"), [(None, 70), ("int8", 15), ("int16x8", 20)])
def test_micro_runs_it_in_the_estimated_arena(litesmith, request, name, mode, least):
    case = request.getfixturevalue(name)
    model = convert(litesmith, case.source, "--target", "micro", "--verify", *quantized(case, mode))
    assert decibels_on_micro(litesmith, case, model) > least
    assert inspect(litesmith, model)["signatures"][0]["outputs"][0]["dtype"] == "float32"


@needs("micro")
@pytest.mark.parametrize("io", ["int8", "uint8"])
def test_micro_with_integer_ends(litesmith, picture, io):
    model = convert(litesmith, picture.source, "--target", "micro", "--io-type", io, *quantized(picture, "int8"))
    assert decibels_on_micro(litesmith, picture, model) > 25


@needs("micro")
def test_arena_estimate_is_close(litesmith, tmp_path):
    x = noise(1, 32, 32, 3)
    model = convert(litesmith, save(tmp_path, lambda x: cnn(x) * 2, [x]), "--target", "micro")
    arena = fit_of(litesmith, model, "--target", "micro")["arena_bytes"]
    enough, too_small = run_all("micro", [(model, [[x]], 1, size) for size in (arena, arena * 95 // 100)])
    assert enough is not None and too_small is None


@needs("micro")
def test_micro_keeps_state(litesmith, tmp_path):
    owner = tf.Module()
    owner.total = tf.Variable(tf.ones(3))
    x = noise(3)
    model = convert(litesmith, save(tmp_path, owner.total.assign_add, [x], owner=owner), "--target", "micro")
    (answers,) = run_all(
        "micro", [(model, [[x], [x]], 1, fit_of(litesmith, model, "--target", "micro")["arena_bytes"])]
    )
    np.testing.assert_allclose(answers, [[1 + x], [1 + 2 * x]], rtol=1e-6)


@needs("micro")
def test_file_with_a_dynamic_batch_fits_where_every_such_size_is_1(litesmith, picture, tmp_path):
    model = convert(litesmith, picture.source)
    assert decibels_on_micro(litesmith, picture, model) > 70
    x = noise(1, 6)
    model = convert(litesmith, save(tmp_path, lambda x: tf.tanh(tf.reshape(x, [-1, 2])), [x], dynamic=[0]))
    assert not fit_of(litesmith, model, "--target", "micro")["runs"]
    assert run_all("micro", [(model, [[x]], 1, 10_000)]) == [None]


@needs("vela")
@pytest.mark.parametrize("name", ["picture", "sequence"])
@pytest.mark.parametrize(("mode", "dtype"), [(None, "int8"), ("int16x8", "int16")])
def test_ethos_u_leaves_nothing_on_the_cpu(litesmith, request, name, mode, dtype):
    case = request.getfixturevalue(name)
    flags = quantized(case, mode) or ["--calibration", case.data]
    model = convert(litesmith, case.source, "--target", "ethos-u", "--verify", *flags)
    signature = inspect(litesmith, model)["signatures"][0]
    assert [end["dtype"] for end in signature["inputs"] + signature["outputs"]] == [dtype, dtype]
    assert fit_of(litesmith, model, "--target", "ethos-u")["fits"]
    assert run_all("vela", [(model,)]) == [[]]


@needs("vela")
def test_ethos_u_names_what_stays_on_the_cpu(litesmith, tmp_path):
    samples = noise(8, 1, 16)
    case = Case(tmp_path, lambda x: tf.sin(x @ noise(16, 16), name="wave") @ noise(16, 4), samples, samples)
    model = tmp_path / "model.tflite"
    done = attempt(litesmith, "convert", case.source, "-o", model, "--target", "ethos-u", "--calibration", case.data)
    assert done.returncode == 0 and "wave` (tfl.sin) runs on the CPU, not on the Ethos-U" in done.stderr
    fit = fit_of(litesmith, model, "--target", "ethos-u")
    assert fit["runs"] and [misfit["op"] for misfit in fit["misfits"]] == ["tfl.dequantize", "tfl.sin", "tfl.quantize"]
    assert len(run_all("vela", [(model,)])[0]) == 3


def window_attention(x):
    """Its windows have six axes, and its heads five."""
    windows = tf.transpose(tf.reshape(x, [-1, 2, 4, 2, 4, 12]), [0, 1, 3, 2, 4, 5])
    heads = tf.transpose(
        tf.reshape(tf.reshape(windows, [-1, 16, 12]) @ noise(12, 36), [-1, 16, 3, 2, 6]), [2, 0, 3, 1, 4]
    )
    scores = tf.reshape(tf.matmul(heads[0], heads[1], transpose_b=True), [-1, 4, 2, 16, 16]) + noise(4, 1, 16, 16)
    return tf.reshape(tf.nn.softmax(scores / 20), [-1, 2, 16, 16]) @ heads[2]


@pytest.mark.parametrize(("mode", "least"), [(None, 70), ("fp16", 40), ("dynamic-int8", 20), ("int8", 15)])
def test_gpu_gets_no_more_than_four_axes(litesmith, tmp_path, mode, least):
    case = Case(tmp_path, window_attention, noise(8, 1, 8, 8, 12), noise(2, 1, 8, 8, 12))
    model = convert(litesmith, case.source, "--target", "gpu", *quantized(case, mode))
    assert max(len(tensor["shape"]) for tensor in Interpreter(str(model)).get_tensor_details()) == 4
    assert fit_of(litesmith, model, "--target", "gpu")["misfits"] == []
    assert case.decibels(model) > least


def test_gpu_gets_the_steps_of_recurrent_layers(litesmith, sequence):
    model = convert(litesmith, sequence.source, "--target", "gpu")
    assert fit_of(litesmith, model, "--target", "gpu")["misfits"] == []
    assert sequence.decibels(model) > 70


@needs("old")
@pytest.mark.parametrize("name", ["picture", "text", "sequence"])
@pytest.mark.parametrize("mode", [None, "dynamic-int8", "dynamic-int4", "int8", "int16x8"])
def test_old_runtime_gives_what_the_new_one_does(litesmith, request, name, mode):
    case = request.getfixturevalue(name)
    newest = case.decibels(convert(litesmith, case.source, *quantized(case, mode)))
    model = convert(litesmith, case.source, "--runtime-version", OLD_RELEASE, *quantized(case, mode))
    assert decibels_in("old", litesmith, case, model) > min(newest - 3, 70)


def test_older_release_gets_simpler_ops(litesmith, text):
    assert "gelu" in ops_of(litesmith, convert(litesmith, text.source, "--runtime-version", "2.9"))
    assert "gelu" not in ops_of(litesmith, convert(litesmith, text.source, "--runtime-version", "2.8.4", "--verify"))


def test_dynamic_batch_becomes_1_with_a_note(litesmith, picture, tmp_path):
    model = tmp_path / "model.tflite"
    done = attempt(litesmith, "convert", picture.source, "-o", model, "--target", "gpu")
    assert "note: the dynamic batch of `x0` becomes 1" in done.stderr
    assert inspect(litesmith, model)["signatures"][0]["inputs"][0]["shape"] == [1, 8, 8, 3]
    done = attempt(litesmith, "convert", picture.source, "-o", model, "--target", "gpu", "--input-shape", "x0=4,8,8,3")
    assert done.returncode == 0 and "batch" not in done.stderr


def test_statistics_serve_the_same_target(litesmith, picture, tmp_path):
    stats = tmp_path / "all.stats"
    attempt(litesmith, "calibrate", picture.source, "-o", stats, "--calibration", picture.data, "--target", "ethos-u")
    model = convert(litesmith, picture.source, "--target", "ethos-u", "--stats", stats)
    assert fit_of(litesmith, model, "--target", "ethos-u")["fits"]


def test_all_blockers_are_listed_and_no_file_is_written(litesmith, tmp_path):
    def function(x):
        return tf.math.top_k(x, 2, name="best").values, tf.atan2(x, x + 1, name="angle"), tf.nn.gelu(x)

    source, model = save(tmp_path, function, [noise(2, 5)]), tmp_path / "micro.tflite"
    done = attempt(litesmith, "convert", source, "-o", model, "--target", "micro")
    assert done.returncode == 1 and not model.exists() and done.stderr.count("error:") == 2
    assert "best` (tfl.topk_v2) cannot run on LiteRT for Microcontrollers: there is no kernel" in done.stderr
    assert "angle` (tfl.atan2)" in done.stderr and "help: " in done.stderr

    done = attempt(litesmith, "inspect", convert(litesmith, source), "--target", "micro", "--json")
    helps = {misfit["op"]: misfit["help"] for misfit in json.loads(done.stdout)["fit"]["misfits"]}
    assert done.returncode == 1 and helps.keys() == {"tfl.topk_v2", "tfl.atan2", "tfl.gelu"}
    assert [op for op, help in helps.items() if "`convert --target micro`" in help] == ["tfl.gelu"]
    assert "is not a .tflite file" in attempt(litesmith, "inspect", source, "--target", "micro").stderr


def test_micro_needs_one_signature_and_all_sizes(litesmith, tmp_path):
    specs = {"first": tf.TensorSpec([None, 3], name="x"), "second": tf.TensorSpec([None, None], name="y")}
    signatures = {key: tf.function(tf.tanh).get_concrete_function(spec) for key, spec in specs.items()}
    tf.saved_model.save(tf.Module(), str(tmp_path / "saved"), signatures=signatures)
    command = ["convert", tmp_path / "saved", "-o", tmp_path / "model.tflite", "--target", "micro"]
    assert "--input-shape y=1,SIZE" in attempt(litesmith, *command).stderr
    assert "choose one with `--signature KEY`" in attempt(litesmith, *command, "--input-shape", "y=1,5").stderr
    assert attempt(litesmith, *command, "--signature", "first").returncode == 0


def test_custom_op_gets_room_in_the_resolver(litesmith, tmp_path):
    source, array = save(tmp_path, lambda x: tf.tanh(tf.linalg.sqrtm(x)), [noise(3, 3)]), tmp_path / "m.h"
    done = attempt(litesmith, "convert", source, "-o", array, "--allow-custom-ops")
    assert done.returncode == 0 and "needs a kernel of your own" in done.stderr
    code = array.read_text()
    assert "M_OP_COUNT 2" in code and 'M_CUSTOM_OP_0 "MatrixSquareRoot"' in code and "ARENA" not in code


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o m.tflite --target micro --quantize dynamic-int8", "its modes are int8, int16x8"),
        ("-o m.tflite --target ethos-u --quantize int8x4", "no kernels"),
        ("-o m.tflite --max-arena 64k", "`--max-arena` needs `--target micro`"),
        ("-o m.tflite --target ethos-u --no-memory-plan", "`--no-memory-plan` needs `--target micro`"),
        ("-o m.tflite --target micro --max-arena 65,536", "such as 65536, 64k or 64KiB"),
        ("-o m.tflite --target micro --max-arena 0", "above 0"),
        ("-o m.tflite --target gpu --quantize int16x8", "no kernels"),
        ("-o m.tflite --target micro --runtime-version 2.14", "has no releases"),
        ("-o m.tflite --runtime-version two", "such as 2.14"),
        ("-o m.tflite --target tpu", "micro, ethos-u, gpu"),
        ("-o m.mlir --target gpu", "about .tflite files"),
        ("-o m.cc --target ethos-u", "vela"),
    ],
)
def test_wrong_usage(litesmith, picture, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    done = attempt(litesmith, "convert", picture.source, *flags.split())
    assert done.returncode == 2 and words in done.stderr


NAME = 'a"*/ ??/\\\n#error é'
PRINTER = r"""
#include <stdint.h>
#include <stdio.h>
#include "SOURCE"
#ifdef __cplusplus
#define OP(name) int Add##name() { return ++count, 0; }
struct Resolver { int count = 0; OP(Quantize) OP(FullyConnected) OP(Tanh) OP(Dequantize) };
#endif
int main(void) {
#ifdef __cplusplus
  Resolver resolver;
  if (!model_2_way_add_ops(resolver) || resolver.count != MODEL_2_WAY_OP_COUNT) return 1;
#endif
  printf("%s|%d|%g|", MODEL_2_WAY_OUTPUT_0_NAME, MODEL_2_WAY_ARENA_BYTES, MODEL_2_WAY_OUTPUT_0_SCALE);
  fwrite(model_2_way_data, 1, model_2_way_data_len, stdout);
  return (uintptr_t)model_2_way_data % 16;
}
"""


@pytest.mark.parametrize(("compiler", "extension"), [("cc -std=c11", "c"), ("c++ -std=c++11", "cc"), ("c++", "h")])
def test_c_array_compiles_and_holds_the_model(litesmith, tmp_path, compiler, extension):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("there is no such compiler")
    function = tf.function(lambda x: {NAME: tf.tanh(x @ noise(4, 4))}).get_concrete_function(tf.TensorSpec([1, 4]))
    saved, source = tmp_path / "saved", tmp_path / f"2-way.{extension}"
    tf.saved_model.save(tf.Module(), str(saved), signatures=function)
    flags = ["--quantize", "int8", "--default-ranges=-1,1", "--io-type", "int8"]
    assert attempt(litesmith, "convert", saved, "-o", source, "--emit", "c-array", "--verify", *flags).returncode == 0
    model = convert(litesmith, saved, "--target", "micro", *flags)

    main, program = tmp_path / ("main.c" if extension == "c" else "main.cc"), tmp_path / "program"
    main.write_text(PRINTER.replace("SOURCE", source.name))
    subprocess.run([*compiler.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", main, "-o", program], check=True)
    arena = fit_of(litesmith, model, "--target", "micro")["arena_bytes"]
    printed = subprocess.run([program], check=True, capture_output=True).stdout
    assert printed == f"{NAME}|{arena}|0.0078125|".encode() + model.read_bytes()
