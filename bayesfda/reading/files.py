"""Files to sheets: finding the table in a text file, a workbook or a Parquet file."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesfda.reading.cells import tidy
from bayesfda.reading.sheet import Sheet
from bayesfda.visits import Columns, columns_named, plain_name

_SEPARATORS = ",;\t| "
#: The header is looked for in this many lines.
_HEAD = 100
_FOOT = 10
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average):?")
_UNREAD = (".xls", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".nc", ".zip")


def read_file(path: Path, columns: Columns, wanted: Sequence[str], sheet: str | None) -> Sheet:
    """The table whose header holds the ``wanted`` names."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Check the name and the folder.")
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{path.name} is not CSV, TSV, .xlsx or Parquet. Save it as one of these.")
    if suffix in (".xlsx", ".xlsm"):
        return _trimmed(_from_workbook(path, wanted, sheet), columns.id)
    if sheet is not None:
        raise ValueError(f"sheet={sheet!r} is for Excel files, and {path.name} is not one.")
    if suffix in (".parquet", ".pq"):
        return _from_parquet(path)
    try:
        return _trimmed(_from_text(path, columns, wanted), columns.id)
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not {columns.encoding.removesuffix('-sig')} text. Save it as CSV "
            "UTF-8, or name its encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    except (pd.errors.ParserError, csv.Error) as error:
        reason = str(error).rpartition("error: ")[2].strip()
        raise ValueError(
            f"{path.name} is not a regular table ({reason}). Look there for a stray quote or "
            "separator."
        ) from None


def _from_parquet(path: Path) -> Sheet:
    try:
        frame = pd.read_parquet(path)
    except pa.ArrowException as error:
        raise ValueError(f"{path.name} is damaged or is not Parquet. Export it again.") from error
    frame = frame.reset_index(drop=not any(frame.index.names))
    return Sheet(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _likeness(row: Sequence[object], wanted: Sequence[str]) -> int:
    """How many of the wanted names a row holds."""
    cells = [cell for cell in map(plain_name, row) if cell]
    return len(set(cells) & set(map(plain_name, wanted))) if len(cells) > 1 else 0


def _header_row(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> int:
    """The first row with the most wanted names; of those, the first with the most cells."""
    merits = [(_likeness(row, wanted), sum(bool(plain_name(c)) for c in row)) for row in rows]
    return merits.index(max(merits))


def _from_text(path: Path, columns: Columns, wanted: Sequence[str]) -> Sheet:
    with io.TextIOWrapper(pa.input_stream(path), columns.encoding) as stream:
        lines = list(islice(stream, _HEAD))
    if not "".join(lines).strip():
        raise ValueError(f"{path.name} is empty. Export it again.")

    def split(separator: str) -> list[list[str]]:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))

    def merit(separator: str) -> tuple[int, int]:
        rows = split(separator)
        header = rows[_header_row(rows, wanted)]
        return _likeness(header, wanted), len(header) * (separator != " ")

    separator = max(_SEPARATORS, key=merit)
    rows = split(separator)
    start = _header_row(rows, wanted)
    header, width = rows[start], max(map(len, rows[start:]))
    # Where commas may mark decimals, pandas must not decide what a point means.
    as_text = separator == ";" or any(re.search(r"\d,\d", cell) for row in rows for cell in row)
    ids = [header.index(name) for name in columns_named(header, columns.id)]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            path,
            sep=separator,
            encoding=columns.encoding,
            skiprows=start + 1,
            header=None,
            names=range(width),
            dtype=str if as_text else dict.fromkeys(ids, str),
            keep_default_na=False,
            na_values={k: [""] if k in ids else ["", "NA", "NaN"] for k in range(width)},
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    frame.index = pd.RangeIndex(start + 2, start + 2 + len(frame))
    for line in frame.iloc[:, len(header) :].dropna(how="all").index[:1]:
        raise ValueError(
            f"Line {line} of {path.name} has more cells than the header's {len(header)}. Name "
            f"every column, and put quotes around cells that hold {separator!r}."
        )
    return Sheet(_named(frame, header), "line", typed=False, semicolons=separator == ";")


def _from_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Sheet:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            pages = pd.read_excel(
                path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(
            f"{path.name} is damaged, has a password, or is not an .xlsx file. Save it again."
        ) from error
    if sheet is not None and sheet not in pages:
        raise ValueError(f"{path.name} has no sheet {sheet!r}. Its sheets: {list(pages)}.")
    heads = {name: page.head(_HEAD).to_numpy().tolist() for name, page in pages.items()}
    heads = {name: head for name, head in heads.items() if head and sheet in (None, name)}
    if not heads:
        raise ValueError(f"{path.name} is empty. Export it again.")
    merits = {name: max(_likeness(row, wanted) for row in head) for name, head in heads.items()}
    best = [name for name, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1 and merits[best[0]] == len(wanted):
        raise ValueError(f"The sheets {best} of {path.name} all fit. Choose one with sheet=.")
    page, start = pages[best[0]], _header_row(heads[best[0]], wanted)
    body = page.iloc[start + 1 :].set_axis(page.index[start + 1 :] + 1)
    return Sheet(_named(body.mask(body == ""), heads[best[0]][start]), typed=False)


def _named(frame: pd.DataFrame, header: Sequence[Any]) -> pd.DataFrame:
    """The columns that have a name, under it."""
    names = {k: name.strip() if isinstance(name, str) else name for k, name in enumerate(header)}
    names = {k: name for k, name in names.items() if name != ""}
    return frame.iloc[:, list(names)].set_axis(pd.Index(names.values(), dtype=object), axis=1)


def _trimmed(sheet: Sheet, id: str) -> Sheet:
    """Without the empty rows, and without a total or a note under the table."""
    frame, labels = sheet.frame, sheet.column(id, "id")
    empty = labels.isna().to_numpy(copy=True)
    if empty.any():
        empty[empty] = np.all([tidy(cells) == "" for _, cells in frame[empty].items()], axis=0)
        frame, labels = frame[~empty], labels[~empty]
    below = np.zeros(len(frame), dtype=bool)
    for row in range(len(frame) - 1, max(len(frame) - 1 - _FOOT, 0), -1):
        label, alone = plain_name(labels.iloc[row]), frame.iloc[row].count() == 1
        if not (_TOTAL.fullmatch(label) or (alone and not re.fullmatch(r"[\w./-]+", label))):
            break
        below[row] = True
    trimmed = Sheet(frame, sheet.place, sheet.typed, sheet.semicolons)
    return trimmed.without(below, "a total or a note below the table") if below.any() else trimmed
