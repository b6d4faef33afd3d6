"""How loops are compiled: once per install, without the GIL, and visibly."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numba
from numba.core import event

from bayesfda.progress import working

# Sums may be reordered, which lets them vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    loop = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    # With the install and the user's cache folder both read-only, each process compiles anew.
    with suppress(RuntimeError):
        loop.enable_caching()
    return loop


class _Spinner(event.Listener):
    """Shows a spinner while numba compiles one of this package's loops."""

    def __init__(self) -> None:
        self.depth = 0
        self.shown = ExitStack()

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if self.depth == 0 and module.startswith("bayesfda"):
            self.shown.enter_context(working("Compiling (once per install)"))
        self.depth += 1

    def on_end(self, ended: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.shown.close()


event.register("numba:compile", _Spinner())
