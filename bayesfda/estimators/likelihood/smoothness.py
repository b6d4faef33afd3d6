"""The prior on a set of curves, and its fit to the data by Laplace evidence.

Curve ``k`` has independent normal coefficients on the modes: variance ``line_k`` on the two linear
ones, and ``scale_k * frequency^-decay`` on the others. A cubic smoothing spline has decay 4.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesfda.estimators.likelihood.basis import LINEAR
from bayesfda.numerics.arrays import Floats

# The doubt about the decay is not carried into the intervals, so only clear evidence moves it.
_USUAL_DECAY, _DECAY_SD = 5.5, 0.25
_DECAYS = (2.0, 12.0)
_LOG_SCALES = (-28.0, 8.0)
_LONGEST_STEP = 2.0


@dataclass(frozen=True, eq=False)
class Smoothness:
    log_frequency: Floats
    line: Floats
    log_scale: Floats
    decay: float = _USUAL_DECAY

    @cached_property
    def variances(self) -> Floats:
        """(curve, mode)."""
        out = np.empty((len(self.line), LINEAR + len(self.log_frequency)))
        out[:, :LINEAR] = self.line[:, None]
        out[:, LINEAR:] = np.exp(self.log_scale[:, None] - self.decay * self.log_frequency)
        return out

    def determined(self, posterior_variances: Floats) -> Floats:
        """How far the data, and not the prior, decide each coefficient: from 0 to 1."""
        return np.clip(1 - posterior_variances / self.variances, 1e-9, 1)

    def updated(
        self, curves: Floats, determined: Floats, pace: Floats | float, least: float = 0.0
    ) -> tuple[Self, float]:
        """One step up the evidence, and roughly what it gains.

        At the top, each curve's squared coefficients in units of the prior sum to its number of
        determined coefficients (MacKay's rule), and the two have the same mean log frequency.
        ``least`` is added to each curve's roughness, so that none is ever declared straight.
        """
        size, known = (curves**2 / self.variances)[:, LINEAR:], determined[:, LINEAR:]
        count = known.sum(axis=1)
        ratio = (size.sum(axis=1) + least / np.exp(self.log_scale) + 1e-12) / count
        centre = known @ self.log_frequency / count
        offset = self.log_frequency - centre[:, None]
        size = size / np.clip(ratio, 1 / 3, 3)[:, None]
        slope = np.vdot(known - size, offset) / 2 - (self.decay - _USUAL_DECAY) / _DECAY_SD**2
        curvature = np.vdot(known + size, offset**2) / 4 + _DECAY_SD**-2
        decay = min(max(self.decay + min(max(slope / curvature, -1), 1), _DECAYS[0]), _DECAYS[1])
        step = np.clip(np.log(ratio), -_LONGEST_STEP, _LONGEST_STEP)
        log_scale = self.log_scale + pace * step + centre * (decay - self.decay)
        gain = np.minimum(count, count**2) @ step**2 / 4 + curvature * (decay - self.decay) ** 2 / 2
        return replace(self, log_scale=np.clip(log_scale, *_LOG_SCALES), decay=decay), float(gain)
