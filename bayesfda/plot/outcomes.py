"""Plots of a regression."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesfda.plot.choosing import positions, spread
from bayesfda.plot.style import (
    BLUE,
    INK,
    Key,
    axes,
    curve_with_band,
    finish,
    grid,
    name_ticks,
    percent,
    room_for_key,
    zero_line,
)
from bayesfda.regression import Regression

_SHOWN = 15


def outcome(
    model: Regression, *, subjects: Any = None, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Subjects' predicted outcomes beside the observed ones, which the predictions do not use.

    Thick bars are for the linear predictor, and thin ones for the outcome with its noise. For a
    binary outcome the bars are for its probability. By default the subjects span the predictions.
    """
    linear, observed = model.linear_predictor(), model.observed
    if subjects is None:
        order = np.argsort(linear.mean.to_numpy())
        places = spread(order[observed.notna().to_numpy()[order]], _SHOWN)
    else:
        places = positions(observed.index, subjects)
    ax, across, level = axes(ax), np.arange(len(places)), percent(prob)
    limits = [end.to_numpy() for end in linear.isel(subject=places).interval(prob)]
    predicted = model.outcome().isel(subject=places)
    key: Key = {}
    if model.family == "binary":
        limits, name = [(1 + np.tanh(end / 2)) / 2 for end in limits], "Probability"
    else:
        name = "Linear predictor"
        key[f"Outcome, {level}"] = ax.vlines(across, *predicted.interval(prob), color=BLUE, lw=1)
    key[f"{name}, {level}"] = ax.vlines(
        across, limits[0], limits[1], color=BLUE, linewidth=5, alpha=0.6
    )
    ax.plot(across, predicted.mean, "_", color=BLUE, markersize=10)
    (key["Observed"],) = ax.plot(across, observed.iloc[places], "o", color=INK, markersize=4)
    room_for_key(ax)
    if model.family == "binary":
        ax.set_yticks(np.linspace(0, 1, 5))
    name_ticks(ax, observed.index[places].tolist())
    return finish(ax, model.fit.columns.id, str(observed.name), key)


def slope(model: Regression, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """The weight of the curve at each time in the linear predictor."""
    ax, names = axes(ax), model.fit.columns
    key = curve_with_band(ax, model.slope(grid(model.fit.time_range)), prob, "Slope")
    zero_line(ax)
    scale = "log odds of " * (model.family == "binary")
    return finish(
        ax, names.time_label, f"Slope: {scale}{model.observed.name} on {names.value}", key
    )
