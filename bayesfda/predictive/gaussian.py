"""Predictive distributions in closed form."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.predictive.interface import Layout, Predictive

_BAND_DRAWS = 4096
_TYPICAL_RANK = 64


class Gaussian(Predictive):
    """``mean + factor @ z + independent noise``, with one standard normal vector ``z`` a group.

    ``factor`` maps named cells (group, cell) to their loadings (group, cell, rank). It is called
    on a block at a time and only for joint questions, so no matrix is stored for each subject.
    ``variance`` is that of the factor's part; ``noise`` is the variance that each cell adds.
    """

    def __init__(
        self,
        layout: Layout,
        mean: Floats,
        variance: Floats,
        factor: Callable[[Ints], Floats],
        *,
        noise: float = 0.0,
    ) -> None:
        self._layout, self._factor, self._noise = layout, factor, noise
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
            draws += np.sqrt(self._noise) * rng.standard_normal(draws.shape)
        return draws

    def _band(self, prob: float) -> tuple[Floats, Floats]:
        mean, sd = self._moments
        groups = list(self._layout.grouped(4 * _TYPICAL_RANK))
        half = sd.copy()
        multiples = in_threads(lambda group: self._band_multiple(group[1], prob), groups)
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
        if size == 1:
            return np.full(len(cells), least)
        inverse = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)[:, :, None]
        factor = (self._factor(cells) * inverse).astype(np.float32)
        rng, draws = np.random.default_rng(0), max(_BAND_DRAWS, min(int(40 / (1 - prob)), 2**16))
        shared = rng.standard_normal((factor.shape[2], draws), dtype=np.float32)
        largest = np.zeros((len(cells), draws), dtype=np.float32)
        for part in blocks(size, 64):
            own = rng.standard_normal((part.stop - part.start, draws)) if self._noise else None
            for group in range(len(cells)):
                deviation = factor[group, part] @ shared
                if own is not None:
                    deviation += np.sqrt(self._noise) * inverse[group, part] * own
                np.abs(deviation, out=deviation)
                np.maximum(largest[group], deviation.max(axis=0), out=largest[group])
        rank = min(int(prob * draws), draws - 1)
        return np.clip(np.partition(largest, rank, axis=1)[:, rank].astype(float), least, most)
