"""Factorisations that NumPy does not offer directly."""

import numpy as np
from scipy.linalg import lapack

from bayesfda.numerics.arrays import Floats


def inverse_root(precision: Floats) -> Floats:
    """``W`` with ``W'W`` the inverse of a positive definite matrix of any scaling."""
    scale = 1 / np.sqrt(np.diag(precision))
    scaled = precision * scale * scale[:, None]
    factor, failed = lapack.dpotrf(scaled.T, lower=True)
    if not failed:
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] * scale
    # Rounding has hidden the weakest directions; they get the least precision that it can show.
    sizes, axes = np.linalg.eigh(scaled)
    return (axes / np.sqrt(np.maximum(sizes, max(-sizes[0], 1e-14)))).T * scale
