"""How the error of an estimated population and slope reaches the linear predictor."""

from typing import NamedTuple

import numpy as np

from bayesfda.covariates import Covariates
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.regression import likelihood
from bayesfda.regression.families import LOGISTIC_VARIANCE
from bayesfda.regression.regressors import Regressors
from bayesfda.regression.shrinkage import Belief, presence
from bayesfda.subjects import Subjects
from bayesfda.visits import Visits


class Propagation(NamedTuple):
    #: (coefficient, direction): how the estimate follows each error that the population may have.
    response: Floats
    #: The share of the linearised extra variance that the outcomes' residuals leave room for.
    share: float
    noise_variance: float


def regressors_of(fit: Fit, visits: Visits, covariates: Covariates) -> Regressors:
    """At the fit's estimates. Their error is added afterwards, where it can partly cancel."""
    return Regressors(Subjects(fit.process, visits, noise_df=fit.noise_df), covariates)


def propagate(
    fit: Fit, covariates: Covariates, outcome: Floats, family: str, found: likelihood.Estimate
) -> Propagation:
    """The delta method, on a sample of the subjects, as all that it needs are averages.

    An error of the population moves the scores, and the estimate takes back what the regressors
    can mimic. The rest of it, and the slope's error on the unseen parts of the curves, were in the
    residuals that gave the fitted noise. So they move from the noise to the linear predictor.
    """
    regressors, subjects = regressors_of(fit, fit.visits, covariates), fit.subjects(fit.visits)
    order = likelihood.with_outcome(regressors, outcome)
    sample, count = np.sort(order[: likelihood.HELD]), regressors.n_terms
    belief = Belief(found.coefficients, found.covariance)

    def of_block(part: slice) -> tuple[Floats, ...]:
        chosen = sample[part]
        moments = regressors.moments(chosen)
        terms = likelihood.scores(family, outcome[chosen], moments, found.noise_variance, belief)
        term, derivative = terms[0]
        moved, weight = subjects.sensitivity(chosen, belief.mean[count:]), term.by_mean**4
        pull = derivative[:, 1:].T * term.by_mean @ moved
        spread = np.tensordot(weight, moments.covariance, 1)
        return moments.mean, moved, weight, pull[None], spread[None]

    parts = zip(*in_threads(of_block, blocks(len(sample))), strict=True)
    means, moved, weight, pull, spread = map(np.concatenate, parts)
    response = -len(order) / len(sample) * found.covariance @ pull.sum(axis=0)
    unseen = np.sum((found.covariance + response @ response.T)[count:, count:] * spread.sum(axis=0))
    extra = (unseen + weight @ np.sum((moved + means @ response) ** 2, axis=1)) / weight.sum()
    room = found.noise_variance if family == "normal" else LOGISTIC_VARIANCE
    share = _share_within(room / extra)
    return Propagation(response, share, float(room - share * extra) if family == "normal" else 0.0)


def turning(fit: Fit, slope: Floats, n_outcomes: int) -> Floats:
    """(component, direction): the slope's error on the components that its prior leaves out.

    The slope follows the true eigenfunctions, which may be turned toward those.
    """
    present = presence(fit.process, n_outcomes)
    turns = fit.uncertainty.turns(fit.process.eigenvalues, len(slope))
    return ((present * slope) @ turns * (1 - present)).T


def _share_within(limit: float) -> float:
    """The mean of a standard exponential, given that it is under ``limit``.

    The extra variance is known only by its mean, and cannot exceed the noise that it came from.
    """
    return float(1 + limit * np.exp(-limit) / np.expm1(-limit))
