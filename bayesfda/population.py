"""A population of curves whose mean, covariance and noise are taken as known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesfda import limits
from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.splines import Splines
from bayesfda.prediction import ClosedForm
from bayesfda.process import Process
from bayesfda.subjects import Subjects
from bayesfda.visits import Columns, Visits

type Function = Callable[[Floats], ArrayLike]

_KNOWN_GRID = 1001


@dataclass(frozen=True, eq=False, repr=False)
class Population(ClosedForm):
    """The plug-in distributions: Gaussian scores and noise, and no uncertainty about the rest.

    Get one as ``fit.population`` or from :meth:`from_functions`.
    """

    process: Process
    #: The subjects that ``data=None`` stands for, if there are any.
    visits: Visits | None = None
    columns: Columns = field(default_factory=Columns)

    @classmethod
    def from_functions(
        cls,
        *,
        mean: Function,
        eigenfunctions: Sequence[Function],
        eigenvalues: ArrayLike,
        noise_variance: float,
        time_range: tuple[float, float],
        n_components: int | None = None,
    ) -> Self:
        """A known population. The eigenfunctions must be orthonormal on ``time_range``."""
        variances = np.array(eigenvalues, dtype=float, ndmin=1)
        if len(variances) != len(eigenfunctions) or len(variances) == 0:
            raise ValueError(
                f"There are {len(eigenfunctions)} eigenfunctions and {len(variances)} eigenvalues. "
                "Give one eigenvalue for each."
            )
        if not (np.isfinite(variances).all() and variances[-1] > 0) or any(np.diff(variances) > 0):
            raise ValueError(f"eigenvalues={eigenvalues!r} must be positive, largest first.")
        basis, level, shapes = _interpolate(mean, eigenfunctions, noise_variance, time_range)
        _check_orthonormal(basis, shapes)
        process = Process(basis, level, shapes, variances, float(noise_variance), len(variances))
        return cls(process if n_components is None else process.reporting(n_components))

    @classmethod
    def from_loadings(
        cls,
        *,
        mean: Function,
        loadings: Sequence[Function],
        noise_variance: float,
        time_range: tuple[float, float],
    ) -> Self:
        """A known population of curves ``mean + sum_k z_k loadings[k]``, with standard normal z."""
        basis, level, shapes = _interpolate(mean, loadings, noise_variance, time_range)
        return cls(Process.from_loadings(basis, level, shapes, float(noise_variance)).positive)

    def __repr__(self) -> str:
        start, end = self.time_range
        return (
            f"<Population on [{start:g}, {end:g}]: {self.n_components} components, "
            f"noise variance {self.noise_variance:.4g}>"
        )

    def subjects(self, visits: Visits) -> Subjects:
        return Subjects(self.process.positive, visits)


def _interpolate(
    mean: Function,
    shapes: Sequence[Function],
    noise_variance: float,
    time_range: tuple[float, float],
) -> tuple[Splines, Floats, Floats]:
    """A fine basis, with the coefficients of the mean and of the shapes in it."""
    start, end = map(float, time_range)
    if not -np.inf < start < end < np.inf:
        raise ValueError(f"time_range={time_range!r} must be finite and rise, as (0, 10) does.")
    if not 0 < noise_variance < np.inf:
        raise ValueError(f"noise_variance={noise_variance!r} must be positive.")
    limits.check_size("The number of components", len(shapes), limits.COMPONENTS, "Give fewer.")
    grid = np.linspace(start, end, _KNOWN_GRID)
    values = np.stack([np.full(len(grid), f(grid), float) for f in (mean, *shapes)], axis=1)
    if not np.isfinite(values).all():
        raise ValueError("The mean and the components must be finite on all of time_range.")
    basis, coefficients = Splines.through(start, end, values)
    return basis, coefficients[:, :1], coefficients[:, 1:]


def _check_orthonormal(basis: Splines, functions: Floats) -> None:
    time, weights = basis.quadrature()
    values = basis.evaluate(functions, time)
    products = (values.T * weights) @ values
    error = np.abs(products - np.eye(len(products)))
    if error.max() > 0.01:
        a, b = np.unravel_index(error.argmax(), error.shape)
        raise ValueError(
            f"The product of eigenfunctions {a + 1} and {b + 1} integrates to "
            f"{products[a, b]:.3g}, not {int(a == b)}. Make them orthonormal on time_range, or "
            "use Population.from_loadings."
        )
