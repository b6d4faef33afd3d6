"""Studies that ship with the library. Their credit and licence are in this folder's README."""

from pathlib import Path

import pandas as pd


def pbc() -> pd.DataFrame:
    """The Mayo Clinic study of primary biliary cirrhosis: 1,945 visits of 312 patients.

    ``value`` is log serum bilirubin, ``time`` is years since enrolment, and ``albumin`` is measured
    at each visit. ``futime_years``, ``status`` (0 censored, 1 transplant, 2 dead), ``age`` and
    ``sex`` hold one value a patient.

    Credit: Murtaugh et al. (1994), by way of ``pbcseq`` in R's survival 3.5-3. Licence: LGPL >= 2.
    """
    return pd.read_csv(Path(__file__).with_name("pbc.csv"))
