"""Recurrent layers in 8 bits: the fused LSTM kernel, and 16-bit gates in the loops that remain."""

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from device_runtimes import OLD_RELEASE, is_installed, run_all
from quantized_models import Case, decibels, tensor_types
from saved_models import attempt, convert, noise, ops_of, save
from test_device_ops import fit_of
from test_devices import decibels_on_micro
from tfl_programs import Program, run_in_litert

L = keras.layers
FUSED = "unidirectional_sequence_lstm"
ARENA_BYTES = 1 << 17


def needs(runtime):
    return pytest.mark.skipif(not is_installed(runtime), reason=f"the runtime `{runtime}` is not installed")


def case_of(folder, *layers):
    keras.utils.set_random_seed(0)
    model, samples = keras.Sequential([keras.Input((12, 8)), *(make() for make in layers)]), noise(40, 1, 12, 8)
    return Case(folder, model, samples[:32], samples[32:], owner=model)


def quantized(litesmith, case, *flags, mode="int8"):
    return convert(litesmith, case.source, "--quantize", mode, "--calibration", case.data, *flags)


def evaluated(litesmith, model, calls):
    np.savez(model.with_name("in.npz"), calls)
    done = attempt(litesmith, "run", model, "--data", model.with_name("in.npz"), "-o", model.with_name("out.npz"))
    assert done.returncode == 0, done.stderr
    return next(iter(np.load(model.with_name("out.npz")).values()))


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    return case_of(tmp_path_factory.mktemp("lstm"), lambda: L.LSTM(24, return_sequences=True))


@pytest.fixture(scope="module")
def gru(tmp_path_factory):
    return case_of(tmp_path_factory.mktemp("gru"), lambda: L.GRU(24, return_sequences=True), lambda: L.Dense(8))


def test_an_lstm_is_one_integer_op_that_forgets(litesmith, lstm):
    model = quantized(litesmith, lstm, "--strict", "--io-type", "int8")
    assert ops_of(litesmith, model)[FUSED] == 1 and not ops_of(litesmith, model).keys() & {"quantize", "dequantize"}
    model = quantized(litesmith, lstm)
    # One interpreter takes all calls, so a state that lasted would show.
    assert lstm.decibels(model) > 33


def test_the_fused_op_takes_any_batch_and_length(litesmith, tmp_path):
    keras.utils.set_random_seed(0)
    layers = [L.Bidirectional(L.LSTM(16, return_sequences=True)), L.LSTM(8)]
    model = keras.Sequential([keras.Input((None, 8)), *layers])
    source = save(tmp_path, model, [noise(1, 12, 8)], dynamic=(0, 1), owner=model)
    np.savez(tmp_path / "samples.npz", x0=noise(32, 2, 12, 8))
    converted = convert(litesmith, source, "--quantize", "int8", "--calibration", tmp_path / "samples.npz")
    assert ops_of(litesmith, converted)[FUSED] == 3
    run = Interpreter(str(converted)).get_signature_runner()
    for x in (noise(3, 12, 8), noise(5, 7, 8), noise(3, 12, 8, seed=1)):
        assert decibels(model(x).numpy(), run(x0=x)["y0"]) > 26


@pytest.mark.parametrize(
    ("mode", "flags"),
    [("int16x8", []), ("int8", ["--runtime-version", "2.10"]), ("int8", ["--target", "gpu"])],
    ids=["int16x8", "old runtime", "gpu"],
)
def test_without_the_kernel_the_steps_stay_apart(litesmith, lstm, mode, flags):
    model = quantized(litesmith, lstm, *flags, mode=mode)
    assert FUSED not in ops_of(litesmith, model) and lstm.decibels(model) > 24


@pytest.mark.parametrize(("rule", "is_fused"), [('op = "tanh"', False), (f'op = "{FUSED}"', True)])
def test_a_recipe_may_name_the_fused_op_or_the_layers_in_the_loop(litesmith, lstm, rule, is_fused):
    recipe = lstm.folder / "recipe.toml"
    recipe.write_text(f'version = 1\n[[layers]]\nname = ".*"\n{rule}\nmode = "float"\n')
    model = quantized(litesmith, lstm, "--recipe", recipe)
    assert (FUSED in ops_of(litesmith, model)) == is_fused and lstm.decibels(model) > 30


def test_a_budget_beyond_the_fused_kernel_is_met_by_the_loop(litesmith, lstm):
    model = quantized(litesmith, lstm, "--strict", "--min-snr", "42")
    assert FUSED not in ops_of(litesmith, model) and lstm.decibels(model) > 40


def test_one_file_of_statistics_serves_the_fused_op_and_the_loop(litesmith, lstm):
    statistics = lstm.folder / "lstm.stats"
    assert attempt(litesmith, "calibrate", lstm.source, "--calibration", lstm.data, "-o", statistics).returncode == 0
    for mode in ("int8", "int16x8"):
        model = convert(litesmith, lstm.source, "--quantize", mode, "--stats", statistics)
        assert (FUSED in ops_of(litesmith, model)) == (mode == "int8") and lstm.decibels(model) > 33


@pytest.mark.parametrize(
    "layers",
    [[lambda: L.GRU(24)], [L.Masking, lambda: L.LSTM(24)], [lambda: L.LSTM(24, recurrent_activation="hard_sigmoid")]],
    ids=["gru", "masked lstm", "hard gates"],
)
def test_other_loops_have_wide_gates(litesmith, tmp_path, layers):
    case = case_of(tmp_path, *layers)
    model = quantized(litesmith, case)
    assert "while" in ops_of(litesmith, model) and "int16" in tensor_types(model)
    wide = case.decibels(model)
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('version = 1\n[[layers]]\nname = "while"\nmode = "int8"\n')
    assert wide > case.decibels(quantized(litesmith, case, "--recipe", recipe)) + 1.5


def test_a_loop_carries_its_state_in_integers(litesmith, gru):
    model = quantized(litesmith, gru, "--strict", "--io-type", "int8")
    assert "dequantize" not in ops_of(litesmith, model) and "float32" not in tensor_types(model)


@needs("micro")
@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_on_microcontrollers(litesmith, request, name):
    case = request.getfixturevalue(name)
    model = quantized(litesmith, case, "--target", "micro")
    assert (FUSED in ops_of(litesmith, model)) == (name == "lstm")
    (answers,) = run_all("micro", [(model, [[x] for x in case.unseen], 1, ARENA_BYTES)])
    answers = np.array(answers)[:, 0]
    assert decibels(case.expected, answers) > 29
    step = np.diff(np.unique(answers)).min()
    assert np.abs(evaluated(litesmith, model, case.unseen) - answers).max() < 1.5 * step


@needs("micro")
@pytest.mark.parametrize("kind", ["last state", "last of a sequence", "given state"])
def test_a_loop_on_a_microcontroller_carries_integers_and_no_list(litesmith, tmp_path, kind):
    keras.utils.set_random_seed(0)
    steps, samples = keras.Input((12, 8)), noise(40, 1, 12, 8)
    state = L.Dense(24, activation="tanh")(steps[:, 0]) if kind == "given state" else None
    last = L.GRU(24, return_sequences=kind == "last of a sequence")(steps, initial_state=state)
    model = keras.Model(steps, last[:, -1] if kind == "last of a sequence" else last)
    case = Case(tmp_path, model, samples[:32], samples[32:], owner=model)
    converted = quantized(litesmith, case, "--target", "micro", "--io-type", "int8")
    ops, fit = ops_of(litesmith, converted), fit_of(litesmith, converted, "--target", "micro")
    assert "float32" not in tensor_types(converted) and "dynamic_update_slice" not in ops and ops["less"] == 1
    assert fit["multiply_accumulates"] == 12 * 72 * (8 + 24) + (8 * 24 if kind == "given state" else 0)
    assert decibels_on_micro(litesmith, case, converted) > 29
    assert run_all("micro", [(converted, [], 1, fit["arena_bytes"] * 95 // 100)]) == [None]


@needs("old")
@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_on_an_old_runtime(litesmith, request, name):
    case = request.getfixturevalue(name)
    for flags in ([], ["--runtime-version", OLD_RELEASE]):
        (answers,) = run_all("old", [(quantized(litesmith, case, *flags), [[x] for x in case.unseen])])
        assert decibels(case.expected, np.array(answers)[:, 0]) > 29


class IntegerLstm(Program):
    """Adds the operands of an integer LSTM: `H` is its output state, `C` its cell, and `N` 16-bit weights."""

    def __init__(self, *arguments, cell_bits, gain):
        super().__init__(*arguments, "qi8")
        self.cell_scale, self.gain = 2.0 ** (cell_bits - 15), gain

    def operand(self, text):
        if text[0] not in "HCNW":
            return super().operand(text)
        shape = eval(text[1:])
        if text[0] == "W":
            element = f"!quant.uniform<i8:f32, {0.002 * self.gain}>"
            return self.constant(self.rng.integers(-127, 128, shape).astype(np.int8), "i8", element)
        if text[0] == "H":
            return self.constant(np.full(shape, 5, np.int8), "i8", OUTPUT)
        if text[0] == "C":
            return self.constant(np.zeros(shape, np.int16), "i16", f"!quant.uniform<i16:f32, {self.cell_scale:.12e}>")
        values = self.rng.integers(-32767, 32768, shape).astype(np.int16)
        return self.constant(values, "i16", "!quant.uniform<i16:f32, 3.0e-05>")

    def element(self, letter):
        return OUTPUT if letter == "V" else super().element(letter)


OUTPUT = "!quant.uniform<i8:f32, 0.008:5>"
GATES = ("input_to_input", "input_to_forget", "input_to_cell", "input_to_output")
PLAIN = f"{'W[8,3] ' * 4} {'W[8,8] ' * 4} {'none ' * 3} {'B[8] ' * 4} none none H[2,8] C[2,8]"
KERNEL_CASES = {
    "plain": (f"T[2,40,3] {PLAIN} {'none ' * 4} -> V[2,40,8]", "time_major = false"),
    "clipped": (f"T[40,2,3] {PLAIN} {'none ' * 4} -> V[40,2,8]", "time_major = true, cell_clip = 0.7"),
    "normalized": (f"T[40,2,3] {PLAIN} {'N[8] ' * 4} -> V[40,2,8]", "time_major = true"),
    "coupled with peepholes": (
        f"T[40,2,3] none {'W[8,3] ' * 3} none {'W[8,8] ' * 3} none N[8] N[8] none {'B[8] ' * 3} none none "
        f"H[2,8] C[2,8] {'none ' * 4} -> V[40,2,8]",
        "time_major = true",
    ),
    "projected": (
        f"T[40,2,3] {'W[8,3] ' * 4} {'W[8,4] ' * 4} {'none ' * 3} {'B[8] ' * 4} W[4,8] B[4] H[2,4] C[2,8] "
        f"{'none ' * 4} -> V[40,2,4]",
        "time_major = true, proj_clip = 0.6",
    ),
}


@pytest.mark.parametrize(("cell_bits", "gain"), [(0, 1), (3, 4), (5, 1), (6, 30)])
@pytest.mark.parametrize("name", KERNEL_CASES)
def test_the_evaluator_gives_the_integers_of_the_kernel(litesmith, tmp_path, name, cell_bits, gain):
    """Large gains saturate the gates' sums, and few bits the cell."""
    signature, options = KERNEL_CASES[name]
    program = IntegerLstm(
        FUSED, signature, f'fused_activation_function = "TANH", {options}', cell_bits=cell_bits, gain=gain
    )
    inner = [f"{gate}_intermediate = tensor<0x!quant.uniform<i16:f32, 0.002>>" for gate in GATES]
    inner.append(f"effective_hidden_scale_intermediate = tensor<0x{OUTPUT}>")
    (tmp_path / "lstm.mlir").write_text(program.text().replace("{fused_", "{" + ", ".join(inner) + ", fused_"))
    model = tmp_path / "lstm.tflite"
    done = attempt(litesmith, "translate", "--mlir-to-tflite-flatbuffer", tmp_path / "lstm.mlir", "-o", model)
    assert done.returncode == 0, done.stderr
    (expected,) = run_in_litert(model, program.inputs, OpResolverType.BUILTIN_REF)
    actual = evaluated(litesmith, model, program.inputs[0][None])[0]
    assert len(np.unique(expected)) > 8
    np.testing.assert_array_equal(actual, expected)
