"""Plots of single subjects: curves, forecasts and scores."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from bayesfda.options import check_choice, check_probability
from bayesfda.plot.choosing import chosen
from bayesfda.plot.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    Key,
    axes,
    finish,
    grid,
    line_style,
    percent,
    room_for_key,
    shade,
    zero_line,
)
from bayesfda.prediction import ClosedForm
from bayesfda.reading import Data
from bayesfda.visits import Visits

if TYPE_CHECKING:
    from bayesfda.bayes.posterior import Posterior

_DRAWS = 25
_ELLIPSES = 6
_FAN = (0.95, 0.8, 0.5)
_DENSE = 40


def trajectories(
    fit: ClosedForm,
    posterior: "Posterior | None" = None,
    *,
    subjects: Any = None,
    data: Data | None = None,
    derivative: int = 0,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A subject's visits and curve in its simultaneous band; or several, each in its own colour.

    With a posterior, some of its draws and its band are laid over the closed form.
    """
    visits, time = chosen(fit.read(data), subjects, 1), grid(fit.time_range)
    closed = fit.trajectories(visits, time, derivative=derivative)
    lower, upper = closed.band(prob)
    ax, alone, band = axes(ax), visits.n_subjects == 1, f"{percent(prob)} band"
    key: Key = {}
    for k, subject in enumerate(visits.ids):
        style = line_style(k)
        area = shade(ax, time, (lower[k], upper[k]), style["color"])
        (line,) = ax.plot(time, closed.mean[k], zorder=3, **style)
        name = "Curve" if posterior is None else "Closed form"
        key[f"{name}, {band}" if alone else f"Subject {subject}"] = (area, line)
        if derivative == 0:
            _dots(ax, visits.take(slice(k, k + 1)), INK if alone else style["color"], k)
    if posterior is not None:
        sampled = posterior.trajectories(
            None if data is None else visits, time, derivative=derivative
        )
        sampled = sampled.sel(subject=visits.ids.tolist())
        colour = ORANGE if alone else GREY
        draws = sampled.sample(_DRAWS, seed=0).to_numpy().reshape(-1, len(time))
        ax.plot(time, draws.T, color=colour, linewidth=0.4, alpha=0.4, zorder=1)
        edges = np.concatenate(sampled.band(prob))
        key[f"Draws, {band}"] = ax.plot(time, edges.T, "--", color=colour, linewidth=1.2)[0]
    names = fit.columns
    label = f"Rate of change of {names.value}" if derivative else names.value
    title = f"Subject {visits.ids[0]}" if alone else f"Curves with {band}s"
    return finish(ax, names.time_label, label, key, title)


def _dots(ax: Axes, visits: Visits, colour: str, k: int = 0) -> Any:
    dense = visits.n_visits > _DENSE
    style: dict[str, Any] = {"color": colour, "markersize": 2 if dense else 4, "rasterized": dense}
    return ax.plot(visits.time, visits.value, MARKERS[k % len(MARKERS)], zorder=4, **style)[0]


def forecast(
    fit: ClosedForm,
    *,
    subject: Any = None,
    data: Data | None = None,
    after: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A fan of intervals for a subject's next measurements, from its last visit on.

    With ``after``, only the visits up to that time are used, and the later ones are drawn hollow.
    """
    visits, (start, end) = chosen(fit.read(data), subject, 1), fit.time_range
    if visits.n_subjects > 1:
        raise ValueError(f"subject={subject!r} names several subjects, and a fan is for one.")
    known = visits.time <= (np.inf if after is None else after)
    history, later = visits.where(known), visits.where(~known)
    # A subject seen to the end of the range has no future in it, so the fan covers its past.
    last = float(history.time.max(initial=start))
    time = grid((last if last < end else start, end))
    at = pd.DataFrame({visits.columns.id: visits.ids[0], visits.columns.time: time})
    predicted, ax = fit.forecast(history, at=at), axes(ax)
    fan = [shade(ax, time, predicted.interval(prob), BLUE, 0.18) for prob in _FAN]
    (line,) = ax.plot(time, predicted.mean, color=BLUE)
    levels = ", ".join(map(percent, reversed(_FAN)))
    key = {"Visits used": _dots(ax, history, INK), f"Forecast: {levels}": (fan[0], line)}
    if later.n_visits:
        key["Later visits"] = _dots(ax, later, ORANGE)
        key["Later visits"].set_markerfacecolor("white")
    names = fit.columns
    return finish(ax, names.time_label, names.value, key, f"Subject {visits.ids[0]}")


def scores(
    fit: ClosedForm,
    *,
    subjects: Any = None,
    data: Data | None = None,
    components: tuple[int, int] = (1, 2),
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Ellipses that hold each subject's pair of scores with probability ``prob``."""
    check_probability("prob", prob)
    if fit.n_components < 2:
        raise ValueError("An ellipse needs two components. Fit with n_components=2 or more.")
    for component in components:
        check_choice("components", component, fit.components.tolist())
    visits = chosen(fit.read(data), subjects, _ELLIPSES)
    pairs, ax = fit.scores(visits).sel(component=list(components)), axes(ax)
    radius, key = np.sqrt(-2 * np.log1p(-prob)), {}
    for k, (centre, spread) in enumerate(zip(pairs.mean.values, pairs.cov().values, strict=True)):
        named = visits.n_subjects <= len(COLOURS)
        style, marker = line_style(k * named), MARKERS[k * named]
        variances, directions = np.linalg.eigh(spread)
        width, height = 2 * radius * np.sqrt(np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        ax.add_patch(Ellipse(centre, width, height, angle=angle, fill=False, **style))
        (dot,) = ax.plot(*centre, marker=marker, markersize=4, **style)
        if named:
            key[f"{visits.ids[k]} (n = {visits.counts[k]:,})"] = dot
    zero_line(ax)
    if key:
        room_for_key(ax)
    labels = [f"Score on component {component}" for component in components]
    return finish(
        ax, labels[0], labels[1], key, f"{percent(prob)} regions", loc="upper center", ncols=2
    )
