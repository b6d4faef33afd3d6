"""Eigenvalues and eigenfunctions with their uncertainty, and which of them to trust."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from bayesfda import limits
from bayesfda.fitting import Fit
from bayesfda.inference.bands import Studentised
from bayesfda.inference.errors import Errors
from bayesfda.inference.regimes import Columns, clutter_of, decay_exponent, regimes, size_of
from bayesfda.inference.sandwich import widened
from bayesfda.inference.unsmoothing import unsmoothed
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.threads import serial_blas
from bayesfda.options import check_probability
from bayesfda.predictive import Layout, Predictive
from bayesfda.process import Process
from bayesfda.views import Shown, View

# Between equal eigenvalues, the squared gap over its variance is chi-squared with two degrees of
# freedom. Three standard errors are passed by chance once in ninety.
_APART = 3.0
#: The largest expected L2 error of a supported eigenfunction, whose own norm is one.
_WORST_SHAPE = 0.5
_SHOWN = ["eigenvalue", "lower", "upper", "share", "expected_error", "separated", "regime"]


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Shown):
    """Made by :func:`spectrum`. The table's columns are described in docs/components.md."""

    table: pd.DataFrame
    #: How many leading components are each apart from their neighbours, with a well-known shape.
    supported: int
    #: ``a`` of ``eigenvalue_j ~ j^-a``; not a number with fewer than two clear eigenvalues.
    decay: float
    decay_se: float
    prob: float
    method: str
    process: Process
    errors: Errors

    @property
    def subspaces(self) -> tuple[tuple[int, ...], ...]:
        """The table's components, with those that the study cannot tell apart put together."""
        return tuple(tuple(rows.index.tolist()) for _, rows in self.table.groupby("subspace"))

    def eigenfunctions(self, times: ArrayLike | None = None) -> Predictive:
        """(component, time), for pointwise intervals and a simultaneous band a component."""
        time, count = self.process.times(times), len(self.table)
        functions = self.errors.basis.evaluate(self.errors.eigenfunctions, time)
        turns, mean = self.errors.turns(count) * self.errors.doubt(count), functions[:, :count].T
        # A shape that turns also shrinks along itself, by half the squared angle.
        shrink = mean * self.table["expected_error"].to_numpy()[:, None] ** 2 / 2
        factor = np.concatenate([functions @ turns.transpose(1, 2, 0), shrink[..., None]], axis=2)
        flat = factor.reshape(mean.size, -1)
        layout = Layout.of({"component": self.table.index, "time": time}, groups=np.arange(count))
        return Studentised(layout, mean, flat, self.errors.influence)

    def covariance(self, times: ArrayLike | None = None) -> Predictive:
        """(time, time_2), for pointwise intervals and one band over the whole surface."""
        time, errors = self.process.times(times), self.errors
        cells = len(time) ** 2 * len(errors.directions)
        limits.check_size("Times x times x directions", cells, limits.CELLS, "Use fewer times.")
        functions = errors.basis.evaluate(errors.eigenfunctions, time)
        change = functions @ errors.directions @ functions.T
        return Studentised(
            Layout.of({"time": time, "time_2": time}),
            (functions * errors.eigenvalues) @ functions.T,
            change.reshape(len(change), -1).T,
            errors.influence,
        )

    def view(self) -> View:
        sentences = [
            f"The study supports {self.supported} of the {len(self.table)} components listed: "
            f"apart from their neighbours, with an expected error in shape under {_WORST_SHAPE}."
        ]
        for members in self.subspaces:
            if len(members) > 1:
                sentences.append(
                    f"Components {members[0]} to {members[-1]} cannot be told apart. Read them as "
                    "one subspace, not as separate shapes."
                )
            elif not self.table["separated"][members[0]]:
                sentences.append(
                    f"Component {members[0]} cannot be told from what is left after it."
                )
        if np.isfinite(self.decay):
            sentences.append(
                f"Eigenvalue j falls as j^-{self.decay:.2f} (standard error {self.decay_se:.2f})."
            )
        if self.method != "likelihood":
            sentences.append(
                "The smoothing bias is taken out, so eigenvalues differ from the fit's."
            )
        sentences.append("Regimes and bandwidths follow from rates, and are only a guide.")
        return View(f"Spectrum, with {100 * self.prob:g}% intervals", sentences, self.table[_SHOWN])


def spectrum(fit: Fit, *, prob: float = 0.95, n_components: int | None = None) -> Spectrum:
    """Intervals for a fit's eigenvalues, errors of its eigenfunctions, and which to trust.

    Args:
        fit: From :func:`bayesfda.fit`, by any method.
        prob: Of the intervals in the table.
        n_components: The rows of the table. By default the components that the fit reports.
    """
    if not isinstance(fit, Fit):
        raise TypeError(
            f"spectrum needs the result of bf.fit, not a {type(fit).__name__}. For a known "
            "population, bf.plan gives the errors to expect."
        )
    check_probability("prob", prob)
    process = fit.process if n_components is None else fit.process.reporting(n_components)
    count, smoothed = process.n_components, fit.bandwidth is not None
    with serial_blas():
        errors = unsmoothed(fit) if smoothed else widened(fit, count)
        angles = np.sum(errors.turns(count) ** 2, axis=0)
        values = errors.eigenvalues[:count]
        if smoothed:
            # Noise pushes eigenvalues apart, by this much to second order. The likelihood's
            # penalties already hold that back.
            values = values - np.sum(angles * (values[:, None] - errors.eigenvalues), axis=1)
            values = np.maximum(np.sort(values)[::-1], 1e-9 * process.eigenvalues[0])
        shapes = _shapes(errors, angles)
        good = shapes["separated"] & (shapes["expected_error"] < _WORST_SHAPE)
        supported = int(good.cumprod().sum())
        size = size_of(fit.visits)
        change = errors.of_eigenvalues[:, :count]
        # Regimes divide by the eigenvalue, so one that is lost in its error counts as that error.
        sized = np.maximum(values, np.minimum(np.linalg.norm(change, axis=0), values[0]))
        columns = (
            _sizes(errors, values, clutter_of(process.positive) / size[1], prob)
            | shapes
            | regimes(process.positive, sized, size, supported)
            | {"fitted": process.eigenvalues[:count]}
        )
    table = pd.DataFrame(columns, pd.Index(np.arange(1, count + 1), name="component"))
    decay = decay_exponent(values, change)
    return Spectrum(table, supported, *decay, prob, fit.method, process, errors)


def _sizes(errors: Errors, values: Floats, clutter: Floats, prob: float) -> Columns:
    """An eigenvalue's sd is in proportion to ``eigenvalue + clutter``, so that is taken in logs."""
    count = len(values)
    change = errors.of_eigenvalues[:, :count]
    multiple = stdtrit(errors.degrees_of_freedom(change), (1 + prob) / 2)
    centre = values + clutter
    reach = np.minimum(multiple * np.linalg.norm(change, axis=0) / centre, 20)
    lower, upper = (
        np.maximum(centre * np.exp(-reach) - clutter, 0),
        centre * np.exp(reach) - clutter,
    )
    # The unbiased total counts negative eigenvalues too. The interval is set around that one,
    # and the shares themselves must not add up to more than one.
    total = max(errors.eigenvalues.sum(), values[0])
    unbiased, share = values / total, values / max(total, values.sum())
    of_share = (change - unbiased * errors.of_eigenvalues.sum(axis=1, keepdims=True)) / total
    half = stdtrit(errors.degrees_of_freedom(of_share), (1 + prob) / 2) * np.linalg.norm(
        of_share, axis=0
    )
    return {
        "eigenvalue": values,
        "lower": lower,
        "upper": upper,
        "share": share,
        "share_lower": np.clip(unbiased - half, 0, share),
        "share_upper": np.minimum(unbiased + half, 1),
    }


def _shapes(errors: Errors, angles: Floats) -> Columns:
    """``angles`` (k, l) is the mean squared turn of eigenfunction k toward l."""
    count = len(angles)
    values = np.append(np.maximum(errors.eigenvalues, 0), 0)[: count + 1]
    change = np.pad(errors.of_eigenvalues, ((0, 0), (0, 1)))[:, : count + 1]
    gaps = -np.diff(values)
    apart = gaps > _APART * np.linalg.norm(np.diff(change), axis=0)
    subspace = np.cumsum(np.append(True, apart[:-1]))
    outside = np.ones(angles.shape, dtype=bool)
    outside[:, :count] = subspace[:, None] != subspace
    leaving = np.bincount(subspace, np.sum(angles * outside, axis=1))[subspace]
    return {
        "eigengap": np.minimum(gaps, np.append(np.inf, gaps[:-1])),
        "expected_error": np.sqrt(np.minimum(angles.sum(axis=1), 2)),
        "separated": apart & np.append(True, apart[:-1]),
        "subspace": subspace,
        "subspace_error": np.sqrt(np.minimum(leaving / np.bincount(subspace)[subspace], 2)),
    }
