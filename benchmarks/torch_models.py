"""Exports one of the benchmark's PyTorch models: `torch_models.py NAME FOLDER`. All weights are random."""

import sys
from pathlib import Path

import torch
import torchvision

name, folder = sys.argv[1], Path(sys.argv[2])
torch.manual_seed(0)
model = torchvision.models.get_model(name.removeprefix("torch_")).eval()
torch.export.save(torch.export.export(model, (torch.randn(1, 3, 224, 224),)), folder / "model.pt2")
