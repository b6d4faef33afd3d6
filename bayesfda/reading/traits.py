"""The other columns of a table: those that hold one value a subject, and those that do not."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Ints
from bayesfda.reading.cells import BLANKS, holds_numbers, numbers
from bayesfda.reading.ids import whole_if_possible
from bayesfda.reading.sheet import Sheet
from bayesfda.visits import NO_TRAITS


def split_traits(
    sheet: Sheet, used: Collection[object], owner: Ints, ids: pd.Index, decimal: str | None
) -> tuple[pd.DataFrame, dict[str, object]]:
    """The unused columns as :class:`Visits` holds them: ``traits`` and ``varying``.

    Empty cells do not count as a change, as a subject's details are often on its first row alone.
    """
    traits, varying, copies = {}, {}, Counter(map(str, sheet.names))
    for k, name in enumerate(sheet.names):
        if name in used:
            continue
        label = str(name) if copies[str(name)] == 1 else f"{name} (column {k + 1})"
        column = sheet.frame[name] if label == str(name) else sheet.frame.iloc[:, k]
        if not sheet.typed and column.dtype.kind == "O":
            column = _interpreted(sheet, column, decimal)
        rows, changing = one_row_each(column, owner, len(ids))
        if changing is None:
            own = column.array.take(rows, allow_fill=bool((rows < 0).any()))
            guessed = not sheet.typed and own.dtype.kind == "f"
            traits[label] = whole_if_possible(np.asarray(own)) if guessed else own
        else:
            varying[label] = ids[changing]
    return pd.DataFrame(traits, index=ids, copy=False) if traits else NO_TRAITS, varying


def one_row_each(column: pd.Series, owner: Ints, subjects: int) -> tuple[Ints, int | None]:
    """A row with each subject's value, or -1, and the first subject that has two values."""
    values: Any
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        values = column.to_numpy()
        known = np.flatnonzero(values == values)
    else:
        try:
            values = column.array.factorize()[0]
        except (TypeError, NotImplementedError):  # cells that are lists or dictionaries
            values = pd.factorize(column.map(repr))[0]
        known = np.flatnonzero(values >= 0)
    rows = np.full(subjects, -1)
    whose = owner if len(known) == len(owner) else owner[known]
    rows[whose] = known
    differ = values[known] != values[rows][whose] if len(known) else known.astype(bool)
    return rows, int(whose[differ].min()) if differ.any() else None


def _interpreted(sheet: Sheet, column: pd.Series, decimal: str | None) -> pd.Series:
    """A file's column as numbers if it holds nothing else, or else as trimmed text."""
    codes, cells = pd.factorize(column)
    distinct = pd.Series(cells, name=column.name)
    values = None
    if holds_numbers(distinct):
        # A doubtful column that no formula uses must not stop the reading; it stays text.
        with suppress(ValueError):
            values = pd.Series(numbers(sheet, distinct, decimal))
    if values is None:
        values = distinct.astype(str).str.strip()
        values = values.mask(values.str.lower().isin(BLANKS))
    return pd.Series(values.array.take(codes, allow_fill=bool((codes < 0).any())), column.index)
