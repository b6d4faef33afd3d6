"""Plots of the data alone."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, StrMethodFormatter

from bayesfda.numerics.threads import blocks
from bayesfda.options import check_count
from bayesfda.plot.choosing import spread, typical
from bayesfda.plot.style import GREY, MARKERS, axes, finish, line_style
from bayesfda.prediction import ClosedForm
from bayesfda.reading import Data, read_like
from bayesfda.visits import Columns, Visits

_HIGHLIGHTED = 3
_FEW_VISITS = 30
_WINDOWS = 25


def _visits(data: Data | ClosedForm) -> Visits:
    visits = data.read(None) if isinstance(data, ClosedForm) else read_like(data, Columns())
    if not visits.n_visits:
        raise ValueError("The data hold no visit to plot.")
    return visits


def curves(data: Data | ClosedForm, *, most: int = 500, ax: Axes | None = None) -> Axes:
    """Each subject's visits joined by lines, for at most ``most`` subjects, with three marked."""
    check_count("most", most)
    whole, ax = _visits(data), axes(ax)
    visits = whole.take(spread(np.flatnonzero(whole.counts), most))
    paths = np.split(np.column_stack([visits.time, visits.value]), visits.starts[1:-1])
    ax.add_collection(LineCollection(paths, color=GREY, linewidth=0.5, alpha=0.45, rasterized=True))
    lone = visits.starts[:-1][visits.counts == 1]
    ax.plot(visits.time[lone], visits.value[lone], ".", color=GREY, markersize=3)
    key = {}
    for k, subject in enumerate(typical(visits, _HIGHLIGHTED)):
        marker = MARKERS[k] if len(paths[subject]) <= _FEW_VISITS else ""
        (line,) = ax.plot(*paths[subject].T, marker=marker, markersize=4, **line_style(k))
        key[f"Subject {visits.ids[subject]}"] = line
    seen = np.count_nonzero(whole.counts)
    title = f"{visits.n_subjects:,} of {seen:,} subjects" if visits.n_subjects < seen else None
    return finish(ax, whole.columns.time_label, whole.columns.value, key, title)


def design(data: Data | ClosedForm, *, ax: Axes | None = None) -> Axes:
    """How many subjects are seen at both of two times. The covariance rests on these pairs."""
    visits, ax = _visits(data), axes(ax)
    edges = np.histogram_bin_edges(visits.time, min(_WINDOWS, len(np.unique(visits.time[:10_000]))))
    size = len(edges) - 1
    pairs = np.zeros((size, size))
    for part in blocks(visits.n_subjects, 16_384):
        some = visits.take(part)
        cell = some.owner * size + np.digitize(some.time, edges[1:-1])
        counts = np.bincount(cell, minlength=some.n_subjects * size).reshape(-1, size)
        seen = (counts > 0).astype(float)
        # One visit makes no pair with itself.
        pairs += seen.T @ seen - np.diag(np.sum(counts == 1, axis=0))
    scale = LogNorm(1, max(pairs.max(), 10))
    shown = np.ma.masked_equal(pairs, 0)
    mesh = ax.pcolormesh(edges, edges, shown, norm=scale, cmap="cividis_r", rasterized=True)
    ticks, words = LogLocator(), StrMethodFormatter("{x:,.0f}")
    ax.figure.colorbar(mesh, ax=ax, label="Subjects seen at both", ticks=ticks, format=words)
    ax.set_box_aspect(1)
    return finish(ax, visits.columns.time_label, visits.columns.time_label)
