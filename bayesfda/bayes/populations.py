"""Draws of a population, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from bayesfda.bayes.lanes import LANES
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.splines import Splines
from bayesfda.process import Process
from bayesfda.regression import Regression


def fit_of(source: Fit | Regression) -> Fit:
    if not isinstance(source, Fit | Regression):
        raise ValueError(
            f"A {type(source).__name__} cannot be sampled. Pass the result of bf.fit or of "
            "bf.regress; for the plug-in population, add population='fixed'."
        )
    return source if isinstance(source, Fit) else source.fit


def known_process(fit: Fit, n_components: int | None) -> Process:
    """The fit's population, cut down to ``n_components`` if that is given."""
    process = fit.process.positive
    if n_components is None:
        return process
    return process.leading(process.reporting(n_components).n_components)


def flat(draws: xr.DataArray | xr.DataTree) -> Floats:
    """With the chains end to end along the first dimension."""
    return draws.to_numpy().reshape(-1, *draws.shape[2:])


@dataclass(frozen=True, eq=False)
class Populations:
    """``count`` draws of a :class:`Process`. A fixed one is held once, to be broadcast."""

    basis: Splines
    count: int
    mean: Floats  # (draw, spline, term)
    eigenfunctions: Floats  # (draw, spline, component)
    eigenvalues: Floats  # (draw, component)
    noise_variance: Floats
    noise_df: Floats | None

    @classmethod
    def fixed(cls, process: Process, count: int, noise_df: float | None) -> Self:
        arrays = process.mean, process.eigenfunctions, process.eigenvalues, process.noise_variance
        mean, functions, eigenvalues, noise = (np.array([x]) for x in arrays)
        df = None if noise_df is None else np.array([noise_df])
        return cls(process.basis, count, mean, functions, eigenvalues, noise, df)

    @classmethod
    def learned(cls, basis: Splines, draws: xr.Dataset) -> Self:
        names = "spline_mean", "spline_eigenfunctions", "all_eigenvalues", "noise_variance"
        mean, functions, eigenvalues, noise = (flat(draws[name]) for name in names)
        df = flat(draws["noise_df"]) if "noise_df" in draws else None
        return cls(basis, len(noise), mean, functions, eigenvalues, noise, df)

    def take(self, draws: Ints) -> Self:
        at = draws if len(self.mean) > 1 else slice(None)
        return replace(
            self,
            count=len(draws),
            mean=self.mean[at],
            eigenfunctions=self.eigenfunctions[at],
            eigenvalues=self.eigenvalues[at],
            noise_variance=self.noise_variance[at],
            noise_df=None if self.noise_df is None else self.noise_df[at],
        )

    def thinned(self, most: int) -> Self:
        return self.take(np.linspace(0, self.count - 1, min(most, self.count)).astype(int))

    @property
    def rank(self) -> int:
        return self.eigenvalues.shape[1]

    @property
    def noise_scale(self) -> Floats:
        share = 1 if self.noise_df is None else 1 - 2 / self.noise_df
        return np.sqrt(self.noise_variance * share)

    @cached_property
    def loadings(self) -> Floats:
        """(draw, spline, component): eigenfunctions times the sds of their scores."""
        return self.eigenfunctions * np.sqrt(self.eigenvalues)[:, None, :]

    @cached_property
    def lanes(self) -> Floats:
        """The loadings as (block, spline, component, lane); the last block wraps around."""
        held = len(self.loadings)
        draws = np.arange(-(-held // LANES) * LANES).reshape(-1, LANES) % held
        return np.ascontiguousarray(np.moveaxis(self.loadings[draws], 1, 3))

    @cached_property
    def _mean_by_term(self) -> Floats:
        return np.ascontiguousarray(self.mean.T)

    def level(self, design: Floats) -> Floats:
        """(spline, draw): the mean curve of a subject with these covariates."""
        return np.tensordot(design, self._mean_by_term, 1)

    def noise(self, rng: np.random.Generator, rows: int) -> Floats:
        """(row, draw) of fresh noise."""
        shape = rows, self.count
        if self.noise_df is None:
            return rng.standard_normal(shape) * self.noise_scale
        return rng.standard_t(self.noise_df, shape) * self.noise_scale
