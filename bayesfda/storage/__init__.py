"""Results in files: netCDF with a format version, written whole or not at all."""

from bayesfda.storage.atomic import replacing
from bayesfda.storage.netcdf import FORMAT_VERSION, load, save

__all__ = ["FORMAT_VERSION", "load", "replacing", "save"]
