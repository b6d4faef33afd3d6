"""Plots. Each takes ``ax=`` and returns the axes that it drew on."""

from bayesfda.plot.components import eigenfunctions, scree
from bayesfda.plot.diagnostics import calibration, comparison, replicates
from bayesfda.plot.functions import covariance, effect, mean, modes
from bayesfda.plot.individuals import forecast, scores, trajectories
from bayesfda.plot.outcomes import outcome, slope
from bayesfda.plot.raw import curves, design

__all__ = [
    "calibration",
    "comparison",
    "covariance",
    "curves",
    "design",
    "effect",
    "eigenfunctions",
    "forecast",
    "mean",
    "modes",
    "outcome",
    "replicates",
    "scores",
    "scree",
    "slope",
    "trajectories",
]
