"""Writes the example in lines/: a small PyTorch network that tells which way a line runs, and samples for it."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

SIDE = 12
FOLDER = Path(__file__).parent / "lines"


def drawings(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Noisy colour images of one line each, along a row or a column, and which of the two that is."""
    random = np.random.default_rng(seed)
    labels, images = random.integers(0, 2, count), random.normal(0, 0.3, (count, 3, SIDE, SIDE))
    for image, is_upright in zip(images, labels, strict=True):
        turned = image.swapaxes(1, 2) if is_upright else image
        turned[:, random.integers(SIDE)] += random.uniform(0, 1, (3, 1))
    return images.astype(np.float32), labels


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(16, 2)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for step in range(200):
        images, labels = map(torch.tensor, drawings(32, seed=step + 1))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    samples = drawings(24, seed=0)[0]
    program = torch.export.export(model.eval(), (torch.tensor(samples[:1]),))
    # Tracebacks would put this machine's paths into the file.
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    FOLDER.mkdir(exist_ok=True)
    torch.export.save(program, FOLDER / "model.pt2")
    np.savez_compressed(FOLDER / "samples.npz", samples)


if __name__ == "__main__":
    main()
