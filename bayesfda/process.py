"""The numbers that define a population of curves, and those that say how well they are known."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesfda import limits
from bayesfda.covariates import Covariates
from bayesfda.numerics.arrays import Floats, frozen
from bayesfda.numerics.splines import Splines
from bayesfda.options import check_count

#: How far past the fitted range a time may lie, as a share of that range.
MARGIN = 0.1
GRID_POINTS = 51
NEGLIGIBLE = 1e-13
# A linearised rotation grows without bound as two eigenvalues meet; a real one stops at a quarter
# turn, where the mean squared sine is one half.
_WIDEST_TURN = 0.5


@dataclass(frozen=True, eq=False)
class Process:
    """``value = mean(t) @ design + sum_k score_k * eigenfunction_k(t) + noise``, in user units.

    It holds every component, as conditioning needs the whole covariance. ``n_components`` says
    only how many are reported. Components of zero variance may follow the others: they span the
    directions in which an estimated covariance could be wrong.
    """

    basis: Splines
    mean: Floats  # (spline, 1 + covariate): the average subject's curve, then each effect
    eigenfunctions: Floats  # (spline, component), orthonormal over the range
    eigenvalues: Floats  # largest first
    noise_variance: float
    n_components: int
    covariates: Covariates = field(default_factory=Covariates)

    def __post_init__(self) -> None:
        for name in ("mean", "eigenfunctions", "eigenvalues"):
            object.__setattr__(self, name, frozen(np.ascontiguousarray(getattr(self, name))))

    @classmethod
    def from_loadings(
        cls, basis: Splines, mean: Floats, loadings: Floats, noise_variance: float
    ) -> Self:
        """The process whose covariance, in the basis, is ``loadings @ loadings.T``."""
        root = np.linalg.cholesky(basis.gram)
        axes, sds, _ = np.linalg.svd(root.T @ loadings, full_matrices=False)
        functions = np.linalg.solve(root.T, axes)
        return cls(
            basis, mean, functions * signs(basis, functions), sds**2, noise_variance, len(sds)
        )

    @property
    def rank(self) -> int:
        """The number of components that have any variance."""
        return int(np.sum(self.eigenvalues > NEGLIGIBLE * self.eigenvalues[0]))

    @cached_property
    def positive(self) -> Self:
        return self.leading(self.rank)

    def leading(self, count: int) -> Self:
        """The process with all later components taken out."""
        return replace(
            self,
            eigenfunctions=self.eigenfunctions[:, :count],
            eigenvalues=self.eigenvalues[:count],
            n_components=min(self.n_components, count),
        )

    def reporting(self, n_components: int) -> Self:
        check_count("n_components", n_components)
        if n_components > self.rank:
            raise ValueError(
                f"n_components={n_components} is more than the {self.rank} components that the "
                "covariance has. Ask for fewer."
            )
        return replace(self, n_components=int(n_components))

    def check_times(self, time: Floats, what: str = "Time") -> None:
        start, end, slack = self.basis.start, self.basis.end, MARGIN * self.basis.length
        inside = (time >= start - slack) & (time <= end + slack)
        if not inside.all():
            raise ValueError(
                f"{what} {time[~inside][0]:.12g} is outside the fitted range, {start:.12g} to "
                f"{end:.12g}. Curves extend {MARGIN:.0%} past it, from {start - slack:.12g} to "
                f"{end + slack:.12g}. Check the unit of time, or leave such times out."
            )

    def times(self, times: ArrayLike | None, most: int = limits.TIMES) -> Floats:
        """The user's times, checked; by default an even grid over the range."""
        if times is None:
            return np.linspace(self.basis.start, self.basis.end, GRID_POINTS)
        given = np.atleast_1d(np.asarray(times))
        if given.ndim > 1 or given.dtype.kind not in "iuf":
            raise ValueError("times must be a number or a flat list of numbers, in the fit's unit.")
        limits.check_size("The number of times", len(given), most, "Use a coarser grid.")
        time = given.astype(float)
        self.check_times(time)
        return time


def signs(basis: Splines, functions: Floats) -> Floats:
    """The sign rule: an eigenfunction has a positive integral against ``exp(share of range)``.

    A shift in level is then positive, and a tilt that averages zero rises.
    """
    time, weights = basis.quadrature()
    integrals = (weights * np.exp((time - basis.start) / basis.length)) @ basis.evaluate(
        functions, time
    )
    return np.where(integrals < 0, -1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The error of an estimated :class:`Process`, as ``sum_d z_d * direction_d`` with normal z.

    Directions are written on the process's own eigenfunctions. They come from the inverse
    information of a likelihood, or from scaled deviations of bootstrap replicates.
    """

    mean: Floats  # (direction, 1 + covariate, component)
    covariance: Floats  # (direction, component, component), symmetric
    log_noise: Floats  # (direction,): relative changes of the noise variance
    #: The variance of a curve's detail that is finer than the splines, and so was fitted as noise.
    detail: float = 0.0

    def turns(self, eigenvalues: Floats, count: int) -> Floats:
        """(direction, k, l): how far each of the first ``count`` eigenfunctions turns toward l.

        To first order that is ``dC_kl / (lambda_k - lambda_l)``.
        """
        change = self.covariance[:, :count]
        gap = eigenvalues[:count, None] - eigenvalues
        softened = np.sqrt(gap**2 + np.sum(change**2, axis=0) / _WIDEST_TURN)
        return change * np.divide(np.sign(gap), softened, out=np.zeros_like(gap), where=gap != 0)
