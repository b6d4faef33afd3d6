"""Which components a study supports, and what a larger one would."""

from bayesfda.inference.planning import Plan, plan
from bayesfda.inference.spectra import Spectrum, spectrum

__all__ = ["Plan", "Spectrum", "plan", "spectrum"]
