"""An estimated covariance with its error, in the one form that every method is brought to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.splines import Splines
from bayesfda.process import Uncertainty
from bayesfda.visits import Visits

_SAMPLE = 5000


@dataclass(frozen=True, eq=False)
class Errors:
    basis: Splines
    eigenfunctions: Floats  # (spline, component)
    #: Largest first. An unbiased estimate of a covariance may end in negative ones.
    eigenvalues: Floats
    #: (direction, component, component): the covariance's error, as in ``Uncertainty``.
    directions: Floats
    #: (subject, direction): some subjects' own parts of the error, along the first directions.
    influence: Floats

    @cached_property
    def of_eigenvalues(self) -> Floats:
        """(direction, component)."""
        return np.einsum("dkk->dk", self.directions)

    def turns(self, count: int) -> Floats:
        """(direction, k, l): how far each of the first eigenfunctions turns toward each other."""
        nothing = np.empty(0)
        return Uncertainty(nothing, self.directions, nothing).turns(self.eigenvalues, count)

    def doubt(self, count: int) -> Floats:
        """(k, l): the factor by which a turn grows because its gap is itself an estimate.

        For a gap with relative error ``e``, ``E(1 / gap^2)`` is ``1 + 3 e^2`` times larger.
        """
        change = self.of_eigenvalues
        variance = np.sum((change[:, :count, None] - change[:, None]) ** 2, axis=0)
        squares = (self.eigenvalues[:count, None] - self.eigenvalues) ** 2
        return np.sqrt(1 + 3 * variance / (squares + variance + 1e-300))

    def degrees_of_freedom(self, change: Floats) -> Floats:
        """Satterthwaite's, for the variances of estimates that move by (direction, estimate).

        With heavy-tailed scores a few subjects make up a variance, which is then little to go on.
        """
        terms = self.influence @ change[: self.influence.shape[1]]
        squares = (terms / np.maximum(np.abs(terms).max(axis=0), 1e-300)) ** 2
        return np.maximum(
            2 * len(terms) * squares.mean(axis=0) ** 2 / (squares.var(axis=0) + 1e-12), 3
        )


def sampled(visits: Visits) -> tuple[Ints, float]:
    """The subjects whose influence is computed, and how many of the study's each stands for."""
    seen = np.count_nonzero(visits.counts)
    return visits.shuffled[: min(seen, _SAMPLE)], max(seen / _SAMPLE, 1)
