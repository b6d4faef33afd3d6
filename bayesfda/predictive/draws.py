"""Predictive distributions held as draws."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.predictive.interface import Layout, Predictive


class Draws(Predictive):
    """A distribution known through ``count`` equally likely draws.

    ``draws`` maps named cells (group, cell) to their draws (group, cell, draw), and gives the same
    numbers whenever a cell is asked for. It is called on a block at a time, so memory does not
    grow as draws x subjects x times.
    """

    def __init__(self, layout: Layout, count: int, draws: Callable[[Ints], Floats]) -> None:
        self._layout, self.count, self._draws = layout, count, draws

    @classmethod
    def from_array(cls, axes: Mapping[str, Any], draws: Floats) -> Self:
        """From draws that fit in memory, with the draw as the first dimension."""
        return cls(Layout.of(axes), len(draws), draws.reshape(len(draws), -1).T.__getitem__)

    def _summarise(self, rows: int, summary: Callable[[Floats, Ints], Any]) -> Floats:
        """(row, flat cell), from a summary of each block's draws and places."""
        out = np.empty((rows, self._layout.cells.size))
        for places, cells in self._layout.grouped(self.count):
            out[:, places] = summary(self._draws(cells), places)
        return out

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        mean, sd = self._summarise(2, lambda draws, _: (draws.mean(2), draws.std(2, ddof=1)))
        return mean, sd

    def _quantiles(self, levels: Floats) -> Floats:
        return self._summarise(len(levels), lambda draws, _: np.quantile(draws, levels, axis=2))

    def _cdf(self, values: Floats) -> Floats:
        below = self._summarise(1, lambda draws, at: (draws <= values[at][:, :, None]).mean(2))
        return np.where(np.isnan(values), np.nan, below[0])

    def _covariance(self, cells: Ints) -> Floats:
        draws = self._draws(cells)
        centred = draws - draws.mean(axis=2, keepdims=True)
        return centred @ centred.mT / (self.count - 1)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(self.count, n, replace=n > self.count)
        return self._summarise(n, lambda draws, _: np.moveaxis(draws[:, :, chosen], 2, 0))

    def _band(self, prob: float) -> tuple[Floats, Floats]:
        def limits(draws: Floats, _: Ints) -> tuple[Floats, Floats]:
            # Each side is stretched from the pointwise interval, which keeps a skewed shape.
            levels = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
            low, middle, high = np.quantile(draws, levels, axis=2, keepdims=True)
            reach = np.where(draws > middle, high - middle, low - middle)
            stretch = np.divide(draws - middle, reach, out=np.zeros_like(reach), where=reach != 0)
            multiple = np.maximum(np.quantile(stretch.max(axis=1), prob, axis=1), 1)[:, None]
            low, middle, high = low[:, :, 0], middle[:, :, 0], high[:, :, 0]
            return middle + multiple * (low - middle), middle + multiple * (high - middle)

        lower, upper = self._summarise(2, limits)
        return lower, upper
