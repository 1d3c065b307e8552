"""What keeps large models quick: estimates of harm, a bounded picture, and the limits of loops and calls.

benchmarks/growth.py shows the times.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from conversions import run_command

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
import growth_models as models

ROW = models.ROW
INT8 = ["--quantize", "int8", "--calibration", "samples.npy"]
RUN = ["--data", "samples.npy", "-o", "results.npz"]


def write(folder, text, samples=16):
    (folder / "model.mlir").write_text(text)
    np.save(folder / "samples.npy", np.random.default_rng(0).standard_normal((samples, 1, models.WIDTH), np.float32))
    return folder / "model.mlir"


def with_culprits(count, offsets):
    """Residual blocks, of which some lift their branch far from zero and bring it back, and so round it coarsely."""
    lines = []
    for n in range(count):
        lines += [f'%t{n} = "tfl.tanh"(%x{n}) : ({ROW}) -> {ROW}', *models.dense(f"%d{n}", f"%t{n}", n, 0.1)]
        branch = f"%d{n}"
        if n in offsets:
            lines += [
                f"%c{n} = arith.constant dense<{offsets[n]}> : {ROW}",
                f'%a{n} = "tfl.abs"(%d{n}) : ({ROW}) -> {ROW}',
                f'%up{n} = tfl.add %a{n}, %c{n} {models.PLAIN} : {ROW} loc("culprit{n}")',
                f'%same{n} = "tfl.abs"(%up{n}) : ({ROW}) -> {ROW} loc("culprit{n}")',
                f"%down{n} = tfl.sub %same{n}, %c{n} {models.PLAIN} : {ROW}",
            ]
            branch = f"%down{n}"
        lines.append(f"%x{n + 1} = tfl.add %x{n}, {branch} {models.PLAIN} : {ROW}")
    return models.function("@main", ["%x0"], lines, f"%x{count}")


@pytest.fixture(scope="module")
def deep(litesmith, tmp_path_factory):
    model = write(tmp_path_factory.mktemp("deep"), with_culprits(60, {7: 150.0, 41: 300.0}), 32)
    run_command(litesmith, model, "convert", *INT8, "--fast", "--min-snr=none")
    flags = ["--data", "samples.npy", "--json", "--report", "report.html"]
    return model, json.loads(run_command(litesmith, model, "compare", "model.tflite", *flags))


def test_the_culprits_of_a_deep_model_are_found_and_measured(deep):
    layers = deep[1]["layers"]
    assert len(layers) > 180 and sum(not layer["is_estimate"] for layer in layers) == 16
    assert {layer["name"] for layer in layers[:4]} >= {"culprit7", "culprit41"}
    assert not any(layer["is_estimate"] for layer in layers[:4])


def test_the_estimates_add_up_to_the_models_error(litesmith, tmp_path):
    model = write(tmp_path, models.residual_layers(20))
    run_command(litesmith, model, "convert", *INT8, "--fast")
    found = json.loads(run_command(litesmith, model, "compare", "model.tflite", "--data", "samples.npy", "--json"))
    estimated = [10 ** (-layer["snr_db"] / 10) for layer in found["layers"] if layer["is_estimate"]]
    total = sum(10 ** (-layer["snr_db"] / 10) for layer in found["layers"])
    assert len(estimated) > 40 and min(estimated) > 1e-9
    assert -10 * np.log10(total) == pytest.approx(found["outputs"][0]["snr_db"], abs=1.5)


def test_a_budget_raises_the_culprits_and_little_else(litesmith, deep):
    printed = run_command(litesmith, deep[0], "convert", *INT8, "--fast", "--min-snr=16", "-o", "raised.tflite")
    assert "culprit41" in printed and int(re.search(r"(\d+) ops got more precision", printed)[1]) <= 12


def test_the_picture_of_a_large_graph_is_bounded_and_keeps_the_culprits_apart(deep):
    nodes = re.findall(r'<g class="node".*?</g>', deep[0].with_name("report.html").read_text(), re.DOTALL)
    assert 40 < len(nodes) < 90 and sum(" ops</text>" in node for node in nodes) > 30
    culprits = [node for node in nodes if "<title>culprit41</title>" in node]
    assert culprits and all('class="int8"' in node for node in culprits)
    assert any("outline noisy" in node for node in culprits) and "noisy" not in nodes[1]


def test_a_loop_whose_counter_stands_still_is_refused(litesmith, tmp_path):
    model = write(tmp_path, models.counting_loop(0, 10))
    assert "the loop never ends" in run_command(litesmith, model, "convert", *INT8, status=1)
    assert "the loop never ends" in run_command(litesmith, model, "run", *RUN, status=1)


@pytest.mark.parametrize(("step", "end"), [(-1, 10), (1, 2_000_001)])
def test_a_counter_that_will_pass_the_limit_is_refused(litesmith, tmp_path, step, end):
    model = write(tmp_path, models.counting_loop(step, end))
    assert "has not ended after 2000000 turns" in run_command(litesmith, model, "convert", *INT8, status=1)


def test_a_counter_that_speeds_up_is_not_misjudged(litesmith, tmp_path):
    """It grows by one for 2,000 turns, and then by a two-thousandth of itself."""
    types = f": ({models.INT}, {models.INT}) -> {models.INT}"
    faster = f"""%n = arith.constant dense<2000> : {models.INT}
        %more = "tfl.floor_div"(%i, %n) {types}
        %k = tfl.add %i, %more {models.PLAIN} : {models.INT}
        %j = tfl.add %k,"""
    text = models.counting_loop(1, 3_000_000).replace("%j = tfl.add %i,", faster)
    run_command(litesmith, write(tmp_path, text, 1), "run", *RUN)


def test_looking_ahead_leaves_a_long_loop_as_it_was(litesmith, tmp_path):
    text = models.counting_loop(1, 1501).replace('"tfl.tanh"(%d) :', '"tfl.neg"(%h) :')
    run_command(litesmith, write(tmp_path, text, 2), "run", *RUN)
    [results] = np.load(tmp_path / "results.npz").values()
    np.testing.assert_array_equal(results, -np.load(tmp_path / "samples.npy"))


def test_a_loop_that_waits_for_a_variable_is_not_taken_for_endless(litesmith, tmp_path):
    """Its carried values never change, and only the state does."""
    number, handle = "tensor<f32>", "tensor<!tf_type.resource>"
    read = f'"tfl.read_variable"(%v) : ({handle}) -> {number}'
    lines = [
        f"%one = arith.constant dense<1.0> : {number}",
        f"%end = arith.constant dense<1500.0> : {number}",
        f'%v = "tfl.var_handle"() {{container = "", shared_name = "count"}} : () -> {handle}',
        f'"tfl.assign_variable"(%v, %one) : ({handle}, {number}) -> ()',
        f'%y = "tfl.while"(%x) ({{ ^bb0(%h: {ROW}):\n%seen = {read}',
        f"%more = tfl.less(%seen, %end) : ({number}, {number}) -> tensor<i1>",
        f'"tfl.yield"(%more) : (tensor<i1>) -> ()\n}}, {{ ^bb0(%h: {ROW}):\n%old = {read}',
        f"%new = tfl.add %old, %one {models.PLAIN} : {number}",
        f'"tfl.assign_variable"(%v, %new) : ({handle}, {number}) -> ()',
        f'"tfl.yield"(%h) : ({ROW}) -> ()\n}}) : ({ROW}) -> {ROW}\n%count = {read}',
        f"%z = tfl.mul(%y, %count) {models.PLAIN} : ({ROW}, {number}) -> {ROW}",
    ]
    run_command(litesmith, write(tmp_path, models.function("@main", ["%x"], lines, "%z"), 1), "run", *RUN)
    [results] = np.load(tmp_path / "results.npz").values()
    np.testing.assert_array_equal(results, 1500 * np.load(tmp_path / "samples.npy"))


@pytest.mark.parametrize("attributes", ["", "{no_inline}"])
def test_calls_that_double_at_each_level_are_refused(litesmith, tmp_path, attributes):
    printed = run_command(litesmith, write(tmp_path, models.doubling_calls(40, attributes)), "run", *RUN, status=1)
    assert printed.count("more than 2000000 ops") == 1
    run_command(litesmith, write(tmp_path, models.doubling_calls(8, attributes), 1), "run", *RUN)


def test_each_of_many_signatures_is_verified(litesmith, tmp_path):
    printed = run_command(litesmith, write(tmp_path, models.signatures(50)), "convert", "--verify")
    assert all(f"of `s{n}`: exact" in printed for n in range(50))


def test_a_large_array_in_fortran_order_gives_the_same_results(litesmith, tmp_path):
    model, images = write(tmp_path, models.picture_layer(64)), np.random.default_rng(0).random((100, 1, 64, 64, 3), "f")
    np.save(tmp_path / "samples.npy", np.asfortranarray(images))
    run_command(litesmith, model, "run", *RUN)
    [results] = np.load(tmp_path / "results.npz").values()
    np.testing.assert_allclose(results, np.tanh(images), atol=1e-6)
