"""How a result shows itself: the same sentences and tables as text and in Jupyter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import pandas as pd

_ROWS = 12
_NUMBER = "{:.4g}".format


class View(NamedTuple):
    title: str
    sentences: Sequence[str] = ()
    table: pd.DataFrame | None = None


class Shown(ABC):
    """Gives a result its ``repr`` and its HTML view. Dataclasses must pass ``repr=False``."""

    @abstractmethod
    def view(self) -> View: ...

    def __repr__(self) -> str:
        title, sentences, table = self.view()
        rows = [] if table is None else [table.to_string(max_rows=_ROWS, float_format=_NUMBER)]
        return "\n".join([title, *sentences, *rows])

    def _repr_html_(self) -> str:
        title, sentences, table = self.view()
        lines = "<br>".join([f"<b>{escape(title)}</b>", *map(escape, sentences)])
        rows = "" if table is None else table.to_html(max_rows=_ROWS, float_format=_NUMBER)
        # The classes keep MathJax from reading a user's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{rows}</div>'
