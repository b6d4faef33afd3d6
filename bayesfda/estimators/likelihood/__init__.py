"""The default estimator: penalised splines, fitted by marginal likelihood."""

from bayesfda.estimators.likelihood.estimator import estimate

__all__ = ["estimate"]
