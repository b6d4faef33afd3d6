"""Plots of a population's mean and covariance."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from bayesfda.fitting import Fit
from bayesfda.options import check_choice
from bayesfda.plot.style import BLUE, INK, ORANGE, axes, curve_with_band, finish, grid, zero_line
from bayesfda.prediction import ClosedForm


def mean(fit: ClosedForm, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """The mean curve; for a fit, with its pointwise interval and simultaneous band."""
    ax, time, key = axes(ax), grid(fit.time_range), None
    if isinstance(fit, Fit):
        key = curve_with_band(ax, fit.mean_distribution(time), prob, "Mean")
    else:
        ax.plot(time, fit.mean(time), color=BLUE)
    return finish(ax, fit.columns.time_label, fit.columns.value, key)


def effect(fit: Fit, name: str, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """How one of ``fit.effects`` shifts the mean curve."""
    curve, ax = fit.effect(name, grid(fit.time_range)), axes(ax)
    key = curve_with_band(ax, curve, prob, "Effect")
    zero_line(ax)
    return finish(ax, fit.columns.time_label, f"Shift in {fit.columns.value}", key, name)


def covariance(fit: ClosedForm, *, ax: Axes | None = None) -> Axes:
    """The covariance of the noise-free curves. Contours, dashed below zero, carry it in print."""
    ax, time = axes(ax), grid(fit.time_range)
    values = fit.covariance(time).to_numpy()
    signed = values.min() < -0.05 * values.max()
    colours = {"cmap": "PuOr_r", "norm": CenteredNorm()} if signed else {"cmap": "Blues"}
    mesh = ax.pcolormesh(time, time, values, shading="gouraud", rasterized=True, **colours)
    levels = np.asarray(MaxNLocator(8).tick_values(values.min(), values.max()))
    # Where the curves hardly vary, a contour at zero would trace rounding errors.
    ax.contour(time, time, values, levels[signed | (levels > 0)], colors=INK, linewidths=0.5)
    bar = ax.figure.colorbar(mesh, ax=ax)
    finish(bar.ax, "", f"Covariance of {fit.columns.value}")
    ax.set_box_aspect(1)
    return finish(ax, fit.columns.time_label, fit.columns.time_label)


def modes(fit: ClosedForm, component: int = 1, *, ax: Axes | None = None) -> Axes:
    """The mean curve, and the curves of subjects two sds up and down on one component."""
    check_choice("component", component, fit.components.tolist())
    ax, time = axes(ax), grid(fit.time_range)
    centre, variance = fit.mean(time), float(fit.eigenvalues.sel(component=component))
    shift = 2 * np.sqrt(variance) * fit.eigenfunctions(time).sel(component=component)
    key = {
        "Score of +2 sd": ax.plot(time, centre + shift, "--", color=ORANGE)[0],
        "Mean": ax.plot(time, centre, color=INK)[0],
        "Score of \N{MINUS SIGN}2 sd": ax.plot(time, centre - shift, ":", color=BLUE, lw=2)[0],
    }
    title = f"Component {component}: {variance / fit.process.eigenvalues.sum():.1%} of the variance"
    return finish(ax, fit.columns.time_label, fit.columns.value, key, title)
