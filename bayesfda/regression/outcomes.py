"""A user's outcomes, joined to the subjects by id and checked."""

import numpy as np
import pandas as pd

from bayesfda.covariates import Covariates
from bayesfda.numerics.arrays import Floats
from bayesfda.reading import match_ids
from bayesfda.visits import Visits

FEWEST_OUTCOMES = 5


def join(outcome: pd.Series | str, visits: Visits, family: str) -> pd.Series:
    """One number a subject, in the subjects' order, with NaN where there is none."""
    if isinstance(outcome, str):
        outcome = visits.trait(outcome)
    if not isinstance(outcome, pd.Series) or outcome.index.nlevels > 1:
        raise ValueError(
            "outcome must be a pandas Series indexed by subject id alone, or the name of a "
            "column, because outcomes are joined by id and never by position. Try "
            f"table.groupby({visits.columns.id!r})['outcome'].first()."
        )
    name = "outcome" if outcome.name is None else str(outcome.name)
    values = np.full(visits.n_subjects, np.nan)
    values[_positions(outcome.index, visits, name)] = _numbers(outcome, name, family)
    seen = values[~np.isnan(values)]
    if len(seen) < FEWEST_OUTCOMES:
        raise ValueError(
            f"Only {len(seen)} subject(s) have a value of {name!r}, and a regression needs "
            f"{FEWEST_OUTCOMES}. Add outcomes."
        )
    if np.ptp(seen) <= 4 * np.spacing(abs(seen[0])):
        raise ValueError(
            f"Outcome {name!r} is constant: every subject has {seen[0]:g}. "
            "Check that it is the right column."
        )
    return pd.Series(values, visits.ids, name=name)


def _positions(ids: pd.Index, visits: Visits, name: str) -> np.ndarray:
    positions = match_ids(visits.ids, ids)
    for subject in ids[pd.Index(positions).duplicated() & (positions >= 0)][:1]:
        raise ValueError(
            f"Subject {subject} is repeated in outcome {name!r}. Give one value a subject, as "
            f"table.groupby({visits.columns.id!r})[{name!r}].first() does."
        )
    if len(unknown := ids[positions < 0].tolist()):
        raise ValueError(
            f"Outcome {name!r} has {len(unknown):,} unknown id(s), such as subject "
            f"{unknown[0]!r}; the fit's ids look like {visits.ids[:1].tolist()[0]!r}. Index the "
            "outcome by subject id, and leave out subjects that are not in the fit."
        )
    return positions


def _numbers(outcome: pd.Series, name: str, family: str) -> Floats:
    timelike = outcome.dtype.kind in "mM"
    parsed = pd.to_numeric(outcome.astype(str) if timelike else outcome, errors="coerce")
    numbers = parsed.to_numpy(dtype=float, na_value=np.nan)
    valid, expected = np.isfinite(numbers), "a finite number, or missing"
    if family == "binary":
        valid, expected = np.isin(numbers, (0, 1)), "0 or 1, as `column == 'yes'` is, or missing"
    for subject, found in outcome[outcome.notna().to_numpy() & ~valid].head(1).items():
        raise ValueError(
            f"Outcome {name!r} is {found!r} for subject {subject}. It must be {expected}."
        )
    return numbers


def learn_covariates(formula: str | None, visits: Visits, observed: pd.Series) -> Covariates:
    """Covariates centred on all subjects, whose effects those with an outcome can tell apart."""
    covariates = Covariates.learn(formula, visits)
    if observed.name in covariates.variables and observed.equals(
        pd.to_numeric(visits.trait(str(observed.name)), errors="coerce").astype(float)
    ):
        raise ValueError(f"{observed.name!r} is the outcome. Take it out of the covariates.")
    design = covariates.design(visits)[observed.notna().to_numpy()]
    if len(design) < FEWEST_OUTCOMES + len(covariates.names):
        raise ValueError(
            f"Only {len(design)} subjects have an outcome, too few for "
            f"{len(covariates.names)} covariate columns. Use fewer terms."
        )
    fresh = np.abs(np.diag(np.linalg.qr(design, mode="r"))) > 1e-7 * np.linalg.norm(design, axis=0)
    for column in np.flatnonzero(~fresh)[:1]:
        raise ValueError(
            f"Among the subjects that have an outcome, covariate {covariates.names[column - 1]!r} "
            "is constant, or follows from the covariates before it. Take it out of the formula."
        )
    return covariates
