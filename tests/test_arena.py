"""A microcontroller's RAM: the estimate, the order of the ops, the plan of the memory, and split layers."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from device_runtimes import run_all
from random_networks import Network, Value
from saved_models import attempt, ops_of
from test_device_ops import fit_of, needs
from tfl_programs import run_in_litert

PLAN = b"OfflineMemoryAllocation"
SAME = {"stride": 1, "padding": "SAME"}


def converted(litesmith, source, name, *flags):
    model = source.with_name(name)
    done = attempt(litesmith, "convert", source, "-o", model, "--target", "micro", *flags)
    assert done.returncode == 0, done.stderr
    return model


def written(litesmith, network, folder, mode="int8"):
    """The network as a file whose tensors the runtime places, and an input for it."""
    folder.mkdir(exist_ok=True)
    samples = np.random.default_rng(0).normal(size=(3, *network.input.shape)).astype(np.float32)
    np.savez(folder / "samples.npz", samples[:2])
    (folder / "network.mlir").write_text(network.text())
    flags = ["--quantize", mode, "--calibration", folder / "samples.npz", "--fast", "--min-snr", "none"] if mode else []
    return converted(litesmith, folder / "network.mlir", "plain.tflite", "--no-memory-plan", *flags), samples[2]


def arena_of(litesmith, model):
    return fit_of(litesmith, model, "--target", "micro")["arena_bytes"]


def refusal(litesmith, source, budget, *flags):
    """The least arena that the refusal names, and its text."""
    output = source.with_name("refused.tflite")
    done = attempt(litesmith, "convert", source, "-o", output, "--target", "micro", "--max-arena", budget, *flags)
    assert done.returncode == 1 and not output.exists(), done.stderr
    return int(re.search(r"at least (\d+) bytes", done.stderr)[1]), done.stderr


def bits(outputs):
    return [output.tobytes() for output in outputs]


def built(shape, layers):
    """A network of the given layers, not of random ones."""
    network = Network(0)
    network.lines, network.input = [], Value("%x", shape)
    network.outputs = [layers(network, network.input)]
    return network


@pytest.fixture(scope="module")
def inverted_residual(litesmith, tmp_path_factory):
    def layers(net, x):
        x = net.pointwise(x, 8)
        wide = net.pointwise(x, 64)
        return net.mean(net.binary("add", x, net.conv(wide, 8, **SAME)))

    return written(litesmith, built((1, 48, 48, 2), layers), tmp_path_factory.mktemp("residual"))


@needs("micro")
def test_split_networks_give_the_same_bits(litesmith, tmp_path):
    cases, jobs, shares = [], [], []
    for seed in range(15):
        network = Network(seed)
        plain, x = written(
            litesmith, network, tmp_path / str(seed), ["int8", "int8", "int16x8", "int8x4", None][seed % 5]
        )
        whole, (least, _) = arena_of(litesmith, plain), refusal(litesmith, plain, 1)
        budgets = [whole, (whole + least) // 2, least]
        models = [plain] + [converted(litesmith, plain, f"{size}.tflite", "--max-arena", size) for size in budgets]
        # The second call meets what the first left in the arena.
        jobs += [
            (model, [[-x], [x]], len(network.outputs), size)
            for model, size in zip(models, [whole, *budgets], strict=True)
        ]
        jobs.append((models[-1], [[x]], 1, least * 95 // 100))
        cases.append((seed, models, x))
        shares.append(least / whole)

    answers = iter(run_all("micro", jobs))
    for seed, models, x in cases:
        expected, *others = (next(answers) for _ in models)
        assert all(answer and bits(answer[1]) == bits(expected[1]) for answer in others), seed
        assert next(answers) is None, f"the estimate for {seed} is too high"
        assert bits(run_in_litert(models[-1], [x])) == bits(run_in_litert(models[0], [x])), seed
    assert np.median(shares) < 0.6


def test_a_looser_budget_costs_less(litesmith, inverted_residual):
    plain, x = inverted_residual
    whole = arena_of(litesmith, plain)
    loose, tight = (
        converted(litesmith, plain, f"{share}.tflite", "--max-arena", whole * share // 100) for share in (80, 40)
    )
    roomy = converted(litesmith, plain, "roomy.tflite", "--max-arena", "1M")
    assert roomy.read_bytes() == converted(litesmith, plain, "default.tflite").read_bytes()
    assert (
        ops_of(litesmith, roomy)["conv_2d"] < ops_of(litesmith, loose)["conv_2d"] < ops_of(litesmith, tight)["conv_2d"]
    )
    work = [fit_of(litesmith, model, "--target", "micro")["multiply_accumulates"] for model in (plain, tight)]
    assert work[1] < 1.2 * work[0]
    np.testing.assert_array_equal(*(run_in_litert(model, [x], OpResolverType.AUTO) for model in (tight, plain)))


def test_tiles_share_their_weights(litesmith, inverted_residual):
    plain, _ = inverted_residual
    split = converted(litesmith, plain, "shared.tflite", "--max-arena", "80k")

    def weights(model):
        tensors = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0).subgraphs[0].tensors
        return sum(np.prod(own.shape) for own in tensors if own.buffer and own.type == schema.TensorType.INT8)

    assert "slice" in ops_of(litesmith, split) and weights(split) == weights(plain)


def test_a_budget_out_of_reach_names_the_least_and_its_layers(litesmith, inverted_residual):
    plain, _ = inverted_residual
    least, text = refusal(litesmith, plain, "1k")
    assert f"`--max-arena {least}`" in text and re.search(r"peak at `conv_2d_\d+", text) and "alive then" in text
    assert arena_of(litesmith, converted(litesmith, plain, "least.tflite", "--max-arena", least)) <= least


@pytest.mark.parametrize(
    ("text", "size"),
    [("1000", 1000), ("2k", 2048), ("2 KiB", 2048), (" 2K ", 2048), ("2kB", 2000), ("1.5k", 1536), ("0x400", 1024)],
)
def test_sizes_as_people_write_them(litesmith, inverted_residual, text, size):
    done = attempt(
        litesmith, "convert", inverted_residual[0], "--target=micro", "--max-arena", text, "--print-pipeline"
    )
    assert re.search(rf"tfl-plan-memory\W+max-arena={size}\b", done.stdout)


def test_ops_are_ordered_for_the_lowest_peak(litesmith, tmp_path):
    def layers(net, x):
        wide = [net.pointwise(x, 64) for _ in range(3)]
        return net.concatenate([net.mean(own) for own in wide])

    model, _ = written(litesmith, built((1, 32, 32, 2), layers), tmp_path)
    assert arena_of(litesmith, model) < 1.2 * 32 * 32 * 64


@needs("micro")
def test_elementwise_ops_work_in_place_unless_their_operand_is_read_later(litesmith, tmp_path):
    def chain(net, x):
        return net.op("tanh", [net.reshape(net.op("logistic", [x], x.shape), (1, 64, 16, 8))], (1, 64, 16, 8))

    def skip(net, x):
        return net.binary("add", x, net.op("tanh", [x], x.shape))

    for layers, tensors in ((chain, 1), (skip, 2)):
        plain, x = written(litesmith, built((1, 32, 32, 8), layers), tmp_path / layers.__name__, None)
        planned = converted(litesmith, plain, "planned.tflite")
        assert PLAN in planned.read_bytes() and PLAN not in plain.read_bytes()
        arena = arena_of(litesmith, planned)
        assert (arena // x.nbytes, arena_of(litesmith, plain) // x.nbytes) == (tensors, tensors + 1)
        ours, theirs = run_all("micro", [(planned, [[x]], 1, arena), (plain, [[x]], 1, 1 << 20)])
        assert bits(ours[0]) == bits(theirs[0])


def test_no_plan_is_written_where_the_runtime_does_as_well(litesmith, tmp_path):
    plain, _ = written(litesmith, built((1, 8, 8, 2), lambda net, x: net.pointwise(x, 4)), tmp_path, None)
    assert converted(litesmith, plain, "planned.tflite").read_bytes() == plain.read_bytes()


@needs("micro")
def test_a_plan_does_not_outlive_its_graph(litesmith, inverted_residual):
    plain, x = inverted_residual
    split = converted(litesmith, plain, "first.tflite", "--max-arena", "80k")
    again = converted(litesmith, split, "again.tflite", "--io-type", "int8", "--output-type", "float32")
    for_phones = split.with_name("phones.tflite")
    assert attempt(litesmith, "convert", split, "-o", for_phones).returncode == 0
    assert again.read_bytes().count(PLAN) == 1 and PLAN not in for_phones.read_bytes()
    end = json.loads(attempt(litesmith, "inspect", again, "--json").stdout)["signatures"][0]["inputs"][0]
    stored = np.int8(np.clip(np.round(x / end["scale"]) + end["zero_point"], -128, 127))
    jobs = [(again, [[stored]]), (for_phones, [[x]]), (plain, [[x]])]
    *others, expected = run_all("micro", [(model, calls, 1, arena_of(litesmith, model)) for model, calls in jobs])
    assert all(bits(answer[0]) == bits(expected[0]) for answer in others)


def test_inspect_gives_the_work_and_the_peak(litesmith, tmp_path):
    model, _ = written(litesmith, built((1, 10, 10, 2), lambda net, x: net.mean(net.pointwise(x, 16))), tmp_path, None)
    fit = fit_of(litesmith, model, "--target", "micro")
    assert fit["multiply_accumulates"] == 10 * 10 * 2 * 16
    assert (fit["peak"]["op"], fit["peak"]["bytes"]) == ("tfl.conv_2d", 4 * 100 * 18)
    assert [own["shape"] for own in fit["peak"]["tensors"]] == [[1, 10, 10, 16], [1, 10, 10, 2]]
    text = attempt(litesmith, "inspect", model, "--target", "micro").stdout
    assert "3200 multiply-accumulates" in text and "6400 bytes: `conv_2d_2`, float32[1, 10, 10, 16]" in text


def test_the_report_draws_memory_before_and_after(litesmith, inverted_residual):
    plain, _ = inverted_residual
    source, report = plain.with_name("hostile.mlir"), plain.with_name("report.html")
    source.write_text(plain.with_name("network.mlir").read_text().replace('loc("conv', 'loc("<b>conv'))
    flags = ["--quantize", "int8", "--calibration", plain.with_name("samples.npz"), "--min-snr", "none", "--fast"]
    model = converted(litesmith, source, "reported.tflite", *flags, "--max-arena", "80k", "--report", report)
    page = report.read_text()
    arenas = [int(size) for size in re.findall(r"an arena of (\d+) bytes", page)]
    assert arenas == [arena_of(litesmith, plain), arena_of(litesmith, model)]
    before, after = (chart.count("<title>") for chart in re.findall(r'(?s)<svg class="memory".*?</svg>', page))
    assert before < after == 1 + sum(ops_of(litesmith, model).values()) and "<b>" not in page


def test_the_python_package_takes_a_budget(package, inverted_residual, tmp_path):
    package.convert(inverted_residual[0], tmp_path / "model.tflite", target="micro", max_arena=80 * 1024)
    fit = package.inspect(tmp_path / "model.tflite", target="micro").fit
    assert fit.peak.bytes < fit.arena_bytes <= 80 * 1024


PRINTER = r"""
#include <stdio.h>
#include "split.cc"
#define OP(name) int Add##name() { return ++count, 0; }
struct Resolver {
  int count = 0;
  OP(Quantize) OP(Dequantize) OP(Conv2D) OP(Add) OP(Mean) OP(Slice) OP(Pad) OP(Concatenation)
};
static_assert(SPLIT_ARENA_BYTES <= 80 * 1024, "the arena is within the budget");
int main() {
  Resolver resolver;
  if (!split_add_ops(resolver) || resolver.count != SPLIT_OP_COUNT) return 1;
  printf("%d %d|", SPLIT_ARENA_BYTES, SPLIT_OP_COUNT);
  fwrite(split_data, 1, split_data_len, stdout);
}
"""


@needs("micro")
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_c_array_of_a_split_model_compiles_and_runs_in_its_arena(litesmith, inverted_residual):
    plain, x = inverted_residual
    source = converted(litesmith, plain, "split.cc", "--max-arena", "80k")
    main, program, embedded = (source.with_name(name) for name in ("main.cc", "program", "embedded.tflite"))
    main.write_text(PRINTER)
    subprocess.run(["c++", "-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", main, "-o", program], check=True)
    figures, _, model = subprocess.run([program], check=True, capture_output=True).stdout.partition(b"|")
    embedded.write_bytes(model)
    arena, op_count = map(int, figures.split())
    ops = ops_of(litesmith, embedded)
    assert len(ops) == op_count and ops.keys() >= {"slice", "concatenation"}
    ours, theirs = run_all("micro", [(embedded, [[x]], 1, arena), (plain, [[x]], 1, 1 << 20)])
    assert bits(ours[0]) == bits(theirs[0])
