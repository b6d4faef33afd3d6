"""Coordinates in which the posterior is close to a standard normal.

A transform changes how NUTS moves and nothing else: its Jacobian keeps the density as declared.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesfda.bayes.guide import Approximation

_ROOT_2_PI = np.sqrt(2 * np.pi)


def whitened_normal(name: str, sd: Any, near: Approximation, dims: tuple[str, ...]) -> Any:
    """``Normal(0, sd)`` for each element of an array, sampled in coordinates that suit ``near``.

    A PyMC transform can read only its variable's parameters, so the approximation rides along as
    four more of them, which the density ignores.
    """
    variance = np.diag(near.covariance).reshape(near.centre.shape)
    sizes = np.sqrt(variance.ravel())
    spreads, axes = np.linalg.eigh(near.covariance / np.outer(sizes, sizes))
    # The symmetric root keeps each coordinate close to its element.
    root = sizes[:, None] * (axes * np.sqrt(spreads.clip(1e-14))) @ axes.T
    decided = np.clip(1 - variance / near.variance, 1e-9, 1)
    riders = {"centre": near.centre, "variance": variance, "decided": decided, "root": root}
    centre, *rest = (pm.Data(f"{name}_{part}", x) for part, x in riders.items())
    array, support = f"({','.join('ab'[: len(dims)])})", tuple(range(-len(dims), 0))
    return pm.CustomDist(
        name,
        sd * pt.ones_like(centre),
        centre,
        *rest,
        logp=lambda value, sd, *_: (
            -pt.sum((value / sd) ** 2 / 2 + pt.log(sd * _ROOT_2_PI), support)
        ),
        random=lambda sd, *_, rng, size: rng.normal(0, sd, (*(size or ()), *variance.shape)),
        support_point=lambda rv, size, sd, *rest: Whitened().backward(0 * sd, sd, *rest),
        signature=",".join([array] * 4) + f",(c,c)->{array}",
        default_transform=Whitened(),
        dims=dims,
    )


class Whitened(Transform):
    """``value = middle + s * (root @ z)``, where both follow the prior's sd as the posterior would.

    ``s`` is one for an element that the data decide, and in proportion to the prior's sd for one
    that the prior decides, which removes the funnel either way.
    """

    name = "whitened"

    def backward(self, value: Any, *inputs: Any) -> Any:
        middle, stretch = _follow(*inputs[-5:])
        return middle + stretch * (inputs[-1] @ value.ravel()).reshape(value.shape)

    def forward(self, value: Any, *inputs: Any) -> Any:
        middle, stretch = _follow(*inputs[-5:])
        turned = ((value - middle) / stretch).ravel()
        return pt.linalg.solve(inputs[-1], turned).reshape(value.shape)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Up to the constant that ``root`` adds."""
        return pt.log(_follow(*inputs[-5:])[1]).sum()


def _follow(sd: Any, centre: Any, variance: Any, decided: Any, root: Any) -> tuple[Any, Any]:
    """Exact if the elements are independent and the likelihood is Gaussian."""
    square = 1 / (decided + variance / sd**2)
    return square * centre, pt.sqrt(square)


class StandardLog(Transform):
    """For a gamma variable of mean one: its logarithm, at about unit size whatever its shape.

    Thousands of such variables would otherwise hold their shape parameter still.
    """

    name = "standard_log"
    ndim_supp = 0

    @staticmethod
    def _moments(shape: Any) -> tuple[Any, Any]:
        return -1 / (2 * shape) - 1 / (12 * shape**2), pt.sqrt(1 / shape + 1 / (2 * shape**2))

    def backward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs[-2])
        return pt.exp(mean + sd * value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs[-2])
        return (pt.log(value) - mean) / sd

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs[-2])
        return mean + sd * value + pt.log(sd)
