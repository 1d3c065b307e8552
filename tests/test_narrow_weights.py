"""`int8x4`: weights of 4 bits between activations of 8."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from device_runtimes import run_all
from quantized_models import decibels
from random_networks import Network, Value
from saved_models import attempt, convert
from test_device_ops import fit_of, needs
from tfl_programs import run_in_litert


class Classifier:
    """A small first layer, and then one large layer of each kind that has a 4-bit kernel."""

    def __init__(self, litesmith, folder):
        net = Network(0)
        net.lines, net.input = [], Value("%x", (1, 6, 6, 2))
        x = net.pointwise(net.op("tanh", [net.pointwise(net.input, 16)], (1, 6, 6, 16)), 128)
        steps = dict.fromkeys(["stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor", "depth_multiplier"], 1)
        operands, plain = (
            [x, net.weights((1, 3, 3, 128), 9), net.weights([128], 50)],
            {"fused_activation_function": "NONE"},
        )
        x = net.op("depthwise_conv_2d", operands, (1, 4, 4, 128), padding="VALID", **steps, **plain)
        operands = [x, net.weights((24, 2048), 2048), net.weights([24], 50)]
        net.outputs = [
            net.op("fully_connected", operands, (1, 24), keep_num_dims=False, weights_format="DEFAULT", **plain)
        ]

        self.litesmith, self.source, self.data = litesmith, folder / "network.mlir", folder / "samples.npz"
        self.source.write_text(net.text())
        samples = np.random.default_rng(0).normal(size=(140, 1, 6, 6, 2)).astype(np.float32)
        np.savez(self.data, samples[:128])
        self.unseen, model = samples[128:], convert(litesmith, self.source)
        self.expected = np.array([run_in_litert(model, [x])[0] for x in self.unseen])

    def quantized(self, *flags, mode="int8x4"):
        return convert(self.litesmith, self.source, "--quantize", mode, "--calibration", self.data, *flags)

    def decibels(self, model, kernels=OpResolverType.AUTO):
        return decibels(self.expected, np.array([run_in_litert(model, [x], kernels)[0] for x in self.unseen]))

    def narrow_weights(self, model):
        tensors = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0).subgraphs[0].tensors
        return sum(np.prod(own.shape) for own in tensors if own.type == schema.TensorType.INT4)


@pytest.fixture(scope="module")
def classifier(litesmith, tmp_path_factory):
    return Classifier(litesmith, tmp_path_factory.mktemp("classifier"))


CONV, DEPTHWISE, DENSE = 16 * 128, 9 * 128, 24 * 2048


def test_large_layers_get_4_bits_and_compensated_rounding(classifier):
    in_bytes = classifier.quantized(mode="int8").stat().st_size
    plainly_rounded = classifier.decibels(classifier.quantized("--fast"))
    model = classifier.quantized()
    assert classifier.narrow_weights(model) == CONV + DEPTHWISE + DENSE and model.stat().st_size < 0.6 * in_bytes
    assert classifier.decibels(model) > plainly_rounded + 2
    assert classifier.decibels(model, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES) > plainly_rounded + 2


@needs("micro")
def test_micro_runs_them_and_a_budget_splits_their_unpacking(litesmith, classifier):
    whole = classifier.quantized("--target", "micro").rename(classifier.source.with_name("whole.tflite"))
    split = classifier.quantized("--target", "micro", "--max-arena", "24k")
    arena = fit_of(litesmith, whole, "--target", "micro")["arena_bytes"]
    assert arena > DENSE and classifier.narrow_weights(split) == CONV + DEPTHWISE + DENSE
    calls = [[x] for x in classifier.unseen]
    answers = run_all("micro", [(whole, calls, 1, arena), (split, calls, 1, 24 * 1024)])
    np.testing.assert_array_equal(*answers)
    assert decibels(classifier.expected, np.array(answers[0])[:, 0]) > 16


@pytest.mark.parametrize(("mode", "rule", "narrow"), [("int8x4", "int8", CONV + DEPTHWISE), ("int8", "int8x4", DENSE)])
def test_a_recipe_chooses_by_layer(classifier, mode, rule, narrow):
    recipe = classifier.source.with_name("recipe.toml")
    recipe.write_text(f'version = 1\n[[layers]]\nop = "fully_connected"\nmode = "{rule}"\n')
    assert classifier.narrow_weights(classifier.quantized("--recipe", recipe, mode=mode)) == narrow


def test_a_budget_widens_the_layers_that_harm_most_for_their_size(litesmith, classifier):
    wanted = 20
    recipe = classifier.source.with_name("saved.toml")
    model = classifier.quantized("--min-snr", wanted, "--save-recipe", recipe)
    assert DENSE <= classifier.narrow_weights(model) < CONV + DEPTHWISE + DENSE
    assert classifier.decibels(model) > wanted and "int16" not in recipe.read_text()
    again = model.with_name("again.tflite")
    done = attempt(
        litesmith, "convert", classifier.source, "-o", again, "--recipe", recipe, "--calibration", classifier.data
    )
    assert done.returncode == 0 and again.read_bytes() == model.read_bytes()
