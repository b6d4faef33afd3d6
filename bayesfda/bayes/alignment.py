"""How closely the loadings' rotation lines up with a set of axes."""

import numpy as np

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.compiling import compiled


@compiled
def alignment(along: Floats, firmness: Floats) -> tuple[float, Floats]:
    """``sum_k firmness_k * Q_kk`` and its gradient, where ``along = lower triangle @ Q``.

    ``Q`` comes from Gram-Schmidt on the rows, and the gradient from retracing its steps. The rows
    that have any firmness must come first.
    """
    size, firm, total = len(along), 0, 0.0
    while firm < size and firmness[firm] > 0:
        firm += 1
    rows, triangle = along.copy(), np.zeros((size, size))
    gradient = np.zeros((size, size))
    for k in range(firm):
        for earlier in range(k):
            triangle[k, earlier] = _inner(along[k], rows[earlier])
            _add(rows[k], -triangle[k, earlier], rows[earlier])
        triangle[k, k] = np.sqrt(_inner(rows[k], rows[k]))
        _add(rows[k], 1 / triangle[k, k] - 1, rows[k])
        total += firmness[k] * rows[k, k]
        gradient[k, k] = firmness[k]
    for k in range(firm - 1, -1, -1):
        own = gradient[k]
        _add(own, -_inner(own, rows[k]), rows[k])
        _add(own, 1 / triangle[k, k] - 1, own)
        before = own.copy()
        for earlier in range(k):
            share = _inner(before, rows[earlier])
            _add(gradient[earlier], -triangle[k, earlier], before)
            _add(gradient[earlier], -share, along[k])
            _add(own, -share, rows[earlier])
    return total, gradient


@compiled
def _inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@compiled
def _add(target: Floats, weight: float, source: Floats) -> None:
    for j in range(len(target)):
        target[j] += weight * source[j]
