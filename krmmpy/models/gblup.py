"""Genomic BLUP, with dominance and epistasis on request."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from krmmpy.kernels.coding import Design, separable_dominance
from krmmpy.kernels.features import FeatureMap
from krmmpy.kernels.functions import Kernel
from krmmpy.models.base import Batch
from krmmpy.models.inputs import MarkerPanel
from krmmpy.models.mixed.estimator import Kernels, MarkerProblem
from krmmpy.models.mixed.marker_space import fit_marker_space, marker_space_bytes
from krmmpy.models.mixed.matrix_free import fit_matrix_free, matrix_free_bytes
from krmmpy.models.mixed.predictor import Solution
from krmmpy.models.mixed.several import MixedTraits
from krmmpy.models.training import DENSE_LINES, dense_bytes
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.errors import InputError, one_of
from krmmpy.solvers.line_data import LineData

EFFECTS = {
    "A": ["additive"],
    "AD": ["additive", "dominance"],
    "ADAA": ["additive", "dominance", "epistatic"],
}
# "auto" solves in marker space only up to this many markers.
_MOST_MARKERS = 6000


class GBLUP(MixedTraits):
    """y = Xβ + random factors + g + line + e, with g ~ N(0, σ²·MMᵀ) for centred dosages M, by REML.

    Parameters
    ----------
    effects : "A", "AD" or "ADAA"
        Additive alone; with dominance (NOIA coding); with additive × additive epistasis too.
        Predictions are total genetic values, and `rank` gives the breeding value beside them.
    kernel : "linear" or "precomputed"
        With "precomputed", X is a lines × lines kernel, or a list or dict of them. X may also be a
        `Pedigree` or `Hybrids`, with either setting.
    solver : "auto", "exact", "markers", "iterative" or "sparse"
        "exact" holds the lines × lines kernel, "markers" the markers × markers one, and
        "iterative" neither; those two fit plots through their adjusted means. "auto" picks by size
        and free memory. "sparse" is exact too, and is the default for a pedigree.
    engine : "native" or "r"
        "r" fits by rrBLUP, or gaston if there are several random terms.

    Attributes
    ----------
    marker_effects_ : pandas.Series
        The additive effect of one more copy of each marker's counted allele.

    Examples
    --------
    >>> import krmmpy as kp
    >>> data = kp.simulate("Base", seed=1, n_train=200, n_test=50, n_markers=500)
    >>> model = GBLUP().fit(data.X_train, data.y_train)
    >>> model.variance_components_.index.tolist(), model.predict(data.X_test).shape
    (['additive', 'residual'], (50,))
    """

    takes_maternal = True

    def __init__(
        self,
        effects: str = "A",
        *,
        kernel: str = "linear",
        solver: str = "auto",
        engine: str = "native",
    ) -> None:
        self.effects = effects
        self.kernel = kernel
        self.solver = solver
        self.engine = engine

    def _genetic_names(self, fitted: Collection[str]) -> list[str]:
        wanted = EFFECTS[one_of("effects", self.effects, EFFECTS)]
        supplied = not isinstance(self.panel_, MarkerPanel)
        if supplied and len(wanted) > 1:
            raise InputError("Dominance and epistasis need markers, or a supplied kernel each.")
        return list(fitted) if supplied else wanted

    def _genetic_values(self, lines: Batch, uncertainty: bool) -> GeneticValues:
        values = super()._genetic_values(lines, uncertainty)
        if str(self.effects).upper() != "A":
            parts = {"breeding_value": values.value, "dominance_value": np.zeros_like(values.value)}
            values.columns = parts | values.columns  # the same columns for inbred lines
        return values

    def _kernels(self, problem: MarkerProblem) -> Kernels:
        one_of("kernel", self.kernel, ("linear", "precomputed"))
        wanted = EFFECTS[one_of("effects", self.effects, EFFECTS)]
        kernels = {"additive": Kernel("linear")}
        if "dominance" in wanted and (dominance := separable_dominance(problem.dosages)):
            kernels["dominance"] = Kernel("linear", coding=dominance)
        if "epistatic" in wanted:
            kernels["epistatic"] = Kernel("epistatic")
        return kernels

    def _solvers(self, problem: MarkerProblem, kernels: Kernels) -> dict[str, float]:
        n, p = problem.dosages.shape
        needs = {"exact": dense_bytes(n, len(kernels))}
        if len(kernels) > 1:
            return needs
        needs["iterative"] = matrix_free_bytes(n, p, problem.n_columns)
        needs["markers"] = marker_space_bytes(p)
        if p <= _MOST_MARKERS and n > min(max(2 * p, 1000), DENSE_LINES):
            return {"markers": needs["markers"], **needs}
        return needs if n <= DENSE_LINES else {"iterative": needs["iterative"], **needs}

    def _large_solver(
        self, problem: MarkerProblem, kernels: Kernels
    ) -> Callable[[LineData], Solution]:
        if self.solver_ == "markers":
            return partial(fit_marker_space, Design(problem.dosages, problem.coding))
        return partial(fit_matrix_free, FeatureMap(problem.coding), problem.dosages)
