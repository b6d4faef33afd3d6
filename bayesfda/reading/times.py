"""The time of each row as a number, whether the table gives numbers, durations or dates."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.reading.cells import numbers
from bayesfda.reading.dates import dates, holds_dates, in_unit, is_date, one_date
from bayesfda.reading.sheet import Sheet
from bayesfda.reading.traits import one_row_each
from bayesfda.visits import Columns

_NEVER = np.datetime64("NaT", "us")


class Times(NamedTuple):
    elapsed: Floats
    #: Each subject's own origin, where the table has dates and the origin is not one for all.
    origins: np.ndarray | None = None


def read_times(
    sheet: Sheet, columns: Columns, owner: Ints, ids: pd.Index, known: np.ndarray | None = None
) -> Times:
    """``known`` holds the origins that an earlier table gave, which come first."""
    column = sheet.column(columns.time, "time")
    if column.dtype.kind == "m":
        return Times(in_unit(column.to_numpy("timedelta64[ns]"), columns.unit))
    if not is_dated(column, columns):
        return Times(numbers(sheet, column, columns.decimal))
    if columns.origin is None:
        raise ValueError(
            f"Column {columns.time!r} holds dates. Say what time is counted from: origin='first' "
            "(each subject's first visit), a column such as the date of birth, or one date."
        )
    when = dates(sheet, column, columns.date_format)
    if is_date(columns.origin) and not sheet.has(columns.origin):
        return Times(in_unit(when - one_date(columns.origin, columns.date_format), columns.unit))
    origins = np.full(len(ids), _NEVER) if known is None else known.copy()
    if (unknown := np.isnat(origins)).any():
        origins[unknown] = _origins(sheet, columns, when, owner, ids)[unknown]
    for subject in owner[np.isnat(origins)[owner] & ~np.isnat(when)][:1]:
        raise ValueError(
            f"Column {columns.origin!r} is empty for subject {ids[subject]}, so its dates have no "
            "origin. Fill it in, or leave the subject out."
        )
    return Times(in_unit(when - origins[owner], columns.unit), origins)


def is_dated(column: pd.Series, columns: Columns) -> bool:
    # Only its format tells a date such as 20240131 from a number.
    compact = columns.date_format is not None and columns.date_format.replace("%", "").isalpha()
    return compact or holds_dates(column)


def _origins(
    sheet: Sheet, columns: Columns, when: np.ndarray, owner: Ints, ids: pd.Index
) -> np.ndarray:
    if columns.origin == "first":
        first = pd.Series(when).groupby(owner).min()
        return first.reindex(range(len(ids))).to_numpy(when.dtype)
    column = sheet.column(str(columns.origin), "origin")
    given = dates(sheet, column, columns.date_format)
    rows, changing = one_row_each(pd.Series(given), owner, len(ids))
    if changing is not None:
        raise ValueError(
            f"Column {column.name!r} varies within subject {ids[changing]}. An origin must be one "
            "date a subject."
        )
    return np.where(rows < 0, _NEVER, given[rows])
