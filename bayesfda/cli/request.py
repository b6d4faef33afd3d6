"""What a command was asked to write, and how."""

from dataclasses import dataclass
from pathlib import Path

from bayesfda import limits
from bayesfda.options import check_choice, check_count, check_probability


@dataclass(frozen=True)
class Request:
    """Checked at once, so that a slip of the hand does not surface after minutes of work."""

    out: Path
    sample: bool = True
    population: str = "learned"
    draws: int = 1000
    chains: int = 4
    seed: int = 0
    check: bool = True
    save_posterior: bool = False
    prob: float = 0.95
    points: int = 51

    def __post_init__(self) -> None:
        check_choice("population", self.population, ("learned", "fixed"))
        check_probability("prob", self.prob)
        for name, least in (("draws", 20), ("chains", 2), ("seed", 0), ("points", 2)):
            check_count(name, getattr(self, name), least)
        limits.check_size("--points", self.points, limits.TIMES, "Use a coarser grid.")
        if self.save_posterior and not self.sample:
            raise ValueError("--save-posterior needs draws. Leave out --no-sample.")

    def protect(self, target: Path, *inputs: Path | None) -> None:
        for source in inputs:
            if source is not None and target.exists() and target.samefile(source):
                raise ValueError(f"Writing {target} would replace an input. Choose another --out.")
