"""Results taken apart into arrays and a description in JSON, and put together again.

A file can name only the kinds of record listed here, so loading one runs none of its content.
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesfda.visits import NO_TRAITS

#: The name that each kind has in a file, and its class, which is imported only when it is met.
KINDS = {
    "Columns": "visits.Columns",
    "Covariates": "covariates.Covariates",
    "Estimate": "estimators.estimate.Estimate",
    "Fit": "fitting.Fit",
    "LinearModel": "regression.linear.LinearModel",
    "Population": "population.Population",
    "Posterior": "bayes.posterior.Posterior",
    "Priors": "bayes.priors.Priors",
    "Process": "process.Process",
    "Regression": "regression.model.Regression",
    "RegressionEstimate": "regression.likelihood.Estimate",
    "Settings": "estimators.estimate.Settings",
    "Splines": "numerics.splines.Splines",
    "Uncertainty": "process.Uncertainty",
    "Visits": "visits.Visits",
}
_KIND_OF = {f"bayesfda.{place}": kind for kind, place in KINDS.items()}


def kind_of(value: object) -> str | None:
    return _KIND_OF.get(f"{type(value).__module__}.{type(value).__name__}")


def fields_of(record: Any) -> dict[str, Any]:
    """Of a dataclass or a named tuple."""
    if not is_dataclass(record):
        return record._asdict()
    return {part.name: getattr(record, part.name) for part in fields(record) if part.init}


def checksum(*arrays: np.ndarray) -> int:
    total = 0
    for array in arrays:
        if array.dtype.kind in "OUT":
            total = zlib.crc32("\0".join(array.ravel().tolist()).encode(), total)
        else:
            little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            total = zlib.crc32(little.reshape(-1).view(np.uint8).data, total)
    return total


def _tree_checksum(tree: xr.DataTree) -> int:
    nodes = sorted(tree.subtree, key=lambda node: node.path)
    arrays = (node[name].to_numpy() for node in nodes for name in sorted(map(str, node.data_vars)))
    return checksum(*(array for array in arrays if array.dtype.kind == "f"))


@dataclass
class Packer:
    #: Gives the fields to store of a record.
    parts: Callable[[Any], dict[str, Any]]
    arrays: dict[str, xr.Variable] = field(default_factory=dict)
    trees: dict[str, xr.DataTree] = field(default_factory=dict)
    _seen: dict[int, tuple[str, Any]] = field(default_factory=dict)

    def pack(self, value: Any, name: str) -> Any:
        """The description of ``value``, whose arrays are stored under names that start so."""
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case tuple() | list() if not hasattr(value, "_fields"):
                return [self.pack(item, f"{name}.{k}") for k, item in enumerate(value)]
            case np.ndarray():
                return self._array(value, name)
            case pd.Index():
                return {"index": self._column(value, name), "name": self.pack(value.name, name)}
            case pd.Series():
                values = self._column(value, f"{name}.values")
                return {"series": self.pack((value.index, value.name), name), "values": values}
            case pd.DataFrame():
                columns = [
                    (label, self._column(column, f"{name}.{k}"))
                    for k, (label, column) in enumerate(value.items())
                ]
                index = self.pack(value.index, f"{name}.index") if columns else None
                return {"frame": columns, "rows": index}
            case xr.DataTree():
                self.trees[name] = value
                return {"tree": name, "crc32": _tree_checksum(value)}
            case Mapping():
                return {"mapping": self.pack(list(value.items()), name)}
        if (kind := kind_of(value)) is None:
            raise TypeError(f"{name} is a {type(value).__name__}, which cannot be saved.")
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        self._seen[id(value)] = name, value
        parts = {key: self.pack(part, f"{name}.{key}") for key, part in self.parts(value).items()}
        return {"kind": kind, "name": name, "fields": parts}

    def _array(self, array: np.ndarray, name: str) -> dict[str, Any]:
        stored = array.astype(np.int8) if array.dtype.kind == "b" else array
        stored = stored.view(np.int64) if array.dtype.kind in "mM" else stored
        dims = [f"{name}.axis{k}" for k in range(array.ndim)]
        self.arrays[name] = xr.Variable(dims, stored, encoding={"_FillValue": None})
        return {"array": name, "dtype": array.dtype.str, "crc32": checksum(stored)}

    def _column(self, column: pd.Index | pd.Series, name: str) -> dict[str, Any]:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            return self._array(column.to_numpy(), name)
        codes, levels = pd.factorize(column)
        labels = np.array(levels.tolist())
        labels = labels if labels.dtype.kind in "biuf" else np.array(list(map(str, levels)), object)
        return {
            "codes": self._array(codes, f"{name}.codes"),
            "levels": self._array(labels, f"{name}.levels"),
            # A factor's first level is its reference, so a refit needs their order.
            "order": self.pack(np.asarray(levels.argsort()), f"{name}.order")
            if isinstance(column.dtype, pd.CategoricalDtype)
            else None,
        }


@dataclass
class Unpacker:
    file: xr.DataTree
    _made: dict[str, Any] = field(default_factory=dict)

    def unpack(self, description: Any) -> Any:
        match description:
            case list():
                return tuple(map(self.unpack, description))
            case {"array": name, "dtype": dtype, "crc32": expected}:
                array = self.file[name].to_numpy()
                _check(name, checksum(array), expected)
                return array.astype(dtype, copy=False)
            case {"codes": codes, "levels": levels, "order": order}:
                labels = pd.Index(self.unpack(levels))
                factor = pd.Categorical.from_codes(self.unpack(codes), labels)
                if order is None:
                    return np.asarray(factor)
                return factor.reorder_categories(labels[self.unpack(order)])
            case {"index": labels, "name": name}:
                return pd.Index(self.unpack(labels), name=self.unpack(name))
            case {"series": labels, "values": values}:
                index, name = self.unpack(labels)
                return pd.Series(self.unpack(values), index, name=name)
            case {"frame": columns, "rows": index}:
                found = dict(self.unpack(columns))
                return pd.DataFrame(found, self.unpack(index)) if found else NO_TRAITS
            case {"tree": name, "crc32": expected}:
                tree = self.file.children[name].copy(inherit=False)
                tree.name = None
                _check(name, _tree_checksum(tree), expected)
                return tree
            case {"mapping": pairs}:
                return dict(self.unpack(pairs))
            case {"same": name}:
                return self._made[name]
            case {"kind": kind, "name": name, "fields": parts}:
                module, _, attribute = KINDS[kind].rpartition(".")
                record = getattr(import_module(f"bayesfda.{module}"), attribute)
                self._made[name] = record(**{key: self.unpack(x) for key, x in parts.items()})
                return self._made[name]
            case dict():
                raise ValueError("an entry of its contents is not known")
        return description


def _check(name: str, found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(f"{name} fails its checksum")
