"""Labelled results in closed form, shared by a fit and its plug-in population."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesfda import limits
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.conditioning import roots
from bayesfda.numerics.threads import blocks, run_in_threads
from bayesfda.options import check_choice
from bayesfda.predictive import Gaussian, Layout, Predictive
from bayesfda.predictive.noisy import GaussianPlusStudent
from bayesfda.process import Process
from bayesfda.reading import Data, Schedule, read_like, read_schedule
from bayesfda.subjects import Moments, Subjects
from bayesfda.visits import Columns, Visits

_MOST_PRODUCTS = 2_000_000
_DOUBTED_TIMES = 8


class ClosedForm(ABC):
    """A process's functions, and the Gaussian distributions of subjects drawn from it."""

    process: Process
    visits: Visits | None
    columns: Columns

    @abstractmethod
    def subjects(self, visits: Visits) -> Subjects:
        """The unlabelled conditional moments from which every distribution is made."""

    @property
    def n_components(self) -> int:
        return self.process.n_components

    @property
    def noise_variance(self) -> float:
        return self.process.noise_variance

    @property
    def time_range(self) -> tuple[float, float]:
        basis = self.process.basis
        return basis.start, basis.end

    @property
    def components(self) -> Ints:
        """The labels of the reported components, from 1."""
        return np.arange(1, self.n_components + 1)

    @property
    def eigenvalues(self) -> xr.DataArray:
        values = self.process.eigenvalues[: self.n_components]
        return xr.DataArray(values, [("component", self.components)], name="eigenvalue")

    def mean(self, times: ArrayLike | None = None) -> xr.DataArray:
        """The mean curve. With covariates, that of the training subjects' average covariates."""
        process = self.process
        time = process.times(times, limits.CELLS // (5 + process.mean.shape[1]))
        values = process.basis.evaluate(process.mean, time)[:, 0]
        return xr.DataArray(values, [("time", time)], name="mean")

    def eigenfunctions(self, times: ArrayLike | None = None) -> xr.DataArray:
        """(component, time), each of unit L2 norm over the range in the user's unit of time."""
        process = self.process
        time = process.times(times, limits.CELLS // (5 + self.n_components))
        values = process.basis.evaluate(process.eigenfunctions[:, : self.n_components], time)
        axes = [("component", self.components), ("time", time)]
        return xr.DataArray(values.T, axes, name="eigenfunction")

    def covariance(self, times: ArrayLike | None = None) -> xr.DataArray:
        """(time, time_2) of the noise-free curves, from all components."""
        process = self.process
        time = process.times(times)
        loadings = process.basis.evaluate(process.eigenfunctions, time) * process.eigenvalues**0.5
        axes = [("time", time), ("time_2", time)]
        return xr.DataArray(loadings @ loadings.T, axes, name="covariance")

    def read(self, data: Data | None) -> Visits:
        """``data`` read as the training data were; ``None`` gives the training subjects."""
        if data is not None:
            return read_like(data, self.columns)
        if self.visits is None:
            raise ValueError("This population holds no subjects. Pass their visits as data.")
        return self.visits

    def schedule(self, history: Data | None, at: pd.DataFrame) -> Schedule:
        """The rows of ``at``, each tied to its subject's history."""
        schedule = read_schedule(self.read(history), at)
        self.process.check_times(schedule.time, "A forecast at time")
        return schedule

    def scores(self, data: Data | None = None) -> Predictive:
        """(subject, component): ``N(G r, Lambda - G Phi Lambda)``, ``G = Lambda Phi' Sigma^-1``.

        ``Sigma`` holds the whole covariance, not only the reported components.
        """
        subjects = self.subjects(self.read(data))
        layout = Layout.of({"subject": subjects.visits.ids, "component": self.components})
        return on_grid(layout, subjects.scores, np.eye(self.n_components))

    def trajectories(
        self,
        data: Data | None = None,
        times: ArrayLike | None = None,
        *,
        derivative: int = 0,
        n_components: int | None = None,
    ) -> Predictive:
        """(subject, time): each noise-free curve, or with ``derivative=1`` its rate of change.

        With ``n_components``, the curve's projection on that many components, whose intervals
        leave out what the others add.
        """
        check_choice("derivative", derivative, (0, 1))
        subjects = self.subjects(self.read(data))
        process = subjects.process
        time = process.times(times)
        layout = Layout.of({"subject": subjects.visits.ids, "time": time})
        functions = process.basis.evaluate(process.eigenfunctions, time, int(derivative))
        if n_components is not None:
            functions[:, process.reporting(n_components).n_components :] = 0
        mean = process.basis.evaluate(process.mean, time, int(derivative))
        whole = derivative == 0 and n_components is None
        detail = subjects.uncertainty.detail if subjects.uncertainty and whole else 0.0

        def doubt(cells: Ints) -> Floats:
            some = cells[:, :: max(cells.shape[1] // _DOUBTED_TIMES, 1)]
            return subjects.doubt(cells[:, 0] // len(time), functions[some % len(time)], detail)

        def level(part: slice) -> Floats:
            return subjects.design[part] @ mean.T

        return on_grid(layout, subjects.curves, functions, level, detail, doubt)

    def forecast(self, history: Data | None = None, *, at: pd.DataFrame) -> Predictive:
        """(row): a new measurement, noise included, at each (id, time) row of ``at``.

        A subject that has no visit in ``history`` gets the population's distribution.
        """
        schedule = self.schedule(history, at)
        return at_rows(self.subjects(schedule.history), schedule)


def row_layout(schedule: Schedule) -> Layout:
    return Layout.of(
        {"row": pd.RangeIndex(len(schedule.time))},
        groups=schedule.owner,
        subject=schedule.history.ids[schedule.owner],
        time=schedule.time,
    )


def on_grid(
    layout: Layout,
    moments: Callable[[Ints | slice], Moments],
    functions: Floats,
    offset: Callable[[slice], Floats] | None = None,
    noise: float = 0.0,
    doubt: Callable[[Ints], Floats] | None = None,
) -> Gaussian:
    """The same linear ``functions`` (output, component) of every subject's moments."""
    count, width = len(layout.groups), len(functions)
    mean, variance = np.empty((count, width)), np.empty((count, width))
    # One matrix product gives all variances, unless the functions' products would fill memory.
    few = width * functions.shape[1] ** 2 <= _MOST_PRODUCTS
    products = (functions.T[:, None] * functions.T).reshape(-1, width) if few and width else None

    def fill(part: slice) -> None:
        centre, covariance = moments(part)
        mean[part] = centre @ functions.T + (offset(part) if offset else 0)
        if products is None:
            variance[part] = [np.vecdot(functions @ own, functions) for own in covariance]
        else:
            variance[part] = covariance.reshape(len(centre), -1) @ products

    def factor(cells: Ints) -> Floats:
        return functions[cells % width] @ _roots(moments, cells[:, 0] // width)

    run_in_threads(fill, blocks(count))
    return Gaussian(layout, mean, variance, factor, noise=noise, doubt=doubt)


def at_rows(subjects: Subjects, schedule: Schedule) -> Gaussian:
    """New measurements at the schedule's rows."""
    process, owner, time = subjects.process, schedule.owner, schedule.time
    order = np.argsort(owner, kind="stable")
    asked, starts, place = np.unique(owner[order], return_index=True, return_inverse=True)
    starts = np.append(starts, len(order))
    mean, variance, added = np.empty((3, len(owner)))

    def fill(part: slice) -> None:
        span = slice(starts[part.start], starts[part.stop])
        rows = order[span]
        functions = process.basis.evaluate(process.eigenfunctions, time[rows])
        level = process.basis.evaluate(process.mean, time[rows]) * subjects.design[owner[rows]]
        found = subjects.measurements(asked[part], place[span] - part.start, functions)
        shift, variance[rows], added[rows] = found
        mean[rows] = level.sum(axis=1) + shift

    def factor(cells: Ints) -> Floats:
        functions = process.basis.evaluate(process.eigenfunctions, time[cells.ravel()])
        stretch = np.sqrt(1 + added[cells] / np.maximum(variance[cells], np.finfo(float).tiny))
        functions = functions.reshape(*cells.shape, -1) * stretch[:, :, None]
        return functions @ _roots(subjects.curves, owner[cells[:, 0]])

    run_in_threads(fill, blocks(len(asked)))
    parts = row_layout(schedule), mean, variance + added, factor
    if subjects.noise_df is None:
        return Gaussian(*parts, noise=process.noise_variance)
    return GaussianPlusStudent(*parts, noise=process.noise_variance, df=subjects.noise_df)


def _roots(moments: Callable[[Ints | slice], Moments], subjects: Ints) -> Floats:
    parts = blocks(len(subjects))
    return np.concatenate([roots(moments(subjects[part]).covariance) for part in parts])
