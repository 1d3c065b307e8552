"""Converting .tflite files that other tools wrote: their weights, their loose shapes and their metadata."""

import zipfile
from pathlib import Path

import model_metadata as meta
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from quantized_models import Case, cnn, decibels, images, transformer
from saved_models import attempt, convert, noise, ops_of, save, whole
from test_tflite_files import LOOP, NONE, add_buffer, metadata, pack, unpack
from tfl_programs import Program, run_in_litert

Op, Type = schema.BuiltinOperator, schema.TensorType
LAYERS = {Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED}


def written(litesmith, folder, text):
    (folder / "source.mlir").write_text(text)
    done = attempt(litesmith, "opt", folder / "source.mlir", "-o", folder / "source.tflite")
    assert done.returncode == 0, done.stderr
    return folder / "source.tflite"


def layer_results(path):
    model = unpack(path)
    return {
        graph.tensors[op.outputs[0]].type
        for graph in model.subgraphs
        for op in graph.operators
        if model.operatorCodes[op.opcodeIndex].builtinCode in LAYERS
    }


# Weights that are already smaller than float32


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("vision"), cnn, images(32, 0), images(8, 1))


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    ids = whole(40, 1, 6, low=1, high=96)
    return Case(tmp_path_factory.mktemp("text"), transformer, ids[:32], ids[32:])


@pytest.mark.parametrize("first", ["fp16", "weight-int8", "dynamic-int8", "dynamic-int4"])
@pytest.mark.parametrize("name", ["vision", "text"])
def test_smaller_weights_are_widened_and_quantized_again(litesmith, request, name, first):
    case = request.getfixturevalue(name)
    source = convert(litesmith, case.source, "--quantize", first).rename(case.folder / "first.tflite")
    model = convert(litesmith, source, "--quantize", "int8", "--calibration", case.data)
    assert layer_results(model) == {Type.INT8} and decibels(case.answers(source), case.answers(model)) > 20
    model = convert(litesmith, source, "--quantize", "fp16")
    assert Type.INT8 not in {tensor.type for tensor in unpack(model).subgraphs[0].tensors}
    assert convert(litesmith, source).stat().st_size < source.stat().st_size * 1.05


def test_sparse_half_weights_are_widened(litesmith, tmp_path):
    weights = noise(64, 64) * (noise(64, 64, seed=1) > 1.2)
    case = Case(tmp_path, lambda x: x @ weights, noise(32, 1, 64), noise(4, 1, 64))
    converter = tf.lite.TFLiteConverter.from_saved_model(str(case.source))
    converter.optimizations = [tf.lite.Optimize.DEFAULT, tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
    converter.target_spec.supported_types = [tf.float16]
    (source := tmp_path / "sparse.tflite").write_bytes(converter.convert())
    assert "densify" in ops_of(litesmith, source)
    statistics = tmp_path / "sparse.stats"
    assert attempt(litesmith, "calibrate", source, "--calibration", case.data, "-o", statistics).returncode == 0
    model = convert(litesmith, source, "--quantize", "int8", "--stats", statistics)
    assert layer_results(model) == {Type.INT8} and case.decibels(model) > 30


HALF_WEIGHTS = np.linspace(-1, 1, 32, dtype=np.float16).reshape(4, 8)
HALF_LAYER = f"""
func.func @main(%x: tensor<1x8xf32>) -> tensor<1x4xf32> {{
  %half = arith.constant dense<"0x{HALF_WEIGHTS.tobytes().hex()}"> : tensor<4x8xf16>
  %w = "tfl.dequantize"(%half) : (tensor<4x8xf16>) -> tensor<4x8xf32>
  %none = "tfl.no_value"() {{value}} : () -> none
  %0 = "tfl.fully_connected"(%x, %w, %none) {{{NONE[1:-1]}, keep_num_dims = false, weights_format = "DEFAULT"}}
      : (tensor<1x8xf32>, tensor<4x8xf32>, none) -> tensor<1x4xf32>
  return %0 : tensor<1x4xf32>
}}"""


def test_statistics_of_the_first_version_still_serve(litesmith, tmp_path):
    """litesmith 0.1.0 wrote the file with `calibrate`, from the samples `noise(32, 1, 8)`."""
    statistics = Path(__file__).parent / "fixtures/half_layer.v1.stats"
    model = convert(litesmith, written(litesmith, tmp_path, HALF_LAYER), "--quantize", "int8", "--stats", statistics)
    x = noise(32, 1, 8)[0]
    assert layer_results(model) == {Type.INT8}
    assert decibels(x @ np.float32(HALF_WEIGHTS).T, run_in_litert(model, [x])[0]) > 30


def test_half_floats_whose_bits_are_read_stay(litesmith, tmp_path):
    def bits(x):
        return tf.bitcast(tf.cast(x, tf.float16), tf.int16), x @ noise(64, 64)

    x = noise(1, 64)
    model = convert(litesmith, save(tmp_path, bits, [x]), "--quantize", "dynamic-int8")
    np.testing.assert_array_equal(Interpreter(str(model)).get_signature_runner()(x0=x)["y0"], bits(x)[0])


# Shapes that the kernels ignore


def assert_converts_alike(litesmith, model, path, calls):
    pack(model, path)
    converted = convert(litesmith, path)
    for inputs in calls:
        answers = []
        for file in (path, converted):
            interpreter = Interpreter(str(file), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
            for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
                interpreter.resize_tensor_input(detail["index"], value.shape)
            interpreter.allocate_tensors()
            for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
                interpreter.set_tensor(detail["index"], value)
            interpreter.invoke()
            answers.append([interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()])
        for expected, actual in zip(*answers, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


DENSE = f'{NONE[1:-1]}, keep_num_dims = false, weights_format = "DEFAULT"'
WINDOW = f'{NONE[1:-1]}, padding = "SAME", stride_h = 1, stride_w = 1, dilation_h_factor = 1, dilation_w_factor = 1'
COUNTED = {
    "padv2": ("T[2,3] [[1,0],[0,2]] 1.5 -> T[3,5]", "", {2: [1]}),
    "topk_v2": ("T[2,5] 3 -> T[2,3] i32[2,3]", "", {1: [1]}),
    "cumsum": ("T[2,5] 1 -> T[2,5]", "", {1: [1]}),
    "one_hot": ("i32[3] 4 2.5 0.5 -> T[3,4]", "axis = -1", {1: [1], 2: [1], 3: [1, 1]}),
    "arg_max": ("T[2,5] 1 -> i32[2]", "", {1: [1, 1]}),
    "sum": ("T[2,3,4] [0,2] -> T[3]", "keep_dims = false", {1: [1, 2]}),
    "select": ("i1[] T[] T[] -> T[]", "", {0: [1]}),
    "fully_connected": ("T[2,8] W[4,8] B[4] -> T[2,4]", DENSE, {2: [1, 4]}),
    "conv_2d": ("T[1,3,3,2] W[4,1,1,2] B[4] -> T[1,3,3,4]", WINDOW, {2: [1, 1, 1, 4]}),
}


@pytest.mark.parametrize("name", COUNTED)
def test_operands_whose_elements_are_only_counted_may_have_any_shape(litesmith, tmp_path, name):
    signature, attrs, shapes = COUNTED[name]
    program = Program(name, signature, attrs, "f32")
    model = unpack(path := written(litesmith, tmp_path, program.text()))
    graph = model.subgraphs[0]
    for operand, shape in shapes.items():
        tensor = graph.tensors[graph.operators[0].inputs[operand]]
        tensor.shape, tensor.hasRank = shape, True
    inputs = [x.reshape(graph.tensors[index].shape) for x, index in zip(program.inputs, graph.inputs, strict=True)]
    assert_converts_alike(litesmith, model, path, [inputs])


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("squared_difference", "T[2,1,2,1,2] T[1,2,1,2,2] -> T[2,2,2,2,2]"),
        ("maximum", "T[2,1,2,1,2,1] T[2] -> T[2,1,2,1,2,2]"),
        ("slice", "T[2,2,2,2,2,3] [0,0,0,0,0,1] [2,2,-1,2,2,-1] -> T[2,2,2,2,2,2]"),
    ],
)
def test_ranks_that_only_the_newest_kernels_take_are_rewritten(litesmith, tmp_path, name, signature):
    program, path = Program(name, signature, "", "f32"), tmp_path / "source.tflite"
    (tmp_path / "source.mlir").write_text(program.text())
    attempt(litesmith, "translate", "--mlir-to-tflite-flatbuffer", tmp_path / "source.mlir", "-o", path)
    assert_converts_alike(litesmith, unpack(path), path, [program.inputs])


def declare_placeholders(model, shape_for):
    for number, graph in enumerate(model.subgraphs):
        computed = [index for op in graph.operators for index in op.outputs]
        for index in computed + (list(graph.inputs) if number else []):
            tensor = graph.tensors[index]
            tensor.shape, tensor.shapeSignature = shape_for(tensor), None


PLACEHOLDERS = {"one": lambda tensor: [1], "no signature": lambda tensor: tensor.shape}


@pytest.mark.parametrize("kind", PLACEHOLDERS)
@pytest.mark.parametrize("dynamic", [(), (0,)], ids=["fixed", "dynamic"])
def test_declared_shapes_of_results_are_worked_out_again(litesmith, tmp_path, dynamic, kind):
    def function(x):
        joined = tf.concat([tf.transpose(x, (0, 2, 1)), tf.ones((tf.shape(x)[0], 4, 1))], 2)
        positive = tf.where(x > 0)
        return tf.reshape(joined, (tf.shape(joined)[0], -1)) @ noise(16, 2), tf.shape(positive), tf.shape(joined)

    x = noise(1, 3, 4)
    path = convert(litesmith, save(tmp_path, function, [x], dynamic)).rename(tmp_path / "source.tflite")
    declare_placeholders(model := unpack(path), PLACEHOLDERS[kind])
    assert_converts_alike(litesmith, model, path, [[x], [noise(5, 3, 4) if dynamic else -x]])


def test_declared_shapes_in_loops_and_branches_are_worked_out_again(litesmith, tmp_path):
    declare_placeholders(model := unpack(path := written(litesmith, tmp_path, LOOP)), PLACEHOLDERS["one"])
    assert_converts_alike(litesmith, model, path, [[np.float32([5, 5]), np.float32([2, 3]), np.array(4, np.int32)]])


# Model metadata


def described_tensor(name, labels=None):
    stats = {meta.MAX: np.float32([1]), meta.MIN: np.float32([0])}
    return {meta.NAME: name, meta.STATS: stats} | ({meta.FILES: [{meta.NAME: labels}]} if labels else {})


METADATA = meta.encode(
    {
        meta.NAME: "pets",
        meta.MODEL_FILES: [{meta.NAME: "readme.txt"}],
        meta.SUBGRAPHS: [
            {
                meta.INPUTS: [described_tensor("picture"), described_tensor("mask")],
                meta.OUTPUTS: [described_tensor("kinds", "kinds.txt"), described_tensor("colours", "colours.txt")],
                meta.OUTPUT_GROUPS: [{meta.NAME: "both", 1: ["kinds", "colours"]}],
            }
        ],
    }
)
ALL_FILES = ["colours.txt", "kinds.txt", "readme.txt"]


@pytest.fixture(scope="module")
def plain(litesmith, tmp_path_factory):
    def function(x, y):
        hidden = tf.tanh(x @ noise(8, 8) + y, name="hidden")
        return tf.nn.softmax(hidden @ noise(8, 3)), tf.sigmoid(hidden @ noise(8, 2))

    folder = tmp_path_factory.mktemp("described")
    np.savez(folder / "samples.npz", x0=noise(32, 1, 8), x1=noise(32, 1, 8, seed=1))
    return convert(litesmith, save(folder, function, [noise(1, 8)] * 2))


def with_metadata(plain, folder, data=METADATA, comment=b""):
    model, entry, path = unpack(plain), schema.MetadataT(), folder / "described.tflite"
    entry.name, entry.buffer = "TFLITE_METADATA", add_buffer(model, data)
    model.metadata.append(entry)
    pack(model, path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = comment
        for name in ALL_FILES:
            archive.writestr(name, name)
    return path


def described(model):
    root = meta.View(metadata(unpack(model))[b"TFLITE_METADATA"])
    assert root.text(meta.NAME) == "pets"
    return root.children(meta.SUBGRAPHS)[0], sorted(zipfile.ZipFile(model).namelist())


def test_metadata_and_labels_are_kept_as_they_are_behind_a_zip_comment(litesmith, plain, tmp_path):
    model = convert(litesmith, with_metadata(plain, tmp_path, comment=b"packed by hand"))
    assert metadata(unpack(model))[b"TFLITE_METADATA"] == METADATA and described(model)[1] == ALL_FILES


@pytest.mark.parametrize(
    ("flags", "inputs", "outputs", "lost"),
    [
        (["--order", "y1,x1"], ["mask", "picture"], ["colours", "kinds"], []),
        (["--outputs", "y1"], ["picture", "mask"], ["colours"], ["kinds.txt"]),
        (["--outputs", "hidden,y0"], ["picture", "mask"], [None, "kinds"], ["colours.txt"]),
        (["--inputs", "hidden"], [None], ["kinds", "colours"], []),
    ],
)
def test_metadata_follows_the_inputs_and_outputs(litesmith, plain, tmp_path, flags, inputs, outputs, lost):
    done = attempt(litesmith, "convert", with_metadata(plain, tmp_path), "-o", model := tmp_path / "m.tflite", *flags)
    assert done.returncode == 0, done.stderr
    graph, files = described(model)
    assert (graph.names(meta.INPUTS), graph.names(meta.OUTPUTS)) == (inputs, outputs)
    assert graph.names(meta.OUTPUT_GROUPS) == ([] if lost else ["both"])
    assert sorted(files + lost) == ALL_FILES and all(name in done.stderr for name in lost)


def test_bounds_in_metadata_follow_the_io_type(litesmith, plain, tmp_path):
    flags = ["--quantize", "int8", "--calibration", plain.with_name("samples.npz"), "--io-type", "uint8"]
    graph, files = described(convert(litesmith, with_metadata(plain, tmp_path), *flags))
    stats = graph.children(meta.OUTPUTS)[0].child(meta.STATS)
    assert (stats.floats(meta.MIN), stats.floats(meta.MAX), files) == ([0], [255], ALL_FILES)


def test_metadata_that_cannot_follow_is_dropped_with_a_note(litesmith, plain, tmp_path):
    source, model = with_metadata(plain, tmp_path, METADATA[:40]), tmp_path / "m.tflite"
    done = attempt(litesmith, "convert", source, "-o", model, "--order", "y1")
    assert done.returncode == 0 and "dropped the model metadata" in done.stderr
    assert b"TFLITE_METADATA" not in metadata(unpack(model)) and not zipfile.is_zipfile(model)


def test_damaged_metadata_never_crashes(litesmith, plain, tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(100):
        damaged = np.frombuffer(METADATA, np.uint8).copy()
        damaged[rng.integers(len(damaged), size=3)] = rng.integers(256, size=3)
        convert(litesmith, with_metadata(plain, tmp_path, damaged.tobytes()), "--outputs", "y1")
