"""R's .rds and .RData files, read without R and without running anything in them."""

import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from krmmpy.data.readers.opening import NAME_OPTION, existing, parsing, suffix
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.files import FilePath
from krmmpy.runtime.memory import check_memory

if TYPE_CHECKING:
    from rdata.parser import RObject, RObjectInfo

Expander = Callable[["RObject"], tuple["RObjectInfo", object]]
_ADVICE = ". In R, save the table alone with write.csv() or saveRDS(as.data.frame(x))."
_NO_DATA = ("LANG", "CLO", "ENV", "BCODE")  # formulas, functions and their environments
R_SUFFIXES = (".rds", ".rdata", ".rda")


def read_r_object(path: FilePath, name: str | None = None) -> Any:
    """The object in an .rds file, or the one called `name` in an .RData file.

    A named list becomes a dict, a data frame a DataFrame, and a vector or matrix an array
    (an xarray.DataArray if it has dimnames). A matrix of text becomes a DataFrame. In a
    dict, an element without a name has its position from 1.
    """
    import rdata

    path = existing(path)
    with parsing(path, "an R data file", _ADVICE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes, which are read as the lists they are
        sequences = dict(rdata.parser.DEFAULT_ALTREP_MAP)
        for kind in (b"compact_intseq", b"compact_realseq"):
            sequences[kind] = _sequence(sequences[kind])
        sequences[b"deferred_string"] = _numbers_as_text(sequences[b"deferred_string"])
        parsed = rdata.parser.parse_file(
            path, altrep_constructor_dict=sequences, extension=suffix(path)
        )
        content = _converter().convert(parsed)
    if suffix(path) == ".rds":
        return content
    if not isinstance(content, dict):
        raise InputError(f"{path} was not written by R's save(). If by saveRDS(), name it .rds.")
    content = {key: value for key, value in content.items() if value is not None}
    if name is None and len(content) == 1:
        return next(iter(content.values()))
    if name not in content:
        raise InputError(f"{path} holds {some(content, 20)}. Choose one with {NAME_OPTION}.")
    return content[name]


def _sequence(expand: Expander) -> Expander:
    """R stores 1:n as three numbers, so a tiny file can ask for any amount of memory."""

    def expanded(state: "RObject") -> tuple["RObjectInfo", object]:
        count, start, step = state.value
        check_memory(48.0 * abs(count), "A sequence in this R file", "Leave it out.")
        info, values = expand(state)  # which are too few if they descend
        return info, (start + step * np.arange(int(count))).astype(np.asarray(values).dtype)

    return expanded


def _numbers_as_text(expand: Expander) -> Expander:
    """R spells the integer 100000 in full, where rdata would write 1e+05."""

    def expanded(state: "RObject") -> tuple["RObjectInfo", object]:
        info, texts = expand(state)
        numbers = state.value[0].value
        if numbers.dtype.kind == "i" and isinstance(texts, list):
            for text, value in zip(texts, numbers.tolist(), strict=True):
                text.value = None if value is None else str(value).encode()
        return info, texts

    return expanded


def _times(unit: str) -> Callable[[np.ndarray, Mapping[str, object]], np.ndarray]:
    """Dates and times become text, so that they are not taken for traits."""

    def as_text(values: np.ndarray, _: Mapping[str, object]) -> np.ndarray:
        counts = np.ma.filled(np.ma.asarray(values, float), np.nan)
        texts = np.nan_to_num(counts).astype(np.int64).astype(f"M8[{unit}]").astype(str)
        return np.where(np.isfinite(counts), texts, "")

    return as_text


def _long_integers(values: np.ndarray, _: Mapping[str, object]) -> np.ndarray:
    """bit64 keeps its integers in the bytes of doubles, and the lowest one stands for NA."""
    integers = np.asarray(values).view(np.int64)
    return np.where(integers == np.iinfo(np.int64).min, "", integers.astype(str))


def _data_frame(columns: list[Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    """With every column, even of a repeated name. Automatic row names become a RangeIndex."""
    names, parts = [], []
    for name, column in zip(attributes["names"], columns, strict=True):
        if isinstance(column, np.ma.MaskedArray):  # integers or logicals with NA
            kind = float if column.dtype.kind == "i" else object
            column = np.where(column.mask, np.nan, column.data.astype(kind))
        if isinstance(column, list):
            column = np.array(list(map(str, column)))
        elif not isinstance(column, pd.Categorical):
            column = np.asarray(column)
        own = list(column.T) if column.ndim == 2 else [column]  # scale() makes a matrix
        names += [str(name)] if len(own) == 1 else [f"{name}.{k + 1}" for k in range(len(own))]
        parts += own
    frame = pd.DataFrame(dict(enumerate(parts))).set_axis(names, axis=1)
    rows = attributes["row.names"]
    automatic = np.ma.is_masked(rows) or np.array_equal(rows, np.arange(1, len(frame) + 1))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1) if automatic else np.asarray(rows))


def _converter() -> Any:
    from rdata.conversion import DEFAULT_CLASS_MAP, SimpleConverter, convert_attrs

    class Converter(SimpleConverter):
        """Keeps what rdata loses: the shape of a matrix of text, and elements without a name."""

        def _convert_next(self, data: Any) -> Any:
            node = getattr(data, "object", data)
            if node.info.type.name in _NO_DATA:
                return None
            if node.info.type.name == "VEC":
                attributes = convert_attrs(node, self._convert_next)
                if "data.frame" in list(attributes.get("class", ())):
                    return _data_frame(list(map(self._convert_next, node.value)), attributes)
                if "" in (names := list(attributes.get("names", ()))) and "class" not in attributes:
                    numbered = [str(name or k) for k, name in enumerate(names, 1)]
                    return dict(zip(numbered, map(self._convert_next, node.value), strict=True))
            value = super()._convert_next(data)
            if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
                attributes = convert_attrs(node, self._convert_next)
                if len(shape := attributes.get("dim", ())) == 2:
                    return _framed(value.reshape(shape, order="F"), attributes.get("dimnames"))
            return value

    classes = dict(DEFAULT_CLASS_MAP)
    classes |= {"Date": _times("D"), "POSIXct": _times("s"), "integer64": _long_integers}
    return Converter(classes, default_encoding="utf-8")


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
