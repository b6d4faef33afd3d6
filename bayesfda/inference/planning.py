"""The errors to expect from a study of n subjects with N visits each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesfda import limits
from bayesfda.fitting import Fit
from bayesfda.inference.regimes import size_of
from bayesfda.inference.spectra import spectrum
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.conditioning import weigh
from bayesfda.numerics.threads import serial_blas
from bayesfda.options import check_count
from bayesfda.population import Population
from bayesfda.process import Process
from bayesfda.views import Shown, View

_DRAWN_VISITS = 8000
_DEGREES = 40
_KNOWN_SIZE = (100, 4.0)


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Shown):
    """Made by :func:`plan`."""

    #: A row for each (subjects, visits). ``curve_error`` is the root mean squared error of a
    #: subject's curve, in the unit of the values; ``curve_floor`` is what endless subjects would
    #: leave of it; ``component_j`` is the L2 error of that eigenfunction, whose own norm is one.
    table: pd.DataFrame
    #: The same errors for twice the first row's subjects, and twice its visits, over its own.
    doubling: pd.DataFrame
    #: The factor that brought the eigenfunctions' errors into line with the fitted study's own.
    calibration: float

    def view(self) -> View:
        subjects, visits = self.table.index[0]
        sentences = [f"From {subjects:,} subjects with {visits:,} visits each:"]
        for name, ratios in self.doubling.drop(columns="curve_floor").items():
            what = "subjects' curves" if name == "curve_error" else str(name).replace("_", " ")
            gain = 1 - ratios
            sentences.append(
                f"For {what}, twice the subjects cut the error by {gain['subjects']:.0%} and "
                f"twice the visits by {gain['visits']:.0%}."
            )
        return View("Expected errors, by size of study", sentences, self.table)


def plan(
    source: Fit | Population,
    *,
    subjects: int | Sequence[int] | None = None,
    visits: int | Sequence[int] | None = None,
    n_components: int | None = None,
) -> Plan:
    """More subjects or more visits? The errors of a likelihood fit, for each size of study.

    Args:
        source: A fit, taken as the truth and used to calibrate, or a known population.
        subjects, visits: The numbers of subjects, and of visits a subject, to cross. By default
            one, two and four times the source's own (100 and 4 if it holds no subjects).
        n_components: How many eigenfunctions get a column. By default at most five.
    """
    if not isinstance(source, Fit | Population):
        raise TypeError(f"plan needs a fit or a bf.Population, not a {type(source).__name__}.")
    process, study = source.process.positive, source.visits
    count = min(source.n_components, 5) if n_components is None else n_components
    process = process.reporting(count)
    own_subjects, own_visits = size_of(study) if study else _KNOWN_SIZE
    own = max(round(own_visits), 2)
    sizes = _sizes("subjects", subjects, own_subjects), _sizes("visits", visits, own)
    limits.check_size("visits", max(sizes[1]), limits.TIMES, "Plan for fewer.")
    times = study.time if study else np.linspace(*source.time_range, 2001)

    with serial_blas():
        counts = {*sizes[1], 2 * sizes[1][0], own}
        designs = {each: _Design.of(process, times, each) for each in counts}
        calibration = 1.0
        if isinstance(source, Fit):
            found = spectrum(source, n_components=count)
            ratios = found.table["expected_error"] / designs[own].errors(own_subjects)[2:]
            calibration = float(
                np.exp(np.log(ratios[: found.supported]).sum() / max(found.supported, 1))
            )

        def rows(
            pairs: Sequence[tuple[int, int]], index: Sequence[object] | pd.Index
        ) -> pd.DataFrame:
            errors = np.array([designs[each].errors(n) for n, each in pairs])
            errors[:, 2:] = np.minimum(errors[:, 2:] * calibration, 2**0.5)
            names = ["curve_error", "curve_floor", *(f"component_{j + 1}" for j in range(count))]
            return pd.DataFrame(errors, pd.Index(index), names)

        index = pd.MultiIndex.from_product(sizes, names=["subjects", "visits"])
        table = rows(list(index), index).set_axis(index)
        n, each = index[0]
        doubled = rows([(2 * n, each), (n, 2 * each)], ["subjects", "visits"])
    return Plan(table, doubled / table.iloc[0], calibration)


def _sizes(name: str, given: int | Sequence[int] | None, own: int) -> list[int]:
    if given is None:
        return [own, 2 * own, 4 * own]
    sizes = np.ravel(given).tolist()
    for size in sizes or [given]:
        check_count(name, size, least=2)
    return list(dict.fromkeys(sizes))


@dataclass(frozen=True, eq=False)
class _Design:
    """What one subject's visits tell, on average. ``A`` is ``X' Sigma^-1 X`` on the components.

    The errors are the perturbation series behind Theorem 2, with Fisher information in place of
    the theorem's bounds, and with the best polynomial degree in place of its best bandwidth.
    """

    process: Process
    precision: Floats  # E A_jj
    information: Floats  # about each covariance C_jk: E(A_jj A_kk + A_jk^2)
    outside: Floats  # the same for a k outside the process; last, about the mean along such a k
    kept: Floats  # the squared share of an error along component k that a subject's curve keeps
    floor: float  # the integrated variance of a curve, given its visits
    beyond: Floats  # (degree, shape): what polynomials miss of each eigenfunction, then the mean

    @classmethod
    def of(cls, process: Process, times: Floats, visits: int) -> "_Design":
        basis, values = process.basis, process.eigenvalues
        subjects = int(np.clip(_DRAWN_VISITS // visits, 20, 1000))
        # Evenly spaced quantiles, shuffled, so that the design is not left to a seed's luck.
        levels = (np.arange(subjects * visits) + 0.5) / (subjects * visits)
        time = np.sort(times)[
            (np.random.default_rng(0).permutation(levels) * len(times)).astype(int)
        ]
        functions = basis.evaluate(process.eigenfunctions, time)
        starts = visits * np.arange(subjects + 1)
        evidence = weigh(starts, functions, np.zeros(len(time)), values, process.noise_variance)
        own = np.einsum("ijj->ij", evidence.precision)
        spare = (visits - own @ values) / (basis.length * process.noise_variance)
        kept = np.eye(len(values)) - values[:, None] * evidence.precision
        return cls(
            process,
            own.mean(axis=0),
            own.T @ own / subjects + np.mean(evidence.precision**2, axis=0),
            np.append(spare @ own / subjects, spare.mean()),
            np.mean(np.sum(kept**2, axis=1), axis=0),
            float(np.sum(values - values**2 * own.mean(axis=0))),
            _beyond_polynomials(process),
        )

    def errors(self, subjects: int) -> Floats:
        """Curve error, curve floor, then each reported eigenfunction's error."""
        values, rank = self.process.eigenvalues, len(self.precision)
        variance = 1 / (subjects * self.information)
        each = 1 / (subjects * self.outside * np.append(values**2, 1))
        smoothing = np.min(np.arange(1, _DEGREES + 1)[:, None] * each + self.beyond, axis=0)
        turns = variance / ((values[:, None] - values) ** 2 + 2 * variance)
        # The smoothing term has already charged each direction as if it lay outside the process.
        excess = np.maximum(turns - each[:rank, None], 0) * (1 - np.eye(rank))
        shapes = (excess.sum(axis=1) + smoothing[:rank])[: self.process.n_components]

        # An estimate is never further from a covariance than zero is.
        within = 1 / (1 / variance + 1 / np.outer(values, values)) @ self.kept
        lost = np.minimum(within + values**2 * smoothing[:rank], values**2) @ self.precision
        lost += np.sum(self.kept / (subjects * self.precision + 1 / values)) + smoothing[-1]
        curves = np.array([self.floor + lost, self.floor]) / self.process.basis.length
        return np.sqrt(np.concatenate([curves, shapes]))


def _beyond_polynomials(process: Process) -> Floats:
    """(degree - 1, shape): the squared L2 distance from the polynomials of that degree."""
    basis = process.basis
    nodes, weights = np.polynomial.legendre.leggauss(4 * _DEGREES)
    shapes = np.hstack([process.eigenfunctions, process.mean[:, :1]])
    values = basis.evaluate(shapes, basis.start + basis.length * (nodes + 1) / 2)
    values[:, -1] -= values[:, -1].mean()
    unit = np.polynomial.legendre.legvander(nodes, _DEGREES) * np.sqrt(
        np.arange(_DEGREES + 1) + 0.5
    )
    explained = np.cumsum(((unit.T * weights) @ values) ** 2, axis=0)[1:]
    return np.maximum(weights @ values**2 - explained, 0) * basis.length / 2
