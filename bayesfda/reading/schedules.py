"""The rows to forecast, tied to their subjects' histories."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.reading.ids import comparable, match_ids, number_subjects
from bayesfda.reading.tables import Data, open_sheet, own_columns
from bayesfda.reading.times import read_times
from bayesfda.reading.traits import split_traits
from bayesfda.visits import Visits, columns_named, plain_name


class Schedule(NamedTuple):
    """The rows to forecast, in the user's order."""

    history: Visits  # holds every subject of the rows, some perhaps without a visit
    owner: Ints
    time: Floats


def read_schedule(history: Visits, at: Data) -> Schedule:
    """``at`` may name subjects that ``history`` lacks, and carry their covariates."""
    columns = history.columns
    if isinstance(at, Visits):
        at, columns = at.to_frame(), at.columns
    sheet = open_sheet(at, columns, [columns.id, columns.time])
    labels = sheet.column(columns.id, "id")
    owner, ids = number_subjects(labels, typed=sheet.typed)
    if (owner < 0).any():
        sheet.refuse(labels, owner < 0, "and a forecast needs a subject. Fill it in.")
    places = match_ids(history.ids, ids)
    if (places < 0).any():
        history = _with_subjects(history, ids[places < 0])
        places = match_ids(history.ids, ids)

    known = None
    if columns.origin and columns.origin_trait in history.traits.columns:
        origins = history.traits[columns.origin_trait]
        known = origins.to_numpy("datetime64[us]")[places] if origins.dtype.kind == "M" else None
    time = read_times(sheet, columns, owner, ids, known).elapsed
    if (unknown := np.isnan(time)).any():
        why = "and a forecast needs a time. Fill it in."
        sheet.refuse(sheet.column(columns.time, "time"), unknown, why)

    used = own_columns(sheet, columns) + columns_named(sheet.names, columns.origin or "")
    traits, varying = split_traits(sheet, used, owner, ids, columns.decimal)
    if len(traits.columns) or varying:
        history = _with_traits(history, traits, varying, places)
    return Schedule(history, places[owner], time)


def _with_subjects(history: Visits, unseen: pd.Index) -> Visits:
    """The history with more subjects, who have no visit."""
    known, unseen = comparable(history.ids, unseen)
    ids, traits = known.append(unseen), history.traits
    if len(traits.columns):
        traits = traits.set_axis(known).reindex(ids)
    starts = np.append(history.starts, np.full(len(unseen), history.n_visits))
    longer = replace(history, ids=ids, starts=starts, traits=traits)
    return longer if ids.is_monotonic_increasing else longer.take(ids.argsort())


def _with_traits(
    history: Visits, given: pd.DataFrame, changing: dict[str, object], places: Ints
) -> Visits:
    """The history with its gaps filled from ``given``, whose subjects are at ``places``.

    A column on which the two disagree counts as varying, which is an error only where it is used.
    """
    traits = dict(history.traits.items())
    spelling = {plain_name(name): name for name in [*traits, *history.varying]}
    varying = {spelling.get(plain_name(k), k): who for k, who in changing.items()}
    varying |= history.varying
    for label, column in given.items():
        name = spelling.get(plain_name(label), label)
        new = column.set_axis(history.ids[places]).reindex(history.ids)
        if name in traits and traits[name].notna().any():
            old, both = traits[name], traits[name].notna() & new.notna()
            if (differ := _differ(old[both], new[both])).any():
                varying[name] = history.ids[both][differ][0]
            new = old.astype(object).where(old.notna(), new.astype(object)).infer_objects()
        traits[name] = new
    kept = {name: column for name, column in traits.items() if name not in varying}
    return replace(history, traits=pd.DataFrame(kept, index=history.ids), varying=varying)


def _differ(old: pd.Series, new: pd.Series) -> np.ndarray:
    """Numbers are compared to the precision that survives being written to a file."""
    a, b = (pd.to_numeric(x.astype(object), errors="coerce").to_numpy(float) for x in (old, new))
    return ~np.isclose(a, b, rtol=1e-6, atol=0) & (old.astype(str) != new.astype(str)).to_numpy()
