"""Field trends: a P-spline surface with random rows and columns (Rodríguez-Álvarez et al. 2018).

The surface is the ANOVA form of Lee, Durbán and Eilers (2013). With r and c for row and column,

    trend = β₁·r + β₂·c + β₃·r·c + f(r) + f(c) + c·g(r) + r·g(c) + f(r, c),

where each function is a cubic B-spline whose second differences are random, with its own variance.

Each field is first fitted alone, with unrelated lines. A model of all records then keeps the shape
of each field's covariance, and estimates three variances: of the trend, the rows and the columns.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import orth

from krmmpy.data.fields import AXES
from krmmpy.data.records import Records
from krmmpy.models.plots import Plots
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, note, some, without_notes
from krmmpy.runtime.linalg import Matrix, dense, independent_columns
from krmmpy.solvers.terms import Independent, Term

TREND, STRIPS = "field trend", ("field rows", "field columns")
# A field gets a surface only if it has this many more plots than fixed effects.
FEWEST_PLOTS = 16
_MOST_SEGMENTS = 20
# A pattern is left out if it adds less than this share of the residual variance to the whole field.
_FAINT = 0.005


def plots_of(records: Records) -> Plots:
    """With the terms of their fields, if the records have positions."""
    if records.layout is None:
        return Plots(records)
    fields = records.layout.groupby("field", observed=True).indices
    blocks: dict[str, list[Matrix]] = {name: [] for name in (TREND, *STRIPS)}
    squares = 0.0
    with progress.task("Fitting field trends", len(fields)) as advance:
        for members in fields.values():
            found, own = _patterns(replace(records.subset(members), by_environment=False))
            squares += own
            for name, parts in blocks.items():
                parts.append(sparse.csr_array(found.get(name, np.zeros((len(members), 0)))))
            advance(1)
    if small := [name for name, members in fields.items() if len(members) <= FEWEST_PLOTS]:
        note(f"Fields of up to {FEWEST_PLOTS} plots get no surface: {some(small)}.")
    order = np.argsort(np.concatenate(list(fields.values())))
    designs = {name: sparse.block_diag(parts, "csr")[order] for name, parts in blocks.items()}
    terms = [Term.regression(name, Z) for name, Z in designs.items() if Z.nnz]
    if designs[TREND].nnz:
        # A spline that has to bend sharply allows for far wider swings than the field has. The
        # reported variance, and so the heritability, must count only those that it has.
        kernel_variance = squares / np.sum(designs[TREND].data ** 2)
        terms[0] = replace(terms[0], covariance=Independent(kernel_variance=kernel_variance))
    return Plots(records, terms)


def one_field(records: Records) -> Plots:
    """The whole model of a field, with a variance for each part of its surface."""
    assert records.layout is not None
    if len(records) < len(records.fixed_design.names) + FEWEST_PLOTS:
        return Plots(records)
    row, column = (records.layout[axis].to_numpy() for axis in AXES)
    r, c = _centred(row), _centred(column)
    (of_rows, rough_rows), (of_columns, rough_columns) = _spline(r, 1), _spline(c, 1)
    f_r, f_c = of_rows / np.sqrt(rough_rows), of_columns / np.sqrt(rough_columns)
    # The interaction has half as many segments, which loses little and is far quicker.
    (of_rows, rough_rows), (of_columns, rough_columns) = _spline(r, 2), _spline(c, 2)
    f_rc = of_rows[:, :, None] * of_columns[:, None] / np.sqrt(rough_rows[:, None] + rough_columns)
    parts = {"f(r)": f_r, "f(c)": f_c, "c·g(r)": c[:, None] * f_r, "r·g(c)": r[:, None] * f_c}
    parts["f(r, c)"] = f_rc.reshape(len(r), -1)
    # The plane is fixed, so taking it out of the curves changes no fit. Their variances are then
    # those that they add to the plots.
    plane, count = np.column_stack([r, c, r * c]), records.sparse_fixed.shape[1]
    flat = orth(np.column_stack([np.ones(len(r)), plane]))
    terms = [Term.regression(n, Z - flat @ (flat.T @ Z)) for n, Z in parts.items() if Z.any()]
    for name, position in zip(STRIPS, (row, column), strict=True):
        levels, index = np.unique(position, return_inverse=True)
        if 2 < len(levels) <= len(index) / 2:
            terms.append(Term(name, index))
    kept = independent_columns(np.column_stack([records.sparse_fixed.toarray(), plane]))
    return Plots(records, terms, (plane - plane.mean(axis=0))[:, kept[count:] - count])


def _centred(positions: np.ndarray) -> np.ndarray:
    """From −1 to 1."""
    low, high = positions.min(), positions.max()
    return (2 * positions - low - high) / (high - low or 1)


def _spline(positions: np.ndarray, coarseness: int) -> tuple[np.ndarray, np.ndarray]:
    """The curves that are no straight line, at these positions, and the roughness of each."""
    if (count := len(np.unique(positions))) < 4:
        return np.zeros((len(positions), 0)), np.zeros(0)
    segments = min(2 * -(-count // 4), _MOST_SEGMENTS) // coarseness  # about two plots to each
    knots = -1 + 2 * np.arange(-3, segments + 4) / segments
    roughness, curves = _second_differences(segments + 3)
    return BSpline(knots, curves, 3)(positions), roughness


@cache
def _second_differences(size: int) -> tuple[np.ndarray, np.ndarray]:
    differences = np.diff(np.eye(size), 2, axis=0)
    values, vectors = np.linalg.eigh(differences.T @ differences)
    return values[2:], vectors[:, 2:]


def _patterns(records: Records) -> tuple[dict[str, Matrix], float]:
    """One field's trend, rows and columns, as columns whose slopes have unit variance.

    Also the sum of squares that the trend is expected to have, given the records.
    """
    try:
        with without_notes():
            plots = one_field(records)
            if not plots.spatial:
                return {}, 0.0
            optimum = plots.baseline
    except InputError:  # such as a field in which every plot has the same value
        return {}, 0.0
    variances = optimum.parameters * ~optimum.at_zero
    found = {
        term.name: term.design * np.sqrt(variance)
        for term, variance in zip(plots.terms, variances, strict=False)
        if variance and term in plots.spatial
    }
    strips = {name: found.pop(name) for name in STRIPS if name in found}
    count = len(records.fixed_design.names)
    plane = dense(plots.data.fixed[:, count:]) * optimum.equations.coefficients[count:]
    curves, sizes, _ = np.linalg.svd(np.hstack([plane, *found.values()]), full_matrices=False)
    noise = optimum.parameters[-1] * plots.data.noise
    clear = sizes**2 > _FAINT * noise
    smooth = np.hstack([np.zeros((len(records), 0)), *found.values()])
    fitted = plane.sum(axis=1) + smooth @ (smooth.T @ optimum.equations.solved)
    squares = fitted @ fitted + np.sum(sizes**2 * noise / (sizes**2 + noise))
    return {TREND: curves[:, clear] * sizes[clear], **strips}, float(squares)
