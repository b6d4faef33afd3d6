"""The sizes past which a request is refused before any memory is spent on it."""

ROWS = 100_000_000
TIMES = 10_000
COMPONENTS = 200
COVARIATES = 40
CELLS = 250_000_000


def check_size(what: str, size: int, limit: int, fix: str) -> None:
    if size > limit:
        raise ValueError(f"{what} comes to {size:,}, and the limit is {limit:,}. {fix}")
