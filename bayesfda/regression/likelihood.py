"""The slope by regularised marginal likelihood.

Given its visits, a subject's scores are ``N(m, S)``, so its linear predictor is
``N(design @ gamma + m @ beta, beta @ S @ beta)``. The outcome's likelihood averages over that, and
is maximised by Fisher scoring under the prior of :mod:`shrinkage`.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.regression.families import LOGISTIC_VARIANCE, Score, binary_scores, normal_scores
from bayesfda.regression.regressors import Regressors
from bayesfda.regression.shrinkage import Belief, posterior, prior_shapes
from bayesfda.subjects import Moments

#: Subjects whose moments are kept in memory. A larger study starts from their estimate.
HELD = 4096
_GROWTH = 16
_MOST_STEPS = 100
#: Squared lengths of a step, in standard errors: the one aimed for, and one that does no harm.
_TOLERANCE, _HARMLESS = 1e-6, 1e-2
#: Prior sd of a covariate's effect, for one sd of it. A level that separates the 0s from the 1s
#: would otherwise have an infinite effect.
_EFFECT_SD = {"normal": 1e4, "binary": 5.0}


class Estimate(NamedTuple):
    coefficients: Floats  # intercept, covariates, then the slope on each component
    covariance: Floats
    noise_variance: float  # as fitted: it also holds part of the estimation error
    converged: bool


class _Sums(NamedTuple):
    """Over subjects. The parameters are the noise variance, then the coefficients."""

    gradient: Floats
    information: Floats
    spread: Floats  # of the scores' covariances, weighted as in the noise variance's information


def estimate(regressors: Regressors, outcome: Floats, family: str) -> Estimate:
    """``outcome`` has one value a subject, NaN where there is none."""
    order = with_outcome(regressors, outcome)
    centre, scale = (np.nanmean(outcome), np.nanstd(outcome)) if family == "normal" else (0, 1)
    problem = _Problem(regressors, (outcome - centre) / scale, family, order)
    size = 1 + regressors.n_terms + len(regressors.process.eigenvalues)
    belief = Belief(np.eye(size)[0], np.zeros((size, size)))

    held = np.sort(order[:HELD])
    parts = in_threads(lambda part: regressors.moments(held[part]), blocks(len(held)))
    moments = Moments(*map(np.concatenate, zip(*parts, strict=True)))
    belief, converged = problem.climb(
        belief, lambda at: [problem.sums(moments, held, at)], _TOLERANCE
    )
    count = HELD
    while count < len(order):
        count *= _GROWTH
        # A step that is within the sampling error leaves a next step far inside it.
        belief, converged = problem.climb(belief, problem.streamed(order[:count]), size)

    coefficients, covariance = scale * belief.mean[1:], scale**2 * belief.covariance[1:, 1:]
    coefficients[0] += centre
    noise = scale**2 * belief.mean[0] if family == "normal" else 0.0
    return Estimate(coefficients, covariance, float(noise), converged)


def with_outcome(regressors: Regressors, outcome: Floats) -> Ints:
    """The subjects that have an outcome; in a large study, the first ones are a fair sample."""
    seen = ~np.isnan(outcome)
    if seen.sum() <= HELD:
        return np.flatnonzero(seen)
    order = regressors.subjects.visits.shuffled
    return order[seen[order]]


def scores(
    family: str, outcome: Floats, moments: Moments, noise: float, belief: Belief
) -> list[tuple[Score, Floats]]:
    """Each Fisher term, with its derivative (subject, noise variance + coefficient)."""
    means, covariances = moments
    count, size = covariances.shape[:2]
    slope = belief.mean[-size:]
    tied = (covariances.reshape(-1, size) @ slope).reshape(count, size)
    mean, variance = means @ belief.mean, np.maximum(tied @ slope, 0)
    if family == "binary":
        terms = binary_scores(outcome, mean, variance)
    else:
        slack = np.einsum("ij,ij->i", means @ belief.covariance, means)
        terms = normal_scores(outcome, mean, variance + noise, slack)
    out = []
    for term in terms:
        derivative = np.zeros((count, 1 + means.shape[1]))
        derivative[:, 0] = term.by_variance * (family == "normal")
        derivative[:, 1:] = term.by_mean[:, None] * means
        derivative[:, -size:] += 2 * term.by_variance[:, None] * tied
        out.append((term, derivative))
    return out


class _Problem:
    def __init__(self, regressors: Regressors, outcome: Floats, family: str, order: Ints) -> None:
        self.regressors, self.outcome, self.family = regressors, outcome, family
        self.shapes = prior_shapes(regressors.process, len(order))
        if family == "binary":
            self.shapes *= np.sqrt(LOGISTIC_VARIANCE)
        mean_square = np.mean(regressors.design[order] ** 2, axis=0)
        self.effect_precision = mean_square / _EFFECT_SD[family] ** 2
        self.effect_precision[0] /= 100

    def sums(self, moments: Moments, subjects: Ints, at: Belief) -> _Sums:
        coefficients = Belief(at.mean[1:], at.covariance[1:, 1:])
        terms = scores(self.family, self.outcome[subjects], moments, at.mean[0], coefficients)
        weight = sum(derivative[:, 0] ** 2 for _, derivative in terms)
        return _Sums(
            np.sum([term.residual @ derivative for term, derivative in terms], axis=0),
            np.sum([derivative.T @ derivative for _, derivative in terms], axis=0),
            np.tensordot(weight, moments.covariance, 1),
        )

    def streamed(self, subjects: Ints) -> Callable[[Belief], Iterable[_Sums]]:
        ordered = np.sort(subjects)
        parts = [ordered[part] for part in blocks(len(ordered))]
        return lambda at: in_threads(
            lambda part: self.sums(self.regressors.moments(part), part, at), parts
        )

    def climb(
        self, belief: Belief, visit: Callable[[Belief], Iterable[_Sums]], tolerance: float
    ) -> tuple[Belief, bool]:
        """Fisher scoring, until a step's squared length in standard errors is under tolerance."""
        rate, last = 1.0, np.zeros_like(belief.mean)
        for count in range(_MOST_STEPS):
            sums = reduce(lambda total, part: _Sums(*map(np.add, total, part)), visit(belief))
            information, shift = self._quadratic(sums, belief.mean)
            target = posterior(information, shift, self.shapes)
            step = target.mean - belief.mean
            length = step @ information @ step
            overshot = step @ information @ last < -length / 2
            rate = rate / 2 if overshot else min(rate * (1 + 4 / (8 + count)), 1.0)
            # The noise variance may lose at most four fifths of itself in one step.
            last = step * min(rate, 0.8 / max(-step[0] / belief.mean[0], 0.8))
            belief = Belief(belief.mean + last, target.covariance)
            if length < tolerance:
                return belief, True
        return belief, bool(length < _HARMLESS)

    def _quadratic(self, sums: _Sums, at: Floats) -> tuple[Floats, Floats]:
        """The log likelihood around ``at``, with the priors of all but the slope."""
        gradient, information = sums.gradient.copy(), sums.information.copy()
        if self.family == "normal":
            # A flat prior on the noise's sd, seen on the log scale, keeps its variance off zero.
            # The residuals fix the noise plus beta' S beta, so that also bounds the slope where
            # no visit shows the curves: a curvature that the expected information lacks.
            size = len(sums.spread)
            information[-size:, -size:] += sums.spread / (information[0, 0] * at[0])
            gradient[0] += 0.5 / at[0]
        information[0, 0] += 0.5 / at[0] ** 2
        shift = gradient + information @ at
        effects = np.arange(1, 1 + len(self.effect_precision))
        information[effects, effects] += self.effect_precision
        return information, shift
