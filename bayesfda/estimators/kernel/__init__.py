"""The kernel methods: local-linear and local-constant smoothers on binned visits."""

from bayesfda.estimators.kernel.estimation import estimate, smoothed_covariance
from bayesfda.estimators.kernel.resampling import bootstrap
from bayesfda.estimators.kernel.smoothers import KERNELS

__all__ = ["KERNELS", "bootstrap", "estimate", "smoothed_covariance"]
