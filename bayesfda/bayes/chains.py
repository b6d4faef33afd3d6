"""Running nutpie's NUTS on a PyMC model.

nutpie's own PyMC front end compiles for some fifteen seconds on every call. Here it is handed the
model's log density as PyTensor compiled it, which is cached on disk for studies of any size.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc
from pytensor.compile import Mode
from pytensor.graph import ancestors, rewrite_graph, vectorize_graph
from rich.console import Console
from rich.progress import Progress

from bayesfda.numerics.arrays import Floats
from bayesfda.numerics.threads import blocks, serial_blas
from bayesfda.progress import watched, working

#: For graphs that run a few times: NumPy calls, with nothing to compile.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")
_BLOCK_CELLS = 200_000
_JITTER = 0.5


class Density:
    """A model's log density and gradient, of one flat vector of unconstrained values."""

    def __init__(self, model: pm.Model) -> None:
        if model.discrete_value_vars:
            raise ValueError("NUTS cannot sample a discrete variable. Sum it out of the model.")
        point = model.initial_point(random_seed=0)
        self.model, self.variables = model, model.value_vars
        self.start = np.concatenate([point[x.name].ravel() for x in self.variables])
        self._shapes = {x: point[x.name].shape for x in self.variables}
        self._parts = _parts(self._shapes.values())

        self._named = recorded(model)
        self._outputs = model.replace_rvs_by_values(self._named)
        needed = set(ancestors(self._outputs))
        self._needed = [x for x in self.variables if x in needed]
        #: The places in a point of the values that :meth:`expand` reads.
        self.kept = np.flatnonzero(
            np.repeat(
                [x in needed for x in self.variables], [point[x.name].size for x in self.variables]
            )
        )

        logp: Any = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
        with model:
            gradients: Any = pt.grad(logp, self.variables)
            function = pm.compile(self.variables, [logp, *gradients], mode="NUMBA")
        self._data = [x.get_value() for x in function.get_shared()]
        self._function = function.vm.jit_fn
        # Chains are threads, and would otherwise take turns.
        self._function.targetoptions["nogil"] = True
        if not np.isfinite(self(self.start)[0]):
            raise ValueError(
                "The model's density is zero or undefined at its start. See model.debug()."
            )

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        values = [point[part].reshape(shape) for part, shape in self._parts]
        logp, *gradients = self._function(*values, *self._data)
        return float(logp), np.concatenate(gradients, axis=None)

    def expand(self, points: Floats) -> xr.Dataset:
        """The recorded variables, from the kept values of points (chain, draw, value)."""
        flat, parts = (
            points.reshape(-1, points.shape[2]),
            _parts(map(self._shapes.get, self._needed)),
        )
        stacked = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in self._needed}
        outputs = vectorize_graph(self._outputs, stacked)
        function = pytensor.function(list(stacked.values()), outputs, mode=INTERPRETED)
        arrays: list[Floats] = []
        for block in blocks(len(flat), max(_BLOCK_CELLS // flat.shape[1], 1)):
            found = function(*(flat[block, at].reshape(-1, *shape) for at, shape in parts))
            if not arrays:
                for x, value in zip(self._named, found, strict=True):
                    arrays.append(np.empty((len(flat), *value.shape[value.ndim - x.ndim :])))
            for array, value in zip(arrays, found, strict=True):
                array[block] = value
        return labelled(self.model, arrays, chains=len(points))


def _parts(shapes: Iterable[Any]) -> list[tuple[slice, tuple[int, ...]]]:
    """Where arrays of these shapes lie in one flat vector."""
    shapes = list(shapes)
    ends = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    return list(zip(map(slice, ends, ends[1:]), shapes, strict=True))


def recorded(model: pm.Model) -> list[Any]:
    """Student-t noise's precisions are left out: they are many, and drawn anew with the scores."""
    return [x for x in (*model.free_RVs, *model.deterministics) if x.name != "precision"]


def labelled(model: pm.Model, arrays: list[Floats], chains: int) -> xr.Dataset:
    """From draws of the recorded variables, with the chains end to end."""
    draws = xr.Dataset()
    for x, array in zip(recorded(model), arrays, strict=True):
        given = model.named_vars_to_dims.get(x.name) or [None] * x.ndim
        dims = [dim or f"{x.name}_dim_{k}" for k, dim in enumerate(given)]
        draws[x.name] = ("chain", "draw", *dims), array.reshape(chains, -1, *array.shape[1:])
    labels = {dim: list(x) for dim, x in model.coords.items() if dim in draws.dims and x}
    return draws.assign_coords(labels | {dim: range(draws.sizes[dim]) for dim in ("chain", "draw")})


def prior_draws(model: pm.Model, draws: int, seed: int) -> xr.Dataset:
    """The recorded variables, drawn without the likelihood."""
    arrays: Any = pm.draw(recorded(model), draws, random_seed=seed, mode=INTERPRETED)
    return labelled(model, arrays, chains=1)


def run_chains(
    model: pm.Model,
    *,
    draws: int,
    tune: int,
    chains: int,
    cores: int | None,
    seed: int,
    **options: Any,
) -> tuple[xr.Dataset, xr.Dataset]:
    """The draws and the sampler's statistics."""
    with working("Compiling the model (slow the first time only)"), serial_blas():
        density = Density(model)
    size = len(density.start)

    def jittered(seed: int | None = None) -> Floats:
        return density.start + np.random.default_rng(seed).uniform(-_JITTER, _JITTER, size)

    target = from_pyfunc(
        size,
        lambda: density,
        lambda *_: lambda point: {"point": point[density.kept]},
        [np.dtype(float)],
        [density.kept.shape],
        ["point"],
        make_initial_point_fn=jittered,
    )
    with serial_blas():
        with _bar(chains * (tune + draws)) as report:
            trace = nutpie.sample(
                target,
                draws=draws,
                tune=tune,
                chains=chains,
                cores=cores or min(chains, joblib.cpu_count()),
                seed=seed,
                save_warmup=False,
                progress_bar=False,
                progress_callback=report,
                **options,
            )
        # nutpie answers an interrupt by returning the draws that it has.
        logp = trace["sample_stats"].get("logp")
        if logp is None or logp.shape != (chains, draws) or logp.isnull().any():
            raise KeyboardInterrupt
        statistics = trace["sample_stats"].to_dataset().drop_attrs()
        numeric = [name for name, x in statistics.items() if x.dtype.kind in "biuf" and x.ndim == 2]
        return density.expand(trace["posterior"]["point"].to_numpy()), statistics[numeric]


@contextmanager
def _bar(total: int) -> Iterator[Callable[[list[Any]], None] | None]:
    if not watched():
        yield None
        return
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Sampling", total=total)

        def report(chains: list[Any]) -> None:
            bar.update(
                task,
                completed=sum(chain.finished_draws for chain in chains),
                description=f"Sampling, {sum(c.divergences for c in chains)} divergences",
            )

        yield report
