"""JAX programs, converted and run in LiteRT, give JAX's answers. fixtures/make_jax.py writes them."""

import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from conversions import invoke_by_position

ARRAYS = np.load(Path(__file__).parent / "fixtures" / "jax.npz")
CASES = [name.removesuffix("/model") for name in ARRAYS if name.endswith("/model")]
CONVOLUTIONS = {"CONV_2D": 1, "DEPTHWISE_CONV_2D": 1, "HARD_SWISH": 1, "AVERAGE_POOL_2D": 1}
CLASSIFIER = {**CONVOLUTIONS, "MEAN": 1, "FULLY_CONNECTED": 1, "SOFTMAX": 1}


def arrays(case, kind):
    return [ARRAYS[name] for name in ARRAYS if name.startswith(f"{case}/{kind}_")]


def saved(case, folder):
    path = folder / "model.jax"
    path.write_bytes(ARRAYS[f"{case}/model"].tobytes())
    return path


def converted(litesmith, source, *flags):
    model = source.with_name("model.tflite")
    subprocess.run([litesmith, "convert", source, "-o", model, *flags], check=True)
    return model


def invoke(model, inputs):
    return invoke_by_position(Interpreter(str(model)), inputs)


def op_counts(model):
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    return Counter(op["op_name"] for op in interpreter._get_ops_details())


def assert_answers(case, outputs):
    for index, (actual, expected) in enumerate(zip(outputs, arrays(case, "out"), strict=True)):
        # Sums of products lose digits to cancellation; a function of one number must not.
        floor = 0 if case == "near_zero" else 1e-5
        tolerance = {"rtol": 1e-4, "atol": floor} if expected.dtype.kind == "f" else {"rtol": 0}
        np.testing.assert_allclose(actual, expected, **tolerance, strict=True, err_msg=f"output {index}")
        assert expected.dtype.kind == "f" or np.array_equal(actual, expected), f"output {index}"


@pytest.mark.parametrize("case", CASES)
def test_litert_gives_the_answers(litesmith, tmp_path, case):
    assert_answers(case, invoke(converted(litesmith, saved(case, tmp_path)), arrays(case, "in")))


@pytest.mark.parametrize("case", CASES)
def test_run_gives_the_answers(litesmith, tmp_path, case):
    data, results = tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(data, *arrays(case, "in"))
    subprocess.run([litesmith, "run", saved(case, tmp_path), "--data", data, "-o", results], check=True)
    assert_answers(case, list(np.load(results).values()))


@pytest.mark.parametrize("case", ["cnn", "dynamic_cnn"])
def test_a_cnn_comes_out_as_its_layers(litesmith, tmp_path, case):
    assert op_counts(converted(litesmith, saved(case, tmp_path))) == CLASSIFIER


def test_channels_move_only_at_the_ends(litesmith, tmp_path):
    counts = op_counts(converted(litesmith, saved("cnn_channels_first", tmp_path)))
    assert counts == {"TRANSPOSE": 2, "CONV_2D": 2, "MAX_POOL_2D": 2}


@pytest.mark.parametrize("case", ["transformer", "dynamic_transformer"])
def test_a_transformer_gets_its_fused_ops(litesmith, tmp_path, case):
    counts = op_counts(converted(litesmith, saved(case, tmp_path)))
    assert (counts["GELU"], counts["SOFTMAX"], counts["LOG_SOFTMAX"], counts["BROADCAST_TO"]) == (2, 1, 1, 0)


def test_symbolic_sizes_stay_dynamic(litesmith, tmp_path):
    model = converted(litesmith, saved("dynamic_transformer", tmp_path))
    ((tokens,), (expected,)) = arrays("dynamic_transformer", "in"), arrays("dynamic_transformer", "out")
    np.testing.assert_allclose(invoke(model, [tokens[1:]])[0], expected[1:], atol=1e-5)


def test_input_shapes_fix_symbolic_sizes(litesmith, tmp_path):
    model = converted(litesmith, saved("dynamic_shapes", tmp_path), "--input-shape", "arr_0=3,6")
    assert op_counts(model)["SHAPE"] == 0
    assert_answers("dynamic_shapes", invoke(model, arrays("dynamic_shapes", "in")))


@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_stablehlo_outputs_convert_again(litesmith, tmp_path, suffix):
    copy = tmp_path / f"copy{suffix}"
    subprocess.run([litesmith, "convert", saved("scan", tmp_path), "-o", copy], check=True)
    assert copy.read_bytes().startswith(b"ML\xefR") == (suffix == ".mlirbc")
    assert_answers("scan", invoke(converted(litesmith, copy), arrays("scan", "in")))


def test_a_call_module_op_is_converted(litesmith, tmp_path):
    artifact = "".join(f"\\{byte:02X}" for byte in ARRAYS["version_1_0_0/model"])
    source, ty = tmp_path / "wrapped.mlir", "tensor<1x4x4x2xf32>"
    source.write_text(f"""func.func @main(%x: {ty}) -> {ty} {{
      %0 = "tf.XlaCallModule"(%x) {{module = "{artifact}", version = 9, Sout = []}} : ({ty}) -> {ty}
      return %0 : {ty}
    }}""")
    assert_answers("version_1_0_0", invoke(converted(litesmith, source, "--verify"), arrays("version_1_0_0", "in")))


def test_integer_models_do_without_the_nan_fill(litesmith, tmp_path):
    samples = tmp_path / "samples.npz"
    np.savez(samples, np.random.default_rng(0).integers(0, 9, (16, 2, 5), np.int32))
    source, ((tokens,), (expected,)) = saved("transformer", tmp_path), (arrays("transformer", k) for k in ("in", "out"))
    assert np.isnan(invoke(converted(litesmith, source), [tokens + 9])[0]).any()
    model = converted(litesmith, source, "--quantize", "int8", "--calibration", samples)
    assert np.isfinite(invoke(model, [tokens + 9])[0]).all()
    assert np.corrcoef(invoke(model, [tokens])[0].ravel(), expected.ravel())[0, 1] > 0.95


def test_rng_draws_from_its_range(litesmith, tmp_path):
    source = tmp_path / "rng.mlir"
    source.write_text("""func.func @main(%low: tensor<f32>, %high: tensor<f32>) -> tensor<999xf32> {
      %shape = stablehlo.constant dense<999> : tensor<1xi64>
      %0 = stablehlo.rng %low, %high, %shape, distribution = UNIFORM
        : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<999xf32>
      return %0 : tensor<999xf32>
    }""")
    (numbers,) = invoke(converted(litesmith, source), [np.array(edge, np.float32) for edge in (3, 5)])
    assert 3 <= numbers.min() < 3.1 and 4.9 < numbers.max() <= 5


def test_a_refusal_names_the_source_line(litesmith, tmp_path):
    source, model = tmp_path / "solve.mlir", tmp_path / "model.tflite"
    source.write_text("""func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = stablehlo.custom_call @lapack(%x) : (tensor<f32>) -> tensor<f32> loc("jit(f)/lu"("net.py":7:3))
      return %0 : tensor<f32>
    }""")
    done = subprocess.run([litesmith, "convert", source, "-o", model], capture_output=True, text=True)
    assert (done.returncode, model.exists()) == (1, False)
    assert all(part in done.stderr for part in ("net.py:7:3", "jit(f)/lu", "`lapack`"))
