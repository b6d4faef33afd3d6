"""Distances between predictive distributions, and from one to the truth."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.conditioning import roots
from bayesfda.numerics.threads import blocks
from bayesfda.predictive import Draws, Gaussian, Predictive

type Values = ArrayLike | xr.DataArray | pd.Series

_BLOCK_CELLS = 2_000_000
_LEVELS = (np.arange(2048) + 0.5) / 2048


def wasserstein(
    a: Predictive | Values, b: Predictive | Values, *, pointwise: bool = False
) -> xr.DataArray:
    """The 2-Wasserstein distance (not its square), for each subject or row.

    Scores are compared jointly in K dimensions, and curves jointly in L2 by the trapezoid rule,
    with Gelbrich's ``|m - n|^2 + tr(A + B - 2 (A^1/2 B A^1/2)^1/2)``. That is exact for Gaussians
    and point masses, and a lower bound for draws. On the line, draws are compared exactly.

    Args:
        a, b: Predictives, or values that stand for point masses. Labelled values join by label.
            Values with a ``draw`` dimension are draws, and so are two plain flat arrays.
        pointwise: Compare each score, or each time, by itself.
    """
    first, second = _paired(a, b)
    weights = None if pointwise else _weights(first.mean)
    if not isinstance(second, Predictive):
        squares = (first.mean - second) ** 2 + _variance(first)
        squares = squares if weights is None else squares @ weights
    elif weights is not None:
        squares = (first.mean - second.mean.data) ** 2 @ weights
        width = len(weights) * max(len(weights), _count(first), _count(second))
        squares += _in_blocks(lambda x, y: _bures(x, y, weights.data), first, second, width, 1)
    elif isinstance(first, Gaussian) and isinstance(second, Gaussian):
        squares = (first.mean - second.mean.data) ** 2 + (first.sd - second.sd.data) ** 2
    else:
        squares = _cell_by_cell(_on_the_line, first, second)
    return (squares.clip(min=0) ** 0.5).rename("wasserstein")


def kolmogorov(a: Predictive | Values, b: Predictive | Values) -> xr.DataArray:
    """The largest gap between two distribution functions, cell by cell."""
    first, second = _paired(a, b)
    if not isinstance(second, Predictive):
        gap = np.maximum(first.cdf(np.nextafter(second, -np.inf)), 1 - first.cdf(second).data)
    elif isinstance(first, Gaussian) and isinstance(second, Gaussian):
        gap = np.max([abs(first.cdf(x) - second.cdf(x).data) for x in _crossings(first, second)], 0)
    else:
        gap = _cell_by_cell(_largest_gap, first, second)
    return first.mean.copy(data=np.asarray(gap)).rename("kolmogorov")


def density_distance(a: Predictive, b: Predictive) -> xr.DataArray:
    """The L2 distance between two Gaussian densities, cell by cell."""
    first, second = _paired(a, b)
    if not (isinstance(first, Gaussian) and isinstance(second, Gaussian)) or not (
        np.all(first.sd > 0) and np.all(second.sd > 0)
    ):
        raise ValueError(
            "density_distance needs two Gaussian predictives with positive sds, as draws and "
            "points have no density. Use kolmogorov or wasserstein."
        )
    total = first.sd**2 + second.sd.data**2
    overlap = np.exp(-((first.mean - second.mean.data) ** 2) / (2 * total)) / np.sqrt(total / 2)
    squares = (1 / first.sd + 1 / second.sd.data - 2 * overlap) / (2 * np.sqrt(np.pi))
    return (squares.clip(min=0) ** 0.5).rename("density_distance")


def uniformity(predictive: Predictive, truth: Values) -> float:
    """The squared Wasserstein distance from ``predictive.cdf(truth)`` to the uniform distribution.

    For ``n`` independent cells that are calibrated it averages ``1 / (6 n)``. Labelled values join
    by label, and cells whose truth is NaN are left out.
    """
    levels = predictive.cdf(_aligned(truth, predictive.mean)).to_numpy().ravel()
    levels = np.sort(levels[~np.isnan(levels)])
    count = len(levels)
    if count == 0:
        raise ValueError("truth holds no number. Give the true value of at least one cell.")
    return float(np.mean((levels - (np.arange(count) + 0.5) / count) ** 2) + 1 / (12 * count**2))


def _paired(
    a: Predictive | Values, b: Predictive | Values
) -> tuple[Predictive, Predictive | Floats]:
    """A distribution, and the other or a point with its cells in the same order."""
    a, b = _from_draws(a), _from_draws(b)
    if not isinstance(a, Predictive):
        if not isinstance(b, Predictive):
            return _sample(a), _sample(b)
        a, b = b, a
    if not isinstance(b, Predictive):
        return a, _aligned(b, a.mean)
    if dict(a.mean.sizes) != dict(b.mean.sizes) or a.mean.dims != b.mean.dims:
        raise ValueError(
            f"One distribution has the sizes {dict(a.mean.sizes)} and the other "
            f"{dict(b.mean.sizes)}. Ask both for the same cells, or pick them with .sel()."
        )
    return a, b.isel(_positions(b.mean, a.mean))


def _from_draws(given: Predictive | Values) -> Predictive | Values:
    if not (isinstance(given, xr.DataArray) and "draw" in given.dims):
        return given
    draws = given.transpose("draw", ...)
    if draws.ndim == 1:
        return _sample(draws)
    return Draws.from_array({str(dim): draws[dim].data for dim in draws.dims[1:]}, draws.to_numpy())


def _sample(values: Values) -> Predictive:
    draws = np.asarray(values, dtype=float)
    if draws.ndim != 1 or len(draws) < 2 or not np.isfinite(draws).all():
        raise ValueError("Give at least one Predictive, or two flat arrays of finite draws.")
    return Draws.from_array({"cell": [0]}, draws[:, None]).isel(cell=0)


def _aligned(values: Values, cells: xr.DataArray) -> Floats:
    if isinstance(values, pd.Series) and cells.dims == ("subject",):
        values = xr.DataArray(values.to_numpy(float, na_value=np.nan), [("subject", values.index)])
    if isinstance(values, xr.DataArray) and set(values.dims) <= set(cells.dims):
        values = values.isel(_positions(values, cells)).variable.set_dims(cells.sizes).data
    try:
        return np.broadcast_to(np.asarray(values, dtype=float), cells.shape)
    except ValueError:
        raise ValueError(
            f"Values of shape {np.shape(values)} do not suit a distribution with the sizes "
            f"{dict(cells.sizes)}. Give one number a cell."
        ) from None


def _positions(given: xr.DataArray, cells: xr.DataArray) -> dict[str, np.ndarray]:
    """Where ``given`` holds each label of ``cells``, along the dimensions in which they differ."""
    found = {}
    for dim, labels in given.indexes.items():
        if labels.equals(cells.indexes[dim]):
            continue
        for label in labels[labels.duplicated()][:1]:
            raise ValueError(f"The {dim} {label} is repeated. Give it once.")
        found[str(dim)] = labels.get_indexer(cells.indexes[dim])
        for label in cells.indexes[dim][found[str(dim)] < 0][:1]:
            raise ValueError(
                f"Only one side has the {dim} {label}. Pick the cells that both have with .sel()."
            )
    return found


def _weights(cells: xr.DataArray) -> xr.DataArray | None:
    """Of the norm along the last dimension, if that holds scores or a curve."""
    if cells.dims[-1:] == ("component",):
        return xr.DataArray(np.ones(cells.shape[-1]), dims="component")
    if cells.dims[-1:] != ("time",):
        return None
    time = cells["time"].to_numpy()
    if np.ptp(time) == 0:
        raise ValueError("A distance between curves needs two times or more. Use pointwise=True.")
    order, weights = np.argsort(time), np.empty(len(time))
    weights[order] = np.convolve(np.diff(time[order]), [0.5, 0.5])
    return xr.DataArray(weights, dims="time")


def _count(predictive: Predictive) -> int:
    return predictive.count if isinstance(predictive, Draws) else 1


def _variance(predictive: Predictive) -> Floats:
    """Draws stand for their own distribution here, so theirs is divided by their number."""
    count = _count(predictive)
    return predictive.sd.to_numpy() ** 2 * (1 - 1 / count if count > 1 else 1)


def _in_blocks(
    measure: Callable[[Predictive, Predictive], Floats],
    a: Predictive,
    b: Predictive,
    width: int,
    joint: int = 0,
) -> Floats:
    """``measure`` along the first dimension, each place on which takes ``width`` numbers."""
    if a.mean.ndim == joint:
        return measure(a, b)
    dim, size = str(a.mean.dims[0]), max(_BLOCK_CELLS // width, 1)
    parts = [{dim: part} for part in blocks(len(a.mean), size)]
    return np.concatenate([measure(a.isel(part), b.isel(part)) for part in parts])


def _cell_by_cell(
    measure: Callable[[Predictive, Predictive], Floats], a: Predictive, b: Predictive
) -> xr.DataArray:
    # Both measures are symmetric, and take the side that is not Gaussian first.
    pair = (b, a) if isinstance(a, Gaussian) else (a, b)
    width = int(np.prod(a.mean.shape[1:])) * (_count(a) + _count(b) + len(_LEVELS))
    return a.mean.copy(data=_in_blocks(measure, *pair, width))


def _bures(a: Predictive, b: Predictive, weights: Floats) -> Floats:
    """The covariances' part. The cross term is the nuclear norm of the product of their roots."""
    scale = np.sqrt(np.outer(weights, weights))
    first, second = (roots(side.cov().to_numpy() * scale) for side in (a, b))
    # Turning one root onto the other before subtracting avoids the cancellation in the traces.
    left, _, right = np.linalg.svd(second @ first)
    return np.sum((first - second @ left @ right) ** 2, axis=(-2, -1))


def _steps(predictive: Predictive) -> Floats:
    """(..., step): the equally wide steps of each cell's quantile function."""
    if isinstance(predictive, Draws):
        values = predictive.sample(_count(predictive), seed=0)
    else:
        values = predictive.quantile(_LEVELS)
    return np.sort(np.moveaxis(values.to_numpy(), 0, -1), axis=-1)


def _merged(first: int, second: int) -> tuple[Floats, np.ndarray, np.ndarray]:
    """The widths of the pieces on which two step functions are constant, and each one's step."""
    edges = np.union1d(np.arange(first + 1) * second, np.arange(second + 1) * first)
    return np.diff(edges) / (first * second), edges[:-1] // second, edges[:-1] // first


def _on_the_line(a: Predictive, b: Predictive) -> Floats:
    """The integral of the squared difference between the quantile functions."""
    steps = _steps(a)
    if not isinstance(b, Gaussian):
        others = _steps(b)
        widths, own, other = _merged(steps.shape[-1], others.shape[-1])
        return (steps[..., own] - others[..., other]) ** 2 @ widths
    steps, sd = steps - b.mean.to_numpy()[..., None], b.sd.to_numpy()
    density = np.exp(-(ndtri(np.linspace(0, 1, steps.shape[-1] + 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
    return np.mean(steps**2, axis=-1) + 2 * sd * (steps @ np.diff(density)) + sd**2


def _largest_gap(a: Predictive, b: Predictive) -> Floats:
    steps = _steps(a)
    count = steps.shape[-1]
    if isinstance(b, Gaussian) and np.all(b.sd > 0):
        levels = ndtr((steps - b.mean.to_numpy()[..., None]) / b.sd.to_numpy()[..., None])
        return np.max(np.abs(levels - (np.arange(count) + 0.5) / count), axis=-1) + 0.5 / count
    others = _steps(b)
    pooled = np.concatenate([steps, others], axis=-1)
    order = np.argsort(pooled, axis=-1)
    gaps = np.cumsum(np.where(order < count, 1 / count, -1 / others.shape[-1]), axis=-1)
    # Among tied values, only the gap after the last one is a gap between the functions.
    last = np.diff(np.take_along_axis(pooled, order, axis=-1), axis=-1) > 0
    return np.max(np.abs(gaps[..., :-1]) * last, axis=-1)


def _crossings(a: Predictive, b: Predictive) -> list[Floats]:
    """Where the gap can be largest: where the densities meet, and either side of a point mass."""
    m, s, n, t = (np.asarray(x) for x in (a.mean, a.sd, b.mean, b.sd))
    with np.errstate(all="ignore"):
        shift, ratio = (n - m) / s, t / s
        square, constant = ratio**2 - 1, -(shift**2) - 2 * ratio**2 * np.log(ratio)
        # The form of the quadratic's roots that stays exact as the two sds meet.
        far = -shift - np.copysign(np.sqrt(shift**2 - square * constant), shift)
        meetings = [m + s * far / square, m + s * constant / far]
    points = [np.where(np.isfinite(x), x, m) for x in meetings]
    return [*points, m, n, np.nextafter(m, -np.inf), np.nextafter(n, -np.inf)]
