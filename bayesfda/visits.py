"""A study's checked measurements, grouped by subject."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesfda.numerics.arrays import Floats, Ints, frozen, ranges
from bayesfda.options import check_choice


@dataclass(frozen=True)
class Columns:
    """How a table is read. A fit keeps this, so that new data are read as its own were."""

    id: str = "id"
    time: str = "time"
    value: str = "value"
    #: What dates are counted from: ``"first"`` (the subject's first visit), a column, or a date.
    origin: str | None = None
    #: What dates and durations are counted in.
    unit: str = "days"
    #: A column a time: ``True``, or the text that stands before the time in those columns' names.
    wide: bool | str = False
    #: These settle what a table's own cells leave open.
    decimal: str | None = None
    date_format: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, ".", ","))
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not known. Try 'cp1252'.") from None
        if len({self.id, self.time, self.value}) < 3:
            raise ValueError(
                f"id={self.id!r}, time={self.time!r} and value={self.value!r} must all differ."
            )

    @property
    def origin_trait(self) -> str | None:
        """The subject column that holds each subject's origin, unless that is one date for all."""
        return f"first {self.time}" if self.origin == "first" else self.origin

    @property
    def time_label(self) -> str:
        """What the times are, for an axis or a sentence."""
        if self.origin is None:
            return self.time
        return f"{self.unit} since {'the first visit' if self.origin == 'first' else self.origin}"


def plain_name(name: object) -> str:
    """A column's name without its letter case and stray spaces."""
    return " ".join(str(name).split()).casefold()


def columns_named[T](names: Iterable[T], wanted: str) -> list[T]:
    """The names that equal ``wanted``, or else those that differ only in case and spaces."""
    names = list(names)
    return [name for name in names if name == wanted] or [
        name for name in names if plain_name(name) == plain_name(wanted)
    ]


# Making an empty frame costs as much as reading a small table.
NO_TRAITS = pd.DataFrame()


@dataclass(frozen=True, eq=False, repr=False)
class Visits:
    """Measurements sorted by subject, then time, then value. Made by :func:`bayesfda.read`.

    Subject ``i`` owns rows ``starts[i]:starts[i + 1]``, which may be none.
    """

    ids: pd.Index
    starts: Ints
    time: Floats
    value: Floats
    columns: Columns = Columns()
    #: The table's other columns that hold one value a subject, indexed by id.
    traits: pd.DataFrame = field(default_factory=lambda: NO_TRAITS)
    #: The remaining columns, each with the id of a subject within which it varies.
    varying: Mapping[str, object] = field(default_factory=dict)
    #: How many rows were left out, by reason.
    left_out: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("starts", "time", "value"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    def __repr__(self) -> str:
        dropped = "".join(f"; left out: {n:,} with {why}" for why, n in self.left_out.items())
        return f"<Visits: {self.n_visits:,} of {self.n_subjects:,} subjects{dropped}>"

    @property
    def n_subjects(self) -> int:
        return len(self.starts) - 1

    @property
    def n_visits(self) -> int:
        return len(self.time)

    @cached_property
    def counts(self) -> Ints:
        return frozen(np.diff(self.starts))

    @property
    def owner(self) -> Ints:
        """The position of each visit's subject."""
        return np.repeat(np.arange(self.n_subjects), self.counts)

    @cached_property
    def shuffled(self) -> Ints:
        """The subjects in a random order that depends on their measurements alone.

        Folds, subsamples and resamples are cut from this, so that they do not change with the ids
        or with the unit and origin of time or value.
        """
        time, value = ((x - x.mean()) / (x.std() or 1) for x in (self.time, self.value))
        key = np.bincount(self.owner, np.sin(1 + np.e * time + np.pi * value), self.n_subjects)
        seen = np.flatnonzero(self.counts)
        order = np.random.default_rng(0).permutation(seen[np.argsort(key[seen])])
        return frozen(np.concatenate([order, np.flatnonzero(self.counts == 0)]))

    def same_as(self, other: "Visits") -> bool:
        """Whether both hold the same subjects with the same measurements."""
        parts = ("ids", "starts", "time", "value")
        return all(np.array_equal(getattr(self, part), getattr(other, part)) for part in parts)

    def take(self, subjects: Ints | slice) -> Self:
        """The subjects at these positions."""
        counts = self.counts[subjects]
        rows = ranges(self.starts[:-1][subjects], counts)
        return replace(
            self,
            ids=self.ids[subjects],
            starts=np.concatenate([[0], np.cumsum(counts)]),
            time=self.time[rows],
            value=self.value[rows],
            traits=self.traits.iloc[subjects] if len(self.traits.columns) else self.traits,
        )

    def where(self, keep: np.ndarray) -> Self:
        """The same subjects with only the visits that ``keep`` marks."""
        starts = np.concatenate([[0], np.cumsum(keep)])[self.starts]
        return replace(self, starts=starts, time=self.time[keep], value=self.value[keep])

    def trait(self, name: str) -> pd.Series:
        """A column that holds one value a subject, indexed by id."""
        if len(found := columns_named([*self.traits.columns, *self.varying], name)) == 1:
            name = found[0]
        if name in self.varying:
            raise ValueError(
                f"Column {name!r} varies within subject {self.varying[name]}. "
                "It must hold one value a subject: use its first value, or a summary."
            )
        if name not in self.traits.columns:
            known = ", ".join(map(repr, self.traits.columns)) or "none"
            raise ValueError(
                f"The data have no column {name!r}. Columns with one value a subject: {known}."
            )
        return self.traits[name]

    def keeping(self, names: Iterable[str]) -> Self:
        """The same visits with no subject column but those named."""
        kept = {found for name in names for found in columns_named(self.traits.columns, name)}
        traits = self.traits[[name for name in self.traits.columns if name in kept]]
        return replace(self, traits=traits if kept else NO_TRAITS, varying={})

    def to_frame(self) -> pd.DataFrame:
        """One row a visit, under the user's column names."""
        owner, names = self.owner, self.columns
        own = {names.id: self.ids[owner], names.time: self.time, names.value: self.value}
        return pd.DataFrame(own | {name: x.array[owner] for name, x in self.traits.items()})
