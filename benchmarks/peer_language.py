"""Converts a language model with litert-torch, and prints the seconds that this takes after the imports."""

import sys
import tempfile
import time
from pathlib import Path

from litert_torch.generative.export_hf.export import export

RECIPES = {"float": "none", "dynamic-int8": "dynamic_wi8_afp32", "dynamic-int4": "dynamic_wi4b32_afp32"}


def main(folder: str, mode: str, context: str, output: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as scratch:
        began = time.perf_counter()
        export(folder, scratch, cache_length=int(context), quantization_recipe=RECIPES[mode])
        print(time.perf_counter() - began)
        next(Path(scratch).glob("*.litertlm")).replace(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
