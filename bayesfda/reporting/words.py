"""Numbers as they stand in a sentence."""

import numpy as np


def rounded(number: float, scale: float) -> str:
    """To about a hundredth of ``scale``, which suits times and values far from zero too."""
    decimals = 2 - int(np.floor(np.log10(scale)))
    if not -6 < decimals < 7 and abs(number) < 1000 * scale:
        return f"{number:.3g}"
    return f"{round(float(number), decimals) + 0.0:,.{max(decimals, 0)}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
