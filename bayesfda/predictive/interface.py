"""What every predictive distribution offers, whichever way it was computed."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesfda import limits
from bayesfda.numerics.arrays import Floats, Ints, frozen
from bayesfda.numerics.threads import blocks
from bayesfda.options import check_count, check_probability
from bayesfda.views import Shown, View

_BLOCK_CELLS = 2_000_000
_SELECT_FIRST = "Pick fewer subjects or times first, with .sel()."


class Interval(NamedTuple):
    lower: xr.DataArray
    upper: xr.DataArray


@dataclass(frozen=True, eq=False)
class Layout:
    """The labels of a distribution's cells, and which cells are jointly distributed.

    A cell is named by its flat position in the distribution as it was first made. Cells of one
    group (a subject, as a rule) share a band and a covariance.
    """

    cells: xr.DataArray
    groups: Ints  # of each position along the first dimension, as first made
    width: int  # cells at each such position

    @classmethod
    def of(cls, axes: Mapping[str, Any], *, groups: Ints | None = None, **extra: Any) -> Self:
        """Cells on ``axes``, with ``extra`` coordinates along the first.

        By default each subject is a group, and cells that have no subject are all one group.
        """
        dims, shape = list(axes), [len(labels) for labels in axes.values()]
        size = int(np.prod(shape, dtype=object))
        limits.check_size(" x ".join(dims), size, limits.CELLS, "Ask for it in several parts.")
        coords = {dim: pd.Index(labels, name=dim) for dim, labels in axes.items()}
        along = {name: (dims[0], np.asarray(labels)) for name, labels in extra.items()}
        if groups is None:
            groups = np.arange(shape[0]) * (dims[0] == "subject")
        cells = np.arange(size, dtype=np.int32).reshape(shape)
        return cls(xr.DataArray(cells, coords | along, dims), groups, int(np.prod(shape[1:])))

    def label(self, values: Floats) -> xr.DataArray:
        return self.cells.copy(deep=False, data=frozen(values.reshape(self.cells.shape)))

    def stack(self, values: Floats, dim: str, labels: ArrayLike) -> xr.DataArray:
        """Label values that have one more dimension in front."""
        shaped = values.reshape(len(values), *self.cells.shape)
        coords = {**self.cells.coords, dim: labels}
        return xr.DataArray(shaped, coords, (dim, *self.cells.dims))

    def grouped(self, depth: int) -> Iterator[tuple[Ints, Ints]]:
        """Blocks of whole groups, for work that holds ``depth`` numbers a cell.

        Yields the cells' flat places in this layout and their names, both (group, cell).
        """
        cells = self.cells.to_numpy().ravel()
        group = self.groups[cells // max(self.width, 1)]
        order = np.argsort(group, kind="stable")
        starts = np.flatnonzero(np.diff(group[order], prepend=-1))
        sizes = np.diff(starts, append=len(cells))
        for size in np.unique(sizes):
            alike = starts[sizes == size]
            for block in blocks(len(alike), max(_BLOCK_CELLS // (depth * int(size)), 1)):
                places = order[alike[block, None] + np.arange(size)]
                yield places, cells[places]


class Predictive(Shown):
    """The distribution of some scores, curves, measurements or outcomes."""

    _layout: Layout

    @property
    @abstractmethod
    def _moments(self) -> tuple[Floats, Floats]:
        """Flat mean and sd of the layout's cells."""

    @abstractmethod
    def _quantiles(self, levels: Floats) -> Floats:
        """(level, flat cell)."""

    @abstractmethod
    def _cdf(self, values: Floats) -> Floats: ...

    @abstractmethod
    def _band(self, prob: float) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def _covariance(self, cells: Ints) -> Floats:
        """(group, cell, cell) for the named cells (group, cell)."""

    @abstractmethod
    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        """(draw, flat cell)."""

    @cached_property
    def _labelled(self) -> tuple[xr.DataArray, xr.DataArray]:
        mean, sd = self._moments
        return self._layout.label(mean), self._layout.label(sd)

    @property
    def mean(self) -> xr.DataArray:
        return self._labelled[0]

    @property
    def sd(self) -> xr.DataArray:
        return self._labelled[1]

    def quantile(self, q: ArrayLike) -> xr.DataArray:
        """Pointwise quantiles. Several levels add a leading ``quantile`` dimension."""
        levels = np.atleast_1d(np.asarray(q, dtype=float))
        for level in levels.tolist():
            check_probability("q", level)
        stacked = self._layout.stack(self._quantiles(levels), "quantile", levels)
        return stacked if np.ndim(q) else stacked.isel(quantile=0, drop=True)

    def cdf(self, values: ArrayLike | xr.DataArray | pd.Series) -> xr.DataArray:
        """The probability that each cell is at most its value. Labelled values join by label."""
        cells = self._layout.cells
        if isinstance(values, pd.Series) and cells.dims == ("subject",):
            values = values.rename_axis("subject").to_xarray()
        if isinstance(values, xr.DataArray):
            shared = {dim: cells.indexes[dim] for dim in values.indexes if dim in cells.indexes}
            values = values.sel(shared).broadcast_like(cells).transpose(*cells.dims)
        flat = np.broadcast_to(np.asarray(values, dtype=float), cells.shape).ravel()
        return self._layout.label(self._cdf(flat))

    def interval(self, prob: float = 0.95) -> Interval:
        """Pointwise, equal-tailed limits."""
        check_probability("prob", prob)
        limits = self._quantiles(np.array([1 - prob, 1 + prob]) / 2)
        return Interval(*map(self._layout.label, limits))

    def band(self, prob: float = 0.95) -> Interval:
        """Limits that hold all of a subject's cells at once with probability ``prob``."""
        check_probability("prob", prob)
        return Interval(*map(self._layout.label, self._band(prob)))

    def cov(self) -> xr.DataArray:
        """Covariance along the last dimension; the copy of it is named with ``_2``.

        It describes each subject by itself: between two subjects it is reported as zero.
        """
        cells = self._layout.cells
        if cells.ndim == 0:
            return self.sd**2
        last, length = cells.dims[-1], cells.shape[-1]
        limits.check_size("The covariance's size", cells.size * length, limits.CELLS, _SELECT_FIRST)
        out = np.zeros((cells.size, length))
        for places, named in self._layout.grouped(max(length, 1000)):
            rows = np.broadcast_to(places[:, :, None], (*places.shape, places.shape[1]))
            same_line = rows // length == rows.mT // length
            out[rows[same_line], rows.mT[same_line] % length] = self._covariance(named)[same_line]
        coords = {**cells.coords, f"{last}_2": cells[last].to_numpy()}
        return xr.DataArray(out.reshape(*cells.shape, length), coords, (*cells.dims, f"{last}_2"))

    def sample(self, n: int, *, seed: int | None = None) -> xr.DataArray:
        """``n`` draws along a leading ``draw`` dimension, joint within each subject."""
        check_count("n", n)
        limits.check_size("Draws x cells", n * self._layout.cells.size, limits.CELLS, _SELECT_FIRST)
        draws = self._sample(n, np.random.default_rng(seed))
        return self._layout.stack(draws, "draw", np.arange(n))

    def sel(self, indexers: Mapping[str, Any] | None = None, **labels: Any) -> Self:
        """The part with these labels, as in xarray."""
        return self._part(self._layout.cells.sel(indexers, **labels))

    def isel(self, indexers: Mapping[str, Any] | None = None, **positions: Any) -> Self:
        """The part at these positions, as in xarray."""
        return self._part(self._layout.cells.isel(indexers, **positions))

    def _part(self, cells: xr.DataArray) -> Self:
        part = copy.copy(self)
        for cached in ("_moments", "_labelled"):
            vars(part).pop(cached, None)
        part._layout = Layout(cells, self._layout.groups, self._layout.width)
        return part

    def to_frame(self, prob: float = 0.95) -> pd.DataFrame:
        """One row a cell: its labels, ``mean``, ``sd``, ``lower`` and ``upper``."""
        cells = self._layout.cells
        names = [*cells.dims, *(name for name in cells.coords if name not in cells.dims)]
        labels = {name: cells[name].variable.set_dims(cells.sizes) for name in names}
        numbers = {"mean": self.mean, "sd": self.sd} | self.interval(prob)._asdict()
        return pd.DataFrame({name: np.ravel(x.values) for name, x in (labels | numbers).items()})

    def view(self) -> View:
        cells = self._layout.cells
        sizes = ", ".join(f"{dim}: {size:,}" for dim, size in cells.sizes.items())
        head = self.isel({str(dim): slice(6) for dim in cells.dims}).to_frame().head(6)
        title = f"{type(self).__name__} predictive ({sizes})"
        return View(title, ["First cells, with 95% intervals:"], head)
