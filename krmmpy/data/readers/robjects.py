"""R's .rds and .RData files, read without R and without running anything in them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.readers.opening import existing, parsing, suffix
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import FilePath
from krmmpy.runtime.memory import check_memory

NAME_OPTION = "name= (--geno-name or --pheno-name)"
R_SUFFIXES = (".rds", ".rdata", ".rda")


def read_r_object(path: FilePath, name: str | None = None) -> Any:
    """The object in an .rds file, or the one called `name` in an .RData file.

    A named list becomes a dict, a data frame a DataFrame, and a vector or matrix an array
    (an xarray.DataArray if it has dimnames). A matrix of text becomes a DataFrame. In a
    dict, an element without a name has its position from 1.
    """
    import rdata

    path = existing(path)
    with parsing(path, "an R data file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes, which are read as the lists they are
        sequences = {key: _sized(make) for key, make in rdata.parser.DEFAULT_ALTREP_MAP.items()}
        parsed = rdata.parser.parse_file(
            path, altrep_constructor_dict=sequences, extension=suffix(path)
        )
        content = _converter().convert(parsed)
    if suffix(path) == ".rds":
        return content
    if not isinstance(content, dict):
        raise InputError(f"{path} was not written by R's save(). If by saveRDS(), name it .rds.")
    if name is None and len(content) == 1:
        return next(iter(content.values()))
    if name not in content:
        raise InputError(f"{path} holds {some(content, 20)}. Choose one with {NAME_OPTION}.")
    return content[name]


def _sized(expand: Any) -> Any:
    """R stores 1:n as three numbers, so a tiny file can ask for any amount of memory."""

    def checked(state: Any) -> Any:
        if isinstance(state.value, np.ndarray) and state.value.size == 3:
            check_memory(48.0 * abs(state.value[0]), "A sequence in this R file", "Leave it out.")
        return expand(state)

    return checked


def _converter() -> Any:
    from rdata.conversion import SimpleConverter, convert_attrs

    class Converter(SimpleConverter):
        """Keeps what rdata loses: the shape of a matrix of text, and elements without a name."""

        def _convert_next(self, data: Any) -> Any:
            node = getattr(data, "object", data)
            if node.info.type.name == "LANG":  # a formula or a call, which is no data
                return None
            if node.info.type.name == "VEC":
                attributes = convert_attrs(node, self._convert_next)
                if "" in (names := list(attributes.get("names", ()))) and "class" not in attributes:
                    numbered = [str(name or k) for k, name in enumerate(names, 1)]
                    return dict(zip(numbered, map(self._convert_next, node.value), strict=True))
            value = super()._convert_next(data)
            if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
                attributes = convert_attrs(node, self._convert_next)
                if len(shape := attributes.get("dim", ())) == 2:
                    return _framed(value.reshape(shape, order="F"), attributes.get("dimnames"))
            return value

    return Converter(default_encoding="utf-8")


def _framed(values: np.ndarray, dimnames: Any) -> pd.DataFrame:
    """An axis without names is numbered from 1, as in R."""
    names = list(dimnames.values()) if isinstance(dimnames, dict) else dimnames or [None, None]
    rows, columns = (
        pd.RangeIndex(1, size + 1) if labels is None else pd.Index(np.asarray(labels))
        for size, labels in zip(values.shape, names, strict=True)
    )
    return pd.DataFrame(values, rows, columns, copy=False)


def read_r_frame(path: FilePath, name: str | None = None) -> pd.DataFrame:
    """A data frame or a matrix."""
    content = read_r_object(path, name)
    if isinstance(content, pd.DataFrame):
        return content
    if getattr(content, "ndim", 0) != 2:
        raise InputError(f"{path} holds neither a matrix nor a data frame.")
    if isinstance(content, np.ndarray):
        return _framed(content, None)
    return _framed(content.data, [content.indexes.get(dim) for dim in content.dims])
