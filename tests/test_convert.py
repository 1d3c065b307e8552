"""The flags of `convert`, and what it says about bad input."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from saved_models import attempt, convert, inspect, noise, ops_of, save

X = noise(3, 4)


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    module = tf.Module()
    module.weights = tf.Variable(noise(4, 600))
    folder = tmp_path_factory.mktemp("dense")
    return save(folder, lambda x: tf.nn.relu(x @ module.weights + noise(600), name="clip"), [X], (0,), module)


@pytest.fixture
def source(dense, tmp_path):
    return shutil.copytree(dense, tmp_path / "saved_model")


def refusal(litesmith, source, *flags, status=1):
    """The message of a conversion that fails, and leaves the old output alone and no other file."""
    output = source.parent / "old.tflite"
    output.write_bytes(b"old")
    before = sorted(source.parent.iterdir())
    done = attempt(litesmith, "convert", source, "-o", output, *flags)
    assert (done.returncode, output.read_bytes(), sorted(source.parent.iterdir())) == (status, b"old", before)
    return done.stderr


def test_the_same_input_gives_the_same_bytes(litesmith, source):
    assert convert(litesmith, source).read_bytes() == convert(litesmith, source).read_bytes()


def test_explain_names_rewrites_and_disable_switches_them_off(litesmith, source):
    explained = attempt(litesmith, "convert", source, "-o", source.with_name("model.tflite"), "--explain").stdout
    assert any("fuse_activation" in line and "`clip`" in line for line in explained.splitlines())
    assert ops_of(litesmith, convert(litesmith, source)) == {"fully_connected": 1}
    assert ops_of(litesmith, convert(litesmith, source, "--disable", "fuse_activation")) == {
        "fully_connected": 1,
        "relu": 1,
    }
    assert "`fuse_activation`" in refusal(litesmith, source, "--disable", "fuse_activations", status=2)


@pytest.mark.parametrize("flags", [[], ["--input-shape", "x0=2,4"], ["--quantize", "dynamic-int8"]], ids=str)
def test_opt_on_the_printed_pipeline_gives_the_same_file(litesmith, source, flags):
    pipeline, by_opt = (
        attempt(litesmith, "convert", source, "--print-pipeline", *flags).stdout.strip(),
        source.with_name("opt.tflite"),
    )
    done = attempt(litesmith, "opt", source, f"-pass-pipeline={pipeline}", "--emit", "tflite", "-o", by_opt)
    assert done.returncode == 0, done.stderr
    assert by_opt.read_bytes() == convert(litesmith, source, *flags).read_bytes()


@pytest.mark.parametrize("shape", ["x0=5,4", "x0 = (5, 4)", "x0=5x4", "5,4", "x0=[5,?]", "x0=5,None"])
def test_input_shapes_as_people_type_them(litesmith, source, shape):
    (signature,) = inspect(litesmith, convert(litesmith, source, "--input-shape", shape))["signatures"]
    assert (signature["inputs"][0]["shape"], signature["outputs"][0]["shape"]) == ([5, 4], [5, 600])


def test_wrong_input_shapes(litesmith, source):
    assert "did you mean `x0`" in refusal(litesmith, source, "--input-shape", "X0=1,4")
    assert "float32[?, 4], and cannot become float32[1, 5]" in refusal(litesmith, source, "--input-shape", "x0=1,5")
    assert "`one` is not a size" in refusal(litesmith, source, "--input-shape", "x0=one,4", status=2)


def test_verify_fails_a_conversion_that_changes_a_result(litesmith, tmp_path):
    # The small addend is lost beside the large one, but not once the constants are summed first.
    source = save(tmp_path, lambda x: (x @ noise(4, 2) + np.float32([1e9, 2e9])) - np.float32([1e9, 2e9]), [X])
    assert "the conversion changed a result" in refusal(litesmith, source, "--verify")


def test_each_public_function_becomes_a_signature(litesmith, tmp_path):
    function = """func.func @{0}(%x: tensor<f32>) -> tensor<f32> {{
        %y = stablehlo.{0} %x : tensor<f32>
        return %y : tensor<f32>
    }}"""
    (tmp_path / "two.mlir").write_text(function.format("abs") + function.format("floor"))
    interpreter = Interpreter(str(convert(litesmith, tmp_path / "two.mlir", "--verify")))
    for key, expected in [("abs", 1.5), ("floor", -2)]:
        assert interpreter.get_signature_runner(key)(arr_0=np.array(-1.5, np.float32)) == {"arr_0": expected}


def test_run_writes_a_tensor_that_is_two_outputs_twice(litesmith, tmp_path):
    (tmp_path / "twice.mlir").write_text("""
        func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
            attributes {tf.entry_function = {inputs = "x", outputs = "y,y"}} {
          %y = stablehlo.abs %x : tensor<2xf32>
          return %y, %y : tensor<2xf32>, tensor<2xf32>
        }""")
    np.savez(tmp_path / "in.npz", x=np.float32([-1, 2]))
    attempt(litesmith, "run", tmp_path / "twice.mlir", "--data", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert {name: list(y) for name, y in np.load(tmp_path / "out.npz").items()} == {"y": [1, 2], "y_": [1, 2]}


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("compare", [tf.greater, tf.greater_equal, tf.less, tf.less_equal])
def test_comparisons_respect_the_scales_of_their_operands(litesmith, tmp_path, mode, compare):
    calls = [np.linspace(-1, 1, 8, dtype=np.float32), np.float32([-9, 9, -1, -1, 0.5, 1, 3, -3])]
    np.savez(tmp_path / "samples.npz", x0=calls[0][None], x1=calls[1][None])
    flags = ["--quantize", mode, "--calibration", tmp_path / "samples.npz", "--fast"]
    model = convert(litesmith, save(tmp_path, compare, calls), *flags)
    actual = Interpreter(str(model)).get_signature_runner("serving_default")(x0=calls[0], x1=calls[1])
    np.testing.assert_array_equal(actual["y0"], compare(*calls))


def test_all_ops_without_a_builtin_are_listed(litesmith, tmp_path):
    def lacking(x):
        return tf.linalg.sqrtm(x[:, :3], name="factor"), tf.strings.as_string(x, name="spell")

    message = refusal(litesmith, save(tmp_path, lacking, [X]))
    assert "`factor` (tf.MatrixSquareRoot) has no LiteRT builtin" in message
    assert "`spell` (tf.AsString) has no LiteRT builtin" in message
    assert "--allow-custom-ops" in message


@pytest.mark.parametrize(
    "name", ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
)
def test_missing_and_cut_files(litesmith, source, name):
    path = source / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert path.name in (message := refusal(litesmith, source)) and "cut short" in message
    path.unlink()
    assert path.name in refusal(litesmith, source)


def test_a_changed_weight_fails_its_checksum(litesmith, source):
    shard = source / "variables" / "variables.data-00000-of-00001"
    data = bytearray(shard.read_bytes())
    data[100] ^= 1
    shard.write_bytes(data)
    assert "checksum" in refusal(litesmith, source)


def test_foreign_files_and_folders(litesmith, source):
    assert "No such file" in refusal(litesmith, source.with_name("nothing"))
    source.with_name("photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    assert "not a model" in refusal(litesmith, source.with_name("photo.png"))
    versions = source.with_name("versions")
    shutil.copytree(source, versions / "1")
    assert f"did you mean `{versions / '1'}`" in refusal(litesmith, versions)


@pytest.mark.parametrize(
    "arrays, cause",
    [({"image": X[None]}, "`x0`"), ({"x0": noise(8, 3, 5)}, "[8, 3, 5]"), ({"x0": np.full((2, 3, 4), "a")}, "`x0`")],
    ids=["name", "shape", "type"],
)
def test_wrong_samples(litesmith, source, arrays, cause):
    np.savez(source.with_name("samples.npz"), **arrays)
    assert cause in refusal(litesmith, source, "--quantize", "int8", "--calibration", source.with_name("samples.npz"))


def test_an_input_is_never_overwritten(litesmith, source):
    model = convert(litesmith, source)
    before, done = model.read_bytes(), attempt(litesmith, "convert", model, "-o", model)
    assert (done.returncode, model.read_bytes()) == (1, before)
