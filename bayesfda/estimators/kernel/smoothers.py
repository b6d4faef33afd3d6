"""Local polynomial fits to binned sums. Times and bandwidths are shares of the range.

A window that holds too little, or holds it all far to one side, cannot give an estimate. There
the fit fades into the one with twice the bandwidth, so that no point is ever left without a value.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.compiling import compiled

KERNELS = ("epanechnikov", "gaussian")

#: A fit as a function of the bandwidth.
type Family = Callable[[float], Floats]

_WIDEST = 2.0
_RIDGE = 1e-9
# A window is trusted fully from twice this many effective visits or pairs, and not at all below it.
_FEWEST = 0.5
# Likewise for the factor by which the fitted slopes raise the variance: 3.4 at an even design's
# end and 5.7 in its corner, and without bound for a point outside the data.
_LEVERAGE = 60.0


@dataclass(frozen=True)
class Smoother:
    kernel: str = "epanechnikov"
    degree: int = 1

    @property
    def reach(self) -> float:
        """The Epanechnikov bandwidth with the same variance as this kernel at bandwidth one."""
        return 5**0.5 if self.kernel == "gaussian" else 1.0

    def curves(self, sums: Floats, nodes: Floats, at: Floats) -> Family:
        """(group, time, column): coefficients that vary in time, from ``Bins.visit_sums``."""
        groups, width = len(sums), sums.shape[2]
        flat = sums.reshape(groups, 1, len(nodes), -1)
        terms = range(self.degree + 1)

        def local(bandwidth: float) -> tuple[Floats, Floats]:
            moments = self._powers(nodes, at, bandwidth) @ flat
            moments = moments.reshape(groups, -1, len(at), width, width + 1)
            normal = np.block([[moments[:, p + q, ..., :-1] for q in terms] for p in terms])
            right = np.concatenate([moments[:, p, ..., -1:] for p in terms], axis=2)
            mass = moments[:, 0, :, 0, 0]
            np.einsum("...ii->...i", normal)[...] += _RIDGE * (mass[..., None] + _RIDGE)
            inverse = np.linalg.inv(normal)[..., :width, :]
            variance = np.einsum("...ii->...i", inverse[..., :width]).max(axis=-1)
            return (inverse @ right)[..., 0], _trust(mass, variance)[..., None]

        return self._widening(local)

    def surfaces(self, sums: Floats, nodes: Floats, at: Floats) -> Family:
        """(group, time, time), from ``Bins.pair_sums``."""

        def local(bandwidth: float) -> tuple[Floats, Floats]:
            powers = self._powers(nodes, at, bandwidth)
            half = sums @ powers[0].T
            mass = powers @ half[:, :1]
            total = powers[:2] @ half[:, 1:]
            if self.degree == 0:
                variance = 1 / (mass[:, 0] + _RIDGE**2)
                return total[:, 0] * variance, _trust(mass[:, 0], variance)
            level, variance = _planes(mass, powers[1] @ sums[:, 0] @ powers[1].T, total)
            return level, _trust(mass[:, 0], variance)

        return self._widening(local)

    def _powers(self, nodes: Floats, at: Floats, bandwidth: float) -> Floats:
        """(power, time, node): the kernel, with peak one, times powers of the offset."""
        offset = nodes - at[:, None]
        square = (offset / bandwidth) ** 2
        powers = np.empty((2 * self.degree + 1, *offset.shape))
        if self.kernel == "gaussian":
            # The cap keeps products of weights clear of subnormal numbers, which are slow.
            powers[0] = np.exp(-0.5 * np.minimum(square, 200))
        else:
            powers[0] = np.maximum(1 - square, 0)
        offset /= min(bandwidth, 1)
        for power in range(1, len(powers)):
            np.multiply(powers[power - 1], offset, out=powers[power])
        return powers

    def _widening(self, local: Callable[[float], tuple[Floats, Floats]]) -> Family:
        fitted: dict[float, Floats] = {}

        def family(bandwidth: float) -> Floats:
            values: Floats | float = 0.0
            missing: Floats | float = 1.0
            width = bandwidth
            while width not in fitted:
                level, trust = local(width)
                if width * self.reach >= _WIDEST:
                    trust = np.ones_like(trust)
                values, missing = values + missing * trust * level, missing * (1 - trust)
                if not np.any(missing):
                    break
                width *= 2
            else:
                values = values + missing * fitted[width]
            fitted[bandwidth] = np.asarray(values)
            return fitted[bandwidth]

        return family


def _trust(mass: Floats, variance: Floats) -> Floats:
    """From 0 to 1. ``variance`` is that of the local fit, for observations of variance one."""
    excess = variance * np.maximum(_FEWEST, mass / _LEVERAGE)
    return np.clip(1 / excess - 1, 0, 1)


@compiled
def _planes(mass: Floats, cross: Floats, total: Floats) -> tuple[Floats, Floats]:
    """Each local plane's height and variance. The second time's moments are transposes."""
    level, variance = np.zeros(cross.shape), np.full(cross.shape, 1 / _RIDGE)
    for g in range(len(cross)):
        for s in range(cross.shape[1]):
            for t in range(s + 1):
                weight = mass[g, 0, s, t]
                if weight < _RIDGE:
                    continue
                x, y = mass[g, 1, s, t] / weight, mass[g, 1, t, s] / weight
                xx = mass[g, 2, s, t] / weight - x * x + _RIDGE
                yy = mass[g, 2, t, s] / weight - y * y + _RIDGE
                xy = cross[g, s, t] / weight - x * y
                determinant = max(xx * yy - xy * xy, _RIDGE**2)
                a, b = (yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant
                leverage = 1 + abs(a * x + b * y)
                height = leverage * total[g, 0, s, t] - a * total[g, 1, s, t]
                level[g, s, t] = level[g, t, s] = (height - b * total[g, 1, t, s]) / weight
                variance[g, s, t] = variance[g, t, s] = leverage / weight
    return level, variance
