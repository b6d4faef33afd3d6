"""What a study's design can support."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayesfda.numerics.arrays import Floats
from bayesfda.visits import Visits

FEWEST_SUBJECTS = 5
THIN = 10
_WINDOWS = 20
_COPIED = 0.75


def check_fittable(visits: Visits) -> None:
    names, subjects = visits.columns, np.count_nonzero(visits.counts)
    if subjects < FEWEST_SUBJECTS:
        raise ValueError(
            f"Only {subjects} subject(s) have a measurement, and a fit needs {FEWEST_SUBJECTS}. "
            f"Check that column {names.id!r} names the subject, or add subjects."
        )
    for name, column in ((names.value, visits.value), (names.time, visits.time)):
        if np.ptp(column) <= 4 * np.spacing(abs(column[0])):
            raise ValueError(
                f"Column {name!r} is constant: every row holds {column[0]:g}. "
                "Check that it is the right column."
            )
    first, last = _spans(visits)
    spanning = np.sum(last > first)
    if spanning < FEWEST_SUBJECTS:
        raise ValueError(
            f"Only {spanning} subject(s) have a pair of visits at different times, and a "
            f"covariance needs {FEWEST_SUBJECTS}. Check that column {names.id!r} names the "
            "subject and not the row, or add repeated visits."
        )


def repeats(visits: Visits, column: Floats) -> np.ndarray:
    """Whether each visit has the same entry in ``column`` as its subject's visit before."""
    same = np.concatenate([[False], column[1:] == column[:-1]])
    same[visits.starts[:-1][visits.counts > 0]] = False
    return same


def copies(visits: Visits) -> np.ndarray:
    """Whether each visit is a row entered twice: equal to another in subject, time and value.

    Where measurements at one time often differ, the equal ones are taken for rounded replicates.
    """
    again = repeats(visits, visits.time)
    equal = again & repeats(visits, visits.value)
    return equal & (equal.sum() > _COPIED * again.sum())


@dataclass(frozen=True, eq=False)
class Support:
    """Where subjects are seen, with the range cut into twenty windows."""

    #: (time, time_2): the subjects followed from one window, or before, to the other, or after.
    spanning: xr.DataArray
    #: The stretches of time whose windows each hold a visit of fewer than ``THIN`` subjects.
    thin: tuple[tuple[float, float], ...]
    longest_span: float

    @property
    def unspanned_share(self) -> float:
        return float((self.spanning == 0).mean())

    @property
    def nearest_unspanned(self) -> tuple[float, float]:
        """The closest two times that no subject spans."""
        time = self.spanning["time"].to_numpy()
        earlier, later = np.nonzero(np.triu(self.spanning.to_numpy() == 0))
        nearest = np.argmin(later - earlier)
        return float(time[earlier[nearest]]), float(time[later[nearest]])


def support_of(visits: Visits) -> Support:
    edges = np.linspace(visits.time.min(), visits.time.max(), _WINDOWS + 1)
    first, last = _spans(visits)
    begun, ended, window = (np.digitize(x, edges[1:-1]) for x in (first, last, visits.time))
    spans = np.bincount(begun * _WINDOWS + ended, minlength=_WINDOWS**2).reshape(_WINDOWS, -1)
    covering = np.triu(spans.cumsum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1])
    new = np.diff(visits.owner * _WINDOWS + window, prepend=-1) != 0
    thin = np.bincount(window[new], minlength=_WINDOWS) < THIN
    thin[1:-1] &= thin[:-2] | thin[2:]  # a lone one is only the gap between two planned visits
    changes = np.flatnonzero(np.diff(thin, prepend=False, append=False))
    centres = (edges[:-1] + edges[1:]) / 2
    return Support(
        xr.DataArray(np.maximum(covering, covering.T), [("time", centres), ("time_2", centres)]),
        tuple((start, end) for start, end in edges[changes].reshape(-1, 2).tolist()),
        float(np.max(last - first)),
    )


def _spans(visits: Visits) -> tuple[Floats, Floats]:
    """The first and the last time of each subject that has any."""
    seen = visits.counts > 0
    return visits.time[visits.starts[:-1][seen]], visits.time[visits.starts[1:][seen] - 1]
