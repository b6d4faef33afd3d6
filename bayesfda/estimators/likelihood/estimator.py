"""From the user's units to the search and back, and the choices of noise and basis between."""

from dataclasses import replace

import numpy as np

from bayesfda.covariates import Covariates
from bayesfda.estimators.estimate import Estimate, Settings
from bayesfda.estimators.likelihood.basis import LARGEST, first_size
from bayesfda.estimators.likelihood.search import NEARLY_NORMAL, HeavyTailsFound, State, Study, search
from bayesfda.estimators.likelihood.tail import finer_variance
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.process import Process, Uncertainty, signs
from bayesfda.visits import Visits

_PILOT = 3000  # subjects in the fit that starts a much larger one
_MOST_MISSED = 0.13
_NOTICEABLE = 0.002  # of the noise variance


def estimate(visits: Visits, settings: Settings, covariates: Covariates) -> Estimate:
    start, end = float(visits.time.min()), float(visits.time.max())
    low, centre, high = np.quantile(visits.value, [0.02, 0.5, 0.98])
    scale = float((np.clip(visits.value, low, high) if high > low else visits.value).std())
    standard = replace(
        visits, time=(visits.time - start) / (end - start), value=(visits.value - centre) / scale
    )
    design = covariates.design(visits)
    whitening = np.linalg.inv(np.linalg.cholesky(design.T @ design / len(design))).T
    state = _best(Study(standard, design @ whitening), settings.noise)

    process, axes = state.process()
    flip = signs(process.basis, process.eigenfunctions)
    mean = scale * process.mean @ whitening.T
    mean[:, 0] += centre
    unit = scale**2 * (end - start)  # of an eigenvalue
    in_units = Process(
        Splines(start, end, process.basis.breaks),
        mean,
        process.eigenfunctions * flip / np.sqrt(end - start),
        process.eigenvalues * unit,
        process.noise_variance * scale**2,
        process.n_components,
        covariates,
    )
    uncertainty = _uncertainty(state, axes * flip, whitening, unit, scale)
    return Estimate(in_units, uncertainty, noise_df=state.df, converged=state.converged)


def _best(study: Study, noise: str) -> State:
    if noise != "auto":
        return _fit(study, heavy=noise == "student-t", watch_tails=False)
    try:
        return _fit(study, heavy=False, watch_tails=True)
    except HeavyTailsFound:
        state = _fit(study, heavy=True, watch_tails=False)
    # Where many values repeat exactly, Student-t noise shrinks onto them and calls the rest
    # outliers. Its intervals then miss far too often, and normal noise is the honest choice.
    if state.missed > _MOST_MISSED or (state.df or np.inf) > NEARLY_NORMAL:
        return _fit(study, heavy=False, watch_tails=False)
    return state


def _fit(study: Study, *, heavy: bool, watch_tails: bool) -> State:
    """The fit on as many splines as the mean needs."""
    visits, design = study
    if np.count_nonzero(visits.counts) > 3 * _PILOT:
        chosen = np.sort(visits.shuffled[:_PILOT])
        pilot = Study(visits.take(chosen), design[chosen])
        state = _fit(pilot, heavy=heavy, watch_tails=watch_tails)
        return search(study, state, watch_tails=watch_tails)
    size = first_size(visits)
    while True:
        state = search(study, State.first(study, size, heavy), watch_tails=watch_tails)
        if size == LARGEST or state.mean.fine_detail() < _NOTICEABLE * state.covariance.noise:
            return state
        size = min(round(1.6 * size), LARGEST)


def _uncertainty(
    state: State, axes: Floats, whitening: Floats, unit: float, scale: float
) -> Uncertainty:
    """The mean's directions, then the covariance's: to first order the two are independent."""
    assert state.root is not None
    covariance = state.covariance
    of_mean = np.sqrt(unit) * whitening @ state.mean.error @ axes
    changes, log_noise = covariance.changes(state.root)
    before, after = len(of_mean), len(changes)
    # Detail finer than the splines was fitted as noise, so it can be no more than a part of that.
    detail = min(finer_variance(covariance.modes, covariance.others), covariance.noise / 2)
    return Uncertainty(
        np.concatenate([of_mean, np.zeros((after, *of_mean.shape[1:]))]),
        np.concatenate([np.zeros((before, *axes.shape)), unit * axes.T @ changes @ axes]),
        np.concatenate([np.zeros(before), log_noise]),
        detail * scale**2,
    )
