"""The functions from which the likelihood estimator builds means and covariances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh

from bayesfda.estimators.likelihood.knobs import K
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.visits import Visits

LINEAR = 2  # the modes that have no roughness: level and slope


@dataclass(frozen=True, eq=False)
class Modes:
    """Orthonormal splines on [0, 1] in order of roughness."""

    splines: Splines
    coefficients: Floats  # (spline, mode)
    log_frequency: Floats  # of each mode after the linear ones, relative to the first of them
    waves: Floats  # (mode, wave): sines and cosines, from which stationary covariances are made
    wave_frequency: Floats  # half cycles over the range

    @classmethod
    def for_study(cls, visits: Visits) -> Self:
        size = _size(visits)
        splines = Splines(0.0, 1.0, _breaks(visits.time, size - 2))
        time, weights = splines.quadrature()
        slopes = splines.matrix(time, 1).reshape(-1, 4, size)
        nodes = time.reshape(-1, 4)
        # The slope is quadratic on each piece, so differences between nodes give its derivative.
        bends = np.stack([np.gradient(s, t, axis=0, edge_order=2) for s, t in zip(slopes, nodes, strict=True)]).reshape(-1, size)
        spacing = np.repeat(np.diff(splines.breaks), 4) ** K["pw"]
        roughness, coefficients = eigh((bends.T * weights * spacing) @ bends, splines.gram)
        values = splines.matrix(time)
        project = np.linalg.solve(splines.gram, values.T * weights)
        coefficients[:, :LINEAR] = project @ np.c_[np.ones_like(time), 12**0.5 * (time - 0.5)]
        frequency = np.tile(np.arange(2 * size) / 2 + 0.25, 2)
        phase = np.repeat([0, np.pi / 2], 2 * size)
        place = time
        if K["pw"]:
            w = np.r_[0, np.cumsum(np.diff(splines.breaks) ** (1 - K["pw"] / 3))]
            place = np.interp(time, splines.breaks, w / w[-1])
        waves = ((values @ coefficients).T * weights) @ np.cos(np.pi * np.outer(place, frequency) + phase)
        log_frequency = np.log(roughness[LINEAR:] / roughness[LINEAR]) / 4
        return cls(splines, coefficients, log_frequency, waves, frequency)

    @property
    def size(self) -> int:
        return self.splines.size


def _size(visits: Visits) -> int:
    typical = np.median(visits.counts[visits.counts > 0])
    return int(np.clip(K["B"] * (max(typical, 10) / 10) ** 0.3, K["B"], 48))


def _breaks(time: Floats, count: int) -> Floats:
    grid = np.linspace(0, 1, 201)
    share = np.cumsum(np.bincount((time * 199.999 + 0.00037).astype(int), minlength=200)) / len(time)
    blend = K["warp"] * np.r_[0, share] + (1 - K["warp"]) * grid
    return np.interp(np.linspace(0, 1, count), blend, grid)
