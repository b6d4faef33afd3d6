"""From visits to a process: smooth, decompose, then find the noise."""

from dataclasses import replace
from numbers import Integral, Real

import numpy as np

from bayesfda.covariates import Covariates
from bayesfda.estimators.estimate import Estimate, Settings
from bayesfda.estimators.kernel.bandwidths import cross_validate
from bayesfda.estimators.kernel.grids import FINE, Grid, grid_for, grid_of
from bayesfda.estimators.kernel.noise import NoiseProfile
from bayesfda.estimators.kernel.study import Scaled, Widths, noise_weights
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.process import Process, signs
from bayesfda.visits import Visits

#: The noise variance and the bootstrap read no more subjects than this.
SAMPLE = 20_000
_KEPT_SHARE = 0.999
_FEWEST, _MOST, _SPARE = 6, 20, 6
_NARROWEST = 1e-3


def estimate(visits: Visits, settings: Settings, covariates: Covariates) -> Estimate:
    start, end = float(visits.time.min()), float(visits.time.max())
    given = _checked(settings.bandwidth, end - start)
    study = Scaled.of(visits, settings, covariates, (start, end))
    widths = _shares(given, end - start) if given else cross_validate(study, visits)
    fine, grid = grid_of(FINE), grid_for(widths[1] * study.smoother.reach)
    mean, surface = study.smooth(study.bins(widths), widths, fine.share, grid.share)

    basis = Splines(start, end, fine.breaks)
    asked = int(settings.n_components) if isinstance(settings.n_components, Integral) else 0
    variances, axes = _components(grid, surface, study.scale**2, asked)
    functions = grid.axes @ axes / np.sqrt(basis.length)
    process = Process(
        basis,
        fine.to_splines @ mean,
        functions * signs(basis, functions),
        variances * basis.length,
        noise_variance=np.nan,
        n_components=1,
        covariates=covariates,
    )
    sample = sample_of(visits)
    noise = NoiseProfile.of(process, sample).peak(noise_weights(sample.counts)).variance
    bandwidth = given or (widths[0] * basis.length, widths[1] * basis.length)
    return Estimate(replace(process, noise_variance=noise), bandwidth=bandwidth)


def smoothed_covariance(
    visits: Visits, settings: Settings, estimate: Estimate, time: Floats
) -> Floats:
    """(time, time): the smoother's own surface, before negative eigenvalues are dropped."""
    study, widths = restore(visits, settings, estimate)
    basis = estimate.process.basis
    share = (time - basis.start) / basis.length
    return study.smooth(study.bins(widths), widths, share[:0], share)[1]


def restore(visits: Visits, settings: Settings, estimate: Estimate) -> tuple[Scaled, Widths]:
    """Visits made ready to be smoothed as ``estimate`` was."""
    if estimate.bandwidth is None:
        raise ValueError(
            f"A fit by the {settings.method} method smooths no raw products. Use fit.covariance, "
            "or fit with method='local-linear'."
        )
    process, basis = estimate.process, estimate.process.basis
    study = Scaled.of(visits, settings, process.covariates, (basis.start, basis.end))
    return study, _shares(estimate.bandwidth, basis.length)


def sample_of(visits: Visits, size: int = SAMPLE) -> Visits:
    return visits if visits.n_subjects <= size else visits.take(visits.shuffled[:size])


def _checked(bandwidth: object, length: float) -> Widths | None:
    if bandwidth is None:
        return None
    pair = (
        list(bandwidth)
        if isinstance(bandwidth, tuple | list | np.ndarray) and np.iterable(bandwidth)
        else []
    )
    if len(pair) != 2 or not all(
        isinstance(h, Real) and not isinstance(h, bool) and 0 < float(h) < np.inf for h in pair
    ):
        raise ValueError(
            f"bandwidth={bandwidth!r} must be two positive numbers in the unit of time, for the "
            f"mean and the covariance, such as ({length / 10:.3g}, {length / 5:.3g}). Leave it "
            "out to have both chosen."
        )
    if min(pair) < _NARROWEST * length:
        raise ValueError(
            f"bandwidth={bandwidth!r} is under {_NARROWEST:.1%} of the range of times, which is "
            f"{length:.6g} long. Give it in the unit of time, or leave it out to have it chosen."
        )
    return float(pair[0]), float(pair[1])


def _shares(bandwidth: Widths, length: float) -> Widths:
    return bandwidth[0] / length, bandwidth[1] / length


def _components(grid: Grid, surface: Floats, variance: float, asked: int) -> tuple[Floats, Floats]:
    """Eigenvalues on [0, 1] and their axes: the leading positive ones, then some of zero variance.

    The latter are the smoothest functions that the former leave out, as that is where the
    estimate's error mostly lies.
    """
    values, axes = np.linalg.eigh(grid.to_axes @ surface @ grid.to_axes.T)
    values, axes = values[::-1].copy(), axes[:, ::-1]
    # Visits that share nothing can leave no positive eigenvalue, and a process needs one.
    values[0] = max(values[0], 1e-9 * variance)
    positive = values[values > 1e-8 * values[0]]
    enough = np.searchsorted(positive.cumsum(), _KEPT_SHARE * positive.sum()) + 1
    kept = min(max(np.clip(enough, _FEWEST, _MOST), asked), len(positive))
    others = axes[:, kept:]
    smooth = others.T @ grid.polynomials / (1 + np.arange(grid.polynomials.shape[1]))
    spare = others @ np.linalg.svd(smooth, full_matrices=False)[0][:, :_SPARE]
    return np.append(positive[:kept], np.zeros(spare.shape[1])), np.hstack([axes[:, :kept], spare])
