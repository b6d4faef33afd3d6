"""The priors of the learned model."""

from dataclasses import dataclass, fields
from numbers import Real

import numpy as np

from bayesfda.numerics.arrays import Floats

type Pair = tuple[float, float]

#: The modes that have no roughness: level and slope.
STRAIGHT = 2


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Weakly informative priors, on time from 0 to 1 and values in units of their own sd.

    A pair is the median of a log-normal prior and the sd of its logarithm. Functions are sums of
    orthonormal modes that grow rougher: level, slope, one bend, two bends and so on.
    """

    #: The sd of the mean curve's level and slope, and of those of a covariate's effect.
    mean_trend: float = 2.0
    #: The sd of the mean curve's first bend. Later modes fall with the square of their frequency.
    mean_bend: Pair = (0.2, 1.5)
    #: The sd of subjects' deviations along the smoothest modes.
    spread: Pair = (0.5, 1.0)
    #: The frequency, in half cycles over the range, from which their variance falls.
    knee: Pair = (1.5, 0.6)
    #: The power of frequency with which it then falls: 2 for Brownian paths, 4 and more if smooth.
    decay: Pair = (4.0, 0.4)
    #: About the variance that the loadings leave, over that of the noise.
    tail: Pair = (0.15, 1.0)
    #: The power of frequency with which it falls, from a frequency of the number of loadings on.
    tail_decay: Pair = (3.0, 0.3)
    #: The noise's sd, or its scale if it is Student-t.
    noise: Pair = (0.3, 1.5)
    #: Student-t noise has this many degrees of freedom and two more.
    extra_df: Pair = (4.0, 1.0)
    #: The sd of the outcome's intercept and of the effect of one sd of a covariate.
    outcome_effect: float = 2.5
    #: The sd of the slope's level, for a curve measured in subjects' sds. Its tilt has the same.
    slope_size: Pair = (1.0, 1.0)
    #: The outcome's noise sd, as a share of the outcome's sd.
    outcome_noise: Pair = (0.6, 0.7)
    #: The origin and the unit of value. By default they are the mean and the sd of all values.
    centre: float | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            given, pair = getattr(self, field.name), isinstance(field.default, tuple)
            if given is None and field.default is None:
                continue
            least = -np.inf if field.name == "centre" else 0
            numbers = tuple(given) if pair and np.iterable(given) else (given,)
            if len(numbers) != 1 + pair or not all(
                isinstance(x, Real) and least < float(x) < np.inf for x in numbers
            ):
                wanted = "a positive number" if least == 0 else "a finite number"
                if pair:
                    wanted = f"a positive median and sd of its logarithm, as {field.default}"
                raise ValueError(f"{field.name}={given!r} must be {wanted}.")
            found = tuple(map(float, numbers))
            object.__setattr__(self, field.name, found if pair else found[0])


def frequencies(size: int) -> Floats:
    """Of the modes, in half cycles over the range."""
    return np.arange(size) + 0.5


def bending(size: int) -> Floats:
    """Each mode's sd under a smoothing spline's prior, over the first bend's; zero if straight."""
    return np.r_[np.zeros(STRAIGHT), (1.5 / frequencies(size - 1)[1:]) ** 2]
