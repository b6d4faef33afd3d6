"""Simultaneous bands for estimates whose errors are sums of skewed, heavy-tailed terms."""

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.threads import blocks
from bayesfda.predictive import Gaussian, Layout

_RESAMPLES = 600


class Studentised(Gaussian):
    """Gaussian at each cell, with a band that is widened to the bootstrap-t one where it is less.

    A study that happens to lack extreme subjects has both a low covariance and a low standard
    error. Over a whole surface that costs a Gaussian band a fifth of its coverage or more.

    ``factor`` is (cell, direction), and ``influence`` (subject, direction) holds each subject's
    part of the error.
    """

    def __init__(self, layout: Layout, mean: Floats, factor: Floats, influence: Floats) -> None:
        super().__init__(layout, mean, np.sum(factor**2, axis=1), factor.__getitem__)
        self._influence = influence

    def _band_multiple(self, cells: Ints, prob: float) -> Floats:
        # The errors are skewed, so neither side may take more than its half of the misses.
        level = (1 + prob) / 2
        resampled = [np.quantile(self._largest(group), level, axis=1).max() for group in cells]
        return np.maximum(super()._band_multiple(cells, prob), resampled)

    def _largest(self, cells: Ints) -> Floats:
        """(side, resample): the largest deviation up and down, in that resample's own sds."""
        subjects, directions = self._influence.shape
        chosen = np.random.default_rng(0).integers(subjects, size=(_RESAMPLES, subjects))
        extra = np.array([np.bincount(row, minlength=subjects) for row in chosen], np.float32) - 1
        largest = np.zeros((2, _RESAMPLES))
        for part in blocks(len(cells)):
            sd = self._sd[cells[part]]
            factor = self._factor(cells[part])[:, :directions] / np.where(sd > 0, sd, 1)[:, None]
            terms = (self._influence @ factor.T).astype(np.float32)
            terms /= np.sqrt(np.maximum(np.sum(terms**2, axis=0), 1))
            shift = extra @ terms
            variance = 1 + extra @ terms**2 - shift**2 / subjects
            deviation = shift / np.sqrt(np.maximum(variance, 0.01))
            largest = np.maximum(largest, [deviation.max(axis=1), -deviation.min(axis=1)])
        return largest
