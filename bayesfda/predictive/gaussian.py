"""Predictive distributions in closed form."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.predictive.interface import Layout, Predictive

# A band is simulated in batches of draws that stay in the processor's cache.
_BATCH, _FEWEST_BATCHES, _MOST_BATCHES = 256, 16, 256
_EXCEEDING = 40  # draws that must fall outside a band for its width to be known
_TYPICAL_RANK = 64


class Gaussian(Predictive):
    """``mean + factor @ z + independent noise``, with one standard normal vector ``z`` a group.

    ``factor`` maps named cells (group, cell) to their loadings (group, cell, rank). It is called
    on a block at a time and only for joint questions, so no matrix is stored for each subject.
    ``variance`` is that of the factor's part; ``noise`` is the variance that each cell adds.
    ``doubt`` maps named cells to each group's variance of a log variance, where that is estimated.
    """

    def __init__(
        self,
        layout: Layout,
        mean: Floats,
        variance: Floats,
        factor: Callable[[Ints], Floats],
        *,
        noise: float = 0.0,
        doubt: Callable[[Ints], Floats] | None = None,
    ) -> None:
        self._layout, self._factor, self._noise, self._doubt = layout, factor, noise, doubt
        self._mean, self._sd = mean.ravel(), np.maximum(variance.ravel(), 0.0)
        self._sd += noise
        np.sqrt(self._sd, out=self._sd)
        self._whole = layout

    @classmethod
    def from_factor(cls, axes: Mapping[str, Any], mean: Floats, factor: Floats) -> Self:
        """From loadings that fit in memory: ``factor`` is ``mean``'s shape with a rank added."""
        flat = factor.reshape(mean.size, factor.shape[-1])
        return cls(Layout.of(axes), mean, np.einsum("ij,ij->i", flat, flat), flat.__getitem__)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        if self._layout is self._whole:
            return self._mean, self._sd
        cells = self._layout.cells.to_numpy().ravel()
        return self._mean[cells], self._sd[cells]

    def _quantiles(self, levels: Floats) -> Floats:
        mean, sd = self._moments
        return mean + ndtri(levels)[:, None] * sd

    def _cdf(self, values: Floats) -> Floats:
        mean, sd = self._moments
        at_a_point = np.where(values >= mean, np.inf, -np.inf)
        return ndtr(np.divide(values - mean, sd, out=at_a_point, where=sd > 0))

    def _covariance(self, cells: Ints) -> Floats:
        factor = self._factor(cells)
        return factor @ factor.mT + self._noise * (cells[:, :, None] == cells[:, None, :])

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        draws = np.tile(self._moments[0], (n, 1))
        for places, cells in self._layout.grouped(max(n, _TYPICAL_RANK)):
            factor = self._factor(cells)
            normals = rng.standard_normal((len(factor), factor.shape[2], n))
            draws[:, places] += np.moveaxis(factor @ normals, 2, 0)
        if self._noise:
            draws += np.sqrt(self._noise) * self._standard_noise(rng, draws.shape)
        return draws

    def _standard_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_normal(shape)

    def _band(self, prob: float) -> tuple[Floats, Floats]:
        mean, sd = self._moments
        groups = list(self._layout.grouped(4 * _TYPICAL_RANK))
        half = sd.copy()

        def of_group(cells: Ints) -> Floats:
            multiple = self._band_multiple(cells, prob)
            if self._doubt is None or cells.shape[1] == 1:
                return multiple
            # So far out, an estimated variance matters. This is Student-t, to first order.
            return multiple * (1 + self._doubt(cells) * (multiple**2 + 1) / 8)

        multiples = in_threads(of_group, [cells for _, cells in groups])
        for (places, _), multiple in zip(groups, multiples, strict=True):
            half[places] *= multiple[:, None]
        return mean - half, mean + half

    def _band_multiple(self, cells: Ints, prob: float) -> Floats:
        """The ``prob`` quantile of each group's largest standardised deviation.

        Every group is simulated with the same normal draws, so a band is repeatable and does not
        depend on who else is in the call. The result is held between its two exact bounds.
        """
        size, sd = cells.shape[1], self._sd[cells]
        least, most = ndtri((1 + prob) / 2), ndtri((1 + prob ** (1 / size)) / 2)
        batches = max(_FEWEST_BATCHES, int(_EXCEEDING / (1 - prob) / _BATCH))
        if size == 1 or batches > _MOST_BATCHES:
            return np.full(len(cells), most)
        inverse = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
        factor, noise = self._factor(cells) * inverse[:, :, None], np.sqrt(self._noise) * inverse
        rng = np.random.default_rng(0)
        shared = rng.standard_normal((batches, factor.shape[2], _BATCH), dtype=np.float32)
        largest = np.zeros((len(cells), batches * _BATCH), dtype=np.float32)
        for part in blocks(size, 64):
            own = rng.standard_normal((batches, part.stop - part.start, _BATCH), dtype=np.float32)
            loadings = (x[:, part].astype(np.float32, order="C") for x in (factor, noise))
            _raise_largest(largest, *loadings, shared, own)
        rank = int(prob * largest.shape[1])
        largest.partition(rank, axis=1)
        return np.clip(largest[:, rank].astype(float), least, most)


@compiled
def _raise_largest(
    largest: Floats, factor: Floats, noise: Floats, shared: Floats, own: Floats
) -> None:
    """Raise ``largest`` (group, draw) to each cell's ``|factor @ shared + noise * own|``."""
    deviation = np.empty_like(own[0])
    for batch in range(len(own)):
        for group in range(len(factor)):
            np.dot(factor[group], shared[batch], deviation)
            top = largest[group, batch * _BATCH : (batch + 1) * _BATCH]
            for cell in range(len(deviation)):
                row, extra, weight = deviation[cell], own[batch, cell], noise[group, cell]
                for draw in range(len(top)):
                    top[draw] = max(top[draw], abs(row[draw] + weight * extra[draw]))
