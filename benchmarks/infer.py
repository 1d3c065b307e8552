"""Runs a file in LiteRT on each sample: `infer.py MODEL SAMPLES.npz OUTPUTS.npy`."""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter

model, samples, outputs = sys.argv[1:]
runner = Interpreter(model).get_signature_runner()
arrays = dict(np.load(samples))
calls = (dict(zip(arrays, call, strict=True)) for call in zip(*arrays.values(), strict=True))
np.save(outputs, np.concatenate([runner(**call)["output"] for call in calls]))
