"""The predictive distribution of an outcome that is 0 or 1."""

from functools import cached_property

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.predictive import Layout, Predictive


class Bernoulli(Predictive):
    """One cell a subject. Its ``mean`` is the probability of a 1."""

    def __init__(self, layout: Layout, probability: Floats) -> None:
        self._layout, self._probability = layout, probability

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        chance = self._probability[self._layout.cells.to_numpy().ravel()]
        return chance, np.sqrt(chance * (1 - chance))

    def _quantiles(self, levels: Floats) -> Floats:
        return (levels[:, None] > 1 - self._moments[0]).astype(float)

    def _cdf(self, values: Floats) -> Floats:
        return np.select(
            [values < 0, values < 1, values >= 1], [0, 1 - self._moments[0], 1], np.nan
        )

    def _band(self, prob: float) -> tuple[Floats, Floats]:
        lower, upper = self._quantiles(np.array([1 - prob, 1 + prob]) / 2)
        return lower, upper

    def _covariance(self, cells: Ints) -> Floats:
        chance = self._probability[cells][:, :, None]
        return chance * (1 - chance.mT)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        chance = self._moments[0]
        return (rng.random((n, len(chance))) < chance).astype(float)
