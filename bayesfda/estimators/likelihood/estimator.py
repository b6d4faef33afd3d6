"""From the user's units to the search and back."""

from dataclasses import replace

import numpy as np

from bayesfda.covariates import Covariates
from bayesfda.estimators.estimate import Estimate, Settings
from bayesfda.estimators.likelihood.choices import best_state
from bayesfda.estimators.likelihood.search import State, Study
from bayesfda.estimators.likelihood.tail import finer_variance
from bayesfda.estimators.support import copies
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.process import Process, Uncertainty, signs
from bayesfda.visits import Visits


def estimate(visits: Visits, settings: Settings, covariates: Covariates) -> Estimate:
    # A row entered twice would pass for proof that there is no noise.
    visits = visits.where(~copies(visits))
    start, end = float(visits.time.min()), float(visits.time.max())
    low, centre, high = np.quantile(visits.value, [0.02, 0.5, 0.98])
    scale = float((np.clip(visits.value, low, high) if high > low else visits.value).std())
    standard = replace(
        visits, time=(visits.time - start) / (end - start), value=(visits.value - centre) / scale
    )
    design = covariates.design(visits)
    whitening = np.linalg.inv(np.linalg.cholesky(design.T @ design / len(design))).T
    state = best_state(Study(standard, design @ whitening), settings.noise)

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


def _uncertainty(
    state: State, axes: Floats, whitening: Floats, unit: float, scale: float
) -> Uncertainty:
    """The mean's own directions, then the covariance's, which the mean follows."""
    assert state.root is not None
    covariance = state.covariance
    changes, log_noise = covariance.changes(state.root)
    following = state.mean.response(changes - log_noise[:, None, None] * covariance.matrix)
    before = len(state.mean.error)
    # Detail finer than the splines was fitted as noise, so it can be no more than a part of that.
    detail = min(finer_variance(covariance.modes, covariance.others), covariance.noise / 2)
    return Uncertainty(
        np.sqrt(unit) * whitening @ np.concatenate([state.mean.error, following]) @ axes,
        np.concatenate([np.zeros((before, *axes.shape)), unit * axes.T @ changes @ axes]),
        np.concatenate([np.zeros(before), log_noise]),
        detail * scale**2,
    )
