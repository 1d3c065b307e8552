"""Converts with `tf.lite.TFLiteConverter`: `peer.py FOLDER MODE OUTPUT`.

Prints its seconds, without Python's start-up and the imports.
"""

import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

folder, mode, output = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
start = time.perf_counter()
converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "model"), ["serving_default"])
if mode != "float":
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
if mode == "int8":
    arrays = dict(np.load(folder / "samples.npz"))
    calls = list(zip(*arrays.values(), strict=True))
    # Arrays without names go by position.
    samples = [list(call) if "arr_0" in arrays else dict(zip(arrays, call, strict=True)) for call in calls]
    converter.representative_dataset = lambda: iter(samples)
output.write_bytes(converter.convert())
print(time.perf_counter() - start)
