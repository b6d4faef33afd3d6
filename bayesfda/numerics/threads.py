"""Work on blocks of subjects, one block a core.

Blocks have a fixed size and their results come back in order, so no result depends on the number
of threads. That number is numba's (``NUMBA_NUM_THREADS``), which joblib lowers in its workers.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

BLOCK = 256
_WORTH_THREADS = 0.02  # seconds of work: with less, starting threads costs more than they save

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: the matrices are small, and the cores are taken by blocks."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


def blocks(count: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """``work`` on each item, in order, with only a few results held at a time."""
    items = list(items)
    if not items:
        return
    with serial_blas():
        start = time.perf_counter()
        first = work(items.pop(0))
        left = (time.perf_counter() - start) * len(items)
        yield first
        del first
        threads = min(numba.config.NUMBA_NUM_THREADS, len(items))  # type: ignore[attr-defined]
        if threads <= 1 or left < _WORTH_THREADS:
            yield from map(work, items)
            return
        with ThreadPoolExecutor(threads) as pool:
            running: deque[Future[R]] = deque()
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()


def run_in_threads[T](work: Callable[[T], None], items: Iterable[T]) -> None:
    deque(in_threads(work, items), maxlen=0)
