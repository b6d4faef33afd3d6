"""Long tables to visits."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.visits import Columns, Visits

type Data = Visits | pd.DataFrame | str | Path


class Schedule(NamedTuple):
    """The rows to forecast, in the user's order."""

    history: Visits  # holds every subject of the rows, some perhaps without a visit
    owner: Ints
    time: Floats


def read(source: Data, *, id: str = "id", time: str = "time", value: str = "value") -> Visits:
    return read_like(source, Columns(id, time, value))


def read_like(source: Data, columns: Columns) -> Visits:
    """Read ``source`` as an earlier table was read."""
    if isinstance(source, Visits):
        return source
    table = source if isinstance(source, pd.DataFrame) else pd.read_csv(source)
    owner, ids = pd.factorize(table[columns.id], sort=True)
    time, value = (table[name].to_numpy(float) for name in (columns.time, columns.value))
    rows = np.flatnonzero(np.isfinite(time + value))
    rows = rows[np.lexsort((value[rows], time[rows], owner[rows]))]
    starts = np.searchsorted(owner[rows], np.arange(len(ids) + 1))
    others = table.drop(columns=[columns.time, columns.value])
    traits = others.groupby(columns.id).first() if others.shape[1] > 1 else pd.DataFrame()
    return Visits(ids, starts, time[rows], value[rows], columns, traits)


def read_schedule(history: Visits, at: pd.DataFrame) -> Schedule:
    names = history.columns
    table = pd.concat([history.to_frame(), at.assign(**{names.value: np.nan})])
    history = read_like(table, names)
    return Schedule(history, history.ids.get_indexer(at[names.id]), at[names.time].to_numpy(float))
