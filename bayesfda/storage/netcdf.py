"""Saving and loading results."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

import bayesfda
from bayesfda.covariates import Covariates
from bayesfda.fitting import Fit
from bayesfda.options import check_choice
from bayesfda.storage.atomic import replacing
from bayesfda.storage.records import Packer, Unpacker, fields_of, kind_of
from bayesfda.visits import Visits

FORMAT_VERSION = 1
_FORMAT = "bayesfda"
#: The results that can be saved, and whether they are complete without their subjects.
_STANDS_ALONE = {
    "Fit": False,
    "Population": True,
    "Regression": False,
    "LinearModel": True,
    "Posterior": False,
}


def save(result: object, path: str | PathLike[str], *, subjects: bool | None = None) -> None:
    """Write a fit, a population, a regression or a posterior to a netCDF file.

    A saved fit, regression or posterior **holds the subjects' data**: ids, visits, outcomes, and
    the columns that its formulas and its origin use. No other column is written.

    ``fit.population`` and ``regression.plug_in`` are for sharing, and are saved without any
    subject unless ``subjects=True``.
    """
    kind = type(result).__name__
    if kind not in _STANDS_ALONE:
        raise TypeError(
            f"A {kind} cannot be saved. Call save(result, path) with one of: "
            f"{', '.join(_STANDS_ALONE)}."
        )
    check_choice("subjects", subjects, (None, True, False))
    if subjects is False and not _STANDS_ALONE[kind]:
        raise ValueError(
            f"A {kind} needs its subjects. To share a model without them, save fit.population or "
            "regression.plug_in."
        )
    used = set(_covariate_columns(result))
    packer = Packer(lambda record: _stored(record, used, subjects or not _STANDS_ALONE[kind]))
    contents = json.dumps(packer.pack(result, kind.lower()))
    attributes = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "bayesfda_version": bayesfda.__version__,
        "kind": kind,
        "contents": contents,
        "contents_crc32": zlib.crc32(contents.encode()),
    }
    tree = xr.DataTree(xr.Dataset(packer.arrays, attrs=attributes), children=packer.trees)
    # HDF5 does not recover from a failed write, so it writes to memory and Python to the disk.
    with replacing(path) as draft:
        draft.write_bytes(tree.to_netcdf(engine="h5netcdf"))


def _covariate_columns(record: object) -> Iterator[str]:
    if isinstance(record, Covariates):
        yield from record.variables
    elif kind_of(record):
        for part in fields_of(record).values():
            yield from _covariate_columns(part)


def _stored(record: object, used: set[str], subjects: bool) -> dict[str, Any]:
    """The fields of a record that go into the file."""
    if isinstance(record, Visits):
        origin = record.columns.origin_trait
        record = record.keeping(used if origin is None else used | {origin})
    parts = fields_of(record)
    if isinstance(record, Fit):
        # The workers belong to a machine. A bootstrap that has run is kept, to spare a second.
        del parts["n_jobs"]
        if "uncertainty" in vars(record):
            parts["estimate"] = replace(record.estimate, uncertainty=record.uncertainty)
    if not subjects:
        parts |= {name: None for name in ("visits", "observed") if name in parts}
    return parts


def load(path: str | PathLike[str]) -> Any:
    """The result that :func:`save` wrote. Nothing in the file is run."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {path}. Give the path of a saved result.")
    try:
        with xr.open_datatree(file.resolve(), engine="h5netcdf", phony_dims="sort") as opened:
            tree = opened.load()
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # h5py has no one type for a file that it cannot follow
        raise _damaged(file, "it cannot be read as netCDF") from error
    if tree.attrs.get("format") != _FORMAT:
        raise ValueError(f"{file.name} is netCDF, but not a result that bayesfda saved.")
    try:
        if (version := int(tree.attrs["format_version"])) <= FORMAT_VERSION:
            contents = tree.attrs["contents"]
            if zlib.crc32(contents.encode()) != tree.attrs["contents_crc32"]:
                raise ValueError("its list of contents fails its checksum")
            return Unpacker(tree).unpack(json.loads(contents))
    except KeyError as error:
        raise _damaged(file, f"it lacks {error}") from error
    except (TypeError, ValueError) as error:
        raise _damaged(file, str(error)) from error
    raise ValueError(
        f"{file.name} has format version {version}, which is newer than the {FORMAT_VERSION} that "
        f"bayesfda {bayesfda.__version__} reads. Upgrade bayesfda."
    )


def _damaged(file: Path, reason: str) -> ValueError:
    return ValueError(
        f"{file.name} is damaged or is not a saved result: {reason}. Copy it or save it again."
    )
