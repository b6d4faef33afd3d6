"""A functional linear model whose population and slope are taken as known."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesfda.covariates import Covariates
from bayesfda.numerics.arrays import Floats, frozen
from bayesfda.numerics.threads import blocks, in_threads, run_in_threads
from bayesfda.options import check_choice
from bayesfda.population import Function, Population
from bayesfda.predictive import Gaussian, Layout, Predictive
from bayesfda.process import Process
from bayesfda.reading import Data
from bayesfda.regression.bernoulli import Bernoulli
from bayesfda.regression.families import FAMILIES, probability
from bayesfda.regression.regressors import Regressors
from bayesfda.subjects import Subjects
from bayesfda.visits import Visits

#: The linear predictor's mean and variance for a block of subjects.
type Predictor = Callable[[slice], tuple[Floats, Floats]]


class Predicts(ABC):
    """``linear predictor = intercept + effects + integral(slope * (curve - mean curve))``."""

    family: str
    noise_variance: float
    covariates: Covariates
    coefficients: Floats

    @property
    @abstractmethod
    def _population(self) -> Population: ...

    @property
    @abstractmethod
    def _error(self) -> Floats:
        """(coefficient, direction): a factor of the coefficients' covariance."""

    @abstractmethod
    def _predictor(self, visits: Visits) -> Predictor: ...

    @property
    def terms(self) -> tuple[str, ...]:
        return ("Intercept", *self.covariates.names)

    @property
    def effects(self) -> Predictive:
        """(term): the intercept, at average covariates, and the effect of one unit of each."""
        count = len(self.terms)
        axes = {"term": list(self.terms)}
        return Gaussian.from_factor(axes, self.coefficients[:count], self._error[:count])

    def slope(self, times: ArrayLike | None = None) -> Predictive:
        """(time): the change of the linear predictor for a unit of curve over a unit of time."""
        process, count = self._population.process, len(self.terms)
        time = process.times(times)
        functions = process.basis.evaluate(process.eigenfunctions, time)
        mean, error = functions @ self.coefficients[count:], functions @ self._error[count:]
        return Gaussian.from_factor({"time": time}, mean, error)

    def linear_predictor(self, data: Data | None = None) -> Predictive:
        """(subject): the expected outcome given the whole curve; if binary, its log odds."""
        return _normal(*self._predict(data))

    def outcome(self, data: Data | None = None) -> Predictive:
        """(subject): a new outcome, noise included. If binary, ``.mean`` is its probability."""
        layout, mean, variance = self._predict(data)
        if self.family == "binary":
            return Bernoulli(layout, probability(mean, variance))
        return _normal(layout, mean, variance + self.noise_variance)

    def _predict(self, data: Data | None) -> tuple[Layout, Floats, Floats]:
        visits = self._population.read(data)
        layout, predictor = Layout.of({"subject": visits.ids}), self._predictor(visits)
        mean, variance = np.empty((2, visits.n_subjects))

        def fill(part: slice) -> None:
            mean[part], variance[part] = predictor(part)

        run_in_threads(fill, blocks(visits.n_subjects))
        return layout, mean, np.maximum(variance, 0)


def _normal(layout: Layout, mean: Floats, variance: Floats) -> Gaussian:
    return Gaussian(layout, mean, variance, lambda cells: np.sqrt(variance[cells])[:, :, None])


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Predicts):
    """The plug-in distributions, ``N(intercept + beta @ m, beta @ S @ beta)`` for scores N(m, S).

    Get one as ``regression.plug_in`` or from :meth:`from_slope`.
    """

    population: Population
    #: The intercept, the covariates' effects, then the slope on each of the process's components.
    coefficients: Floats
    noise_variance: float
    family: str = "normal"
    covariates: Covariates = field(default_factory=Covariates)
    #: The outcomes of the population's subjects, in their order, if there are any.
    observed: pd.Series | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", frozen(self.coefficients))

    @classmethod
    def from_slope(
        cls,
        population: Population,
        slope: Function | ArrayLike,
        *,
        intercept: float = 0.0,
        noise_variance: float = 0.0,
        family: str = "normal",
    ) -> Self:
        """A known model. ``slope`` is a function of time, or its coefficient on each component."""
        check_choice("family", family, FAMILIES)
        if not 0 <= noise_variance < np.inf or (family == "binary" and noise_variance):
            raise ValueError(
                f"noise_variance={noise_variance!r} must be zero or more, and zero if binary."
            )
        coefficients = np.append(intercept, _on_components(population.process, slope))
        if not np.isfinite(coefficients).all():
            raise ValueError("The intercept and the slope must be finite.")
        return cls(population, coefficients, float(noise_variance), family)

    def truncated(self, n_components: int) -> Self:
        """The model of the linear predictor's part on the first components alone.

        The scores are still conditioned on the whole covariance.
        """
        kept = len(self.terms) + self.population.process.reporting(n_components).n_components
        unused = np.arange(len(self.coefficients)) >= kept
        return replace(self, coefficients=np.where(unused, 0.0, self.coefficients))

    @cached_property
    def discrepancy(self) -> float:
        """The mean squared Wasserstein distance from the outcomes to their linear predictors.

        That is ``mean((outcome - mean) ** 2 + sd ** 2)``. If binary, it is the Brier score.
        """
        if self.observed is None:
            raise ValueError("This model holds no outcomes. Use expected_discrepancy(data).")
        _, mean, variance = self._predict(None)
        if self.family == "binary":
            mean, variance = probability(mean, variance), np.zeros_like(variance)
        return float(np.nanmean((self.observed.to_numpy() - mean) ** 2 + variance))

    def expected_discrepancy(
        self, data: Data | None = None, *, n_components: int | None = None
    ) -> float:
        """What :attr:`discrepancy` averages to if the model is true, at the visit times of data.

        With ``beta`` cut into its first ``n_components`` coefficients ``b`` and the rest ``r``, it
        is ``2 b' E(S) b + noise variance + r' Lambda r + 2 b' E(S) r``.
        """
        if self.family == "binary":
            raise ValueError("The expected discrepancy is defined for family='normal' only.")
        visits, count = self.population.read(data), len(self.terms)
        subjects = Subjects(self.population.process, visits)
        parts = blocks(visits.n_subjects)
        spread = sum(in_threads(lambda part: subjects.curves(part).covariance.sum(axis=0), parts))
        kept = (self if n_components is None else self.truncated(n_components)).coefficients[count:]
        rest = self.coefficients[count:] - kept
        unexplained = rest**2 @ subjects.process.eigenvalues + self.noise_variance
        return float(2 * kept @ spread @ (kept + rest) / visits.n_subjects + unexplained)

    def __repr__(self) -> str:
        return f"<LinearModel of a {self.family} outcome, taken as known>"

    @property
    def _population(self) -> Population:
        return self.population

    @property
    def _error(self) -> Floats:
        return np.zeros((len(self.coefficients), 1))

    def _predictor(self, visits: Visits) -> Predictor:
        regressors = Regressors(Subjects(self.population.process, visits), self.covariates)
        slope = self.coefficients[regressors.n_terms :]

        def predict(part: slice) -> tuple[Floats, Floats]:
            means, covariances = regressors.moments(part)
            return means @ self.coefficients, covariances @ slope @ slope

        return predict


def _on_components(process: Process, slope: Function | ArrayLike) -> Floats:
    if callable(slope):
        time, weights = process.basis.quadrature()
        return (weights * np.asarray(slope(time))) @ process.basis.evaluate(
            process.eigenfunctions, time
        )
    given, size = np.array(slope, dtype=float, ndmin=1), len(process.eigenvalues)
    if given.ndim > 1 or len(given) > size:
        raise ValueError(f"slope must be a function of time, or at most {size} coefficients.")
    return np.pad(given, (0, size - len(given)))
