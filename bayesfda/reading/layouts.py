"""Wide tables, lists of arrays and xarray objects, each turned into a long table."""

import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesfda.reading.cells import is_number, numbers
from bayesfda.reading.dates import is_date
from bayesfda.reading.sheet import Sheet
from bayesfda.visits import Columns, columns_named, plain_name

_STEM_AND_TIME = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?)(\D*)")


def as_frame(source: Any, columns: Columns) -> pd.DataFrame:
    """Any data held in memory, as a DataFrame."""
    if isinstance(source, pd.Series):
        source = source.to_frame(columns.value)
    if isinstance(source, pd.DataFrame):
        own = (columns.id, columns.time)
        levels = [name for name in source.index.names if name is not None]
        if levels and any(columns_named(levels, name) for name in own):
            levels = [name for name in levels if name not in source.columns]
            return source.reset_index(levels) if levels else source
        return source
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(source, xarray.DataArray | xarray.Dataset):
        return _from_xarray(source, columns)
    if isinstance(source, tuple) and len(source) == 2:
        source = {"Ly": source[0], "Lt": source[1]}
    if isinstance(source, Mapping):
        return _from_lists(source, columns)
    raise TypeError(
        f"A {type(source).__name__} cannot be read. Pass a path, a DataFrame, an xarray object, or "
        "lists with an array a subject, as {'Ly': values, 'Lt': times}."
    )


def _from_xarray(source: Any, columns: Columns) -> pd.DataFrame:
    dataset = source if hasattr(source, "data_vars") else source.to_dataset(name=columns.value)
    if columns_named(dataset.data_vars, columns.value):
        dims = dataset[columns_named(dataset.data_vars, columns.value)[0]].dims
        dataset = dataset.drop_dims([dim for dim in dataset.dims if dim not in dims])
    if not columns_named(dataset.variables, columns.time):
        raise ValueError(
            f"The array has no coordinate {columns.time!r}. It has: {list(dataset.variables)}. "
            "Name the one that holds the times with time=."
        )
    frame = dataset.to_dataframe().reset_index()
    if not columns_named(frame.columns, columns.id) and columns.id == Columns.id:
        along = dataset[columns_named(dataset.variables, columns.time)[0]].dims
        if len(others := [dim for dim in dataset.dims if dim not in along]) == 1:
            return frame.rename(columns={others[0]: columns.id})
    return frame


def _from_lists(source: Mapping[str, Any], columns: Columns) -> pd.DataFrame:
    """Columns by name, or fdapace's lists: an array a subject, and one entry of anything else."""
    renamed = {"Ly": columns.value, "Lt": columns.time, "Lid": columns.id}
    lists = {renamed.get(name, name): entries for name, entries in source.items()}
    times, values = lists.get(columns.time, ()), lists.get(columns.value, ())
    if not (_is_nested(times) or _is_nested(values)):
        return pd.DataFrame(lists)
    if columns.time not in lists or columns.value not in lists:
        raise ValueError(f"The lists are named {list(source)}. Name them 'Ly' and 'Lt'.")
    lists.setdefault(columns.id, np.arange(1, len(values) + 1))
    for name, entries in lists.items():
        if len(entries) != len(values):
            raise ValueError(
                f"{name!r} has {len(entries):,} entries and {columns.value!r} has "
                f"{len(values):,}. Give one for each subject."
            )
    arrays = {name: list(map(np.ravel, lists.pop(name))) for name in (columns.time, columns.value)}
    subjects = pd.DataFrame({name: list(entries) for name, entries in lists.items()})
    of_times, of_values = (np.array(list(map(len, parts))) for parts in arrays.values())
    for row in np.flatnonzero(of_times != of_values)[:1]:
        raise ValueError(
            f"Subject {subjects[columns.id][row]} has {of_times[row]} times and {of_values[row]} "
            "values. Give one time for each value."
        )
    # A subject without a visit keeps one empty row, so that it stays in the study.
    frame = subjects.loc[subjects.index.repeat(np.maximum(of_values, 1))].reset_index(drop=True)
    filled = np.flatnonzero(np.repeat(of_values, np.maximum(of_values, 1)))
    for name, parts in arrays.items():
        frame[name] = pd.Series(
            np.concatenate([part for part in parts if len(part)] or [np.empty(0)]), filled
        )
    return frame


def _is_nested(entries: Any) -> bool:
    if getattr(entries, "dtype", np.dtype(object)).kind != "O":
        return np.ndim(entries) > 1
    return pd.api.types.is_list_like(entries) and any(map(pd.api.types.is_list_like, entries))


def lengthen(sheet: Sheet, columns: Columns) -> Sheet:
    """A table that has a column a time, with a row a cell."""
    frame, times = sheet.frame, _time_columns(sheet.names, columns)
    if not sheet.has(columns.id) and columns.id == Columns.id:
        frame = frame.assign(**{columns.id: frame.index})
    values = [numbers(sheet, frame.iloc[:, k], columns.decimal) for k in times]
    others = frame.iloc[:, [k for k in range(frame.shape[1]) if k not in times]]
    long = others.iloc[np.repeat(np.arange(len(frame)), len(times))]
    time = pd.Series(times.values(), ["of names"] * len(times), object, columns.time)
    if not any(map(is_date, time)):
        time = pd.Series(numbers(sheet, time, columns.decimal))
    cells = {
        columns.time: np.tile(time.infer_objects().to_numpy(), len(frame)),
        columns.value: np.column_stack(values).ravel(),
    }
    return replace(sheet, frame=long.assign(**cells))


def _time_columns(names: Sequence[Any], columns: Columns) -> dict[int, Any]:
    """The time in each column's name, by the column's position."""
    stems: dict[tuple[str, str], dict[int, Any]] = defaultdict(dict)
    for k, name in enumerate(names):
        text = plain_name(name)
        if is_date(name) or is_number(text):
            stems["", ""][k] = name
        elif (parts := _STEM_AND_TIME.fullmatch(text)) and text != plain_name(columns.id):
            stems[parts[1].strip(" _."), parts[3]][k] = parts[2]
    if isinstance(columns.wide, str):
        found = [stem for stem in stems if stem[0] == plain_name(columns.wide).strip(" _.-")]
    else:
        found = [("", "")] if ("", "") in stems else [s for s in stems if len(stems[s]) > 1]
    if len(found) != 1:
        seen = ", ".join(repr(names[min(group)]) for group in stems.values()) or "none"
        raise ValueError(
            "It is not clear which columns are times. Name them by their times (0, 6, 12), or "
            f"alike (week0, week6) and pass wide='week'. Names with a number: {seen}."
        )
    times = stems[found[0]]
    # In day-1, day-2 the dash joins; next to day0 it is a minus.
    if found[0][0] and all(time.startswith("-") for time in times.values()):
        return {k: time[1:] for k, time in times.items()}
    return times
