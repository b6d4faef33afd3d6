"""Checks of the options that users pass."""

from collections.abc import Collection
from numbers import Integral, Real


def check_choice(name: str, value: object, valid: Collection[object]) -> None:
    if value not in list(valid):
        listed = ", ".join(repr(option) for option in valid)
        raise ValueError(f"{name}={value!r} is not known. Use one of: {listed}.")


def check_probability(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name}={value!r} must lie between 0 and 1, such as 0.95.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name}={value!r} must be a whole number, {least} or more.")
