"""Names for array types, and arrays that cannot be changed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]


def frozen[A: np.ndarray](array: A) -> A:
    """A read-only view."""
    view = array.view()
    view.flags.writeable = False
    return view


def ranges(starts: Ints, counts: Ints) -> Ints:
    """``arange(start, start + count)`` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
