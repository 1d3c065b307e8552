"""The Python package with a live PyTorch. Without one these are skipped; scripts/test-torch runs them."""

import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

torch = pytest.importorskip("torch")
nn = torch.nn


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)).eval()


def runner(conversion):
    return Interpreter(model_content=bytes(conversion)).get_signature_runner()


def test_a_module_converts_and_is_verified_against_pytorch(package):
    model, image = network(), torch.randn(1, 3, 8, 8)
    conversion = package.convert(model, example_args=(image,), verify=True)
    assert 100 < conversion.checks[0].snr_db < 200
    np.testing.assert_allclose(runner(conversion)(input=image.numpy())["output_0"], model(image).detach(), atol=1e-5)


def test_an_exported_program_keeps_its_dynamic_sizes(package):
    model, images = network(), torch.randn(5, 3, 8, 8)
    program = torch.export.export(model, (images[:2],), dynamic_shapes=({0: torch.export.Dim("batch")},))
    outputs = runner(package.convert(program, verify=True))(input=images.numpy())
    np.testing.assert_allclose(outputs["output_0"], model(images).detach(), atol=1e-5)


def test_verify_notices_a_program_that_differs_from_its_module(package, tmp_path):
    model = Function(lambda x: x * (2 if torch.compiler.is_exporting() else 3))
    with pytest.raises(package.Error, match="differs from PyTorch's"):
        package.convert(model, tmp_path / "model.tflite", example_args=torch.ones(3), verify=True)
    assert not (tmp_path / "model.tflite").exists()


def test_verify_leaves_buffers_and_examples_as_they_were(package):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))

        def forward(self, x):
            return self.total.add_(x.mul_(2)) * 1

    model, example = Counter(), torch.ones(3)
    with pytest.warns(UserWarning, match="writes to its input"):
        package.convert(model, example_args=example, verify=True)
    assert model.total.tolist() == example.tolist() == [1, 1, 1]


@pytest.mark.parametrize("channels_last", [False, True])
def test_samples_are_tensors_or_a_data_loader(package, channels_last):
    model, images = network(), torch.randn(30, 3, 8, 8, requires_grad=True)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images, torch.zeros(30)), batch_size=8)
    options = {"example_args": images[:1], "quantize": "int8", "channels_last": channels_last}
    files = [bytes(package.convert(model, calibration=samples, **options)) for samples in (images, loader)]
    assert files[0] == files[1]
    assert package.inspect(files[0]).weight_bytes["int8"] == 8 * 27 + 288 * 4


def test_a_dict_in_a_sample_goes_by_its_keys(package):
    model = Function(lambda x: x["second"] - x["first"])
    example = {"second": torch.zeros(2), "first": torch.zeros(2)}
    outputs = package.run(model, ({"first": torch.ones(2), "second": torch.full((2,), 5.0)},), example_args=(example,))
    assert outputs["output_0"].tolist() == [4, 4]


def test_faults_of_the_caller_are_named(package):
    with pytest.raises(package.UsageError, match="needs `example_args`"):
        package.convert(network())
    with pytest.raises(package.Error, match="training mode"):
        package.convert(network().train(), example_args=torch.randn(2, 3, 8, 8), verify=True)
    with pytest.raises(package.Error, match="PyTorch cannot export"):
        package.convert(Function(lambda x: x if x.sum() > 0 else -x), example_args=torch.ones(2))


def test_the_stand_in_for_litert_torch(package, tmp_path):
    class Lookup(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(5, 3)

        def forward(self, ids, scale):
            return self.table(ids) * scale, ids + 1

    model, ids, scale = Lookup().eval(), torch.tensor([[1, 4]]), torch.tensor(2.0)
    edge = package.litert_torch.convert(model, (ids,), {"scale": scale})
    edge.export(tmp_path / "model.tflite")
    in_litert = runner((tmp_path / "model.tflite").read_bytes())(args_0=np.int32(ids), scale=scale.numpy())
    for rows, following in (edge(ids, scale=scale), (in_litert["output_0"], in_litert["output_1"])):
        np.testing.assert_allclose(rows, model(ids, scale)[0].detach())
        np.testing.assert_array_equal(following, np.int32([[2, 5]]), strict=True)
    assert package.litert_torch.convert(model, (ids, scale), enable_x64=True)(ids, scale)[1].dtype == np.int64


def test_the_manual_s_python(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parent.parent / "docs/pytorch.md").read_text()
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), names := {})
    np.testing.assert_allclose(names["scores"], names["model"](names["images"]).detach(), atol=1e-5)
