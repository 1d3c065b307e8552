"""Quantizes a float file to static int8 with litert-quantizer: `peer_quantizer.py FLOAT SAMPLES OUTPUT`."""

import sys
from pathlib import Path

import numpy as np
from litert_quantizer import quantizer, recipe

source, samples, output = sys.argv[1:]
peer = quantizer.Quantizer(source, recipe.static_wi8_ai8())
# The other quantizers leave inputs and outputs in float32 too.
peer.update_quantization_recipe(".*", recipe.TFLOperationName.INPUT, algorithm_key=recipe.AlgorithmName.NO_QUANTIZE)
peer.update_quantization_recipe(".*", recipe.TFLOperationName.OUTPUT, algorithm_key=recipe.AlgorithmName.NO_QUANTIZE)
arrays = dict(np.load(samples))
calls = [dict(zip(arrays, call, strict=True)) for call in zip(*arrays.values(), strict=True)]
statistics = peer.calibrate({"serving_default": calls})
Path(output).write_bytes(peer.quantize(statistics).quantized_model)
