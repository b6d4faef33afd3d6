"""Plots of the spectrum."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesfda.fitting import Fit
from bayesfda.inference import Spectrum, spectrum
from bayesfda.options import check_choice
from bayesfda.plot.style import BLUE, axes, finish, grid, line_style, percent, shade, zero_line
from bayesfda.prediction import ClosedForm

_SHOWN = 3
_LOWEST = 1e-2


def eigenfunctions(
    fit: ClosedForm,
    found: Spectrum | None = None,
    *,
    components: list[int] | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The first three eigenfunctions, or those listed; for a fit, in simultaneous bands.

    ``found`` is the fit's spectrum, if you have it already.
    """
    if found is None and isinstance(fit, Fit):
        found = spectrum(fit)
    known = fit.components.tolist() if found is None else found.table.index.tolist()
    components = known[:_SHOWN] if components is None else np.ravel(components).tolist()
    for component in components:
        check_choice("components", component, known)
    ax, time, key = axes(ax), grid(fit.time_range), {}
    curves = None if found is None else found.eigenfunctions(time)
    centres = fit.eigenfunctions(time) if curves is None else curves.mean
    for component in components:
        style, name = line_style(component - 1), f"Component {component}"
        if found is not None and curves is not None:
            shade(ax, time, curves.sel(component=component).band(prob), style["color"], 0.15)
            name += " (not supported)" * (component > found.supported)
        (key[name],) = ax.plot(time, centres.sel(component=component), **style)
    zero_line(ax)
    title = None if found is None else f"With {percent(prob)} bands"
    return finish(ax, fit.columns.time_label, f"Eigenfunction of {fit.columns.value}", key, title)


def scree(fit: Fit | Spectrum, *, ax: Axes | None = None) -> Axes:
    """Eigenvalues with their intervals. Those of supported components are filled."""
    found = fit if isinstance(fit, Spectrum) else spectrum(fit)
    table, ax, key = found.table, axes(ax), {}
    # An interval that reaches zero runs off the foot of a log scale.
    floor = _LOWEST * table["eigenvalue"].min()
    ax.vlines(table.index, table["lower"].clip(lower=floor), table["upper"], color=BLUE)
    groups = {
        "Supported": table.iloc[: found.supported],
        "Not supported": table.iloc[found.supported :],
    }
    for (name, rows), face in zip(groups.items(), (BLUE, "white"), strict=True):
        if len(rows):
            (key[name],) = ax.plot(rows["eigenvalue"], "o", color=BLUE, markerfacecolor=face)
    ax.set(yscale="log", xlim=(0.5, len(table) + 0.5))
    if table["lower"].min() < floor:
        ax.set_ylim(bottom=floor)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return finish(ax, "Component", "Eigenvalue", key, f"With {percent(found.prob)} intervals")
