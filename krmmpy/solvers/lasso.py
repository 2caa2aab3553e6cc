"""The LASSO's penalty by cross-validation, as R's `cv.glmnet` chooses it.

Each fold follows its own path, and is read at the penalties of the path on all records. glmnet
spends most of its time on the path's dense end, and on markers that never enter. So a rough
survey comes first, without near-copies of markers. It shows how deep the least error can lie, and
which markers can enter by then. The exact paths go only that deep, on only those markers, and are
then checked against the optimality conditions of all markers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from krmmpy.data.dosages import PackedDosages
from krmmpy.data.records import Records
from krmmpy.kernels.coding import Design
from krmmpy.runtime import progress
from krmmpy.runtime.compiled import blas, thread_count, thread_map
from krmmpy.runtime.memory import check_memory, free_memory
from krmmpy.solvers.lasso_fold import STEPS, STRIDE, Fold, distinct_markers, set_deviations
from krmmpy.solvers.lasso_path import Path

# The survey may misjudge a cross-validation error by this share, divided by √n.
_SURVEY_ERROR = 0.2
# With many records, the survey stops after this many penalties if the error has clearly risen.
_SHALLOW = 73
_MANY_RECORDS = 400


@dataclass
class Curve:
    """The cross-validated mean squared error at each penalty, and the fit to all records."""

    path: Path
    error: np.ndarray
    error_se: np.ndarray

    @property
    def best(self) -> int:
        return int(self.error.argmin())

    @property
    def simplest(self) -> int:
        """The first step within one standard error of the best."""
        return int((self.error <= (self.error + self.error_se)[self.best]).argmax())


def cross_validate(design: Design, records: Records, folds: np.ndarray, whole_path: bool) -> Curve:
    """`folds` numbers each record's fold from 0. A path's columns are markers, then fixed."""
    design = Design(design.dosages.take_lines(records.line), design.coding)
    threads = _threads(design, records)
    # No record is in fold -1, so the first fit is to all of them.
    fits = [Fold(design, records, folds != fold) for fold in range(-1, folds.max() + 1)]

    def run(label: str, job: Callable[[Fold], None]) -> Curve:
        with progress.task(label, len(fits)) as advance, blas().limit(limits=1):

            def one(fit: Fold) -> None:
                job(fit)
                advance(1)

            thread_map(one, fits, threads)
        return _curve(fits, records)

    if whole_path:
        return run("Fitting LASSO paths", Fold.run_whole)
    set_deviations(fits)
    survey = partial(Fold.survey, markers=distinct_markers(design))
    margin = _SURVEY_ERROR / np.sqrt(len(folds))
    for steps in (_SHALLOW, STEPS) if len(folds) >= _MANY_RECORDS else (STEPS,):
        error = run("Surveying LASSO paths", partial(survey, steps=steps)).error
        if error[-1] > error.min() * (1 + 3 * margin):
            break
    last_contender = np.flatnonzero(error <= error.min() * (1 + margin))[-1]
    depth, start = STRIDE * (last_contender + 1) + 1, fits[0].start
    while True:
        lowest = start * fits[0].ratio ** (depth - 1)
        curve = run("Fitting LASSO paths", partial(Fold.refine, lowest=lowest, depth=depth))
        if curve.best < depth - STRIDE // 2 or depth >= STEPS:
            return curve
        depth += 2 * STRIDE


def _threads(design: Design, records: Records) -> int:
    """Each thread holds a fold as floats."""
    (n, n_fixed), p = records.fixed.shape, design.shape[1]
    copies = 1 if isinstance(design.dosages, PackedDosages) else 2
    needed = 9 * (p + n_fixed) * (copies * n + 3 * STEPS)
    check_memory(
        needed,
        f"Lasso on {n:,} records × {p:,} markers",
        "Use fewer markers, or GBLUP or BayesianRegression, which keep them packed.",
    )
    return max(min(thread_count(), free_memory() // (2 * needed)), 1)


def _curve(fits: list[Fold], records: Records) -> Curve:
    path, totals, errors = fits[0].path, [], []
    for fit in fits[1:]:
        weights = records.weights[~fit.kept]
        residuals = fit.residuals[~fit.kept] @ fit.path.interpolation(path.penalties)
        totals.append(weights.sum())
        errors.append(weights @ residuals**2 / totals[-1])
    error = np.average(errors, 0, totals)
    variance = np.average((errors - error) ** 2, 0, totals)
    return Curve(path, error, np.sqrt(variance / (len(totals) - 1)))
