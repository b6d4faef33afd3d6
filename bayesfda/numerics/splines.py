"""Cubic B-splines: the form in which every mean and eigenfunction is held."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)


class Rows(NamedTuple):
    """The basis at some times. At each, four neighbouring splines are not zero."""

    first: Ints
    values: Floats


@dataclass(frozen=True, eq=False)
class Splines:
    """A basis on ``[start, end]`` whose functions continue as straight lines outside it."""

    start: float
    end: float
    breaks: Floats  # rising from 0 to 1, as shares of the range

    @classmethod
    def through(cls, start: float, end: float, values: Floats) -> tuple[Self, Floats]:
        """The basis and coefficients that interpolate ``values`` (time, ...) on an even grid."""
        spline = make_interp_spline(np.linspace(0, 1, len(values)), values)
        return cls(start, end, spline.t[3:-3]), np.ascontiguousarray(spline.c)

    @property
    def size(self) -> int:
        return len(self.breaks) + 2

    @property
    def length(self) -> float:
        return self.end - self.start

    @cached_property
    def _pieces(self) -> Floats:
        """Taylor coefficients (break, power, spline) of the four splines right of each break."""
        knots = np.concatenate([np.zeros(3), self.breaks, np.ones(3)])
        # Splines four apart never overlap, so four sums of them hold the whole basis.
        combs = BSpline(knots, np.eye(4)[np.arange(self.size) % 4], 3)
        taylor = np.stack([combs(self.breaks, p) / f for p, f in enumerate((1, 1, 2, 6))], axis=1)
        first = np.minimum(np.arange(len(self.breaks)), self.size - 4)
        order = (first[:, None, None] + np.arange(4)) % 4
        return np.ascontiguousarray(np.take_along_axis(taylor, order, axis=2))

    def rows(self, time: Floats, derivative: int = 0) -> Rows:
        share = (time - self.start) / self.length
        first, values = _rows(self.breaks, self._pieces, share, derivative)
        return Rows(first, values / self.length if derivative else values)

    def evaluate(self, coefficients: Floats, time: Floats, derivative: int = 0) -> Floats:
        """Functions (spline, function) at the times: (time, function)."""
        return combine(*self.rows(time, derivative), np.array(coefficients, order="C"))

    def matrix(self, time: Floats, derivative: int = 0) -> Floats:
        return self.evaluate(np.eye(self.size), time, derivative)

    def quadrature(self) -> tuple[Floats, Floats]:
        """Times and weights that integrate the product of two of these splines exactly."""
        half = np.diff(self.breaks)[:, None] / 2
        nodes = self.breaks[:-1, None] + half * (1 + _GAUSS_NODES)
        weights = half * _GAUSS_WEIGHTS
        return self.start + self.length * nodes.ravel(), self.length * weights.ravel()

    @cached_property
    def gram(self) -> Floats:
        """Integrals of the splines' products over the range."""
        time, weights = self.quadrature()
        matrix = self.matrix(time)
        return (matrix.T * weights) @ matrix


@compiled
def _rows(breaks: Floats, pieces: Floats, share: Floats, derivative: int) -> tuple[Ints, Floats]:
    first = np.empty(len(share), np.int64)
    values = np.empty((len(share), 4))
    for j in range(len(share)):
        piece, span = 0, len(breaks)
        while span > 1:
            half = span // 2
            piece += half * (breaks[piece + half] <= share[j])
            span -= half
        first[j] = min(piece, len(breaks) - 2)
        x = share[j] - breaks[piece]
        bent = x if 0.0 <= share[j] < 1.0 else 0.0
        for k in range(4):
            slope, square, cube = pieces[piece, 1, k], pieces[piece, 2, k], pieces[piece, 3, k]
            if derivative == 0:
                values[j, k] = pieces[piece, 0, k] + x * (slope + bent * (square + bent * cube))
            else:
                values[j, k] = slope + bent * (2 * square + 3 * bent * cube)
    return first, values


@compiled
def combine(first: Ints, values: Floats, coefficients: Floats) -> Floats:
    """Rows of the basis times ``coefficients`` (spline, function)."""
    out = np.empty((len(first), coefficients.shape[1]))
    for j in range(len(first)):
        c0, c1 = coefficients[first[j]], coefficients[first[j] + 1]
        c2, c3 = coefficients[first[j] + 2], coefficients[first[j] + 3]
        v0, v1, v2, v3 = values[j, 0], values[j, 1], values[j, 2], values[j, 3]
        row = out[j]
        for k in range(len(row)):
            row[k] = v0 * c0[k] + v1 * c1[k] + v2 * c2[k] + v3 * c3[k]
    return out
