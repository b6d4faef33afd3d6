"""The kernel methods: local-linear and local-constant smoothers on binned visits."""

from bayesfda.estimators.kernel.bandwidths import Curve, folds_of, smooth_curve
from bayesfda.estimators.kernel.estimation import estimate, smoothed_covariance
from bayesfda.estimators.kernel.resampling import bootstrap
from bayesfda.estimators.kernel.smoothers import KERNELS

__all__ = [
    "KERNELS",
    "Curve",
    "bootstrap",
    "estimate",
    "folds_of",
    "smooth_curve",
    "smoothed_covariance",
]
