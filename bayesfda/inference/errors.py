"""An estimated covariance with its error, in the one form that every method is brought to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.process import Uncertainty


@dataclass(frozen=True, eq=False)
class Errors:
    basis: Splines
    eigenfunctions: Floats  # (spline, component)
    #: Largest first. An unbiased estimate of a covariance may end in negative ones.
    eigenvalues: Floats
    #: (direction, component, component): the covariance's error, as in ``Uncertainty``.
    directions: Floats
    #: Of each leading eigenvalue's estimated variance.
    degrees_of_freedom: Floats

    @cached_property
    def of_eigenvalues(self) -> Floats:
        """(direction, component)."""
        return np.einsum("dkk->dk", self.directions)

    def turns(self, count: int) -> Floats:
        """(direction, k, l): how far each of the first eigenfunctions turns toward each other."""
        nothing = np.empty(0)
        return Uncertainty(nothing, self.directions, nothing).turns(self.eigenvalues, count)


def degrees_of_freedom(influence: Floats) -> Floats:
    """Satterthwaite's, for the sum of squares of each column of (subject, estimate).

    With heavy-tailed scores a few subjects make up that sum, and it is then little to go on.
    """
    squares = (influence / np.maximum(np.abs(influence).max(axis=0), 1e-300)) ** 2
    total = squares.sum(axis=0)
    return np.maximum(2 * total**2 / np.maximum(len(squares) * squares.var(axis=0), 1e-12), 2)
