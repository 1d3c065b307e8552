"""A recipe of litert-quantizer is followed, or refused."""

import json

import numpy as np
import pytest
from saved_models import attempt, convert, noise, save


def tensors(bits, symmetric=True, granularity="CHANNELWISE", **others):
    return {"num_bits": bits, "symmetric": symmetric, "granularity": granularity, "dtype": "INT"} | others


def entry(weights=None, precision="INTEGER", activations=None, config=None, **keys):
    """With all the keys that litert-quantizer writes."""
    settings = {
        "weight_tensor_config": weights or tensors(8),
        "compute_precision": precision,
        "explicit_dequantize": precision == "FLOAT",
        "skip_checks": False,
        "min_weight_elements": 0,
    }
    if activations:
        settings["activation_tensor_config"] = activations
    usual = {"regex": ".*", "operation": "*", "algorithm_key": "min_max_uniform_quantize"}
    return usual | {"op_config": settings | (config or {})} | keys


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = save(tmp_path_factory.mktemp("dense"), lambda x: x @ noise(64, 64), [noise(1, 64)])
    np.savez(path.with_name("samples.npz"), x0=noise(32, 1, 64))
    return path


@pytest.mark.parametrize(
    ("mode", "first"),
    [
        ("int8", entry(activations=tensors(8, False, "TENSORWISE"))),
        ("int16x8", entry(activations=tensors(16, True, "TENSORWISE"))),
        ("dynamic-int8", entry()),
        ("dynamic-int8", entry(tensors(8, block_size=0), config={"min_weight_elements": 1024})),
        ("dynamic-int4", entry(tensors(4, granularity="BLOCKWISE_32"))),
        ("dynamic-int4", entry(tensors(4, granularity="BLOCKWISE", block_size=32))),
        ("weight-int8", entry(tensors(8, False), "FLOAT")),
        ("fp16", entry(tensors(16, dtype="FLOAT"), "FLOAT", algorithm_key="float_casting")),
    ],
)
def test_what_is_followed(litesmith, source, tmp_path, mode, first):
    others = [{"regex": ".*", "operation": op, "algorithm_key": "no_quantize"} for op in ("INPUT", "CONV_2D_TRANSPOSE")]
    (recipe := tmp_path / "recipe.json").write_text(json.dumps([first, *others]))
    samples = ["--calibration", source.with_name("samples.npz"), "--min-snr", "none"]
    followed = convert(litesmith, source, "--recipe", recipe, *samples).read_bytes()
    assert followed == convert(litesmith, source, "--quantize", mode, *samples).read_bytes()


@pytest.mark.parametrize(
    ("wrong", "text"),
    [
        (entry(operation="FULLY_CONECTED"), "did you mean `FULLY_CONNECTED`"),
        (entry(operation="INPUT"), "--io-type"),
        (entry(algorithm_key="no_quantise"), "no_quantise"),
        (entry(algorithm_key="OCTAV"), "OCTAV"),
        (entry(algorithm_key="float_casting"), "no mode"),
        (entry(algorithm="no_quantize"), "unknown field `algorithm`"),
        (entry(op_config={}), "weight_tensor_config"),
        (entry(config={"compute_precison": "FLOAT"}), "compute_precison"),
        (entry(config={"min_weight_elements": 4096}), "min_weight_elements"),
        (entry(config={"skip_checks": True}), "skip_checks"),
        (entry(config={"explicit_dequantize": True}), "explicit_dequantize"),
        (entry(precision="INTEGRE"), "INTEGRE"),
        (entry(tensors(8, symetric=True)), "symetric"),
        (entry(tensors(8, symmetric=False)), "`symmetric` can only be true"),
        (entry(tensors(8, granularity="CHANELWISE")), "CHANELWISE"),
        (entry(tensors(8, granularity="BLOCKWISE_32")), "no mode"),
        (entry(tensors(4, block_size=64)), "block_size"),
        (entry(tensors(8, dtype="UINT")), "UINT"),
        (entry(tensors(8, algorithm_params={"max_hadamard_size": 4})), "max_hadamard_size"),
        (entry(activations=tensors(8, True, "TENSORWISE")), "`symmetric` can only be false"),
        (entry(activations=tensors(8, False)), "TENSORWISE"),
    ],
)
def test_what_is_refused(litesmith, source, tmp_path, wrong, text):
    (recipe := tmp_path / "recipe.json").write_text(json.dumps([entry(), wrong]))
    done = attempt(litesmith, "convert", source, "-o", tmp_path / "model.tflite", "--recipe", recipe)
    assert done.returncode == 1 and text in done.stderr, done.stderr
