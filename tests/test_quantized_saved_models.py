"""SavedModels that are quantized and stay SavedModels, run in TensorFlow."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import jax2tf
from saved_models import attempt, noise, save, serving
from test_export import answers, meta_graph, nodes
from test_saved_model import holder

FLOORS = {"int8": 30, "weight-int8": 35, "bf16": 35, "fp16": 60}


def samples(*shape):
    """Mostly positive, so that the zero point is far from 0."""
    return np.random.default_rng(shape).uniform(-0.3, 2, (16, *shape)).astype(np.float32)


def convert(litesmith, source, mode, data, *flags):
    np.savez(source.with_name("samples.npz"), x0=data)
    calibration = ["--calibration", source.with_name("samples.npz")] * (mode == "int8" or "--verify" in flags)
    written = source.with_name(mode)
    arguments = ["--quantize", mode, *calibration, *flags, "--emit", "saved-model", "-o", written]
    return written, attempt(litesmith, "convert", source, *arguments)


def quantize(litesmith, source, mode, data, *flags, calls=None):
    """Checks each output of `calls` against the source's. Returns the folder, and what was printed."""
    written, done = convert(litesmith, source, mode, data, *flags)
    assert done.returncode == 0, done.stderr
    calls = calls or [serving(data[0])]
    for actual, expected in zip(answers(written, calls), answers(source, calls), strict=True):
        assert actual.keys() == expected.keys()
        for name, value in expected.items():
            assert (actual[name].shape, actual[name].dtype) == (value.shape, value.dtype)
            assert np.linalg.norm(actual[name] - value) <= np.linalg.norm(value) * 10 ** (-FLOORS[mode] / 20), name
    return written, done


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def recipe(folder, *rules):
    path = folder / "recipe.toml"
    path.write_text("version = 1\n" + "".join(f"[[layers]]\n{rule}\n" for rule in rules))
    return "--recipe", path


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential(
        [
            layers.Input((9, 8, 3), name="x0"),
            layers.Conv2D(32, 3, strides=2, padding="same"),
            layers.BatchNormalization(gamma_initializer="random_uniform", moving_mean_initializer="random_normal"),
            layers.ReLU(),
            layers.DepthwiseConv2D(3, depth_multiplier=4, activation="relu6"),
            layers.Conv2DTranspose(16, 2),
            layers.Flatten(),
            layers.Dense(400, name="wide"),
            layers.Dense(10, name="head"),
        ]
    )
    source = tmp_path_factory.mktemp("network") / "saved_model"
    model.export(str(source), verbose=False)
    return source


@pytest.mark.parametrize("mode, share", [("int8", 0.35), ("weight-int8", 0.33), ("bf16", 0.55), ("fp16", 0.55)])
def test_a_keras_network(litesmith, network, mode, share):
    data = samples(2, 9, 8, 3)
    written, done = quantize(litesmith, network, mode, data, "--verify")
    weights = 4 * (192 * 400 + 400 * 10 + 4 * 128 * 16 + 9 * 128 + 27 * 32)
    assert size(written) < share * weights
    assert set(meta_graph(written).signature_def) == {"serve", "serving_default"}
    assert len(nodes(written, "XlaDotV2") + nodes(written, "XlaConvV2")) == (3 if mode == "int8" else 0)
    assert ("`sequential" in done.stderr and "depthwise" in done.stderr) == (mode == "int8")
    assert all(float(line.split()[-2]) > FLOORS[mode] for line in done.stdout.splitlines() if line.endswith("dB"))


def test_products_of_every_form(litesmith, tmp_path):
    def model(x):
        flat = tf.reshape(x, [6, 8])
        return [
            tf.matmul(flat, noise(5, 8), transpose_b=True),
            tf.matmul(noise(6, 4), flat, transpose_a=True),
            tf.nn.relu(tf.reshape(flat @ noise(8, 4), [2, 3, 4]) + noise(4)),
            x @ noise(8, 5),
            x @ noise(1, 8, 5),
            tf.matmul(x, noise(2, 3, 5), adjoint_a=True),
            tf.einsum("btd,ndh->bnth", x, noise(2, 8, 4)),
            tf.einsum("btd,td->b", x, np.abs(noise(3, 8))),
            tf.einsum("...d,dk->k...", x, noise(8, 3)),
            tf.einsum("btd,dk->bk", x, noise(8, 7)),
            tf.matmul(x, x, transpose_b=True),
        ]

    data = samples(2, 3, 8)
    written, done = quantize(litesmith, save(tmp_path, model, [data[0]]), "int8", data, "--verify")
    assert len(nodes(written, "XlaDotV2")) == 9
    assert "not that of a product" in done.stderr and "its weights are not constant" in done.stderr


@pytest.mark.parametrize("dynamic", [(), (0, 1, 2)])
def test_convolutions_pad_with_real_zeros(litesmith, tmp_path, dynamic):
    def model(x):
        grouped = tf.function(lambda x: tf.nn.conv2d(x, noise(3, 3, 2, 6), 1, "SAME"), jit_compile=True)
        first = tf.function(lambda x: tf.nn.conv2d(x, noise(3, 2, 4, 5), 2, "SAME", "NCHW"), jit_compile=True)
        return [
            tf.nn.conv2d(x, noise(3, 4, 4, 5), [2, 3], "SAME"),
            tf.nn.conv2d(x, noise(2, 3, 4, 5), 1, "SAME", dilations=[3, 2]),
            tf.nn.conv2d(x, noise(3, 3, 4, 5), 1, [[0, 0], [2, 0], [1, 3], [0, 0]]),
            tf.nn.conv3d(x[None], noise(2, 2, 3, 4, 5), [1, 1, 2, 1, 1], "SAME"),
            grouped(x),
            first(tf.transpose(x, [0, 3, 1, 2])),
        ]

    data = samples(2, 7, 8, 4)
    calls = [serving(data[0])] + [serving(data[1, :1, :6, :7])] * bool(dynamic)
    written, _ = quantize(litesmith, save(tmp_path, model, [data[0]], dynamic), "int8", data, "--verify", calls=calls)
    assert len(nodes(written, "XlaConvV2")) == 6


@pytest.mark.parametrize("mode", ["weight-int8", "bf16"])
def test_what_a_server_relies_on_stays(litesmith, tmp_path, mode):
    (tmp_path / "note.txt").write_text("2")
    module = holder(mix=noise(40, 40) / 6, table=noise(60, 40), total=np.zeros(40, np.float32))
    module.note = tf.saved_model.Asset(str(tmp_path / "note.txt"))
    batched = tf.nondifferentiable_batch_function(1, 8, 100, [8])(lambda x: x @ module.mix + module.total)

    def model(x):
        tf.debugging.assert_less(x, 50.0, "too large")
        y = batched(x) * tf.strings.to_number(tf.io.read_file(module.note))
        looped = tf.while_loop(lambda *_: True, lambda x: [x @ module.mix], [x], maximum_iterations=2)[0]
        with tf.control_dependencies([y]):
            module.total.assign_add(x[0])
        return y, looped, tf.gather(module.table, tf.argmax(x, 1))

    data = samples(3, 40)
    source = save(tmp_path, model, [data[0]], dynamic=[0], owner=module)
    # Calibration has to run the model, and litesmith cannot compute this op.
    assert "tf.ReadFile" in convert(litesmith, source, "int8", data)[1].stderr
    written, _ = quantize(litesmith, source, mode, data, calls=[serving(data[0])] * 3)
    assert list(nodes(written, "BatchFunction")[0].attr["allowed_batch_sizes"].list.i) == [8]
    assert size(written / "variables") < 0.55 * size(source / "variables")
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        answers(written, [serving(data[0] + 99)])


def test_integers_inside_loops_and_batch_functions(litesmith, tmp_path):
    module = holder(mix=noise(40, 40) / 6)
    batched = tf.nondifferentiable_batch_function(1, 8, 100, [8])(lambda x: x @ module.mix)
    data = samples(3, 40)

    def model(x):
        return batched(x), tf.while_loop(lambda *_: True, lambda x: [x @ module.mix], [x], maximum_iterations=2)

    written, _ = quantize(litesmith, save(tmp_path, model, [data[0]], owner=module), "int8", data, "--verify")
    assert len(nodes(written, "XlaDotV2")) == 2 and len(nodes(written, "BatchFunction")) == 1


def test_a_model_for_tpus_is_moved_to_the_cpu(litesmith, tmp_path):
    module, data = holder(mix=noise(40, 40)), samples(2, 40)

    @tf.function
    def on_tpu(x):
        return tf.compat.v1.tpu.rewrite(lambda x: x @ module.mix, [x])

    def model(x):
        function = on_tpu.get_concrete_function(x)
        core = tf.raw_ops.TPUOrdinalSelector()
        arguments = [x, *function.captured_inputs]
        return tf.raw_ops.TPUPartitionedCall(args=arguments, device_ordinal=core, Tout=[tf.float32], f=function)

    source = save(tmp_path, model, [data[0]], owner=module)
    written, done = convert(litesmith, source, "int8", data)
    assert done.returncode == 0 and len(nodes(written, "XlaDotV2")) == 1, done.stderr
    np.testing.assert_allclose(answers(written, [serving(data[0])])[0]["y0"], data[0] @ noise(40, 40), atol=0.3)


def test_signatures_share_their_weights(litesmith, tmp_path):
    module, data = holder(mix=noise(200, 200)), samples(2, 200)
    spec, source = tf.TensorSpec([2, 200], name="x0"), tmp_path / "saved_model"
    functions = {"plain": lambda x: {"y": x @ module.mix}, "squashed": lambda x: {"y": tf.tanh(x) @ module.mix}}
    signatures = {key: tf.function(function).get_concrete_function(spec) for key, function in functions.items()}
    tf.saved_model.save(module, str(source), signatures)
    written, _ = quantize(litesmith, source, "int8", data, calls=[(key, {"x0": data[0]}) for key in functions])
    assert size(written) < 1.3 * 200 * 200


@pytest.mark.parametrize("mode, platforms", [*((mode, ["tpu", "cpu"]) for mode in FLOORS), ("int8", ["cpu"])])
def test_a_program_from_jax_beside_tensorflow_s_ops(litesmith, tmp_path, mode, platforms):
    module, data = holder(first=noise(100, 100) / 10, last=noise(100, 100)), samples(2, 100)
    inner = jax2tf.convert(
        lambda weights, x: jax.nn.relu(x @ weights) @ noise(100, 100, seed=1),
        polymorphic_shapes=[None, "b, _"],
        native_serialization_platforms=platforms,
        with_gradient=False,
    )
    model = tf.autograph.experimental.do_not_convert(lambda x: inner(module.first, x) @ module.last)
    source = save(tmp_path, model, [data[0]], dynamic=[0], owner=module)
    written, _ = quantize(litesmith, source, mode, data, calls=[serving(data[0]), serving(data[1, :1])])
    assert size(written) < (0.4 if "int8" in mode else 0.6) * 3 * 4 * 100 * 100
    assert len(nodes(written, "XlaCallModule")[0].attr["platforms"].list.s) == len(platforms)


def repairs_gain(litesmith, folder, function, data, mode):
    """By how many decibels the repairs lower the error in TensorFlow, on a sample that calibration has not seen."""
    source, calls = save(folder, function, [data[0]]), [serving(data[0])]
    errors = []
    for flags in ["--fast", "--min-snr", "none"], []:
        written, done = convert(litesmith, source, mode, data[1:], "--verify", *flags)
        assert done.returncode == 0, done.stderr
        assert b"litesmith.chosen" not in (written / "saved_model.pb").read_bytes()
        errors.append(np.linalg.norm(answers(written, calls)[0]["y0"] - answers(source, calls)[0]["y0"]))
    return 20 * np.log10(errors[0] / errors[1])


SPREAD = np.geomspace(0.01, 100, 64, dtype=np.float32)
LAYERS = {
    "product": lambda x, matrix: tf.reshape(x, [-1, 64]) @ matrix,
    "transposed": lambda x, matrix: tf.matmul(x, matrix.T, transpose_b=True),
    "convolution": lambda x, matrix: tf.nn.conv2d(x, np.stack([matrix, matrix[:, ::-1]])[None], 1, "SAME"),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_uneven_channels_are_equalized(litesmith, tmp_path, layer):
    matrix, data = noise(64, 64) / SPREAD[:, None], noise(33, 1, 4, 4, 64) * SPREAD
    assert repairs_gain(litesmith, tmp_path, lambda x: LAYERS[layer](x, matrix), data, "int8") > 20


@pytest.mark.parametrize("layer", LAYERS)
def test_rounding_makes_up_for_correlated_inputs(litesmith, tmp_path, layer):
    data = noise(33, 1, 4, 4, 4) @ noise(4, 64)
    assert repairs_gain(litesmith, tmp_path, lambda x: LAYERS[layer](x, noise(64, 64)), data, "weight-int8") > 3


def test_recipes_choose_by_node_and_by_function(litesmith, tmp_path):
    @tf.function
    def encoder(x):
        return tf.matmul(x, noise(40, 41), name="inner")

    data = samples(2, 40)
    layers = [lambda x: tf.matmul(x, noise(40, 42), name="head"), encoder, lambda x: x @ noise(40, 43)]
    source = save(tmp_path, lambda x: [layer(x) for layer in layers], [data[0]])
    rules = ['name = "^head$"\nop = "MatMul"\nmode = "float"', 'function = "encoder"\nmode = "weight-int8"']
    written, _ = quantize(litesmith, source, "int8", data, *recipe(tmp_path, *rules))
    constants = [node.attr["value"].tensor for node in nodes(written, "Const")]
    stored = {tensor.tensor_shape.dim[-1].size for tensor in constants if tensor.dtype == tf.int8}
    assert len(nodes(written, "XlaDotV2")) == 1 and stored == {41, 43}
    for rule, message in [
        ('function = "decoder"\nmode = "float"', "no layer's function matches"),
        ('name = "head"\nmode = "int16x8"', "a SavedModel cannot hold"),
    ]:
        assert message in convert(litesmith, source, "int8", data, *recipe(tmp_path, rule))[1].stderr
    assert "`head@" in convert(litesmith, source, "int8", data, "--strict", *recipe(tmp_path, rules[0]))[1].stderr


def test_statistics_and_the_printed_pipeline_give_the_same_folder(litesmith, network, tmp_path):
    np.savez(tmp_path / "samples.npz", x0=samples(2, 9, 8, 3))
    emit, data = ["--emit", "saved-model"], ["--calibration", tmp_path / "samples.npz"]
    passes = attempt(litesmith, "convert", network, "--quantize", "int8", *data, *emit, "--print-pipeline").stdout
    attempt(litesmith, "calibrate", network, *data, *emit, "-o", tmp_path / "stats")
    ways = [
        ["convert", network, "--quantize", "int8", *data],
        ["convert", network, "--quantize", "int8", "--stats", tmp_path / "stats"],
        ["opt", network, f"-pass-pipeline={passes.strip()}"],
    ]
    contents = set()
    for way in ways:
        done = attempt(litesmith, *way, *emit, "-o", tmp_path / "out")
        assert done.returncode == 0, done.stderr
        contents.add(tuple(path.read_bytes() for path in sorted((tmp_path / "out").rglob("*.*"))))
    assert len(contents) == 1


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--quantize", "dynamic-int4"], "its modes are fp16, weight-int8, int8, bf16"),
        (["--quantize", "int8", "--io-type", "int8"], "needs an output that ends in .tflite"),
    ],
)
def test_what_a_saved_model_cannot_hold(litesmith, network, tmp_path, flags, message):
    done = attempt(litesmith, "convert", network, *flags, "--emit", "saved-model", "-o", tmp_path / "out")
    assert done.returncode == 2 and message in done.stderr and not any(tmp_path.iterdir())


def test_without_a_mode_only_the_selection_changes(litesmith, network, tmp_path):
    flags = ["--signature", "serve", "--input-shape", "x0=5,9,8,3", "--verify", "--emit", "saved-model"]
    assert "exact" in attempt(litesmith, "convert", network, *flags, "-o", tmp_path / "out").stdout
    [signature] = tf.saved_model.load(str(tmp_path / "out")).signatures.values()
    assert signature.inputs[0].shape == (5, 9, 8, 3)
