"""The kernel smoothers."""

KERNELS = ("epanechnikov", "gaussian")
