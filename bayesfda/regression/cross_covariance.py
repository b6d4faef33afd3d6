"""The paper's slope: ``beta_k = integral(C * phi_k) / lambda_k`` for the first M components.

``C(t)``, the covariance of curve and outcome, is a local-linear fit to the products of each visit's
residual and its subject's centred outcome. M and the bandwidth are those whose predictive
distributions score best on the outcomes of held-out subjects.
"""

from typing import NamedTuple

import numpy as np

from bayesfda.estimators.kernel.bandwidths import FOLDS
from bayesfda.estimators.kernel.binning import Bins, cells_for
from bayesfda.estimators.kernel.smoothers import Smoother
from bayesfda.estimators.kernel.study import subject_weights
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.regression.regressors import Regressors

_GRID = 64
#: Epanechnikov bandwidths to choose from, as shares of the range.
_LADDER = 2.0 ** -np.arange(0, 5.5, 0.5)
#: No more subjects than this are predicted in the cross-validation. All of them are smoothed.
_PREDICTED = 8192


class Estimate(NamedTuple):
    coefficients: Floats
    noise_variance: float
    n_components: int
    bandwidth: float


def estimate(
    regressors: Regressors,
    outcome: Floats,
    effects: Floats,
    *,
    kernel: str,
    n_components: int | None,
    bandwidth: float | None,
) -> Estimate:
    """``outcome`` is NaN where there is none, and ``effects`` are the covariates', held fixed."""
    process, order = regressors.process, regressors.subjects.visits.shuffled
    adjusted = outcome - regressors.design[:, 1:] @ effects
    missing = np.isnan(outcome[order])
    seen, level = order[~missing], float(np.nanmean(adjusted))
    folds = np.zeros(len(outcome), np.int64)
    folds[seen] = np.arange(len(seen)) % FOLDS
    centred, smoother = adjusted - level, Smoother(kernel)
    widths = _LADDER / smoother.reach if bandwidth is None else [bandwidth / process.basis.length]
    most = n_components or process.n_components
    slopes = _slopes(regressors, centred, folds, smoother, np.array(widths))[:, :, :most]

    sample = seen[:_PREDICTED]
    scores, spread = _moments(regressors, sample)
    centre = scores.mean(axis=0)
    misses = _misses(slopes[:, 1:], (scores - centre)[:, :most], centred[sample], folds[sample])
    # (bandwidth, M - 1, component): each candidate slope.
    slopes = np.pad(slopes[:, :1] * np.tri(most), [(0, 0), (0, 0), (0, len(centre) - most)])
    noise = np.maximum(np.nanvar(centred) - slopes**2 @ process.eigenvalues, 0)
    variance = noise + np.sum(slopes @ spread * slopes, axis=2)
    # Squared error alone would not see a wild slope on a component that the visits hardly show.
    errors = np.log(variance) + misses / variance
    if n_components is not None:
        errors[:, :-1] = np.inf
    # A gain the size of rounding error must not decide, so ties go to the smoothest.
    best, last = np.argwhere(errors <= errors.min() + 1e-9)[0]
    slope = slopes[best, last]

    if missing.any():
        # The outcomes' mean is the intercept only if those who have one are like the rest.
        others = _moments(regressors, order[missing][:_PREDICTED])[0].mean(axis=0)
        level -= float(missing.mean() * (centre - others) @ slope)
    unexplained = np.nanvar(centred - regressors.shift(slice(None), slope))
    return Estimate(
        np.concatenate([[level], effects, slope]),
        max(float(unexplained - slope**2 @ process.eigenvalues), 0.0),
        int(last) + 1,
        bandwidth or float(widths[best] * process.basis.length),
    )


def _slopes(
    regressors: Regressors, centred: Floats, folds: Ints, smoother: Smoother, widths: Floats
) -> Floats:
    """(bandwidth, 1 + fold, component): from all subjects, then with each fold left out."""
    subjects, process = regressors.subjects, regressors.process.positive
    visits, basis = subjects.visits, process.basis
    product = np.empty(visits.n_visits)
    for part in blocks(visits.n_subjects, 16_384):
        rows, counts = slice(*visits.starts[[part.start, part.stop]]), visits.counts[part]
        mean = basis.evaluate(process.mean, visits.time[rows])
        level = np.einsum("jp,jp->j", mean, np.repeat(subjects.design[part], counts, axis=0))
        product[rows] = (visits.value[rows] - level) * np.repeat(centred[part], counts)
    weight = subject_weights(visits.counts, "local-linear")[0] * ~np.isnan(centred)
    share = (visits.time - basis.start) / basis.length
    bins = Bins.of(visits.starts, share, cells_for(max(widths[0] * smoother.reach, 1e-3)))
    sums = bins.visit_sums(np.nan_to_num(product), np.ones((len(folds), 1)), weight, folds)
    total = sums.sum(axis=0, keepdims=True)
    grid = (np.arange(_GRID) + 0.5) / _GRID
    family = smoother.curves(np.concatenate([total, total - sums]), bins.nodes, grid)
    functions = basis.evaluate(process.eigenfunctions, basis.start + basis.length * grid)
    curves = np.stack([family(width)[:, :, 0] for width in widths])
    return curves @ functions * (basis.length / _GRID) / process.eigenvalues


def _moments(regressors: Regressors, subjects: Ints) -> tuple[Floats, Floats]:
    """The subjects' expected scores, and the mean of the scores' covariances."""

    def of_block(part: slice) -> tuple[Floats, Floats]:
        means, covariances = regressors.moments(subjects[part])
        return means[:, regressors.n_terms :], covariances.sum(axis=0)

    means, sums = zip(*in_threads(of_block, blocks(len(subjects))), strict=True)
    return np.concatenate(means), np.sum(sums, axis=0) / len(subjects)


def _misses(slopes: Floats, scores: Floats, outcome: Floats, folds: Ints) -> Floats:
    """(bandwidth, M - 1): mean squared errors of outcomes, each under the other folds' slope."""
    predicted = np.cumsum(slopes[:, folds] * scores, axis=2)
    return np.mean((outcome[:, None] - predicted) ** 2, axis=1)
