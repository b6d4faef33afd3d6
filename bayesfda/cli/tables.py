"""Distributions written to CSV, a block of subjects at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bayesfda.numerics.threads import blocks, in_threads
from bayesfda.predictive import Predictive
from bayesfda.progress import track
from bayesfda.visits import Columns, Visits

_BLOCK_ROWS = 400_000
_THREAD_ROWS = 25_000
# A spreadsheet runs a cell that starts so, unless an apostrophe comes first.
_FORMULA = r"^([=+\-@\t\r])"


def by_subject(
    predict: Callable[[Visits], Predictive], visits: Visits, width: int, what: str
) -> Iterator[Predictive]:
    """``predict`` on blocks of subjects, each of whom takes ``width`` rows."""
    parts = blocks(visits.n_subjects, max(_BLOCK_ROWS // width, 1))
    for part in track(parts, f"Writing {what}", len(parts)):
        yield predict(visits.take(part))


def write_table(path: Path, parts: Iterable[Predictive], columns: Columns, prob: float) -> None:
    """A row a cell: its labels under the user's names, then mean, sd, lower and upper."""
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            table = _table(part.to_frame(prob), columns)
            if number == 0:
                file.write(_text(table, slice(0), header=True))
            for text in in_threads(partial(_text, table), blocks(len(table), _THREAD_ROWS)):
                file.write(text)


def _table(frame: pd.DataFrame, columns: Columns) -> pa.Table:
    frame = frame.drop(columns="row", errors="ignore")
    own = {"subject": columns.id, "time": columns.time_label}
    names = [name if own.get(name) in frame else own.get(name, name) for name in frame]
    arrays = [_inert(pa.array(column)) for _, column in frame.items()]
    return pa.table(arrays, names=_inert(pa.array(np.array(names))).to_pylist())


def _inert(cells: pa.Array) -> pa.Array:
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    distinct = pc.unique(cells)
    safe = pc.replace_substring_regex(distinct, _FORMULA, r"'\1")
    return cells if safe.equals(distinct) else safe.take(pc.index_in(cells, distinct))


def _text(table: pa.Table, rows: slice, *, header: bool = False) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    csv.write_csv(table[rows], sink, csv.WriteOptions(include_header=header))
    return sink.getvalue()
