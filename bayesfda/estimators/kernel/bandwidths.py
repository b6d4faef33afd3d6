"""Bandwidths by cross-validation over whole subjects, as shares of the range."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesfda.estimators.kernel.binning import Bins
from bayesfda.estimators.kernel.smoothers import Smoother
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.visits import Visits

FOLDS = 10
_NARROWEST = 0.015
# Three rungs double the bandwidth exactly, so a thin window falls back on a fit already made.
_LADDER = [rung / 2**octave for octave in range(7) for rung in (1, 2 ** (-1 / 3), 2 ** (-2 / 3))]
_PATIENCE = 4


class Curve(NamedTuple):
    values: Floats
    bandwidth: float


def smooth_curve(
    starts: Ints,
    time: Floats,
    value: Floats,
    at: Floats,
    *,
    folds: Ints,
    bandwidth: float | None = None,
    kernel: str = "epanechnikov",
) -> Curve:
    """The local-linear fit of ``value`` on ``time``, at the times ``at``.

    Subject ``i`` owns rows ``starts[i]:starts[i + 1]`` and lies in fold ``folds[i]`` (see
    :func:`folds_of`). The bandwidth is in the unit of time, and by default cross-validated.
    """
    start, length, smoother = time.min(), np.ptp(time), Smoother(kernel)
    width = None if bandwidth is None else bandwidth / length
    bins = Bins.of(starts, (time - start) / length, cells_for(width or 0.1))
    ones = np.ones((len(folds), 1))
    sums = bins.visit_sums(np.array(value, dtype=float), ones, ones[:, 0], folds)
    width = width or for_curve(smoother, sums, bins.nodes)
    fitted = smoother.curves(sums.sum(axis=0)[None], bins.nodes, (at - start) / length)(width)
    return Curve(fitted[0, :, 0], float(width * length))


def folds_of(visits: Visits) -> Ints:
    """Each subject's fold, whatever the ids, the order of rows and the units."""
    folds = np.empty(visits.n_subjects, np.int64)
    folds[visits.shuffled] = np.arange(visits.n_subjects) % FOLDS
    return folds


def cells_for(bandwidth: float) -> int:
    """Enough cells for binning to widen the kernel by a fraction of a percent."""
    return int(np.clip(np.ceil(8 / bandwidth - 1e-3), 128, 400))


def for_curve(smoother: Smoother, sums: Floats, nodes: Floats) -> float:
    """From ``Bins.visit_sums`` by fold."""
    family = smoother.curves(sums.sum(axis=0) - sums, nodes, nodes)

    def error(bandwidth: float) -> float:
        fitted = family(bandwidth)
        squares = (sums[..., :-1] @ fitted[..., None])[..., 0]
        return float(np.vdot(fitted, squares - 2 * sums[..., -1]))

    return _best(error, smoother, nodes, sums[:, :, 0, 0].sum(axis=0))


def for_surface(smoother: Smoother, sums: Floats, nodes: Floats) -> float:
    """From ``Bins.pair_sums`` by fold."""
    family = smoother.surfaces(sums.sum(axis=0) - sums, nodes, nodes)

    def error(bandwidth: float) -> float:
        fitted = family(bandwidth)
        return float(np.vdot(fitted, sums[:, 0] * fitted - 2 * sums[:, 1]))

    return _best(error, smoother, nodes, sums[:, 0].sum(axis=(0, 1)))


def _best(
    error: Callable[[float], float], smoother: Smoother, nodes: Floats, mass: Floats
) -> float:
    """Step down from the whole range until the held-out error has stopped falling.

    Held-out visits say nothing of the times between common visits, so a window must also span
    the usual gap between nodes.
    """
    gaps = np.diff(nodes)
    usual = np.quantile(
        gaps, 0.9, weights=np.minimum(mass[1:], mass[:-1]) + 1e-9, method="inverted_cdf"
    )
    narrowest = max(_NARROWEST, 1.2345 * usual)
    ladder = [rung / smoother.reach for rung in _LADDER if rung >= narrowest or rung == 1]
    best, least = 0, np.inf
    for step, bandwidth in enumerate(ladder):
        found = error(bandwidth)
        # A gain the size of rounding error must not decide.
        if found < least - 1e-7 * mass.sum():
            best, least = step, found
        elif step - best >= _PATIENCE and bandwidth * smoother.reach < 0.1:
            break
    return ladder[best]
