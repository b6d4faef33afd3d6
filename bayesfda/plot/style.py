"""What the plots share. Series differ in dash or marker as well as in colour, for print."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bayesfda.numerics.arrays import Floats
from bayesfda.predictive import Predictive

# Okabe and Ito's palette, which colour-blind readers can tell apart, less its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
MARKERS = "os^Dv<"
BLUE, ORANGE = COLOURS[:2]
INK, GREY = "#222222", "#8C8C8C"
SIZE = (5.0, 3.5)
_CURVE_POINTS = 101
_LONGEST_LABEL = 48
_ROOM_FOR_KEY = 0.25

type Key = dict[str, Any]


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def line_style(k: int) -> dict[str, Any]:
    return {"color": COLOURS[k % len(COLOURS)], "linestyle": DASHES[k % len(DASHES)]}


def grid(time_range: tuple[float, float]) -> Floats:
    return np.linspace(*time_range, _CURVE_POINTS)


def printable(name: object) -> str:
    """A user's text, on one line and short enough to leave room for the plot."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."


def finish(
    ax: Axes, x: str, y: str, key: Key | None = None, title: str | None = None, **placing: Any
) -> Axes:
    """Label the axes and add the legend. Dollar signs in users' names are not mathematics."""
    ax.set_xlabel(printable(x), parse_math=False)
    ax.set_ylabel(printable(y), parse_math=False)
    if title is not None:
        ax.set_title(printable(title), parse_math=False, loc="left", fontsize="medium")
    if key:
        labels = list(map(printable, key))
        legend = ax.legend(
            list(key.values()), labels, fontsize="small", edgecolor="none", **placing
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax


def room_for_key(ax: Axes) -> None:
    """Free the top of a plot whose marks fill it from side to side."""
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + _ROOM_FOR_KEY * (top - bottom))


def name_ticks(ax: Axes, names: Sequence[object]) -> None:
    labels = [printable(name)[-16:] for name in names]
    crowded = len(labels) * max(map(len, labels)) > 36
    ax.set_xticks(range(len(labels)), labels, parse_math=False, rotation=90 * crowded)


def shade(ax: Axes, time: Any, limits: Any, colour: str, alpha: float = 0.2) -> Artist:
    return ax.fill_between(time, *limits, color=colour, alpha=alpha, linewidth=0)


def curve_with_band(ax: Axes, curve: Predictive, prob: float, name: str) -> Key:
    """One function of time, inside its pointwise interval and its simultaneous band."""
    time = curve.mean["time"]
    band = shade(ax, time, curve.band(prob), BLUE, 0.15)
    interval = shade(ax, time, curve.interval(prob), BLUE, 0.3)
    (line,) = ax.plot(time, curve.mean, color=BLUE)
    return {name: line, f"{percent(prob)} interval": interval, f"{percent(prob)} band": band}


def percent(prob: float) -> str:
    return f"{100 * prob:.4g}%"


def zero_line(ax: Axes, level: float = 0.0) -> None:
    ax.axhline(level, color=GREY, linewidth=0.8, zorder=0)
