"""Subject-level covariates, from a formula to a design matrix."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesfda import limits
from bayesfda.numerics.arrays import Floats
from bayesfda.visits import Visits

# A formula is saved with a fit and evaluated after loading, so it may do arithmetic and no more.
_FUNCTIONS = ("C", "I", "exp", "log", "log10", "np.exp", "np.log", "np.log1p", "np.sqrt")
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Name, ast.Constant)


@dataclass(frozen=True, eq=False)
class Covariates:
    """A formula with what it learned from the training subjects. The default has no covariate."""

    formula: str = ""
    #: The table's columns that the formula uses.
    variables: tuple[str, ...] = ()
    #: The levels of those that are factors, as text; the first is the reference.
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The design's columns after the intercept, and their means over the training subjects.
    names: tuple[str, ...] = ()
    centre: tuple[float, ...] = ()

    @classmethod
    def learn(cls, formula: str | None, visits: Visits) -> Self:
        if formula is None:
            return cls()
        variables, factors = _parse(formula)
        levels = {}
        for name in variables:
            column = _complete(visits, name)
            if name in factors or not pd.api.types.is_any_real_numeric_dtype(column):
                levels[name] = tuple(_as_text(column.drop_duplicates().sort_values()))
                _check_width(len(levels[name]) - 1, f"Column {name!r} has too many levels.")
        unnamed = cls(formula, variables, levels)
        table = unnamed._table(visits)
        _check_width(table.shape[1], "Use fewer terms.")
        _check_independent(table)
        return replace(unnamed, names=tuple(table.columns), centre=tuple(table.mean()))

    def design(self, visits: Visits) -> Floats:
        """(subject, 1 + covariate): ones, then each covariate less its training mean."""
        ones = np.ones((visits.n_subjects, 1))
        if not self.names:
            return ones
        return np.hstack([ones, self._table(visits).to_numpy() - self.centre])

    def _table(self, visits: Visits) -> pd.DataFrame:
        from formulaic import model_matrix

        _parse(self.formula)
        columns = {name: self._column(visits, name) for name in self.variables}
        with np.errstate(all="ignore"):
            matrix = model_matrix(
                f"{self.formula} + 1", pd.DataFrame(columns), context={}, na_action="ignore"
            )
        table = pd.DataFrame(matrix).iloc[:, 1:].astype(float)
        for subject, term in np.argwhere(~np.isfinite(table.to_numpy()))[:1]:
            raise ValueError(
                f"Covariate {table.columns[term]!r} is {table.iat[subject, term]} for subject "
                f"{visits.ids[subject]}. Correct the value or change the formula."
            )
        return table

    def _column(self, visits: Visits, name: str) -> pd.Series:
        column = _complete(visits, name)
        if name in self.levels:
            text = _as_text(column)
            parsed = text.where(text.isin(self.levels[name]))
            parsed = parsed.astype(pd.CategoricalDtype(self.levels[name]))
            expected = "one of " + ", ".join(map(repr, self.levels[name]))
        else:
            parsed, expected = pd.to_numeric(column, errors="coerce").astype(float), "a number"
        for subject, found in column[parsed.isna()].head(1).items():
            raise ValueError(
                f"Column {name!r} is {found!r} for subject {subject}. It must be {expected}."
            )
        return parsed.reset_index(drop=True)


def _as_text(column: pd.Series) -> pd.Series:
    """Levels as text, with 1 and 1.0 the same level."""
    text = column.astype(str)
    return text.str.removesuffix(".0") if pd.api.types.is_float_dtype(column) else text


def _complete(visits: Visits, name: str) -> pd.Series:
    column = visits.trait(name)
    if (missing := column.isna()).any():
        raise ValueError(
            f"Covariate {name!r} is missing for {missing.sum():,} subject(s), such as "
            f"{missing.idxmax()}. Fill it in, or leave those subjects out."
        )
    return column


def _parse(formula: str) -> tuple[tuple[str, ...], set[str]]:
    """The columns that a formula uses, and those of them that it wraps in ``C()``."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    advice = "Write column names joined by +, such as 'sex + age' or 'C(site) + log(age)'."
    if not isinstance(formula, str):
        raise ValueError(f"covariates={formula!r} is not a formula. {advice}")
    try:
        terms = Formula(formula)
        if not isinstance(terms, SimpleFormula):
            raise SyntaxError("it must have no ~ or |")
        names: set[str] = set()
        factors: set[str] = set()
        for factor in (factor for term in terms for factor in term.factors):
            if factor.eval_method.value == "lookup":
                names.add(factor.expr)
            else:
                _collect(ast.parse(factor.expr, mode="eval").body, names, factors)
        if not names:
            raise SyntaxError("it names no column")
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"covariates={formula!r} cannot be used: {reason}. {advice}") from None
    return tuple(sorted(names)), factors


def _collect(node: ast.expr, names: set[str], factors: set[str]) -> None:
    if isinstance(node, ast.Call) and ast.unparse(node.func) in _FUNCTIONS and not node.keywords:
        parts = node.args
        if ast.unparse(node.func) == "C":
            if len(parts) != 1 or not isinstance(parts[0], ast.Name):
                raise SyntaxError("C() takes one column")
            factors.add(parts[0].id)
    elif isinstance(node, _ARITHMETIC):
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        if isinstance(node, ast.Name):
            names.add(node.id)
    else:
        raise SyntaxError(f"only arithmetic and {', '.join(_FUNCTIONS)} are allowed")
    for part in parts:
        _collect(part, names, factors)


def _check_width(columns: int, fix: str) -> None:
    limits.check_size("The number of covariate columns", columns, limits.COVARIATES, fix)


def _check_independent(table: pd.DataFrame) -> None:
    centred = (table - table.mean()).to_numpy()
    length = np.linalg.norm(centred, axis=0)
    fresh = np.zeros(table.shape[1])
    diagonal = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
    fresh[: len(diagonal)] = diagonal
    for name in table.columns[(fresh <= 1e-7 * length) | (table.nunique() < 2)][:1]:
        raise ValueError(
            f"Covariate {name!r} is constant, or follows from the covariates before it. "
            "Take it out of the formula."
        )
    if table.shape[1] == 0:
        raise ValueError("The covariates are the same for every subject. Leave them out.")
