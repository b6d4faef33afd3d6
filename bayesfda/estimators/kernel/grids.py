"""The even grids on which the smoothers are evaluated, and the splines through them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines

FINE, COARSE = 101, 51


class Grid(NamedTuple):
    """Maps between values on a grid, splines on the fine grid, and orthonormal coordinates."""

    share: Floats
    breaks: Floats
    to_splines: Floats  # (spline, point): the coefficients of the spline through some values
    to_axes: Floats  # (axis, point): its coordinates on functions orthonormal over [0, 1]
    axes: Floats  # (spline, axis): those functions
    polynomials: Floats  # (axis, degree): the coordinates of the orthonormal Legendre polynomials


@cache
def grid_of(points: int) -> Grid:
    share = np.linspace(0, 1, points)
    own, cardinal = Splines.through(0, 1, np.eye(points))
    # The coarse grid's knots are among the fine grid's, so this changes no function.
    basis, to_splines = Splines.through(0, 1, own.evaluate(cardinal, np.linspace(0, 1, FINE)))
    to_axes = np.linalg.cholesky(to_splines.T @ basis.gram @ to_splines).T
    legendre = np.polynomial.legendre.legvander(2 * share - 1, 23) * np.sqrt(2 * np.arange(24) + 1)
    axes = to_splines @ np.linalg.inv(to_axes)
    return Grid(share, basis.breaks, to_splines, to_axes, axes, to_axes @ legendre)


def grid_for(reach: float) -> Grid:
    """The grid of a covariance smoothed over this share of the range."""
    return grid_of(COARSE if reach > 0.0299 else FINE)
