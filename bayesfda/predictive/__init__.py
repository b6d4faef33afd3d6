"""Predictive distributions: one interface, held in closed form or as draws."""

from bayesfda.predictive.draws import Draws
from bayesfda.predictive.gaussian import Gaussian
from bayesfda.predictive.interface import Interval, Layout, Predictive

__all__ = ["Draws", "Gaussian", "Interval", "Layout", "Predictive"]
