"""The process that the spectrum benchmarks draw from, and their figures' common form."""

from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bayesfda as bf


@cache
def cosines(decay: float = 2, *, trend: float = 1) -> bf.Population:
    """Eigenvalues j^-decay on twenty cosines: the theory paper's a = decay and c = 2."""
    index = np.arange(1, 21)
    return bf.Population.from_functions(
        mean=lambda t: trend * (t + np.sin(3 * t)),
        eigenfunctions=[lambda t, j=j: np.sqrt(2) * np.cos(np.pi * j * t) for j in index],
        eigenvalues=1 / index**decay,
        noise_variance=0.25,
        time_range=(0, 1),
    )


def signed(shapes: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Each row, turned over if that brings it closer to the same row of ``like``."""
    return shapes * np.sign(np.sum(shapes * like, axis=1, keepdims=True))


def figure(panels: int) -> np.ndarray:
    return Figure((3.9 * panels, 3.3), layout="constrained").subplots(1, panels)


def save(axes: np.ndarray, name: str) -> None:
    for axis in axes:
        axis.tick_params(labelsize=8)
    axes[0].figure.savefig(Path(__file__).parents[1] / "docs" / "figures" / f"{name}.png", dpi=80)
