"""Long tables to visits."""

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesfda import limits
from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.options import check_choice
from bayesfda.reading.cells import numbers
from bayesfda.reading.dates import UNITS
from bayesfda.reading.files import read_file
from bayesfda.reading.ids import number_subjects
from bayesfda.reading.layouts import as_frame, lengthen
from bayesfda.reading.sheet import Sheet
from bayesfda.reading.times import is_dated, read_times
from bayesfda.reading.traits import split_traits
from bayesfda.visits import Columns, Visits, columns_named, plain_name

if TYPE_CHECKING:
    import xarray as xr

type Data = (
    Visits
    | pd.DataFrame
    | str
    | PathLike[str]
    | xr.DataArray
    | xr.Dataset
    | Mapping[str, Any]
    | tuple[Sequence[Any], Sequence[Any]]
)


def read(
    source: Data,
    *,
    id: str = "id",
    time: str = "time",
    value: str = "value",
    origin: str | date | None = None,
    unit: str = "days",
    wide: bool | str = False,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str = Columns.encoding,
    sheet: str | None = None,
) -> Visits:
    """Read and check a study. Rows without an id, a time or a value are left out and counted.

    Args:
        source: A CSV, TSV, Excel or Parquet file, a DataFrame, an xarray object, or fdapace's
            lists as ``{"Ly": values, "Lt": times}``.
        id, time, value: The columns' names. Letter case and stray spaces do not matter.
        origin: What dates are counted from: ``"first"`` (each subject's first visit), a column
            such as the date of birth, or one date.
        unit: What dates and durations are counted in, from ``"seconds"`` to ``"years"``.
        wide: ``True`` if each time has its own column, or the start of those columns' names.
        decimal: ``"."`` or ``","``, where the cells leave it open, as 1,234 does.
        date_format: Such as ``"%d/%m/%Y"``, where the cells leave it open, as 01/02/2024 does.
        encoding: Of a text file.
        sheet: Of a workbook. By default the one that has the columns.
    """
    check_choice("unit", unit, UNITS)
    if isinstance(source, Visits):
        return source
    start = None if origin is None else str(origin).removesuffix(" 00:00:00")
    columns = Columns(
        str(id), str(time), str(value), start, unit, wide, decimal, date_format, encoding
    )
    table = _long(source, columns, sheet)
    if origin and len(table.frame) and not is_dated(table.column(columns.time, "time"), columns):
        raise ValueError(
            f"origin={origin!r} is for dates, and column {time!r} holds none. Leave it out, or "
            "save the column as dates, such as 2024-01-31, and not as day numbers."
        )
    return _visits(table, columns)


def read_like(source: Data, columns: Columns, *, sheet: str | None = None) -> Visits:
    """Read ``source`` as an earlier table was read.

    It may be long where that was wide, and give as numbers the times that were dates.
    """
    if isinstance(source, Visits):
        return source
    return _visits(_long(source, columns, sheet), columns)


def open_sheet(
    source: Any, columns: Columns, wanted: Sequence[str], sheet: str | None = None
) -> Sheet:
    if isinstance(source, str | PathLike):
        return read_file(Path(source).expanduser(), columns, wanted, sheet)
    frame = as_frame(source, columns)
    return Sheet(pd.DataFrame(columns=list(wanted)) if frame.shape == (0, 0) else frame)


def _long(source: Data, columns: Columns, sheet: str | None) -> Sheet:
    wanted = [columns.id] if columns.wide else [columns.id, columns.time, columns.value]
    table = open_sheet(source, columns, wanted, sheet)
    if columns.wide and not (table.has(columns.time) and table.has(columns.value)):
        table = lengthen(table, columns)
    limits.check_size("The number of rows", len(table.frame), limits.ROWS, "Read a part of them.")
    return table


def own_columns(sheet: Sheet, columns: Columns) -> list[object]:
    """The sheet's names for the id, the time and the value."""
    own = (columns.id, columns.time, columns.value)
    return [found for name in own for found in columns_named(sheet.names, name)]


def _visits(sheet: Sheet, columns: Columns) -> Visits:
    owner, ids = number_subjects(sheet.column(columns.id, "id"), typed=sheet.typed)
    if len(owner) and owner.min() < 0:
        sheet, owner = sheet.without(owner < 0, "a missing id"), owner[owner >= 0]
    time, origins = read_times(sheet, columns, owner, ids)
    value = numbers(sheet, sheet.column(columns.value, "value"), columns.decimal)
    traits, varying = split_traits(sheet, own_columns(sheet, columns), owner, ids, columns.decimal)
    if origins is not None:
        name = str(columns.origin_trait)
        kept = {k: x for k, x in traits.items() if plain_name(k) != plain_name(name)}
        traits = pd.DataFrame(kept | {name: origins}, index=ids)

    left_out = dict(sheet.left_out)
    no_time, no_value = np.isnan(time), np.isnan(value)
    if (gaps := no_time | no_value).any():
        for reason, rows in (("a missing time", no_time), ("a missing value", gaps & ~no_time)):
            if count := int(np.count_nonzero(rows)):
                left_out[reason] = count
        owner, time, value = owner[~gaps], time[~gaps], value[~gaps]
    starts = np.zeros(len(ids) + 1, dtype=np.int64)
    np.cumsum(np.bincount(owner, minlength=len(ids)), out=starts[1:])
    return Visits(ids, starts, *_in_order(owner, time, value), columns, traits, varying, left_out)


def _in_order(owner: Ints, time: Floats, value: Floats) -> tuple[Floats, Floats]:
    """Times and values by subject, then time, then value. ``value`` may be changed in place."""
    same = owner[1:] == owner[:-1]
    if (owner[1:] < owner[:-1]).any() or (same & (time[1:] < time[:-1])).any():
        # Two plain sorts take a fifth of the time of a lexsort.
        by_time = np.argsort(time)
        key = owner[by_time] * len(time) + np.arange(len(time))
        key.sort()
        owner, rank = np.divmod(key, len(time))
        order = by_time[rank]
        time, value, same = time[order], value[order], owner[1:] == owner[:-1]
    if (repeats := same & (time[1:] == time[:-1])).any():
        rows = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
        value[rows] = value[rows][np.lexsort((value[rows], time[rows], owner[rows]))]
    return time, value
