"""Default settings repair or refuse a model that quantization would ruin. Results come from LiteRT."""

import json
import os
import re
import shlex

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from quantized_models import Case, cnn, decibels, images, tensor_types
from saved_models import attempt, convert, noise, ops_of, save

HIDDEN, HEAD = noise(32, 64, seed=1) / 6, noise(64, 10, seed=2) / 8
WIDTHS = np.float32([3000, 0.01] + [1] * 30)
OFFSETS = np.float32([0, 0, 2020, 37.7] + [0] * 28)


def rows(count, seed, steps=()):
    return noise(count, 1, *steps, 32, seed=seed)


def raw(count, seed, steps=()):
    return rows(count, seed, steps) * WIDTHS + OFFSETS


def network(x):
    return tf.tanh(x @ HIDDEN) @ HEAD


def normalizing(x):
    return network((x - OFFSETS) / WIDTHS)


def detector(x):
    hidden = tf.tanh(x @ HIDDEN)
    return tf.concat([tf.sigmoid(hidden @ HEAD[:, :4]) * 640, tf.sigmoid(hidden @ HEAD[:, 4:])], -1)


def log_mel(x):
    bands = np.maximum(0, 1 - np.abs(np.arange(32)[:, None] - np.arange(32)) / 2).astype(np.float32)
    return network(tf.math.log((x * x) @ bands + 1e-9) / 8)


def spectra(count, seed):
    return rows(count, seed) * np.exp(2 * noise(count, 1, 1, seed=seed + 9))


def two_branches(x):
    wide, narrow = tf.nn.relu(x @ (HIDDEN * 900)), tf.nn.relu(x @ HIDDEN[::-1])
    return tf.concat([wide, narrow], -1) @ np.concatenate([HEAD / 900, HEAD[::-1]])


def worst_column(case, model):
    """The figure of the worst column, against how much it varies."""
    mean = case.expected.mean(0)
    expected, actual = case.expected - mean, case.answers(model) - mean
    return min(decibels(expected[..., column], actual[..., column]) for column in range(expected.shape[-1]))


def try_int8(litesmith, case, *flags, mode="int8"):
    (model := case.folder / "m.tflite").unlink(missing_ok=True)
    done = attempt(litesmith, "convert", case.source, "-o", model, "--quantize", mode, *flags)
    assert model.exists() == (done.returncode == 0)
    return model, done


FAULTS = {
    "raw columns": (normalizing, raw, "input columns"),
    "raw columns in folded weights": (lambda x: network(x / WIDTHS), lambda *a: rows(*a) * WIDTHS, "input columns"),
    "result far from zero": (lambda x: tf.tanh(x @ HIDDEN) @ HEAD[:, :1] + 1000, rows, "far from zero"),
    "results in several units": (lambda x: network(x) * np.float32([500] * 5 + [0.1] * 5), rows, "uneven"),
    "boxes beside scores": (detector, rows, "after the last layer"),
    "logarithm of a spectrum": (log_mel, spectra, "front end"),
    "unlike branches": (two_branches, rows, "joined in float"),
}


@pytest.fixture(scope="module", params=FAULTS)
def faulty(request, tmp_path_factory):
    function, samples, note = FAULTS[request.param]
    return Case(tmp_path_factory.mktemp("faulty"), function, samples(100, 1), samples(100, 2)), note


def test_it_is_repaired(litesmith, faulty):
    case, note = faulty
    model, done = try_int8(litesmith, case, "--calibration", case.data)
    assert note in done.stderr and "good" in done.stdout, done.stderr
    assert worst_column(case, model) > 20


def test_statistics_alone_repair_it_too(litesmith, faulty):
    case, note = faulty
    attempt(litesmith, "calibrate", case.source, "--calibration", case.data, "-o", stats := case.folder / "x.stats")
    model, done = try_int8(litesmith, case, "--stats", stats)
    assert note in done.stderr and "not measured" in done.stdout, done.stderr
    assert worst_column(case, model) > 20


def test_unrepaired_it_is_refused_and_the_advice_works(litesmith, faulty):
    case, _ = faulty
    flags = "--calibration", case.data, "--fast"
    _, done = try_int8(litesmith, case, *flags)
    assert done.returncode == 1 and "ruins the output `y0`" in done.stderr and "most is lost at" in done.stderr
    assert "without `--fast` gives" in done.stderr
    model, done = try_int8(litesmith, case, *flags, "--min-snr", "none")
    assert "ruined" in done.stdout and worst_column(case, model) < 11


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("table"), normalizing, raw(100, 1), raw(100, 2))


@pytest.mark.parametrize("flags", ["--strict", "--io-type int8", "--strict --input-type uint8", "--target ethos-u"])
def test_without_float_ops_raw_columns_are_refused_by_name(litesmith, table, flags):
    _, done = try_int8(litesmith, table, "--calibration", table.data, *shlex.split(flags))
    assert done.returncode == 1 and "the input `x0`: its columns differ" in done.stderr
    assert all(f"`{flag}`" in done.stderr for flag in re.findall(r"--strict|--\w+-type", flags))


def test_statistics_alone_can_refuse(litesmith, table):
    attempt(litesmith, "calibrate", table.source, "--calibration", table.data, "-o", stats := table.folder / "x.stats")
    _, done = try_int8(litesmith, table, "--stats", stats, "--strict")
    assert done.returncode == 1 and "its statistics show" in done.stderr and "`x0`" in done.stderr


@pytest.mark.parametrize("has_samples", [True, False])
@pytest.mark.parametrize("mode", ["dynamic-int8", "weight-int8"])
def test_weight_modes_keep_a_wide_column(litesmith, tmp_path, mode, has_samples):
    widths = np.float32([3000] + [1] * 31)
    case = Case(tmp_path, lambda x: network(x / widths), rows(100, 1) * widths, rows(50, 2) * widths)
    model, done = try_int8(litesmith, case, *["--calibration", case.data] * has_samples, mode=mode)
    assert ("accuracy: not measured" in done.stdout) != has_samples
    assert case.decibels(model) > 30


def test_even_columns_get_no_float_op(litesmith, tmp_path):
    case = Case(tmp_path, lambda x: tf.nn.softmax(network(tf.nn.elu(x))), rows(100, 1), rows(1, 2))
    model, done = try_int8(litesmith, case, "--calibration", case.data)
    assert done.stderr == "" and "in float: nothing" in done.stdout
    assert "mul" not in ops_of(litesmith, try_int8(litesmith, case, mode="dynamic-int8")[0])


def test_raw_columns_before_an_lstm(litesmith, tmp_path):
    tf_keras.utils.set_random_seed(0)
    layer = tf_keras.layers.LSTM(16)
    layer.build((1, 6, 32))
    kernel, *others = layer.get_weights()
    layer.set_weights([kernel / WIDTHS[:, None], *others])
    case = Case(tmp_path, layer, rows(64, 1, [6]) * WIDTHS, rows(16, 2, [6]) * WIDTHS, owner=layer)
    assert case.decibels(try_int8(litesmith, case, "--calibration", case.data)[0]) > 22


def test_labels_are_measured(litesmith, tmp_path):
    case = Case(tmp_path, lambda x: tf.argmax(normalizing(x), -1), raw(100, 1), raw(200, 2))
    model, done = try_int8(litesmith, case, "--calibration", case.data)
    assert np.mean(case.answers(model) == case.expected) > 0.9
    _, done = try_int8(litesmith, case, "--calibration", case.data, "--strict")
    assert done.returncode == 1 and "of its values are right" in done.stderr


def test_near_ties_in_a_ranking_are_no_ruin(litesmith, tmp_path):
    boxes = noise(64, 4, seed=5)

    def ranked(x):
        return tf.gather(boxes, tf.math.top_k((x @ HIDDEN)[0], 24).indices)[None]

    case = Case(tmp_path, ranked, rows(40, 1), rows(40, 2))
    model, done = try_int8(litesmith, case, "--calibration", case.data)
    assert done.returncode == 0 and case.decibels(model) < 10


def test_state_is_carried(litesmith, tmp_path):
    owner = tf.Module()
    owner.last = tf.Variable(tf.zeros((1, 10)))

    def delayed(x):
        before = owner.last.read_value()
        owner.last.assign(normalizing(x))
        return before

    case = Case(tmp_path, delayed, raw(40, 1), raw(1, 2), owner=owner)
    assert "ruins" in try_int8(litesmith, case, "--calibration", case.data, "--fast")[1].stderr
    assert "the best" in try_int8(litesmith, case, "--calibration", case.data, "--min-snr", 70)[1].stderr


def test_compare_and_verify_judge_each_quantity(litesmith, tmp_path):
    case = Case(tmp_path, detector, rows(32, 1), rows(32, 1))
    model, done = try_int8(litesmith, case, "--calibration", case.data, "--fast", "--min-snr=none", "--verify")
    found = json.loads(attempt(litesmith, "compare", case.source, model, "--data", case.data, "--json").stdout)
    (output,) = found["outputs"]
    assert case.decibels(model) > 30 and output["snr_db"] < 0 and output["worst_part"] == "indices 4-9 of axis 1"
    assert done.stdout.count(f"{output['snr_db']:.1f} dB") == 2


def test_a_saved_recipe_repeats_the_repairs(litesmith, table):
    flags = "--calibration", table.data, "--min-snr", 38, "--save-recipe", (recipe := table.folder / "recipe.toml")
    found = try_int8(litesmith, table, *flags)[0].read_bytes()
    assert "input-columns" in recipe.read_text() and "int16x8" in recipe.read_text()
    assert convert(litesmith, table.source, "--recipe", recipe, "--calibration", table.data).read_bytes() == found


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("healthy"), cnn, images(32, 1), images(32, 2))


@pytest.mark.parametrize(("mode", "reachable", "beyond"), [("dynamic-int4", 32, 70), ("fp16", 50, 120)])
def test_a_budget_holds_in_the_weight_modes(litesmith, healthy, mode, reachable, beyond):
    flags = "--calibration", healthy.data, "--min-snr"
    assert healthy.decibels(try_int8(litesmith, healthy, *flags, reachable, mode=mode)[0]) > reachable - 1.5
    assert try_int8(litesmith, healthy, *flags, beyond, mode=mode)[1].returncode == 1


def test_a_budget_keeps_integer_inputs(litesmith, tmp_path):
    def deep(x):
        for seed in range(8):
            x = x @ np.linalg.qr(noise(32, 32, seed=seed))[0] + x / 8
        return x

    healthy = Case(tmp_path, deep, rows(256, 1), rows(1, 2))
    flags = "--calibration", healthy.data, "--io-type", "int8", "--strict"
    plain = float(re.search(r"([\d.]+) dB", try_int8(litesmith, healthy, *flags)[1].stdout)[1])
    model, done = try_int8(litesmith, healthy, *flags, "--min-snr", plain + 1)
    assert done.returncode == 0 and {"int16", "float32"} & tensor_types(model) == {"int16"}, done.stderr


def test_the_verdict_ends_the_conversion_and_opens_the_report(litesmith, healthy):
    _, done = try_int8(litesmith, healthy, "--calibration", healthy.data, "--report", page := healthy.folder / "r.html")
    *verdict, wrote = done.stdout.splitlines()
    assert [line.split(":")[0] for line in verdict] == ["size", "input `x0`", "output `y0`", "in float"]
    assert f"from {healthy.samples.min():.3f} to {healthy.samples.max():.3f}" in verdict[1]
    assert all(line in page.read_text().split("<h2>")[0] for line in verdict) and wrote.startswith("wrote")
    assert 'class="share"' in page.read_text() and "share harm" not in page.read_text()


def test_an_input_that_never_varies_is_named(litesmith, tmp_path):
    source = save(tmp_path, lambda x, y: network(x + y), [rows(1, 0)[0]] * 2)
    flags = "convert", source, "-o", tmp_path / "m.tflite", "--quantize=int8", "--calibration", tmp_path / "x.npz"
    for constant, status in (1, 0), (0, 1):
        np.savez(tmp_path / "x.npz", x0=rows(20, 1), x1=rows(20, 1) * 0 + constant)
        done = attempt(litesmith, *flags)
        assert done.returncode == status and "`x1`" in done.stderr and "`x0`" not in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--strict", "`--strict` has no effect"),
        ("--calibration DATA", "nothing uses the samples"),
        ("--quantize fp16 --stats DATA", "nothing uses the statistics"),
        ("--quantize fp16 --std 2", "`--mean` and `--std`"),
        ("--min-snr 20 --calibration DATA --verify", "`--min-snr` needs `--quantize`"),
    ],
)
def test_settings_without_effect_are_refused(litesmith, healthy, flags, cause):
    words = [healthy.data if word == "DATA" else word for word in flags.split()]
    done = attempt(litesmith, "convert", healthy.source, "-o", model := healthy.folder / "no.tflite", *words)
    assert done.returncode == 1 and cause in done.stderr and not model.exists()


def test_an_io_type_leaves_no_other_narrow_integer(litesmith, tmp_path):
    pixels = np.uint8(rows(20, 1) * 30 + 128)
    case = Case(tmp_path, lambda x: network(tf.cast(x, tf.float32) / 64 - 2), pixels, pixels[:1])
    _, done = try_int8(litesmith, case, "--calibration", case.data, "--io-type", "int8")
    assert done.returncode == 1 and "`x0` cannot be int8: it is uint8" in done.stderr
    assert try_int8(litesmith, case, "--calibration", case.data, "--output-type", "int8")[1].returncode == 0


@pytest.mark.parametrize("name", [b"a|b %41", b"caf\xe9"])
def test_any_path_serves(litesmith, healthy, name):
    clean = try_int8(litesmith, healthy, "--calibration", healthy.data)[0].read_bytes()
    (folder := healthy.folder / os.fsdecode(name)).mkdir()
    (data := folder / "x.npz").write_bytes(healthy.data.read_bytes())
    (recipe := folder / "r.toml").write_text("version = 1")
    model, _ = try_int8(litesmith, healthy, "--calibration", f"serving_default={data}", "--recipe", recipe)
    assert model.read_bytes() == clean
    attempt(litesmith, "calibrate", healthy.source, "--calibration", data, "-o", stats := folder / "x.stats")
    assert try_int8(litesmith, healthy, "--stats", stats)[1].returncode == 0


def test_verify_with_samples_for_one_of_two_signatures(litesmith, tmp_path):
    def signature(width):
        function = tf.function(lambda x: {"y": x @ noise(width, 4)})
        return function.get_concrete_function(tf.TensorSpec((1, width), name="x"))

    tf.saved_model.save(tf.Module(), str(source := tmp_path / "model"), {"narrow": signature(3), "wide": signature(5)})
    np.savez(data := tmp_path / "3.npz", x=noise(9, 1, 3))
    done = attempt(litesmith, "convert", source, "-o", tmp_path / "m.tflite", "--verify", "--calibration", data)
    assert done.returncode == 0 and "of `narrow`" in done.stdout and "of `wide`" in done.stdout


def test_verify_excuses_only_what_is_random(litesmith, tmp_path):
    source = save(tmp_path, lambda x: (x + tf.random.normal((1, 32)), network(x)), [rows(1, 0)[0]])
    done = attempt(litesmith, "convert", source, "-o", tmp_path / "m.tflite", "--verify")
    assert done.returncode == 0 and "`y0` depends on random" in done.stderr and "`y1`" not in done.stderr
