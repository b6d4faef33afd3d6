"""Draws of each subject's scores and curve, one subject at a time."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesfda.bayes.conditional import Conditional, condition
from bayesfda.bayes.populations import Populations, flat
from bayesfda.fitting import Fit
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.threads import in_threads
from bayesfda.predictive import Draws, Layout
from bayesfda.visits import Visits

#: Separate streams of random numbers for each subject.
SCORES, NOISE, OUTCOME = range(3)


class Drawn(NamedTuple):
    scores: Floats  # (component, draw), of every component
    deviation: Floats  # (spline, draw): the curve less the subject's mean curve


class Latent:
    """The training subjects' scores as NUTS drew them, under a fixed population."""

    def __init__(self, fit: Fit, idata: xr.DataTree) -> None:
        self.visits, self.design = fit.visits, fit.process.covariates.design(fit.visits)
        self.weights = flat(idata["posterior"]["weights"])
        self.turns = idata["constant_data"]["turns"].to_numpy()
        self.starts = np.concatenate([[0], np.cumsum(idata["constant_data"]["widths"].to_numpy())])
        self.places = {str(label): place for place, label in enumerate(self.visits.ids)}

    def find(self, label: object, time: Floats, value: Floats, design: Floats) -> int | None:
        """The training subject that has this id and exactly these data."""
        place = self.places.get(str(label))
        if place is None:
            return None
        rows = slice(*self.visits.starts[place : place + 2])
        own = self.visits.time[rows], self.visits.value[rows], self.design[place]
        return place if all(map(np.array_equal, own, (time, value, design))) else None

    def standardised(self, place: int, rng: np.random.Generator) -> Floats:
        """(component, draw). Directions that no visit sees keep their prior."""
        turn, sampled = self.turns[place], self.weights[:, slice(*self.starts[place : place + 2])]
        unseen = rng.standard_normal((len(turn) - sampled.shape[1], len(sampled)))
        return turn @ np.concatenate([sampled.T, unseen])


class SubjectDraws:
    """A subject's random numbers depend on the seed and its id, not on who else is asked for."""

    def __init__(
        self,
        populations: Populations,
        visits: Visits,
        design: Floats,
        seed: int,
        latent: Latent | None = None,
    ) -> None:
        self.populations, self.visits, self.design = populations, visits, design
        self.seed, self.latent = seed, latent

    def rng(self, subject: int, *stream: int) -> np.random.Generator:
        label = zlib.crc32(str(self.visits.ids[subject]).encode())
        return np.random.default_rng([self.seed, label, *map(int, stream)])

    def rows(self, subject: int) -> slice:
        return slice(*self.visits.starts[subject : subject + 2])

    def level(self, subject: int) -> Floats:
        return self.populations.level(self.design[subject])

    def conditional(
        self, subject: int, *, held_out: bool = False, precision: Floats | None = None
    ) -> Conditional:
        rows, basis = self.rows(subject), self.populations.basis
        time = self.visits.time[rows]
        residual = self.visits.value[rows, None] - basis.matrix(time) @ self.level(subject)
        rng = self.rng(subject, SCORES)
        return condition(
            self.populations, time, residual, rng, held_out=held_out, precision=precision
        )

    def draw(self, subject: int) -> Drawn:
        if self.latent is not None:
            rows, populations = self.rows(subject), self.populations
            data = self.visits.time[rows], self.visits.value[rows], self.design[subject]
            place = self.latent.find(self.visits.ids[subject], *data)
            if place is not None:
                z = self.latent.standardised(place, self.rng(subject, SCORES))
                return Drawn(z * np.sqrt(populations.eigenvalues.T), populations.loadings[0] @ z)
        return Drawn(*self.conditional(subject)[:2])

    def curve(self, subject: int, n_components: int | None = None) -> Floats:
        """(spline, draw), or its projection on the first components."""
        scores, deviation = self.draw(subject)
        if n_components is not None:
            functions = self.populations.eigenfunctions[:, :, :n_components]
            deviation = (functions @ scores.T[:, :n_components, None])[:, :, 0].T
        return self.level(subject) + deviation


class Sampled(Draws):
    """Draws that are made a subject at a time. ``of_group`` maps cells to (cell, draw)."""

    def __init__(self, layout: Layout, count: int, of_group: Callable[[Ints], Floats]) -> None:
        super().__init__(layout, count, lambda cells: np.stack(list(in_threads(of_group, cells))))

    def blocks(self) -> Iterator[tuple[Ints, Floats]]:
        """Cells' flat places, and their draws (cell, draw) with the chains end to end."""
        for places, cells in self._layout.grouped(self.count):
            yield places.ravel(), self._draws(cells).reshape(-1, self.count)
