"""Regressing an outcome on a fit's curves, with the uncertainty of having estimated both."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from bayesfda.covariates import Covariates
from bayesfda.fitting import ConvergenceWarning, Fit
from bayesfda.numerics.arrays import Floats, frozen
from bayesfda.numerics.conditioning import roots
from bayesfda.numerics.threads import serial_blas
from bayesfda.options import check_choice
from bayesfda.population import Population
from bayesfda.regression import cross_covariance, likelihood
from bayesfda.regression.families import FAMILIES
from bayesfda.regression.linear import LinearModel, Predictor, Predicts
from bayesfda.regression.outcomes import join, learn_covariates
from bayesfda.regression.propagation import (
    Propagation,
    propagate,
    regressors_of,
    turning,
)
from bayesfda.regression.regressors import Regressors
from bayesfda.views import Shown, View
from bayesfda.visits import Visits

METHODS = ("auto", "likelihood", "cross-covariance")


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Predicts, Shown):
    """An estimated functional linear model. Its distributions include the estimation error."""

    fit: Fit
    #: One named outcome a subject of the fit, in their order; NaN where there is none.
    observed: pd.Series
    family: str
    method: str
    covariates: Covariates
    #: The intercept, the covariates' effects, then the slope on each of ``fit.process``'s
    #: components. The slope acts on a curve less the average subject's.
    coefficients: Floats
    #: Zero for a binary outcome.
    noise_variance: float
    #: The likelihood's estimate. The cross-covariance method needs it only for its intervals, and
    #: may leave it until they are asked for.
    estimate: likelihood.Estimate | None = None
    #: The number of components in the slope and the bandwidth, for the cross-covariance method.
    n_components: int | None = None
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", frozen(self.coefficients))

    @property
    def converged(self) -> bool:
        return self.estimate is None or self.estimate.converged

    @property
    def covariance(self) -> Floats:
        """Of the coefficients, were the fit's population known."""
        return frozen(self._estimate.covariance)

    @cached_property
    def plug_in(self) -> LinearModel:
        """The estimates taken as the truth."""
        return LinearModel(
            self.fit.population,
            self.coefficients,
            self.noise_variance,
            self.family,
            self.covariates,
            self.observed,
        )

    @property
    def discrepancy(self) -> float:
        """The plug-in model's: see :attr:`LinearModel.discrepancy`."""
        return self.plug_in.discrepancy

    def view(self) -> View:
        seen, value = self.observed.dropna(), self.fit.columns.value
        how = "regularised likelihood"
        if self.method == "cross-covariance":
            how = (
                f"the smoothed cross-covariance, with {self.n_components} component(s) and a "
                f"bandwidth of {self.bandwidth:.4g}"
            )
        sentences = [
            f"{len(seen):,} of {len(self.observed):,} subjects have an outcome. "
            f"The slope is estimated by {how}."
        ]
        if self.family == "binary":
            sentences.append(
                f"{int(seen.sum()):,} outcomes are 1, and effects are on the log odds. The Brier "
                f"score on these subjects is {self.discrepancy:.4g}, against "
                f"{seen.var(ddof=0):.4g} for one probability for all."
            )
        else:
            sentences.append(
                f"The outcome's variance is {seen.var(ddof=0):.4g}, of which "
                f"{self.noise_variance:.4g} is noise. The discrepancy is {self.discrepancy:.4g}."
            )
        apart = set(self.covariates.variables) - set(self.fit.process.covariates.variables)
        if apart:
            sentences.append(
                f"The curves are fitted without {', '.join(sorted(apart))}. Give bf.fit any "
                "covariate that shifts the curves, or its effect here takes up part of theirs."
            )
        if not self.converged:
            sentences.append("The regression did not converge, so its intervals may be off.")
        sentences.append("Effects with 95% intervals; the intercept is at average covariates:")
        title = f"Regression of {self.observed.name} on the curves of {value}"
        return View(title, sentences, self.effects.to_frame().set_index("term"))

    @property
    def _population(self) -> Population:
        return self.fit.population

    @cached_property
    def _estimate(self) -> likelihood.Estimate:
        return self.estimate or _by_likelihood(
            regressors_of(self.fit, self.fit.visits, self.covariates), self.observed, self.family
        )

    @cached_property
    def _error(self) -> Floats:
        """The error of any estimate is the likelihood's, and its own distance from that one."""
        sds = np.sqrt(np.diag(self.covariance))
        # Effects and slope differ in unit, so the root is taken of their correlations.
        own = sds[:, None] * roots(self.covariance / np.outer(sds, sds))
        distance = self.coefficients - self._estimate.coefficients
        response, count = self._propagation.response.copy(), len(self.terms)
        response[count:] += turning(self.fit, self.coefficients[count:], self.observed.count())
        return np.column_stack([own, distance, response])

    @cached_property
    def _propagation(self) -> Propagation:
        outcome = self.observed.to_numpy()
        return propagate(self.fit, self.covariates, outcome, self.family, self._estimate)

    def _predictor(self, visits: Visits) -> Predictor:
        regressors = regressors_of(self.fit, visits, self.covariates)
        subjects, count = self.fit.subjects(visits), regressors.n_terms
        (response, share, _), slope = self._propagation, self._estimate.coefficients[count:]
        own = self._error[:, : -response.shape[1]]
        spread = (self.covariance + response @ response.T)[count:, count:]
        square = (np.outer(slope, slope) + share * spread).ravel()

        def predict(part: slice) -> tuple[Floats, Floats]:
            means, covariances = regressors.moments(part)
            moved = subjects.sensitivity(part, slope) + means @ response
            variance = covariances.reshape(len(means), -1) @ square
            variance += np.sum((means @ own) ** 2, axis=1) + share * np.sum(moved**2, axis=1)
            return means @ self.coefficients, variance

        return predict


def _by_likelihood(regressors: Regressors, observed: pd.Series, family: str) -> likelihood.Estimate:
    with serial_blas():
        found = likelihood.estimate(regressors, observed.to_numpy(), family)
    if not found.converged:
        message = "The regression did not converge, so its intervals may be off."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return found


def regress(
    fit: Fit,
    outcome: pd.Series | str,
    *,
    covariates: str | None = None,
    family: str = "normal",
    method: str = "auto",
    n_components: int | None = None,
    bandwidth: float | None = None,
) -> Regression:
    """Regress a scalar outcome on each subject's whole curve.

    Args:
        fit: The fit of the curves.
        outcome: A Series indexed by subject id, or the name of a column with one value a subject.
            Subjects may lack an outcome.
        covariates: A formula of subject-level columns, as ``"sex + age"``.
        family: ``"normal"``, or ``"binary"`` for outcomes of 0 and 1 with a logistic link.
        method: ``"likelihood"``, or ``"cross-covariance"`` for the paper's estimator. ``"auto"``
            takes the latter for a normal outcome on a kernel fit.
        n_components: How many the cross-covariance slope is built from. By default it is
            cross-validated, up to the number that the fit reports.
        bandwidth: Of the cross-covariance, in the unit of time. By default it is cross-validated.
    """
    if not isinstance(fit, Fit):
        raise ValueError(f"fit is a {type(fit).__name__}. Pass the result of bf.fit(visits).")
    check_choice("family", family, FAMILIES)
    method = _method(fit, family, method, n_components, bandwidth)
    observed = join(outcome, fit.visits, family)
    terms = learn_covariates(covariates, fit.visits, observed)
    regressors, given = (
        regressors_of(fit, fit.visits, terms),
        (fit, observed, family, method, terms),
    )
    if method == "likelihood":
        found = _by_likelihood(regressors, observed, family)
        noise = 0.0
        if family == "normal":
            noise = propagate(fit, terms, observed.to_numpy(), family, found).noise_variance
        return Regression(*given, found.coefficients, noise, found)

    # The paper has no covariates, so their effects are the likelihood's.
    pilot = _by_likelihood(regressors, observed, family) if terms.names else None
    with serial_blas():
        paper = cross_covariance.estimate(
            regressors,
            observed.to_numpy(),
            pilot.coefficients[1 : regressors.n_terms] if pilot else np.zeros(0),
            kernel=fit.settings.kernel,
            n_components=n_components,
            bandwidth=bandwidth,
        )
    return Regression(
        *given, paper.coefficients, paper.noise_variance, pilot, paper.n_components, paper.bandwidth
    )


def _method(
    fit: Fit, family: str, method: str, n_components: int | None, bandwidth: float | None
) -> str:
    """The method to use, once the options are found to suit it."""
    check_choice("method", method, METHODS)
    if method == "auto":
        smoothed = fit.method != "likelihood" and family == "normal"
        method = "cross-covariance" if smoothed else "likelihood"
    if method == "likelihood" and (n_components is not None or bandwidth is not None):
        raise ValueError(
            "n_components and bandwidth belong to method='cross-covariance'. Add that, or leave "
            "them out: the likelihood method uses every component and chooses its own smoothness."
        )
    if method == "cross-covariance" and family == "binary":
        raise ValueError("A binary outcome needs method='likelihood'. Leave method out.")
    if n_components is not None:
        fit.process.reporting(n_components)
    length = fit.process.basis.length
    if bandwidth is not None and not (
        isinstance(bandwidth, Real) and length / 1000 <= float(bandwidth) < np.inf
    ):
        raise ValueError(
            f"bandwidth={bandwidth!r} must be one number in the unit of time, {length / 1000:.3g} "
            f"or more, such as {length / 10:.3g}. Leave it out to have it chosen."
        )
    return method
