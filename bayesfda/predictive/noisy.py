"""New measurements whose noise is heavy-tailed."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import ndtr

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.heavy_tails import student
from bayesfda.numerics.threads import blocks
from bayesfda.predictive.gaussian import Gaussian
from bayesfda.predictive.interface import Layout

_CELLS_AT_ONCE = 4096
_MOST_STEPS = 200


class GaussianPlusStudent(Gaussian):
    """A Gaussian curve plus Student-t noise of variance ``noise``: a scale mixture of normals."""

    def __init__(
        self,
        layout: Layout,
        mean: Floats,
        variance: Floats,
        factor: Callable[[Ints], Floats],
        *,
        noise: float,
        df: float,
    ) -> None:
        super().__init__(layout, mean, variance, factor, noise=noise)
        self._df, self._mixture = df, student(noise, df)

    def _scales(self) -> Iterator[tuple[slice, Floats]]:
        """Blocks of cells, with the sds (cell, part) of their mixtures' parts."""
        curve = np.maximum(self._moments[1] ** 2 - self._noise, 0)
        for cells in blocks(len(curve), _CELLS_AT_ONCE):
            yield cells, np.sqrt(curve[cells, None] + self._mixture.variances)

    def _cdf(self, values: Floats) -> Floats:
        out = values - self._moments[0]
        for cells, scales in self._scales():
            out[cells] = ndtr(out[cells, None] / scales) @ self._mixture.weights
        return out

    def _reach(self, tail: Floats) -> Floats:
        """How far from its mean each cell has the probability ``tail`` left on one side.

        That probability is convex in the distance, so Newton's steps from zero never overshoot.
        """
        out, weights = np.zeros(len(tail)), self._mixture.weights
        for cells, scales in self._scales():
            for _ in range(_MOST_STEPS):
                z = out[cells, None] / scales
                excess = ndtr(-z) @ weights - tail[cells]
                if (excess < 1e-12 * tail[cells]).all():
                    break
                out[cells] += np.sqrt(2 * np.pi) * excess / (np.exp(-(z**2) / 2) / scales @ weights)
        return out

    def _quantiles(self, levels: Floats) -> Floats:
        mean = self._moments[0]
        reach = [self._reach(np.full(len(mean), min(level, 1 - level))) for level in levels]
        return mean + np.sign(levels - 0.5)[:, None] * reach

    def _band(self, prob: float) -> tuple[Floats, Floats]:
        """Sidak's bound, which holds at least ``prob``: far tails are the independent noise's."""
        mean = self._moments[0]
        tail = np.empty(len(mean))
        for places, _ in self._layout.grouped(1):
            tail[places] = -np.expm1(np.log(prob) / places.shape[1]) / 2
        reach = self._reach(tail)
        return mean - reach, mean + reach

    def _standard_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_t(self._df, shape) * np.sqrt(1 - 2 / self._df)
