"""Quantized StableHLO compiles in jaxlib and comes close to JAX's answers, and lowers to LiteRT's integers."""

import dataclasses
import re
import subprocess
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from jax import lax
from jax._src.lib import xla_client
from jax.extend.backend import get_backend

RANDOM = np.random.RandomState()
IMAGES = ("NHWC", "HWIO", "NHWC")


def normal(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def weights(*shape):
    """With output channels of very different sizes, which one scale would not serve."""
    return normal(*shape) * np.geomspace(0.02, 0.3, shape[-1], dtype="float32")


def convolve(x, kernel, strides=1, padding="SAME", axes=IMAGES, **more):
    return lax.conv_general_dilated(x, kernel, [strides] * (x.ndim - 2), padding, None, None, axes, **more)


def cnn():
    first, deep, last, gain, bias = weights(3, 3, 8, 16), weights(3, 3, 1, 16), weights(16, 64), *normal(2, 16)

    def model(x):
        with jax.named_scope("stem"):
            x = jax.nn.relu((convolve(x, first, 2) - bias) * (1 + gain**2) + gain)
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 1, 1, 1), "SAME")
        x = jnp.clip(convolve(x, deep, feature_group_count=16) + bias, 0, 6)
        with jax.named_scope("head"):
            return x.mean((1, 2)) @ last

    return model, (8, 8, 8)


def channels_first():
    kernel, bias = weights(3, 3, 4, 32).transpose(3, 2, 0, 1), normal(32, 1, 1)
    axes = ("NCHW", "OIHW", "NCHW")
    return lambda x: convolve(x + 2, kernel, 1, [(2, 0), (1, -1)], axes, feature_group_count=2) + bias, (8, 6, 5)


def upsampling():
    kernel = weights(3, 3, 8, 16)
    return lambda x: lax.conv_transpose(x + 2, kernel, (2, 2), "SAME"), (4, 4, 8)


def sound():
    kernel = weights(5, 16, 16)
    return lambda x: convolve(x - 1, kernel, 2, axes=("NWC", "WIO", "NWC")), (12, 16)


def attention():
    (query, key, value), out = weights(3, 32, 4, 8), weights(4, 8, 32)

    def model(x):
        q, k, v = (jnp.einsum("btd,dhe->bthe", x, own) for own in (query, key, value))
        scores = jnp.einsum("bthe,bshe->bhts", q, k) / 8
        scores += jnp.where(jnp.tri(6, dtype=bool), 0, jnp.finfo("float32").min)
        return jnp.einsum("bthe,hed->btd", jnp.einsum("bhts,bshe->bthe", jax.nn.softmax(scores), v), out)

    return model, (6, 32)


def weights_first():
    matrix = weights(48, 24).T
    return lambda x: jnp.einsum("od,bdt->bot", matrix, x), (48, 3)


def tied_table():
    table, mixer = weights(32, 200).T, weights(32, 32)
    return lambda x: (jnp.take(table, x.argsort(-1) * 20, 0) @ mixer) @ jnp.asarray(table).T, (10,)


def recurrence():
    state, step = weights(32, 32), weights(32, 32)

    def model(x):
        def advance(h, own):
            return jnp.tanh(h @ state + own @ step), None

        return lax.scan(advance, x[:, 0], x.swapaxes(0, 1))[0]

    return model, (4, 32)


def stacked():
    stack = weights(3, 32, 32)
    return lambda x: lax.scan(lambda h, own: (jnp.tanh(h @ own), None), x, stack)[0], (32,)


def half_floats():
    table, matrix = (jnp.asarray(own, "bfloat16") for own in (weights(32, 200).T, weights(32, 32)))
    return lambda x: (table[x.argmax(-1) * 20] @ matrix).astype("float32"), (4, 10)


def huge_bias():
    matrix, bias = weights(32, 32) * 1e-6, normal(32) * 100
    return lambda x: (x @ matrix + bias) / 100, (32,)


MODELS = [cnn, channels_first, upsampling, sound, attention, weights_first, tied_table, recurrence, stacked]
MODELS += [half_floats, huge_bias]


class Program:
    """A model with its export, samples and a call to measure on."""

    def __init__(self, litesmith, folder, build, batch=2):
        self.litesmith, self.folder = litesmith, folder
        self.model, shape = build()
        self.source, self.samples, self.x = folder / "model.jax", folder / "samples.npz", normal(2, *shape)
        spec = jax.ShapeDtypeStruct((batch, *shape), "float32")
        self.exported = jax.export.export(jax.jit(self.model))(spec)
        self.source.write_bytes(self.exported.serialize())
        np.savez(self.samples, normal(32, 2, *shape))

    def run(self, *arguments):
        return subprocess.run([self.litesmith, *map(str, arguments)], capture_output=True, text=True)

    def convert(self, mode, *flags, output="out.mlirbc"):
        samples = ["--calibration", self.samples] if mode == "int8" and "--stats" not in flags else []
        self.done = self.run("convert", self.source, "--quantize", mode, *samples, *flags, "-o", self.folder / output)
        assert self.done.returncode == 0, self.done.stderr
        return self.folder / output

    def text(self, path):
        return self.run("opt", path).stdout

    def decibels(self, actual):
        expected = np.asarray(self.model(self.x))
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        return 10 * np.log10(np.sum(expected**2) / (np.sum((actual - expected) ** 2) + 1e-30))

    def in_jaxlib(self, path):
        backend = get_backend("cpu")
        devices = xla_client.DeviceList(tuple(backend.devices()[:1]))
        compiled = backend.compile_and_load(path.read_bytes(), devices, xla_client.CompileOptions())
        return self.decibels(np.asarray(compiled.execute([jax.device_put(self.x)])[0]))

    def in_litert(self, path):
        """The quality of the .tflite that `path` converts to, and the types that its layers read."""
        done = self.run("convert", path, "-o", self.folder / "out.tflite", "--verify")
        assert done.returncode == 0, done.stderr
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(str(self.folder / "out.tflite"), experimental_op_resolver_type=plain)
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], self.x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], self.x)
        interpreter.invoke()
        types = {own["index"]: own["dtype"].__name__ for own in interpreter.get_tensor_details()}
        layers = [op for op in interpreter._get_ops_details() if re.search("CONV|CONNECTED|MATMUL", op["op_name"])]
        actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        return self.decibels(actual), Counter(types[op["outputs"][0]] for op in layers)


@pytest.fixture
def program(litesmith, tmp_path):
    RANDOM.seed(0)
    return lambda build, **options: Program(litesmith, tmp_path, build, **options)


def largest_float_constant(text):
    shapes = re.findall(r"stablehlo.constant dense<[\[\"].*tensor<([\dx]+)xf32>", text)
    return max((np.prod([int(size) for size in shape.split("x")]) for shape in shapes), default=0)


@pytest.mark.parametrize(("mode", "least"), [("weight-int8", 33), ("int8", 25), ("bf16", 33)])
@pytest.mark.parametrize("build", MODELS)
def test_jaxlib_runs_it(program, build, mode, least):
    model = program(build)
    output = model.convert(mode)
    assert model.in_jaxlib(output) > least
    text = model.text(output)
    assert largest_float_constant(text) < 1024
    if mode == "int8" and build is not stacked:
        assert re.search(r"(dot_general|convolution).*xi8>, tensor<\w+xi8>\) -> tensor<\w+xi32>", text)


@pytest.mark.parametrize("mode", ["weight-int8", "int8", "bf16"])
@pytest.mark.parametrize("build", [cnn, attention, tied_table, upsampling])
def test_a_dynamic_batch_stays_dynamic(program, build, mode):
    model = program(build, batch=jax.export.symbolic_shape("b")[0])
    output = model.convert(mode)
    assert largest_float_constant(model.text(output)) < 1024
    quantized = dataclasses.replace(model.exported, mlir_module_serialized=output.read_bytes())
    model.x = normal(3, *model.x.shape[1:])
    assert 25 < model.decibels(np.asarray(quantized.call(model.x))) < 70


@pytest.mark.parametrize("build", [cnn, channels_first, upsampling, sound, attention, weights_first, tied_table])
def test_quantized_types_become_integer_kernels(program, build):
    model = program(build)
    output = model.convert("int8", "--keep-quantized-types")
    # XLA gets so far only with a module that passes StableHLO's own verifier.
    with pytest.raises(jax.errors.JaxRuntimeError, match="type is not supported"):
        model.in_jaxlib(output)
    decibels, types = model.in_litert(output)
    assert decibels > 20 and set(types) == {"int8"}


@pytest.mark.parametrize("build", [cnn, channels_first, attention, tied_table, recurrence, stacked])
def test_quantized_weights_stay_small_in_litert(program, build):
    model = program(build)
    assert model.in_litert(model.convert("weight-int8", "--keep-quantized-types"))[0] > 33
    assert not re.search(r"value = dense<\S{8000}.*xf32>", model.text(model.folder / "out.tflite"))


@pytest.mark.parametrize("grid", ["i8:f32, 0.03:-5", "u8:f32, 0.03:123"])
def test_float_ops_between_conversions_become_integer_kernels(program, grid):
    """As PyTorch's exporters mark a model."""
    matrix = weights(16, 8)
    model = program(lambda: (lambda x: jax.nn.relu(x @ matrix), (16,)))

    def rounded(name, source, shape, grid):
        real, stored = f"tensor<{shape}xf32>", f"tensor<{shape}x!quant.uniform<{grid}>>"
        return f"""%{name}_q = stablehlo.uniform_quantize %{source} : ({real}) -> {stored}
            %{name} = stablehlo.uniform_dequantize %{name}_q : ({stored}) -> {real}"""

    scales = ", ".join(map(str, np.abs(matrix).max(0) / 127))
    source = model.folder / "marked.mlir"
    source.write_text(f"""func.func @main(%x: tensor<2x16xf32>) -> tensor<2x8xf32> {{
        %matrix = stablehlo.constant dense<"0x{matrix.tobytes().hex()}"> : tensor<16x8xf32>
        %zeros = stablehlo.constant dense<0.0> : tensor<2x8xf32>
        {rounded("a", "x", "2x16", grid)}
        {rounded("w", "matrix", "16x8", f"i8:f32:1, {{{scales}}}")}
        %sums = stablehlo.dot %a, %w : (tensor<2x16xf32>, tensor<16x8xf32>) -> tensor<2x8xf32>
        %relu = stablehlo.maximum %sums, %zeros : tensor<2x8xf32>
        {rounded("y", "relu", "2x8", grid)}
        return %y : tensor<2x8xf32> }}""")
    decibels, types = model.in_litert(source)
    assert decibels > 25 and types == {"int8": 1}


def test_integer_arithmetic_converts_too(program):
    model = program(cnn)
    output = model.convert("int8")
    assert model.in_litert(output)[0] == pytest.approx(model.in_jaxlib(output), abs=1)


def test_tied_weights_are_stored_once(program):
    model = program(tied_table)
    assert len(re.findall(r"constant .*tensor<200x32xi8>", model.text(model.convert("int8")))) == 1


def test_repairs_win_back_uneven_channels(program):
    spread, matrix = np.geomspace(0.01, 100, 64, dtype="float32"), normal(64, 64)
    model = program(lambda: (lambda x: (x * spread) @ (matrix / spread[:, None]), (64,)))
    unrepaired = model.in_jaxlib(model.convert("int8", "--fast", "--min-snr", "none"))
    assert model.in_jaxlib(model.convert("int8")) > 30 > unrepaired + 15


def test_a_recipe_names_layers_and_is_saved(program, tmp_path):
    model, recipe, saved = program(cnn), tmp_path / "in.toml", tmp_path / "out.toml"
    rules = '[[layers]]\nname = "stem"\nmode = "float"\n[[layers]]\nop = "dot_general"\nmode = "weight-int8"\n'
    recipe.write_text(f"version = 1\n{rules}")
    first = model.convert("int8", "--recipe", recipe, "--save-recipe", saved).read_bytes()
    assert "stem/conv_general_dilated` (stablehlo.convolution)" in model.done.stderr
    text = model.text(tmp_path / "out.mlirbc")
    assert "tensor<3x3x8x16xf32>" in text and "tensor<3x3x1x16xi8>" in text
    assert re.search(r"constant .*tensor<16x64xi8>", text) and re.search(r"dot_general.*xf32>\n", text)
    assert model.convert("int8", "--recipe", saved).read_bytes() == first

    recipe.write_text('version = 1\n[[layers]]\nname = "head"\nmode = "dynamic-int4"\n')
    done = model.run(
        "convert", model.source, "--quantize", "weight-int8", "--recipe", recipe, "-o", tmp_path / "a.mlir"
    )
    assert done.returncode == 1 and "head" in done.stderr and "use int8, weight-int8 or float" in done.stderr


def test_strict_also_quantizes_the_products_of_activations(program):
    model = program(attention)
    float_products = r"dot_general.*xf32>\n"
    assert len(re.findall(float_products, model.text(model.convert("int8")))) == 2
    assert "2 ops stay in float: its weights are not constants" in model.done.stderr
    output = model.convert("int8", "--strict")
    assert not re.search(float_products, model.text(output)) and model.in_jaxlib(output) > 25


def test_saved_statistics_and_verify(program, tmp_path):
    model, stats = program(cnn), tmp_path / "stats"
    done = model.run("calibrate", model.source, "--calibration", model.samples, "--emit", "bytecode", "-o", stats)
    assert done.returncode == 0, done.stderr
    assert model.in_jaxlib(model.convert("int8", "--stats", stats)) > 30
    outputs = np.concatenate([model.model(x) for x in np.load(model.samples)["arr_0"]])
    offset_db = 10 * np.log10(np.mean(outputs**2) / outputs.var(0).mean())
    for mode in ["int8", "weight-int8", "bf16"]:
        samples = [] if mode == "int8" else ["--calibration", model.samples]
        centred = model.in_jaxlib(model.convert(mode, "--verify", *samples)) - offset_db
        # The figure is that of the worst group of columns, so it may be lower than that of all together.
        assert centred - 10 < float(re.search(r"([\d.]+) dB", model.done.stdout)[1]) < centred + 3


def test_the_printed_pipeline_gives_the_same_program(program, tmp_path):
    model = program(cnn)
    flags = ["--quantize", "int8", "--calibration", model.samples, "--print-pipeline", "-o", tmp_path / "out.mlir"]
    pipeline = model.run("convert", model.source, *flags).stdout.strip()
    printed = model.run("opt", model.source, f"-pass-pipeline={pipeline}").stdout
    assert printed.strip() == model.convert("int8", output="out.mlir").read_text().strip()


def test_bfloat16_keeps_what_needs_float32(program):
    def model(x):
        spectrum = jnp.abs(jnp.fft.rfft(x)).sum(-1)
        return spectrum + jnp.cumsum(x * x, -1)[:, -1] + lax.bitcast_convert_type(x, "int32")[:, 0] // 2**30

    own = program(lambda: (model, (4096,)))
    assert own.in_jaxlib(own.convert("bf16")) > 40


def test_weights_that_are_arguments_get_a_warning(program):
    model = program(lambda: (lambda x: x @ x.T, (2048,)))
    model.convert("weight-int8")
    assert "no layer of the program was quantized" in model.done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--quantize dynamic-int8 -o out.mlirbc", "its modes are weight-int8, int8, bf16"),
        ("--quantize bf16 -o out.tflite", "its modes are fp16, weight-int8"),
        ("--quantize weight-int8 --min-snr 20 -o out.mlir", "`--min-snr` needs samples"),
        ("--quantize int8 --calibration samples.npz --io-type int8 -o out.mlir", "`--io-type` needs"),
        ("--quantize int8 --calibration samples.npz --report r.html -o out.mlir", "`--report` needs"),
        ("--quantize weight-int8 --keep-quantized-types -o out.tflite", ".mlir or .mlirbc"),
        ("--quantize bf16 --keep-quantized-types -o out.mlir", "needs `--quantize int8`"),
    ],
)
def test_wrong_usage(litesmith, tmp_path, flags, message):
    command = [litesmith, "convert", "model.mlir", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and not list(tmp_path.iterdir())
