"""ONNX models, converted and run in LiteRT, give ONNX Runtime's answers."""

import random
import subprocess

import numpy as np
import onnx
import pytest
from conversions import Converted, assert_answers, decibels, run_command
from onnx.reference import ReferenceEvaluator
from onnx_models import CASES, DENSE, IMAGE, NETWORK, TOKENS, Case, answers, floats, ints, levels
from onnxruntime import quantization


@pytest.fixture
def command(litesmith, tmp_path):
    """Runs litesmith where `model.onnx` holds this model, or is there already."""

    def run(model, verb, *flags, status=0):
        if model is not None:
            (tmp_path / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        (tmp_path / "model.tflite").unlink(missing_ok=True)
        return run_command(litesmith, tmp_path / "model.onnx", verb, *flags, status=status)

    return run


@pytest.fixture
def convert(command, tmp_path):
    def run(model, *flags):
        command(model, "convert", *flags)
        return Converted(tmp_path / "model.tflite")

    return run


@pytest.mark.parametrize("name", CASES)
def test_a_model_gives_the_runtimes_answers(command, convert, tmp_path, name):
    model, fed = CASES[name].model(), CASES[name].fed
    expected = answers(model, fed)
    assert_answers(convert(model)(*fed.values()), expected)
    np.savez(tmp_path / "inputs.npz", **fed)
    command(model, "run", "--data", "inputs.npz", "-o", "outputs.npz")
    assert_answers(list(np.load(tmp_path / "outputs.npz").values()), expected)


NEWEST = {
    "cache": Case(
        """y = TensorScatter<axis=1, mode="circular">(x, rows, starts)  y1 = SwiGLU<alpha=2.0>(x, x)
        y2 = LogCumSumExp(x)""",
        {"x": TOKENS, "rows": floats(2, 2, 8), "starts": ints(4, 1)},
        opset=29,
    ),
    "recurrent attention": Case(
        """y, y1 = LinearAttention<q_num_heads=4, kv_num_heads=2>(x, k, k, , decay, rate)
        y2, y3 = CausalConvWithState<activation="silu", dilation=2>(x, w)""",
        {"x": TOKENS, "k": floats(2, 5, 4), "decay": -floats(2, 5, 2, low=0), "rate": floats(2, 5, 1, low=0)},
        opset=29,
        w=floats(5, 1, 3),
    ),
    "experts": Case(
        "y = GroupedMatMul(x, w, groups, b)",
        {"x": floats(2, 4), "groups": ints([0, 2], [1, 1])},
        opset=29,
        w=floats(3, 4, 5),
        b=floats(3, 5),
    ),
}


@pytest.mark.parametrize("name", NEWEST)
def test_the_newest_ops_give_the_standards_answers(convert, name):
    model, fed = NEWEST[name].model(), NEWEST[name].fed
    assert_answers(convert(model)(*fed.values()), ReferenceEvaluator(model).run(None, fed))


@pytest.mark.parametrize("name", ["shapes", "convolutions", "slices and pads"])
def test_dynamic_sizes_stay_dynamic(convert, name):
    model = CASES[name].model()
    other = floats(3, 2, 8) if name == "shapes" else floats(1, 4, 10, 9)
    assert_answers(convert(model)(other), answers(model, {"x": other}))


def test_chains_of_shapes_fold_away(convert):
    model = CASES["shapes"].model()
    assert not {"GATHER", "CONCATENATION", "EQUAL", "SELECT_V2"} & set(convert(model).ops)
    assert set(convert(model, "--input-shape", "2,5,8").ops) == {"RESHAPE", "FULLY_CONNECTED"}


def test_sizes_with_one_name_are_fixed_together(command, convert):
    model = CASES["fused attention"].model()
    assert "SHAPE" not in convert(model, "--input-shape", "x=2,5").ops
    said = command(model, "convert", "--input-shape", "x=2,5", "--input-shape", "mask=2,4", status=1)
    assert "axis 1 of `x` is 5 and axis 1 of `mask` is 4" in said


def test_a_target_gets_the_sizes_that_follow_from_a_name(convert):
    names = {"x": ["batch", "length"], "other": ["batch", "length"]}
    case = Case("y = Add(x, other)", {"x": TOKENS, "other": TOKENS}, names=names)
    converted = convert(case.model(), "--input-shape", "x=2,5,8", "--target", "micro")
    assert_answers(converted(TOKENS, TOKENS), [2 * TOKENS])


@pytest.mark.parametrize("name", ["loops", "convolutions"])
def test_a_model_converts_from_its_mlir_text(command, convert, tmp_path, name):
    model, fed = CASES[name].model(), CASES[name].fed
    command(model, "opt", "-o", "model.mlir")
    assert_answers(convert((tmp_path / "model.mlir").read_bytes())(*fed.values()), answers(model, fed))


def test_both_sides_of_an_image_may_have_one_name(convert):
    model = Case("y = Shape(x)", IMAGE, names={"x": [None, None, "side", "side"]}).model()
    assert convert(model)(IMAGE)[0].tolist() == list(IMAGE.shape)


def test_a_network_is_channels_last_inside(convert):
    model, x = NETWORK.model(), floats(3, 3, 8, 8)
    assert convert(model).ops["TRANSPOSE"] == 1
    converted = convert(model, "--channels-last", "--verify")
    assert "TRANSPOSE" not in converted.ops
    assert_answers(converted(x.transpose(0, 2, 3, 1)), answers(model, {"x": x}))


def test_a_plain_lstm_is_one_op(convert):
    assert convert(CASES["lstm"].model()).ops["UNIDIRECTIONAL_SEQUENCE_LSTM"] == 1


def test_a_spelled_out_gelu_is_one_op(convert):
    weights = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    case = Case("a = Div(x, root)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)", TOKENS, **weights)
    assert set(convert(case.model()).ops) == {"GELU"}


def test_half_floats_keep_their_type_at_the_ends(convert):
    x = np.float16(TOKENS)
    model = onnx.shape_inference.infer_shapes(Case("y = MatMul(x, w)", x, w=np.float16(floats(8, 3))).model())
    (actual,), (expected,) = convert(model)(x), answers(model, {"x": x})
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-3, strict=True)


def test_nodes_may_come_in_any_order(convert):
    model = Case("y = Neg(b)  b = Add(a, a)  a = Abs(x)", TOKENS).model()
    assert_answers(convert(model)(TOKENS), [-2 * abs(TOKENS)])


def test_a_model_is_cut_at_tensors_or_nodes(command, convert):
    model = NETWORK.model()
    model.graph.node[3].name = "residual"
    converted, c = convert(model, "--inputs", "c", "--outputs", "residual"), floats(2, 8, 8, 8)
    rest = Case("d = Conv<pads=[1, 1, 1, 1]>(x, v, b)  y = Add(d, x)", c, **NETWORK.weights)
    assert_answers(converted(c), answers(rest.model(), rest.fed))
    assert "`residual`" in command(model, "convert", "--outputs", "residul", status=1)


def test_it_is_quantized_with_samples(command, convert, tmp_path):
    np.savez(tmp_path / "samples.npz", samples := floats(16, 1, 3, 8, 8))
    converted = convert(NETWORK.model(), "--quantize", "int8", "--calibration", "samples.npz", "--target", "micro")
    assert decibels(converted(samples[0])[0], answers(NETWORK.model(), {"x": samples[0]})[0]) > 30
    assert "float32[?, 3, 8, 8]" in command(None, "inspect")


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(floats(8, 1, 3, 8, 8))

    def get_next(self):
        return next(({"x": sample} for sample in self.samples), None)


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
@pytest.mark.parametrize("activations", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
def test_a_quantized_model_gets_integer_kernels_with_its_scales(convert, tmp_path, form, activations):
    path, x = tmp_path / "model.onnx", NETWORK.fed["x"]
    source = onnx.shape_inference.infer_shapes(NETWORK.model())
    quantization.quantize_static(source, path, Samples(), form, per_channel=True, activation_type=activations)
    model, converted = onnx.load(path), convert(None)
    tensors = converted.interpreter.get_tensor_details()
    assert sum(tensor["dtype"] == np.float32 for tensor in tensors) <= 3
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    assert {float(stored[name]) for name in ("x_scale", "d_scale", "y_scale")} <= {
        t["quantization"][0] for t in tensors
    }
    np.testing.assert_allclose(converted(x)[0], answers(model, {"x": x})[0], atol=1.01 * stored["y_scale"])


@pytest.mark.parametrize("weights", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
def test_dynamic_quantization_becomes_ours(convert, tmp_path, weights):
    source, path = onnx.shape_inference.infer_shapes(DENSE.model()), tmp_path / "model.onnx"
    quantization.quantize_dynamic(source, path, weight_type=weights)
    converted = convert(None)
    assert converted.ops["FULLY_CONNECTED"] == 2 and not {"ROUND", "REDUCE_MAX"} & set(converted.ops)
    assert (tmp_path / "model.tflite").stat().st_size < source.ByteSize() / 2
    assert decibels(converted(*DENSE.fed.values())[0], answers(source, DENSE.fed)[0]) > 30


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_blocks_of_four_bits_become_ours(convert, tmp_path, has_zero_points):
    weights = {"w": levels(64, 4, 16, dtype=np.uint8), "s": floats(64 * 4, low=0.01, high=0.02)}
    weights["s"][::2] *= -1
    if has_zero_points:
        weights["z"] = levels(64 * 2, dtype=np.uint8)
    node = f"y = com.microsoft.MatMulNBits<K=128, N=64, bits=4, block_size=32>(x, {', '.join(weights)})"
    case = Case(node, floats(3, 128), **weights)
    assert decibels(convert(case.model())(case.fed["x"])[0], answers(case.model(), case.fed)[0]) > 20
    assert (tmp_path / "model.tflite").stat().st_size < 128 * 64 * (1.4 if has_zero_points else 0.8)
    exact = convert(case.model(), "--quantize", "fp16")
    assert decibels(exact(case.fed["x"])[0], answers(case.model(), case.fed)[0]) > 60


def save_with_external_data(folder, location="weights.bin"):
    onnx.save(
        NETWORK.model(), folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0
    )
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    return model


def test_external_data_is_read_and_never_overwritten(command, convert, tmp_path):
    model = save_with_external_data(tmp_path)
    assert_answers(convert(model)(NETWORK.fed["x"]), answers(NETWORK.model(), NETWORK.fed))
    before = (tmp_path / "weights.bin").read_bytes()
    command(model, "convert", "-o", "weights.bin", "--emit", "tflite", status=1)
    assert (tmp_path / "weights.bin").read_bytes() == before
    (tmp_path / "weights.bin").write_bytes(before[:-1])
    assert "past the end of `weights.bin`" in command(model, "convert", status=1)
    (tmp_path / "weights.bin").unlink()
    assert "`weights.bin`, which cannot be read" in command(model, "convert", status=1)


def test_external_data_stays_inside_the_folder(command, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    model = save_with_external_data(outside, "link.bin")
    (tmp_path / "link.bin").symlink_to(outside / "weights.bin")
    assert "outside the model's folder" in command(model, "convert", status=1)
    for location in (str(outside / "weights.bin"), f"../{outside.name}/weights.bin"):
        model.graph.initializer[0].external_data[0].value = location
        assert "outside the model's folder" in command(model, "convert", status=1)


def test_all_that_cannot_be_converted_is_named_at_once(command):
    case = Case(
        'a = local.Odd(x)  b = ImageDecoder(a)  c = Relu<novel=1>(x)  d = Pad<mode="novel">(x, p)  y = Sum(b, c, d)',
        TOKENS,
        p=ints(*[0] * 6),
    )
    model = case.model()
    model.graph.node[0].name = "block/odd"
    said = command(model, "convert", status=1)
    assert said.count("error:") == 4
    assert all(part in said for part in ("`block/odd` (onnx.local.Odd)", "onnx.ImageDecoder", "`novel`", "`mode`"))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("y = Abs(x)", TOKENS, opset=99), "opset 99"),
        (Case("y = Abs(b)  b = Abs(y)", TOKENS), "its own result"),
        (Case("y = Abs(missing)", TOKENS), "nothing gives the tensor `missing`"),
        (Case("y = SplitToSequence(x)", TOKENS), "a sequence"),
        (Case("y = Squeeze(x)", TOKENS, names={"x": ["batch"]}), "--input-shape"),
        (Case("y = Gather(x, i)", TOKENS, i=ints(2)), "out of range"),
        (Case("y = MaxPool<kernel_shape=[9], strides=[2]>(x)", TOKENS), "larger than the padded input"),
        (Case("y = ConvTranspose<strides=[2]>(x, w)", TOKENS[..., :0], w=TOKENS.reshape(5, 2, 8)), "are empty"),
        (Case("y = local.F(x)", TOKENS, functions='<domain: "local"> F (v) => (w) { w = local.F(v) }'), "64 deep"),
    ],
)
def test_a_bad_model_is_refused_with_the_cause(command, case, cause):
    assert cause in command(case.model(), "convert", status=1)


def test_damage_gives_an_error_or_a_model(litesmith, command, tmp_path):
    assert "damaged or cut short" in command(NETWORK.model().SerializeToString()[:-40], "convert", status=1)
    chance = random.Random(0)
    for case in CASES.values():
        data = bytearray(case.model().SerializeToString())
        for _ in range(3):
            data[chance.randrange(2, min(len(data), 400))] = chance.choice([0, 1, 2, 3, 127, 255])
            (tmp_path / "model.onnx").write_bytes(data)
            words = [litesmith, "convert", "model.onnx", "-o", "model.tflite"]
            done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=60)
            assert done.returncode in (0, 1) and "internal" not in done.stderr, done.stderr


def test_python_takes_a_model_in_memory(package, tmp_path):
    package.convert(NETWORK.model(), tmp_path / "model.tflite")
    assert_answers(Converted(tmp_path / "model.tflite")(NETWORK.fed["x"]), answers(NETWORK.model(), NETWORK.fed))
