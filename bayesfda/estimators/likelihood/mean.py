"""The mean curve and the covariates' effects, given the covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesfda.estimators.likelihood.basis import Modes
from bayesfda.estimators.likelihood.quadratic import Sums, packing
from bayesfda.estimators.likelihood.smoothness import Smoothness
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.matrices import inverse_root

_WIDE = 100.0  # the prior variance of the mean's level and slope, for values of variance 1
_STEPS = 10
_SETTLED = 0.003


@dataclass(frozen=True, eq=False)
class Mean:
    curves: Floats  # (design column, mode)
    prior: Smoothness
    error: Floats  # (direction, design column, mode): a root of the posterior covariance
    #: (design column x mode, mode x mode): how a change of the covariance moves the mean's slope.
    coupling: Floats | None = None

    @classmethod
    def rough(cls, modes: Modes, time: Floats, value: Floats, columns: int) -> tuple[Self, float]:
        """A start that takes the visits as independent, and the variance around it."""
        matrix = modes.splines.evaluate(modes.coefficients, time)
        prior = Smoothness(modes.log_frequency, np.full(columns, _WIDE), np.zeros(columns))
        curves = np.zeros((columns, modes.size))
        ridge = np.diag(0.1 / prior.variances[0])
        curves[0] = np.linalg.solve(matrix.T @ matrix + ridge, matrix.T @ value)
        variance = max(float(np.mean((value - matrix @ curves[0]) ** 2)), 1e-10)
        effect = np.arange(columns) > 0
        line, log_scale = np.where(effect, variance, _WIDE), effect * np.log(0.01 * variance)
        prior = Smoothness(modes.log_frequency, line, log_scale)
        return cls(curves, prior, np.zeros((0, *curves.shape))), variance

    def improved(self, sums: Sums, axes: Floats) -> tuple["Mean", float]:
        """The best mean for these sums, and the log likelihood's distance to it.

        ``axes`` (mode, eigenvector) are those on which the sums were taken.
        """
        columns, size = shape = self.curves.shape
        parts = axes @ sums.mean_information[:, packing(size)[1]] @ axes.T
        blocked = parts.reshape(columns, columns, size, size).swapaxes(1, 2)
        information = blocked.reshape(self.curves.size, -1)
        target = (sums.mean_gradient @ axes.T).ravel() + information @ self.curves.ravel()
        prior = self.prior
        for _ in range(_STEPS):
            root = inverse_root(information + np.diag(1 / prior.variances.ravel()))
            curves = (root @ target @ root).reshape(shape)
            determined = prior.determined(np.einsum("ij,ij->j", root, root).reshape(shape))
            prior, gain = prior.updated(curves, determined, pace=1.0)
            if gain < _SETTLED:
                break
        step = (curves - self.curves).ravel()
        cube = sums.coupling[:, packing(size)[1]].reshape(columns, size, size, size).swapaxes(1, 2)
        coupling = axes @ (axes @ cube @ axes.T).reshape(columns, size, -1)
        mean = Mean(curves, prior, root.reshape(-1, *shape), -coupling.reshape(curves.size, -1))
        return mean, float(step @ information @ step) / 2

    def response(self, changes: Floats) -> Floats:
        """How the curves move with each of these changes (change, mode, mode) of the covariance.

        On average they do not, unless who is seen when depends on earlier values.
        """
        assert self.coupling is not None
        root = self.error.reshape(-1, self.curves.size)
        slopes = changes.reshape(len(changes), -1) @ self.coupling.T
        return (slopes @ root.T @ root).reshape(-1, *self.curves.shape)
