"""Progress bars, and replicated work that shows one."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console


def watched() -> bool:
    """Whether a person sees standard error: a terminal or a notebook, never a pipe."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def track[T](items: Iterable[T], description: str, total: int) -> Iterable[T]:
    if not watched():
        return items
    from rich import progress

    return progress.track(items, description, total, console=Console(stderr=True), transient=True)


@contextmanager
def working(description: str) -> Iterator[None]:
    """A spinner for work of unknown length."""
    if watched():
        with Console(stderr=True).status(description):
            yield
    else:
        yield


def replicate[T, R](
    work: Callable[[T], R], items: Sequence[T], *, description: str, n_jobs: int | None = None
) -> list[R]:
    """``work`` on each item, in order, on whichever joblib backend is active."""
    from joblib import Parallel, delayed

    results = Parallel(n_jobs=n_jobs, return_as="generator")(delayed(work)(item) for item in items)
    return list(track(results, description, len(items)))
