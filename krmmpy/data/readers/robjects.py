"""R's .rds and .RData files, read without R and without running anything in them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.readers.opening import existing, parsing, suffix
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import FilePath

R_SUFFIXES = (".rds", ".rdata", ".rda")


def read_r_object(path: FilePath, name: str | None = None) -> Any:
    """The object in an .rds file, or the one called `name` in an .RData file.

    A named list becomes a dict, a data frame a DataFrame, and a vector or matrix an array
    (an xarray.DataArray if it has dimnames).
    """
    import rdata

    path = existing(path)
    with parsing(path, "an R data file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes, which are read as the lists they are
        parsed = rdata.parser.parse_file(path, extension=suffix(path))
        content = rdata.conversion.convert(parsed, default_encoding="utf-8")
    if suffix(path) == ".rds":
        return content
    if not isinstance(content, dict):
        raise InputError(f"{path} was not written by R's save(). If by saveRDS(), name it .rds.")
    if name is None and len(content) == 1:
        return next(iter(content.values()))
    if name not in content:
        raise InputError(f"{path} holds {some(content, 20)}. Choose one with name= (--name).")
    return content[name]


def read_r_frame(path: FilePath, name: str | None = None) -> pd.DataFrame:
    """A data frame or matrix. An axis without names is numbered from 1, as in R."""
    content = read_r_object(path, name)
    if isinstance(content, pd.DataFrame):
        return content
    if getattr(content, "ndim", 0) != 2:
        raise InputError(f"{path} holds neither a matrix nor a data frame.")
    axes: list[Any] = [pd.RangeIndex(1, size + 1) for size in content.shape]
    if not isinstance(content, np.ndarray):
        axes = [
            pd.Index(content[dim].values) if dim in content.coords else axis
            for dim, axis in zip(content.dims, axes, strict=True)
        ]
        content = content.data
    return pd.DataFrame(content, *axes, copy=False)
