"""The elements of BGLR's ETA in strict form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.data.dosages import DenseDosages, Dosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.labels import ids_in, index_of
from krmmpy.kernels.checks import checked_kernel
from krmmpy.kernels.coding import Coding, Design
from krmmpy.mirror.bglr.response import Rows
from krmmpy.models.inputs import MarkerLines, numeric_matrix
from krmmpy.runtime.errors import InputError, note, one_of, positive_number, some
from krmmpy.runtime.linalg import independent_columns
from krmmpy.runtime.memory import check_memory
from krmmpy.samplers.gibbs.priors import MODELS, effect_prior, proportion
from krmmpy.samplers.gibbs.terms import KernelBasis, Term

OPTIONS = {"model", "X", "K", "V", "d", "tolD", "sets", "R2", "saveEffects", "storageMode", "thin"}


@dataclass
class Element:
    """One term: what the result says of it before sampling, and what sampling needs."""

    name: str
    spec: Mapping[str, Any]
    fields: dict[str, Any]
    matrix: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # FIXED: all rows
    term: Term | None = None
    rest: Design | None = None  # the columns at the rows without a response
    unexplained: np.ndarray | None = None  # RKHS: these rows' variances given the other rows
    to_alpha: np.ndarray | None = None  # RKHS: from effects to weights on the columns of K

    @property
    def model(self) -> str:
        return self.fields["model"]


def named_terms(ETA: Any) -> dict[str, Mapping[str, Any]]:
    if isinstance(ETA, Mapping):
        specs = {str(name): spec for name, spec in ETA.items()}
    elif ETA is None or isinstance(ETA, list | tuple):
        specs = {str(k): spec for k, spec in enumerate(ETA or [], 1)}
    else:
        specs = {"1": ETA}
    if not all(isinstance(spec, Mapping) for spec in specs.values()):
        raise InputError('ETA must be a list or dict of terms, such as [{"X": X, "model": "BRR"}].')
    return specs


def read_terms(ETA: Any, rows: Rows, r2: float) -> list[Element]:
    specs, elements = named_terms(ETA), []
    for name, spec in specs.items():
        share = r2 / len(specs) if spec.get("R2") is None else spec["R2"]
        try:
            model = one_of(
                "model", spec.get("model"), ("FIXED", *MODELS, "RKHS", "BRR_sets", "BRR_sparse")
            )
            element = Element(name, spec, {"model": model, "Name": f"ETA_{name}"})
            if model == "FIXED":
                read_fixed(element, rows)
            else:
                _read_random(element, rows, proportion("R2", share), r2)
        except ValueError as error:
            raise InputError(f"Term {name} of ETA: {error}") from error
        if unused := sorted(spec.keys() - OPTIONS - element.fields.keys()):
            note(f"Term {name} of ETA: {model} has no use for {some(unused)}.")
        elements.append(element)
    return elements


def fixed_design(elements: list[Element], rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The intercept and the centred FIXED columns that are not aliased; which; and their means."""
    fixed = [element for element in elements if element.model == "FIXED"]
    matrix = np.column_stack([np.ones(len(rows)), *(element.matrix for element in fixed)])
    known = matrix[rows.known]
    means = known.mean(axis=0)
    kept = independent_columns((known - means) * (np.ptp(known, axis=0) > 0))
    names = [f"{e.fields['Name']}: {name}" for e in fixed for name in e.fields["colNames"]]
    if len(kept) < len(names):
        note(
            "These FIXED columns are constant or aliased among the rows with a response, so their "
            f"effects are 0: {some(np.delete(names, kept - 1))}."
        )
    kept, means[0] = np.r_[0, kept], 0
    return matrix[:, kept] - means[kept], kept, means[kept]


def saves_float32(spec: Mapping[str, object]) -> bool:
    return (
        one_of("storageMode", spec.get("storageMode") or "double", ("double", "single")) == "single"
    )


def covariates(X: Any) -> Any:
    """X as a table, also when it is one column or sparse."""
    if X is None:
        raise InputError("X is missing.")
    if isinstance(X, pd.Series):
        return X.to_frame()
    if isinstance(X, pd.DataFrame | Genotypes):
        return X
    X = X.toarray() if hasattr(X, "toarray") else np.asanyarray(X)
    return X[:, None] if X.ndim == 1 else X


def finite_matrix(name: str, X: Any) -> np.ndarray:
    if isinstance(X, pd.DataFrame) and len(
        text := X.select_dtypes(exclude=["number", bool]).columns
    ):
        raise InputError(
            f"{name} must hold numbers. Code {some(text)} with pandas.get_dummies(drop_first=True)."
        )
    matrix = np.asarray(numeric_matrix(np.asarray(X) if isinstance(X, Genotypes) else X), float)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0] + 1
        raise InputError(f"{name} holds NaN or infinity, first in row {row}, column {column}.")
    return matrix


def row_positions(name: str, table: Any, rows: Rows) -> np.ndarray:
    """The table's row for each row of y: by ID if both have IDs, otherwise by position."""
    ids = ids_in(index_of(table))
    if ids is None or rows.labels is None or ids.equals(rows.labels):
        if table.shape[0] != len(rows):
            raise InputError(f"{name} has {table.shape[0]} rows, but y has {len(rows)}.")
        return np.arange(len(rows))
    if not ids.is_unique:
        raise InputError(f"{name} has duplicate IDs, in another order than y: {some(ids)}.")
    if ((positions := ids.get_indexer(rows.labels)) < 0).any():
        raise InputError(
            f"{name} has no row for these IDs of y: {some(rows.labels[positions < 0])}."
        )
    return positions


def read_fixed(element: Element, rows: Rows) -> None:
    X = covariates(element.spec.get("X"))
    element.matrix = finite_matrix("X", X)[row_positions("X", X, rows)]
    names = X.columns if isinstance(X, pd.DataFrame) else range(1, X.shape[1] + 1)
    element.fields |= {"p": X.shape[1], "colNames": list(map(str, names))}


def _read_random(element: Element, rows: Rows, share: float, r2: float) -> None:
    spec, model, w = element.spec, element.model, rows.weights[rows.known]
    if model == "BL" and len(rows.group_names) > 1:
        raise InputError("BL scales its prior by the one residual variance, so it takes no groups.")
    saves_float32(spec)  # refuses a bad mode before sampling
    known, rest = random_columns(element, rows)
    design = Design(known, Coding(known.summary.mean, np.ones(known.shape[1])))
    term = element.term = Term.of(design, None if model == "RKHS" else w)
    total_variance = element.fields["d"].mean() if model == "RKHS" else term.total_variance
    variance, p = rows.variances()[0], len(term.columns)
    term.prior = effect_prior(
        model, spec, variance=variance, total_variance=total_variance, share=share, r2=r2
    )
    if model == "BRR_sets":
        sets = term.sets = pd.factorize(np.ravel(spec.get("sets", [])))[0]
        if len(sets) != p or (sets < 0).any():
            raise InputError(f"sets must name a set for each of the {p} columns of X.")
        element.fields |= {"sets": sets + 1, "n_sets": sets.max() + 1}
    element.rest = Design(rest, design.coding) if rest.shape[0] else None
    element.fields |= {**term.prior, "prior": term.prior, "R2": share, "colMeans": term.coding.mean}
    if model != "RKHS":
        element.fields["MSx"] = total_variance


def random_columns(element: Element, rows: Rows) -> tuple[Dosages, Dosages]:
    """The term's columns at the rows with a response, and at the others."""
    return (_kernel_features if element.model == "RKHS" else _markers)(element, rows)


def with_eigenpairs(spec: Mapping[str, Any]) -> Mapping[str, Any]:
    """With `V` and `d` in the place of an `EVD`, as R's `eigen` gives it."""
    if (given := spec.get("EVD")) is not None:
        if not isinstance(given, Mapping) or not {"vectors", "values"} <= given.keys():
            raise InputError("EVD must have the kernel's eigen-vectors and values, by those names.")
        spec = {**spec, "V": given["vectors"], "d": given["values"]}
    return {name: value for name, value in spec.items() if name != "EVD"}


def _markers(element: Element, rows: Rows) -> tuple[Dosages, Dosages]:
    X = covariates(element.spec.get("X"))
    positions, lines = row_positions("X", X, rows), MarkerLines.of(X)
    panel, known = lines.training(positions[rows.known])
    rest = lines.dosages.take_lines(positions[rows.unknown])
    if panel.missing_share > 0 or (rest.shape[0] and rest.summary.call_rate.min() < 1):
        note(f"Term {element.name} of ETA: missing values of X are set to their column's mean.")
    names = None if panel.names is None else panel.names.tolist()
    element.fields |= {"p": lines.width, "colNames": names, "panel": panel}
    return known, rest


def _kernel_features(element: Element, rows: Rows) -> tuple[Dosages, Dosages]:
    """Columns whose inner products are K, orthogonal over the weighted rows with a response."""
    spec, known, unknown = element.spec, rows.known, rows.unknown
    tolerance, w = positive_number("tolD", spec.get("tolD") or 1e-10), rows.weights[known]
    check_memory(48.0 * len(rows) ** 2, f"RKHS on {len(rows)} rows", "Use BRR on the markers.")
    if spec.get("V") is not None and spec.get("d") is not None:
        V = finite_matrix("V", table := covariates(spec["V"]))[row_positions("V", table, rows)]
        d = finite_matrix("d", covariates(spec["d"])).ravel()
        if len(d) != V.shape[1]:
            raise InputError(f"V has {V.shape[1]} columns, but d has {len(d)} values.")
        if unknown.size:
            features = V * np.sqrt(d.clip(0)) / rows.weights[:, None]
            K = features @ features.T
    elif spec.get("K") is not None:
        K, V = kernel_by_row(covariates(spec["K"]), rows), None
    else:
        raise InputError("RKHS needs K, or its eigenvectors V and eigenvalues d.")
    if V is None or unknown.size:
        basis = KernelBasis.of(K[np.ix_(known, known)], w, tolerance)
    else:
        basis = KernelBasis.from_eigenpairs(V, d, w, tolerance)
    V, d, columns, element.to_alpha = basis
    rest = np.zeros((0, len(d)))
    if unknown.size:
        rest = K[np.ix_(unknown, known)] @ element.to_alpha
        element.unexplained = (K.diagonal()[unknown] - np.sum(rest**2, axis=1)).clip(0)
    element.fields |= {"V": V, "d": d, "tolD": tolerance, "levelsU": len(d), "ids": rows.labels}
    return columns, DenseDosages(rest.T)


def kernel_by_row(K: Any, rows: Rows) -> np.ndarray:
    positions = row_positions("K", K, rows)
    return checked_kernel(finite_matrix("K", K), "K")[np.ix_(positions, positions)]
