"""Numbers and missing values, as people write them."""

import re
from numbers import Real

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Floats
from bayesfda.reading.sheet import Sheet

#: Missing in any column.
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null"})
#: Missing among numbers and dates. Among words, "none" or "-" is as likely to be an answer.
MISSING = BLANKS | {"n.a.", "none", "missing", "unknown", ".", "..", "-", "--", "?"}

_DASHES = "[\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}]"
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NUMBER = {
    mark: rf"[+-]?(?:(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"
    for mark, group in _GROUPING.items()
}


def is_number(text: str) -> bool:
    return any(re.fullmatch(pattern, text) for pattern in _NUMBER.values())


def tidy(column: pd.Series) -> pd.Series:
    """Cells as trimmed lower-case text, with the missing ones empty."""
    text = column.astype("string[pyarrow]").fillna("").str.strip().str.lower()
    text = text.str.replace(_DASHES, "-", regex=True)
    return text.mask(text.isin(MISSING), "")


def holds_numbers(column: pd.Series) -> bool:
    """Whether every cell is a number, however written, or is missing."""
    if column.dtype.kind in "biufmM":
        return column.dtype.kind not in "mM"
    text = tidy(column)
    return bool(((text == "") | _matches(text, ".") | _matches(text, ",")).all())


def numbers(sheet: Sheet, column: pd.Series, decimal: str | None) -> Floats:
    """A new array of the column's numbers, with NaN for the missing ones."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = np.array(column.to_numpy(), dtype=float)
    elif column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan, copy=True)
    elif column.dtype == object:
        # A spreadsheet's true numbers say nothing of how its text cells mark decimals.
        real = np.array([isinstance(cell, Real) for cell in column], dtype=bool)
        values = np.empty(len(column))
        values[real], values[~real] = column[real], _from_text(sheet, column[~real], decimal)
    else:
        values = _from_text(sheet, column, decimal)
    if (infinite := np.isinf(values)).any():
        sheet.refuse(column, infinite, "which is infinite. Correct it, or leave the cell empty.")
    return values


def _from_text(sheet: Sheet, column: pd.Series, decimal: str | None) -> Floats:
    text = tidy(column)
    mark = _evident_mark(text) or decimal or _likely_mark(sheet, column, text)
    valid = _matches(text, mark)
    if (bad := ~valid & (text != "").to_numpy(bool)).any():
        found, why = text.iloc[np.argmax(bad)], "is not a number. Correct it"
        if found.startswith(("<", ">", "\N{LESS-THAN OR EQUAL TO}")):
            why = "is a limit and not a number. Put in the number to use for it"
        elif found.lstrip("+-") in ("inf", "infinity"):
            why = "is infinite. Correct it"
        elif is_number(found):
            why = f"lacks the decimal mark of the other cells, {mark!r}. Write it as they are"
        sheet.refuse(column, bad, f"which {why}, or leave the cell empty.")
    text = text.where(valid, "nan").str.replace(_GROUPING[mark], "", regex=True)
    return np.array(
        text.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    )


def _matches(text: pd.Series, mark: str) -> np.ndarray:
    return text.str.fullmatch(_NUMBER[mark]).to_numpy(bool)


def _evident_mark(text: pd.Series) -> str | None:
    """The decimal mark, if cells such as 0,5 or 1,234.5 show it."""
    lead = np.count_nonzero(_matches(text, ".")) - np.count_nonzero(_matches(text, ","))
    return None if lead == 0 else "." if lead > 0 else ","


def _likely_mark(sheet: Sheet, column: pd.Series, text: pd.Series) -> str:
    """The decimal mark of a column whose cells, like 1,234, can be read both ways."""
    open_to_doubt = text.str.contains("[.,]" if sheet.semicolons else ",").to_numpy(bool)
    open_to_doubt = open_to_doubt & _matches(text, ".") & _matches(text, ",")
    if not open_to_doubt.any() and not text.str.contains(".", regex=False).any():
        return "."
    others = (other for _, other in sheet.frame.items() if other.dtype.kind == "O")
    written = (other[[isinstance(cell, str) for cell in other]] for other in others)
    marks = {_evident_mark(tidy(other)) for other in written if holds_numbers(other)} - {None}
    if len(marks) == 1:
        return str(marks.pop())
    if open_to_doubt.any():
        why = "where the mark may set off decimals or thousands. Pass decimal=',' or decimal='.'."
        sheet.refuse(column, open_to_doubt, why)
    return "."
