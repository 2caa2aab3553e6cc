"""Fitting given structures, and choosing the genetic one by Akaike's criterion."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from krmmpy.runtime import progress
from krmmpy.runtime.compiled import blas
from krmmpy.runtime.errors import InputError, note, one_of
from krmmpy.solvers.average_information import Optimum, maximise, tolerance_at
from krmmpy.solvers.multivariate.equations import Model, SlotEquations
from krmmpy.solvers.multivariate.methods import costs, related_groups
from krmmpy.solvers.multivariate.structures import (
    Compound,
    FactorAnalytic,
    Parts,
    Structure,
    Unstructured,
)
from krmmpy.solvers.priors import Prior

Priors = Callable[[Model], Sequence[Prior]]

SOLVERS = ("auto", "exact", "grouped")
# When a step takes more operations than this, the parameters may be estimated in groups of lines.
_GROUPED_WORK = 3e10
# BLAS factorises many matrices of up to this many rows faster on one thread.
_SMALL_SLOT = 300
# Tolerances, in standard errors: to compare AICs, for a fit in groups, and for a mere start.
_ROUGHLY, _IN_GROUPS, _FOR_A_START = 0.1, 0.25, 5


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    optimum: Optimum[SlotEquations]

    @property
    def genetic(self) -> Structure:
        return self.model.structures[0]

    @property
    def units(self) -> np.ndarray:
        return _units(self.model)

    @property
    def aic(self) -> float:
        return 2 * (sum(s.n_free for s in self.model.structures) - self.optimum.height)

    def estimate(
        self, function: Callable[[list[np.ndarray]], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A function of the terms' matrices, and rows whose products are its covariance.

        That is by the delta method. A variance on the boundary counts as 0.
        """
        at, sizes = self.optimum.parameters, 1e-6 * self.units
        values, vectors = np.linalg.eigh(self.optimum.covariance / np.outer(sizes, sizes))
        here, *moved = (function(self.model.matrices(p)) for p in (at, *(at + np.diag(sizes))))
        rows = np.tensordot(vectors * np.sqrt(values.clip(0)), moved - here, (0, 0))
        return function(self.model.matrices(at * ~self.optimum.at_zero)), rows


def _units(model: Model) -> np.ndarray:
    return np.concatenate([structure.units for structure in model.structures])


def fit_model(model: Model, start: Sequence[np.ndarray], priors: Priors, tolerance: float) -> Fit:
    lower = np.concatenate([structure.lower for structure in model.structures])
    tolerance *= np.sqrt(max(np.isinf(lower).sum(), 1))  # so that it holds for the average loading
    evaluate, first = partial(SlotEquations, model), np.concatenate(start)
    cells = model.data.cells
    small = model.groups is not None or len(cells.line) < _SMALL_SLOT * cells.n_slots
    with blas().limit(limits=1) if small else nullcontext():
        return Fit(model, maximise(evaluate, first, _units(model), lower, priors(model), tolerance))


def of_order(scale: np.ndarray, order: int) -> FactorAnalytic:
    """That many factors; or no structure, if they would have as many parameters."""
    factors, free = FactorAnalytic(scale, order), Unstructured(scale)
    return factors if order < len(scale) and factors.n_free < free.n_free else free


def structure_named(covariance: str, scale: np.ndarray) -> Structure | None:
    """None is to choose by AIC."""
    form = re.fullmatch(r"auto|compound|unstructured|fa([1-9]\d{0,5})", str(covariance).lower())
    if form is None:
        raise InputError(
            'covariance must be "auto", "compound", "unstructured", or a number of factors as in '
            f'"fa2", not {covariance!r}.'
        )
    if form[0] in ("auto", "compound"):
        return None if form[0] == "auto" else Compound(scale)
    return of_order(scale, int(form[1] or len(scale)))


def refit_with(fit: Fit, genetic: FactorAnalytic, priors: Priors, tolerance: float) -> Fit:
    """The same model with another structure for its first kernel, which has more factors."""
    equations, scale = fit.optimum.equations, genetic.scale
    loadings, specific = equations.parts[0]
    if not isinstance(genetic, Unstructured):
        specific = np.maximum(specific, 0.02 * scale)
        # New factors start along what the specific effects, as predicted so far, have in common.
        totals = equations.by_cell(equations.solved)
        forms = totals.T @ equations.inverse.times(0, totals)
        sizes = np.sqrt(forms.diagonal().clip(1e-300))
        vectors = np.linalg.eigh(forms / np.outer(sizes, sizes))[1][:, ::-1]
        added = (
            vectors[:, : genetic.order - loadings.shape[1]]
            * np.sqrt(specific * len(scale) / 4)[:, None]
        )
        loadings = np.hstack([loadings, added])
        specific = np.maximum(specific - (added**2).sum(axis=1), specific / 4)
    start = [genetic.parameters(Parts(loadings, specific)), *equations.parameters[1:]]
    structures: list[Structure] = [genetic, *fit.model.structures[1:]]
    return fit_model(replace(fit.model, structures=structures), start, priors, tolerance)


def best_by_aic(first: Fit, priors: Priors, tolerance: float) -> tuple[Fit, dict[str, float]]:
    """Add factors while that lowers the AIC. One can fail where two succeed, so two are tried."""
    best = fit = first
    found = {fit.genetic.name: fit.aic}
    while not isinstance(fit.genetic, Unstructured) and (fit is best or _order(fit) < 2):
        genetic = of_order(fit.genetic.scale, _order(fit) + 1)
        with progress.task(f"Trying the covariance {genetic.name}"):
            fit = refit_with(fit, genetic, priors, tolerance)
        found[genetic.name], best = fit.aic, fit if fit.aic < best.aic else best
    return best, found


def _order(fit: Fit) -> int:
    return fit.genetic.order if isinstance(fit.genetic, FactorAnalytic) else 0


def fit_covariances(
    model: Model,
    start: Sequence[np.ndarray],
    priors: Priors,
    wanted: Structure | None,
    solver: str,
    most_exact_work: float = 4e11,
) -> tuple[Fit, dict[str, float]]:
    """From `model`, go on to the `wanted` genetic structure, or else to the best by AIC.

    Large data are searched in groups of relatives. The last steps are exact, if that is affordable.
    """
    cells, work = model.data.cells, _work(model, wanted)
    solver = one_of("solver", solver, SOLVERS)
    costly = work > max(_GROUPED_WORK, cells.n_lines**3) and (
        solver == "auto" or wanted is not None
    )
    if solver == "grouped" and len(cells.kernels) > 1:
        raise InputError('solver="grouped" takes one kernel.')
    if len(cells.kernels) == 1 and (costly or solver == "grouped"):
        model = replace(model, groups=related_groups(cells))
    tolerance = tolerance_at(work) if model.groups is None else _IN_GROUPS
    rough, found = max(tolerance, _ROUGHLY), dict[str, float]()
    if wanted is None:
        fit, found = best_by_aic(fit_model(model, start, priors, rough), priors, rough)
    elif isinstance(wanted, FactorAnalytic) and wanted.name != model.structures[0].name:
        fit = fit_model(model, start, priors, _FOR_A_START)
        if wanted.order > 1:  # from one factor, the search less often ends on a lower peak
            fit = refit_with(fit, of_order(wanted.scale, 1), priors, _FOR_A_START / 10)
        fit = refit_with(fit, wanted, priors, tolerance)
    else:
        fit = fit_model(model, start, priors, tolerance)
    if model.groups is None:
        finish = wanted is None
    else:
        affordable = _work(model, fit.genetic) < most_exact_work
        finish = solver == "exact" or solver == "auto" and affordable
    if finish:
        whole = replace(fit.model, groups=None)
        fit = fit_model(whole, fit.optimum.equations.parameters, priors, tolerance_at(work))
    elif model.groups is not None:
        fit.optimum.equations.join_groups()
        if solver == "auto":
            note(
                "To save time, the variances were estimated within groups of relatives. They can "
                'be far from exact REML\'s, though rankings are close. solver="exact" is slower.'
            )
    return fit, found or {fit.genetic.name: fit.aic}


def _work(model: Model, genetic: Structure | None) -> float:
    """The operations in one exact step."""
    others = sum(structure.n_factors for structure in model.structures[1 : model.n_line_terms])
    factors = others + (2 if genetic is None else genetic.n_factors)
    return min(costs(model.data.cells, factors, model.data.equal_noise).values())[0]
