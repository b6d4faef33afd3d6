"""A scalar outcome regressed on each subject's whole curve."""

from bayesfda.regression.linear import LinearModel
from bayesfda.regression.model import Regression, regress

__all__ = ["LinearModel", "Regression", "regress"]
