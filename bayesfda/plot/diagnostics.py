"""Plots of the checks."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesfda.checks.calibration import Calibration, calibrate
from bayesfda.fitting import Fit
from bayesfda.options import check_choice
from bayesfda.plot.style import (
    BLUE,
    COLOURS,
    GREY,
    MARKERS,
    ORANGE,
    Key,
    axes,
    finish,
    room_for_key,
    shade,
    zero_line,
)

if TYPE_CHECKING:
    from bayesfda.checks.comparison import Comparison
    from bayesfda.checks.replicates import PosteriorCheck

_COMPONENTS = 4


def calibration(checked: Calibration | Fit, *, ax: Axes | None = None) -> Axes:
    """The share of held-out measurements inside their forecast intervals, against the level."""
    checked = calibrate(checked) if isinstance(checked, Fit) else checked
    table, ax, levels = checked.table, axes(ax), np.linspace(0, 1, 101)
    needed = np.sort(2 * np.abs(checked.pit.to_numpy() - 0.5))
    held = np.searchsorted(needed, levels, side="right") / len(needed)
    key: Key = {"Calibrated": ax.plot([0, 1], [0, 1], "--", color=GREY)[0]}
    (key["Held-out subjects"],) = ax.plot(levels, held, color=BLUE)
    reach = np.abs(table[["lower", "upper"]].to_numpy().T - table["coverage"].to_numpy())
    key["With 95% limits"] = ax.errorbar(
        table.index, table["coverage"], reach, fmt="o", color=BLUE, markersize=3, capsize=3
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return finish(ax, "Level of the interval", "Measurements inside it", key)


def comparison(compared: "Comparison", *, moment: str = "mean", ax: Axes | None = None) -> Axes:
    """Each score's sampled mean, or sd, against the closed form's, for the first components."""
    check_choice("moment", moment, ("mean", "sd"))
    ax, key = axes(ax), {}
    for k, (component, rows) in enumerate(list(compared.table.groupby("component"))[:_COMPONENTS]):
        (key[f"Component {component}"],) = ax.plot(
            rows[f"closed_{moment}"],
            rows[f"sampled_{moment}"],
            MARKERS[k],
            color=COLOURS[k],
            markersize=3,
            markerfacecolor="none",
            markeredgewidth=0.6,
            rasterized=True,
        )
    # One scale on both axes, or nearly equal sds would look like a wide cloud.
    least, most = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
    span = (0 if moment == "sd" else least), most
    ax.set(xlim=span, ylim=span)
    (key["Equal"],) = ax.plot(span, span, "--", color=GREY, linewidth=0.8)
    return finish(ax, f"Score's {moment}, closed form", f"Score's {moment}, sampled", key)


def replicates(checked: "PosteriorCheck", check: str = "values", *, ax: Axes | None = None) -> Axes:
    """One statistic of ``bf.check(posterior)``, in the range that replicates of the study give.

    ``check`` is ``"values"``, ``"mean"``, ``"variance"``, ``"correlation"``, ``"loo-pit"`` or
    ``"tails"``.
    """
    names = checked.columns
    labels = {
        "values": (names.value, "Share below it, less the model's"),
        "mean": (names.time_label, "Mean of standardised errors"),
        "variance": (names.time_label, "Spread of standardised errors"),
        "correlation": (f"Lag in {names.time_label}", "Correlation of errors"),
        "loo-pit": ("Level of the leave-one-out interval", "Share inside it, less the level"),
        "tails": ("Chance of so large an error", "Subjects with such an error"),
    }
    check_choice("check", check, labels)
    rows, ax = checked.statistics[checked.statistics["check"] == check], axes(ax)
    centre = rows["expected"] * (check in ("values", "loo-pit"))
    at, (seen, *limits) = rows["at"], (rows[x] - centre for x in ("observed", "lower", "upper"))
    key: Key = {"95% of replicates": shade(ax, at, limits, GREY, 0.3)}
    ax.vlines(at, limits[0], limits[1], color=GREY, linewidth=0.5, alpha=0.5)
    (key["This study"],) = ax.plot(at, seen, "o-", color=BLUE, markersize=4)
    if (fails := rows["fails"]).any():
        (key["Fails the check"],) = ax.plot(at[fails], seen[fails], "X", color=ORANGE, markersize=8)
    zero_line(ax, float(check == "variance"))
    room_for_key(ax)
    if check in ("values", "loo-pit", "tails"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if check == "tails":
        ax.set_xscale("log")
    return finish(ax, *labels[check], key)
