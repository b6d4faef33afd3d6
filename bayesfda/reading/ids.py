"""Subjects' ids: kept as they were given, and matched whether they come as numbers or as text."""

import re

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Ints
from bayesfda.reading.cells import BLANKS

# Written as a program writes a whole number: 007 is not, and stays text.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")
_DIGIT = re.compile("[0-9]")
_LARGEST_EXACT = 2**53


def number_subjects(column: pd.Series, *, typed: bool = True) -> tuple[Ints, pd.Index]:
    """Each row's position among the sorted ids, or -1 where it has none, and those ids."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        values = column.to_numpy()
        if (values[1:] >= values[:-1]).all():
            new = np.ones(len(values), dtype=bool)
            np.not_equal(values[1:], values[:-1], out=new[1:])
            owner = np.cumsum(new)
            owner -= 1
            return owner, pd.Index(values[new], copy=False)
    codes, found = column.array.factorize()
    labels = np.asarray(found)
    if labels.dtype.kind == "O":
        places, ids = _from_objects(labels.tolist(), typed)
    else:
        unique, places = np.unique(labels, return_inverse=True)
        ids = pd.Index(whole_if_possible(unique))
    return np.append(places, -1)[codes], ids


def whole_if_possible(labels: np.ndarray) -> np.ndarray:
    """One empty cell turns a column of whole numbers into floats; this turns it back."""
    if labels.dtype.kind == "f" and (abs(labels) < _LARGEST_EXACT).all() and not (labels % 1).any():
        return labels.astype(np.int64)
    return labels


def _from_objects(labels: list[object], typed: bool) -> tuple[Ints, pd.Index]:
    texts = [_text(label) for label in labels]
    blank = {text for text in texts if len(text) < 5 and text.lower() in BLANKS}
    # NA is a gap among ids like 12 or P03, but somebody's initials among ids like AB.
    if blank and not all(_DIGIT.search(text) for text in texts if text not in blank):
        blank = {""}
    named = [text for text in texts if text not in blank]
    given_as_text = typed and all(isinstance(label, str) for label in labels)
    keys = None if given_as_text else _as_whole(named)
    places = np.full(len(texts), -1)
    kept = [text not in blank for text in texts] if blank else slice(None)
    if keys is not None:
        unique, places[kept] = np.unique(keys, return_inverse=True)
        return places, pd.Index(unique)
    ordered = sorted(dict.fromkeys(named))
    place = dict(zip(ordered, range(len(ordered)), strict=True))
    places[kept] = [place[text] for text in named]
    return places, pd.Index(ordered, dtype=str)


def _text(label: object) -> str:
    if isinstance(label, str):
        return label.strip()
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def _as_whole(texts: list[str]) -> Ints | None:
    if not all(map(_WHOLE.fullmatch, texts)):
        return None
    return np.array([int(text.partition(".")[0]) for text in texts], dtype=np.int64)


def comparable(known: pd.Index, asked: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Both sets of ids as numbers or both as text, in ``known``'s form if that loses nothing."""
    numeric = [ids.dtype.kind in "iuf" for ids in (known, asked)]
    if not len(known):
        return asked[:0], asked
    if all(numeric) or known.dtype == asked.dtype != object:
        return known, asked
    texts = [_text(label) for label in asked.tolist()]
    if numeric[0] and (whole := _as_whole(texts)) is not None:
        return known, pd.Index(whole)
    return pd.Index(map(_text, known.tolist()), dtype=str), pd.Index(texts, dtype=str)


def match_ids(known: pd.Index, asked: pd.Index) -> Ints:
    """The position in ``known`` of each asked id, or -1. The number 7 matches the text "7".

    7 and "007" may or may not be one subject, so that is an error and never a silent miss.
    """
    known, asked = comparable(known, asked)
    if known.equals(asked):
        return np.arange(len(asked))
    places = known.get_indexer(asked)
    if known.dtype.kind == "O" and (places < 0).any():
        unseen = {_unpadded(label): label for label in asked[places < 0].tolist()}
        for label in known.tolist():
            if (twin := unseen.get(_unpadded(label))) is not None:
                raise ValueError(
                    f"Subject {twin} is not known, but {label} is. Write the ids alike in both "
                    "tables; pandas keeps leading zeros if it reads the column with dtype=str."
                )
    return places


def _unpadded(label: str) -> str:
    return label.removesuffix(".0").lstrip("0")
