"""Simulated studies, with the truth that they were drawn from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesfda import limits
from bayesfda.covariates import Covariates
from bayesfda.numerics.arrays import Floats, Ints, ranges
from bayesfda.numerics.threads import blocks
from bayesfda.options import check_choice, check_count
from bayesfda.population import Function, Population
from bayesfda.reading import read
from bayesfda.visits import Visits

_GRID_DESIGN = 100


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    table: pd.DataFrame  # id, time, value
    population: Population
    scores: xr.DataArray  # (subject, component), of every component

    @cached_property
    def visits(self) -> Visits:
        return read(self.table)

    def curves(self, times: ArrayLike | None = None, *, derivative: int = 0) -> xr.DataArray:
        """(subject, time): the true noise-free curves."""
        check_choice("derivative", derivative, (0, 1))
        process = self.population.process
        time = process.times(times)
        mean, functions = (
            process.basis.evaluate(part, time, derivative)
            for part in (process.mean, process.eigenfunctions)
        )
        values = mean[:, 0] + self.scores.to_numpy() @ functions.T
        return xr.DataArray(values, [("subject", self.scores["subject"].data), ("time", time)])

    def __repr__(self) -> str:
        return f"<Study: {len(self.table):,} visits of {len(self.scores):,} simulated subjects>"


def simulate(
    population: Population | str = "paper",
    *,
    subjects: int = 500,
    visits: int | tuple[int, int] = 8,
    design: str | None = None,
    noise_sd: float | None = None,
    noise_df: float | None = None,
    score_df: float | None = None,
    seed: int | None = None,
) -> Study:
    """Draw a study.

    Args:
        population: A known or fitted population, or a name: ``"paper"`` (section 5 of the
            predictive-distributions paper), ``"growth"`` or ``"brownian"``.
        subjects: How many.
        visits: The number a subject, or the least and the most.
        design: ``"uniform"`` times, ``"grid"`` (without replacement from 100 even times, the
            default for ``"paper"``), ``"common"`` (the same even times for all) or ``"snippets"``
            (uniform inside a window that is 30% of the range).
        noise_sd: In place of the population's.
        noise_df, score_df: Student-t in place of normal, with the same variance.
        seed: Of the random numbers.
    """
    design = design or ("grid" if population == "paper" else "uniform")
    check_choice("design", design, _DESIGNS)
    check_count("subjects", subjects)
    least, most = np.broadcast_to(visits, 2).tolist()
    check_count("visits", least)
    check_count("the most visits", most, least)
    limits.check_size("Subjects x visits", subjects * most, limits.ROWS, "Draw fewer.")
    if not isinstance(population, Population):
        check_choice("population", population, _NAMED)
        population = _NAMED[population]()
    process = population.process.positive
    if noise_sd is not None:
        if not 0 < noise_sd < np.inf:
            raise ValueError(f"noise_sd={noise_sd!r} must be positive.")
        process = replace(process, noise_variance=noise_sd**2)

    rng = np.random.default_rng(seed)
    counts = rng.integers(least, most, subjects, endpoint=True)
    owner = np.repeat(np.arange(subjects), counts)
    time = process.basis.start + process.basis.length * _DESIGNS[design](rng, counts)
    time = time[np.lexsort((time, owner))]
    scores = _standard(rng, score_df, (subjects, process.rank)) * np.sqrt(process.eigenvalues)
    value = np.sqrt(process.noise_variance) * _standard(rng, noise_df, time.shape)
    for part in blocks(len(time), 100_000):
        functions = process.basis.evaluate(process.eigenfunctions, time[part])
        value[part] += process.basis.evaluate(process.mean, time[part])[:, 0]
        value[part] += np.einsum("jk,jk->j", functions, scores[owner[part]])
    axes = [("subject", np.arange(subjects)), ("component", np.arange(1, process.rank + 1))]
    table = pd.DataFrame({"id": owner, "time": time, "value": value})
    truth = replace(process, mean=process.mean[:, :1], covariates=Covariates())
    return Study(table, Population(truth), xr.DataArray(scores, axes))


def _standard(rng: np.random.Generator, df: float | None, shape: tuple[int, ...]) -> Floats:
    if df is None:
        return rng.standard_normal(shape)
    if not df > 2:
        raise ValueError(f"{df!r} degrees of freedom give no finite variance. Use more than 2.")
    return rng.standard_t(df, shape) * np.sqrt(1 - 2 / df)


def _on_grid(rng: np.random.Generator, counts: Ints) -> Floats:
    if counts.max() > _GRID_DESIGN:
        raise ValueError(
            f"The grid has {_GRID_DESIGN} times. For more visits use design='uniform'."
        )
    points = np.tile(np.arange(_GRID_DESIGN, dtype=np.uint8), (len(counts), 1))
    chosen = rng.permuted(points, axis=1)[np.arange(_GRID_DESIGN) < counts[:, None]]
    return chosen / (_GRID_DESIGN - 1)


def _common(_: np.random.Generator, counts: Ints) -> Floats:
    return ranges(np.zeros_like(counts), counts) / np.repeat(np.maximum(counts - 1, 1), counts)


def _snippets(rng: np.random.Generator, counts: Ints) -> Floats:
    return np.repeat(rng.uniform(0, 0.7, len(counts)), counts) + rng.uniform(0, 0.3, counts.sum())


def _wave(frequency: float, height: float) -> Function:
    return lambda t: height * np.sin(frequency * np.pi * t)


@cache
def _paper() -> Population:
    height = 1 / np.sqrt(5)
    return Population.from_functions(
        mean=lambda t: t / 2,
        eigenfunctions=[
            lambda t: -height * np.cos(np.pi * t / 10),
            *(_wave(k / 10, height) for k in (1, 3, 5)),
        ],
        eigenvalues=4 / np.arange(2, 6) ** 2,
        noise_variance=0.25,
        time_range=(0, 10),
    )


@cache
def _growth() -> Population:
    """A saturating mean; subjects differ in level, in gain and in the size of an early bump."""
    return Population.from_loadings(
        mean=lambda t: 4 * (1 - np.exp(-3 * t)),
        loadings=[
            lambda t: 0.8 + 0 * t,
            lambda t: 1.5 * t**2,
            lambda t: 0.7 * np.exp(-(((t - 0.35) / 0.2) ** 2)),
        ],
        noise_variance=0.09,
        time_range=(0, 1),
    )


@cache
def _brownian() -> Population:
    """Brownian motion, to its first 60 components."""
    frequencies = np.arange(60) + 0.5
    return Population.from_functions(
        mean=lambda t: np.cos(3 * t),
        eigenfunctions=[_wave(frequency, np.sqrt(2)) for frequency in frequencies],
        eigenvalues=1 / (np.pi * frequencies) ** 2,
        noise_variance=0.0625,
        time_range=(0, 1),
    )


_NAMED = {"paper": _paper, "growth": _growth, "brownian": _brownian}
_DESIGNS: dict[str, Callable[[np.random.Generator, Ints], Floats]] = {
    "uniform": lambda rng, counts: rng.random(counts.sum()),
    "grid": _on_grid,
    "common": _common,
    "snippets": _snippets,
}
