"""A table on its way in, which knows how to point a user at one of its cells."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from bayesfda.visits import columns_named

_LISTED = 12


@dataclass(frozen=True, eq=False)
class Sheet:
    #: Indexed by the line or row numbers that the user sees.
    frame: pd.DataFrame
    place: str = "row"
    #: False for text files and spreadsheets, where a number may arrive as text.
    typed: bool = True
    #: Semicolons mark a file from a country where 1.234 may be a thousand and more.
    semicolons: bool = False
    left_out: dict[str, int] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[Any]:
        return self.frame.columns.tolist()

    def has(self, wanted: str) -> bool:
        return bool(columns_named(self.names, wanted))

    def column(self, wanted: str, role: str) -> pd.Series:
        found = columns_named(self.names, wanted)
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {wanted!r}. Rename all but one.")
        if not found:
            listed = ", ".join(map(repr, self.names[:_LISTED])) or "none"
            more = ", ..." if len(self.names) > _LISTED else ""
            fix = f"Name the right one with {role}="
            if role == "time":
                fix += ", or pass wide=True if each time has a column of its own"
            raise ValueError(f"There is no column {wanted!r}. The columns: {listed}{more}. {fix}.")
        return self.frame[found[0]]

    def without(self, rows: np.ndarray, reason: str) -> Self:
        """Less the marked rows, which are counted under ``reason``."""
        count = int(np.count_nonzero(rows))
        counted = self.left_out | ({reason: count} if count else {})
        return replace(self, frame=self.frame[~rows], left_out=counted)

    def refuse(self, column: pd.Series, bad: np.ndarray, why: str) -> NoReturn:
        """Raise about the first of the marked cells."""
        first, others = int(np.argmax(bad)), np.count_nonzero(bad) - 1
        found = column.iloc[first]
        shown = repr(found[:60]) if isinstance(found, str) else str(found)
        more = f" (and {others:,} more like it)" if others else ""
        raise ValueError(
            f"Column {column.name!r} holds {shown} in {self.place} {column.index[first]}{more}, "
            f"{why}"
        )
