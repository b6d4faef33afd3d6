"""Dates, and the time that has passed since an origin."""

import re
import warnings
from datetime import date

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bayesfda.numerics.arrays import Floats
from bayesfda.reading.cells import tidy
from bayesfda.reading.sheet import Sheet

_DAY = 86_400
#: In seconds. A year is the Julian one, and a month a twelfth of it.
UNITS = {
    "seconds": 1,
    "minutes": 60,
    "hours": 3600,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": 365.25 * _DAY / 12,
    "years": 365.25 * _DAY,
}
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d{1,2}\2\d{1,4}|\d{4}-\d\d|\d{1,2}[-/. ]*[a-z]{3,9}[-/. ,]*\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4})([ t]\d{1,2}:.*)?",
    re.IGNORECASE,
)
_PEEK = 1000


def is_date(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_DATE.fullmatch(cell.strip()))
    return isinstance(cell, date | np.datetime64)


def holds_dates(column: pd.Series) -> bool:
    """Whether most cells are dates, so that one stray cell is named and not the whole column."""
    if column.dtype.kind in "biufmM":
        return column.dtype.kind == "M"
    cells = column.dropna().head(_PEEK)
    cells = cells[(tidy(cells) != "").to_numpy(bool)]
    return 2 * sum(map(is_date, cells)) > len(cells)


def dates(sheet: Sheet, column: pd.Series, date_format: str | None) -> np.ndarray:
    """The column as datetime64, with times that name a zone moved to UTC."""
    if column.dtype.kind == "M":
        return _parse(column, None)
    text = column.astype("string[pyarrow]").str.strip().where(tidy(column) != "")
    written = text.notna().to_numpy()
    # 20240131 and 2024-01-31 have one reading, whatever format an earlier table had.
    readings = {form: _parse(text, form) for form in (date_format, "ISO8601") if form}
    if date_format is None and np.isnat(readings["ISO8601"][written]).any():
        readings |= {form: _parse(text, form) for form in _guesses(text.dropna().iloc[0])}
    unread = {form: np.isnat(reading) & written for form, reading in readings.items()}
    best, *others = sorted(readings, key=lambda form: np.count_nonzero(unread[form]))
    if unread[best].any():
        why = "which is not a date"
        why += f" of the form {best}. Correct it, or pass" if others else " that can be read. Pass"
        sheet.refuse(column, unread[best], f"{why} date_format=, such as '%d/%m/%y'.")
    for other in others if date_format is None else ():
        if (
            not unread[other].any()
            and (differ := written & (readings[best] != readings[other])).any()
        ):
            why = f"where day and month are ambiguous. Pass date_format={best!r} or {other!r}."
            sheet.refuse(column, differ, why)
    return readings[best]


def _guesses(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        forms = [guess_datetime_format(example, dayfirst=first) for first in (True, False)]
    # Nobody writes year, day, month. May is its own short name, so both lengths are tried.
    kept = [form for form in forms if form and not re.match("%Y.?%d", form)]
    return kept + [form.replace("%B", "%b") for form in kept]


def _parse(column: pd.Series, form: str | None) -> np.ndarray:
    parsed = pd.to_datetime(column, format=form, errors="coerce", utc=True)
    return parsed.dt.tz_localize(None).to_numpy("datetime64[us]")


def one_date(text: str, date_format: str | None) -> np.ndarray:
    """An origin that is the same for everyone."""
    column = pd.Series([text], name="origin", index=["1"])
    return dates(Sheet(column.to_frame()), column, date_format)


def in_unit(durations: np.ndarray, unit: str) -> Floats:
    return durations / np.timedelta64(1, "s") / UNITS[unit]
