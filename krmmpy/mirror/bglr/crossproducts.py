"""BGLR's `BLRCross` and `BLRXy`: fits from XᵀX and Xᵀy, for records that outnumber markers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.bridge.session import delegated
from krmmpy.mirror.bglr.cross_draws import CrossLayout, sample_cross
from krmmpy.mirror.bglr.files import saving
from krmmpy.mirror.bglr.other_delegates import cross_in_r
from krmmpy.mirror.bglr.response import Rows
from krmmpy.mirror.bglr.result import CrossFit, handed_over
from krmmpy.mirror.bglr.terms import (
    Element,
    covariates,
    finite_matrix,
    named_terms,
    random_columns,
    read_fixed,
    with_eigenpairs,
)
from krmmpy.runtime.errors import InputError, about, note, one_of, positive_number, whole_number
from krmmpy.runtime.files import FilePath
from krmmpy.runtime.memory import check_memory
from krmmpy.samplers.recording import Schedule

MODELS = ("FIXED", "BRR", "BayesA", "BayesB", "BayesC", "SSVS", "RKHS")


def BLRCross(
    y: Any = None,
    my: float | None = None,
    vy: float | None = None,
    n: int | None = None,
    XX: Any = None,
    Xy: Any = None,
    nIter: int = 1500,
    burnIn: int = 500,
    thin: int = 5,
    R2: float = 0.5,
    S0: float | None = None,
    df0: float = 5,
    priors: Any = None,
    idPriors: Any = None,
    verbose: bool = True,
    saveAt: FilePath | None = None,
    rmExistingFiles: bool = True,
    *,
    seed: Any = None,
    n_chains: int = 1,
    n_jobs: int | None = None,
    engine: str = "native",
) -> CrossFit:
    """Fit y = X·b + e from summary statistics. There is no intercept unless X has one.

    Parameters
    ----------
    y, or my, vy and n
        The response, or its mean, variance and length.
    XX, Xy : matrix, vector
    priors : list or dict of terms
        As in `BGLR`'s ETA, without matrices. The models are FIXED, BRR, BayesA, BayesB, BayesC and
        SSVS, which also takes `cprobIn` and `ccounts`.
    idPriors : vector
        Each column's term, from 1. The other arguments are `BGLR`'s.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> y = X[:, 7] + np.random.default_rng(1).normal(size=500)
    >>> given = {"priors": [{"model": "SSVS"}], "idPriors": [1] * 20, "verbose": False}
    >>> int(BLRCross(y, XX=X.T @ X, Xy=X.T @ y, seed=1, **given).ETA[0].d.argmax())
    7
    """
    if XX is None or Xy is None or not (specs := named_terms(priors)):
        raise InputError("BLRCross needs XX, Xy, priors and idPriors.")
    products, scores = finite_matrix("XX", XX), finite_matrix("Xy", covariates(Xy)).ravel()
    sample = np.linspace(0, len(scores) - 1, min(len(scores), 200)).astype(int)
    if products.shape != scores.shape * 2 or not np.allclose(
        products[sample], products[:, sample].T
    ):
        raise InputError(f"XX must be symmetric, with a row for each of Xy's {len(scores)} values.")
    owners, terms = np.ravel(np.asarray(idPriors)), np.arange(len(specs)) + 1
    if owners.shape != scores.shape or set(owners) != set(terms):
        raise InputError(
            f"idPriors must give each of the {len(scores)} columns a term, from 1 to {len(specs)}, "
            "and each term some columns."
        )
    elements = [_element(name, spec) for name, spec in specs.items()]
    columns = [np.flatnonzero(owners == term) for term in terms]
    layout = CrossLayout(products, scores, _summary(y, my, vy, n), elements, columns, R2, S0, df0)
    schedule = _schedule(nIter, burnIn, thin, n_chains, seed, n_jobs)
    return _fit(layout, schedule, priors, saveAt, not rmExistingFiles, verbose, engine)


def BLRXy(
    y: Any,
    intercept: bool = True,
    ETA: Any = None,
    nIter: int = 1500,
    burnIn: int = 500,
    thin: int = 5,
    S0: float | None = None,
    df0: float = 5,
    R2: float = 0.5,
    verbose: bool = True,
    saveAt: FilePath | None = None,
    rmExistingFiles: bool = True,
    *,
    seed: Any = None,
    n_chains: int = 1,
    n_jobs: int | None = None,
    engine: str = "native",
) -> CrossFit:
    """As `BLRCross`, from y and an ETA like `BGLR`'s. It adds `mu`, `yHat` and `predict`."""
    schedule = _schedule(nIter, burnIn, thin, n_chains, seed, n_jobs)
    rows = Rows.of(y, False, None, None, None, None)
    elements = [_element(name, with_eigenpairs(spec)) for name, spec in named_terms(ETA).items()]
    if not elements:
        raise InputError("ETA needs at least one term.")
    for element in elements:
        with about(f"Term {element.name} of ETA"):
            _read_matrix(element, rows)
    if intercept:
        elements.append(Element("", {}, {"model": "FIXED", "Name": "mu"}, np.ones((len(rows), 1))))
    edges = np.cumsum([0, *(element.matrix.shape[1] for element in elements)])
    instead = "BGLR fits the same models without it."
    check_memory(
        12.0 * edges[-1] * (edges[-1] + 2 * len(rows)), f"XᵀX of {edges[-1]:,} columns", instead
    )
    X = np.hstack([element.matrix for element in elements])
    known, values = X[rows.known], rows.response.y
    columns, summary = list(map(np.arange, edges, edges[1:])), _summary(values, None, None, None)
    layout = CrossLayout(
        known.T @ known, values @ known, summary, elements, columns, R2, S0, df0, X
    )
    return _fit(layout, schedule, ETA, saveAt, not rmExistingFiles, verbose, engine)


def _element(name: str, spec: Mapping[str, object]) -> Element:
    with about(f"Term {name}"):
        model = one_of("model", spec.get("model"), MODELS)
    return Element(name, spec, {"model": model, "Name": f"ETA_{name}"})


def _read_matrix(element: Element, rows: Rows) -> None:
    if element.model != "RKHS":
        return read_fixed(element, rows)
    known, rest = random_columns(element, rows)
    element.matrix = np.empty((len(rows), known.shape[1]))
    element.matrix[rows.known], element.matrix[rows.unknown] = known.block().T, rest.block().T
    element.fields = {name: element.fields[name] for name in ("model", "Name", "ids")}
    to_alpha, element.to_alpha = element.to_alpha, np.zeros_like(element.matrix)
    element.to_alpha[rows.known] = to_alpha


def _summary(y: Any, mean: Any, variance: Any, count: Any) -> tuple[float, float, int]:
    if y is not None:
        if pd.isna(values := np.ravel(y).astype(float)).any():
            raise InputError("y has missing values. Leave those rows out of y, XX and Xy.")
        mean, variance, count = values.mean(), values.var(ddof=1), len(values)
    elif mean is None or variance is None or count is None:
        raise InputError("Give y, or its mean my, its variance vy and its length n.")
    if not np.isfinite(mean):
        raise InputError(f"The mean of y must be a finite number, not {mean!r}.")
    return float(mean), positive_number("The variance of y", variance), whole_number("n", count, 2)


def _schedule(
    n_iter: int, burn_in: int, thin: int, n_chains: int, seed: object, n_jobs: int | None
) -> Schedule:
    if whole_number("burnIn", burn_in, 0) >= whole_number("nIter", n_iter):
        note(f"burnIn is not below nIter, so it is set to {(burn_in := n_iter // 2)}.")
    lengths = {"nIter": n_iter, "burnIn": burn_in, "thin": thin, "n_chains": n_chains}
    return Schedule.checked(lengths, seed, n_jobs)


def _fit(
    layout: CrossLayout,
    schedule: Schedule,
    terms: object,
    saveAt: FilePath | None,
    append: bool,
    verbose: bool,
    engine: str,
) -> CrossFit:
    with saving("" if layout.saved and saveAt is None else saveAt, append) as files:
        fit = (cross_in_r if delegated(engine) else sample_cross)(layout, schedule, files)
    if layout.X is not None:
        pairs = list(zip(layout.elements, fit.ETA, strict=True))
        fit["yHat"] = layout.X @ np.concatenate([term.b for _, term in pairs])
        for element, term in pairs:
            if element.to_alpha is not None:
                term["alpha"] = element.to_alpha @ term.b
        if not layout.elements[-1].name:
            level = fit.ETA.pop()
            fit.update({"mu": float(level.b[0]), "SD.mu": float(level["SD.b"][0])})
    return handed_over(fit, terms, verbose)
