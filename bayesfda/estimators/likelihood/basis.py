"""The functions from which the likelihood estimator builds means and covariances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigh

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.visits import Visits

LINEAR = 2  # the modes that have no roughness: level and slope
SMALLEST, MIDDLE, LARGEST = 20, 32, 48
_CELLS = 200


@dataclass(frozen=True, eq=False)
class Modes:
    """Orthonormal splines on [0, 1] that diagonalise the roughness penalty, smoothest first."""

    splines: Splines
    coefficients: Floats  # (spline, mode)
    log_frequency: Floats  # of each mode after the linear ones, relative to the first of them
    nodes: Floats  # quadrature times
    weights: Floats
    values: Floats  # (node, mode)

    @classmethod
    def for_study(cls, visits: Visits, size: int | None = None) -> Self:
        """For visits whose times run from 0 to 1."""
        splines = splines_for(visits, size or first_size(visits))
        nodes, weights = splines.quadrature()
        # A slope is quadratic on each piece, so its central difference there is exact.
        step = 1e-3 * np.diff(splines.breaks).min()
        bends = (splines.matrix(nodes + step, 1) - splines.matrix(nodes - step, 1)) / (2 * step)
        roughness, coefficients = eigh((bends.T * weights) @ bends, splines.gram)
        matrix = splines.matrix(nodes)
        lines = np.stack([np.ones_like(nodes), np.sqrt(12) * (nodes - 0.5)], axis=1)
        coefficients[:, :LINEAR] = np.linalg.solve(splines.gram, (matrix.T * weights) @ lines)
        log_frequency = np.log(roughness[LINEAR:] / roughness[LINEAR]) / 4
        return cls(splines, coefficients, log_frequency, nodes, weights, matrix @ coefficients)

    @property
    def size(self) -> int:
        return self.splines.size

    @cached_property
    def frequencies(self) -> Floats:
        """Of :attr:`waves`, in half cycles over the range."""
        return np.tile(np.arange(2 * self.size) / 2 + 0.25, 2)

    @cached_property
    def waves(self) -> Floats:
        """(mode, wave): the cosines, then the sines, from which stationary covariances are made."""
        phase = np.repeat([0, np.pi / 2], 2 * self.size)
        at_nodes = np.cos(np.pi * np.outer(self.nodes, self.frequencies) - phase)
        return (self.values.T * self.weights) @ at_nodes


def first_size(visits: Visits) -> int:
    """More splines for subjects whose many visits can resolve them."""
    typical = np.median(visits.counts[visits.counts > 0])
    return int(np.clip(SMALLEST * (typical / 10) ** 0.3, SMALLEST, 38))


def splines_for(visits: Visits, size: int) -> Splines:
    """Splines whose breaks lie halfway between even breaks and the visits' quantiles."""
    # Each visit is shared between two cells, so the breaks are continuous in its time.
    place = visits.time * _CELLS
    cell = place.astype(int)
    upper = np.bincount(cell, place - cell, _CELLS + 1)
    mass = np.bincount(cell, minlength=_CELLS + 1) - upper + np.roll(upper, 1)
    share = np.concatenate([[0], np.cumsum(mass[:-1] + mass[1:])])
    grid = np.linspace(0, 1, _CELLS + 1)
    blend = (share / share[-1] + grid) / 2
    return Splines(0.0, 1.0, np.interp(np.linspace(0, 1, size - 2), blend, grid))
