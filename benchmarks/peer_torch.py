"""Converts with litert-torch: `peer_torch.py MODEL.pt2 OUTPUT`.

Prints its seconds, without Python's start-up, the imports and the loading of the program.
"""

import sys
import time

import litert_torch
import torch

program = torch.export.load(sys.argv[1])
module, (examples, _) = program.module(), program.example_inputs
start = time.perf_counter()
litert_torch.convert(module, examples).export(sys.argv[2])
print(time.perf_counter() - start)
