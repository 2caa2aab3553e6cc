"""KRMM 1.1's functions, which have new names and can centre and scale the covariates.

KRMM 1.1 states its genetic variance for the kernel over its largest entry, and so do these.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from krmmpy.bridge.session import delegated
from krmmpy.kernels.coding import Design
from krmmpy.mirror.krmm import functions
from krmmpy.mirror.krmm.delegate import run_krmm
from krmmpy.mirror.krmm.problem import (
    Problem,
    choose_kernel,
    design_matrix,
    kernel_of,
    match_targets,
    predict,
    whole_coding,
)
from krmmpy.mirror.result import RList
from krmmpy.models.inputs import MarkerLines
from krmmpy.runtime.errors import InputError, one_of

_RENAMED = {"Beta_hat": "beta_hat", "Sigma2K_hat": "sigma2K_hat", "Sigma2E_hat": "sigma2E_hat"}
_RENAMED |= {"Vect_alpha": "vect_alpha", "U_hat": "u_hat"}
_KERNEL = ("rate_decay_kernel", "degree_poly", "scale_poly", "offset_poly", "degree_anova")
_LINEAR = {
    "method": "RKHS",
    "kernel": "Polynomial",
    "degree_poly": 1,
    "scale_poly": 1,
    "offset_poly": 0,
}


def krmm(
    Y: Any,
    X: Any = None,
    Z: Any = None,
    Matrix_covariates: Any = None,
    method: str = "RKHS",
    kernel: str = "Gaussian",
    center_covariates: bool = True,
    scale_covariates: bool = False,
    rate_decay_kernel: float = 0.1,
    degree_poly: int = 2,
    scale_poly: float = 1,
    offset_poly: float = 1,
    degree_anova: int = 3,
    init_sigma2K: float = 2,
    init_sigma2E: float = 3,
    convergence_precision: float = 1e-8,
    nb_iter: int = 1000,
    display: bool | str = False,
    *,
    engine: str = "native",
) -> RList:
    """`Kernel_Ridge_MM` on covariates that are first centred, or scaled, as by R's `scale`.

    >>> M = [[0, 1, 2], [2, 1, 0], [1, 1, 2], [0, 2, 0], [2, 0, 1], [1, 0, 0]]
    >>> fit = krmm([1.2, 3.1, 1.4, 2.3, 2.2, 3.0], Matrix_covariates=M)
    >>> predict_krmm(fit, [[2, 1, 1]], add_fixed_effects=True).shape
    (1,)
    """
    shape = rate_decay_kernel, degree_poly, scale_poly, offset_poly, degree_anova
    model = _model(Matrix_covariates, center_covariates, scale_covariates, method, kernel, shape)
    controls = functions.controls(
        init_sigma2K, init_sigma2E, convergence_precision, nb_iter, display
    )
    if delegated(engine):
        return _in_r("krmm", model, Y, X, Z, controls)
    fit = _fitted(model, Y, X, Z)
    if controls["display"] == "TRUE":
        print(f"sigma2K_hat {fit.sigma2K_hat:.8g}  sigma2E_hat {fit.sigma2E_hat:.8g}")
    return fit


def predict_krmm(
    krmm_model: Any,
    Matrix_covariates: Any,
    X: Any = None,
    Z: Any = None,
    add_fixed_effects: bool = False,
    *,
    engine: str = "native",
) -> np.ndarray:
    """The targets' genetic values u or, with `add_fixed_effects`, X·β + Z·u."""
    if not isinstance(krmm_model, Mapping) or "vect_alpha" not in krmm_model:
        raise InputError("The model must be a result of krmm, or an optimized_model.")
    centre, scale = _centre_and_scale(krmm_model)
    known, first = krmm_model["Matrix_covariates"], as_first_release(krmm_model)
    given = first | {"Matrix_covariates_train": known * scale + centre}
    training, aligned, count = match_targets(given, Matrix_covariates)
    coding = whole_coding(training)
    targets = Design(aligned(slice(None)), coding).block().T + coding.mean
    if not add_fixed_effects:
        X, Z = np.zeros((count, np.size(krmm_model["beta_hat"]))), None
    values = predict(first, (targets - centre) / scale, X, Z)
    if not delegated(engine):
        return values
    model = {**krmm_model, "Matrix_covariates": np.asarray(known)}
    design = {"X": design_matrix("X", X, len(values)), "Z": Z, "add_fixed_effects": True}
    return run_krmm("predict_krmm", krmm_model=model, Matrix_covariates=targets, **design).ravel()


def tune_krmm(
    Y: Any,
    X: Any = None,
    Z: Any = None,
    Matrix_covariates: Any = None,
    method: str = "RKHS",
    kernel: str = "Gaussian",
    center_covariates: bool = True,
    scale_covariates: bool = False,
    rate_decay_kernel: float = 0.1,
    degree_poly: int = 2,
    scale_poly: float = 1,
    offset_poly: float = 1,
    degree_anova: int = 3,
    init_sigma2K: float = 2,
    init_sigma2E: float = 3,
    convergence_precision: float = 1e-8,
    nb_iter: int = 1000,
    display: bool | str = False,
    rate_decay_grid: Any = None,
    nb_folds: int = 3,
    loss: str = "mse",
    *,
    n_jobs: int | None = None,
    engine: str = "native",
) -> RList:
    """As `Tune_kernel_Ridge_MM`. The grid defaults to three values from 0.01 to 0.1."""
    shape = rate_decay_kernel, degree_poly, scale_poly, offset_poly, degree_anova
    model = _model(Matrix_covariates, center_covariates, scale_covariates, method, kernel, shape)
    controls = functions.controls(
        init_sigma2K, init_sigma2E, convergence_precision, nb_iter, display
    )
    grid = np.linspace(0.01, 0.1, 3) if rate_decay_grid is None else np.ravel(rate_decay_grid)
    search = {
        "rate_decay_grid": grid,
        "nb_folds": nb_folds,
        "loss": one_of("loss", loss, ("mse", "cor")),
    }
    if delegated(engine):
        return _in_r("tune_krmm", model, Y, X, Z, controls | search)
    settings = {**_kernel_settings(model), **controls, **search, "n_jobs": n_jobs}
    tuned = functions.Tune_kernel_Ridge_MM(Y, X, Z, model.Matrix_covariates, **settings)
    model["rate_decay_kernel"] = tuned.optimal_h
    return RList(
        optimized_model=_fitted(model, Y, X, Z),
        optimal_h=tuned.optimal_h,
        loss=tuned.loss,
        mean_loss_grid=tuned.expected_loss_grid,
        rate_decay_grid=tuned.rate_decay_grid,
    )


def em_reml_mm(
    Mat_K_inv: Any,
    Y: Any,
    X: Any = None,
    Z: Any = None,
    init_sigma2K: float = 2,
    init_sigma2E: float = 3,
    convergence_precision: float = 1e-8,
    nb_iter: int = 1000,
    display: bool | str = False,
    *,
    engine: str = "native",
) -> RList:
    """`EM_REML_MM`, with the fields `beta_hat`, `u_hat`, `sigma2E_hat` and `sigma2K_hat`."""
    steps = init_sigma2K, init_sigma2E, convergence_precision, nb_iter, display
    fit = functions.em_fit("em_reml_mm", Mat_K_inv, Y, X, Z, functions.controls(*steps), engine)
    return RList({_RENAMED.get(name, name): value for name, value in fit.items()})


def _model(
    covariates: object,
    centred: bool,
    scaled: bool,
    method: str,
    kernel: str,
    shape: tuple[float, ...],
) -> RList:
    """The fields that come before the fit. A missing call takes its marker's mean."""
    if covariates is None:
        raise InputError("Matrix_covariates is missing. It is the fourth argument.")
    settings, lines = choose_kernel(method, kernel, *shape), MarkerLines.of(covariates)
    coding = whole_coding(lines)
    matrix = Design(lines.dosages, coding).block().T + (0 if centred else coding.mean)
    scale = np.sqrt((matrix**2).sum(axis=0) / max(len(matrix) - 1, 1)) if scaled else None
    if scale is not None:
        scale[scale == 0] = 1  # a constant column stays 0
        matrix /= scale
    names = None if lines.genotypes is None else lines.genotypes.markers
    table = (
        matrix
        if names is None and lines.index is None
        else pd.DataFrame(matrix, lines.index, names)
    )
    model = RList(Matrix_covariates=table, **dict(zip(_KERNEL, shape, strict=True)), kernel=kernel)
    return RList(
        model
        | settings
        | {"covariates_center": coding.mean if centred else None, "covariates_scale": scale}
    )


def _centre_and_scale(model: Mapping[str, Any]) -> tuple[np.ndarray | float, np.ndarray | float]:
    centre, scale = model.get("covariates_center"), model.get("covariates_scale")
    return 0.0 if centre is None else np.ravel(centre), 1.0 if scale is None else np.ravel(scale)


def _kernel_settings(model: Mapping[str, Any]) -> dict[str, Any]:
    """For the functions of KRMM 1.0, whose linear kernel always centres."""
    if model["method"] != "RKHS":
        return _LINEAR if model.get("covariates_center") is None else {"method": "GBLUP"}
    return choose_kernel("RKHS", model["kernel"], *(model[name] for name in _KERNEL))


def as_first_release(model: Mapping[str, Any]) -> RList:
    """The same fit under KRMM 1.0's names, on the centred and scaled covariates."""
    fields = {old: model[new] for old, new in _RENAMED.items() if new in model}
    return RList(
        fields | _kernel_settings(model), Matrix_covariates_train=model["Matrix_covariates"]
    )


def largest_entry(model: Mapping[str, Any], problem: Problem) -> float:
    return float(kernel_of(_kernel_settings(model))(problem.pairs).max())


def _fitted(model: RList, Y: object, X: object, Z: object) -> RList:
    problem = Problem.of(Y, X, Z, model.Matrix_covariates)
    fit = problem.fit(_kernel_settings(model))
    found = {new: fit[old] for old, new in _RENAMED.items() if old in fit}
    found["sigma2K_hat"] *= largest_entry(model, problem)
    if model.method == "RR-BLUP":
        found["gamma_hat"] = fit.Vect_alpha @ np.asarray(model.Matrix_covariates)
    return RList({"X": X, "Z": Z, **found, **model})


def _in_r(
    function: str, model: RList, Y: object, X: object, Z: object, settings: dict[str, Any]
) -> RList:
    problem = Problem.of(Y, X, Z, model.Matrix_covariates)
    centre, scale = _centre_and_scale(model)
    mixing = (
        problem.line[:, None] == np.arange(len(problem.lines))
        if problem.mixing is None
        else problem.mixing
    )
    result = run_krmm(
        function,
        Y=problem.y,
        X=problem.fixed[:, 0] if problem.fixed.shape[1] == 1 else problem.fixed,
        Z=mixing,
        Matrix_covariates=np.asarray(model.Matrix_covariates) * scale + centre,
        center_covariates=model.covariates_center is not None,
        scale_covariates=model.covariates_scale is not None,
        **{name: model[name] for name in ("method", "kernel", *_KERNEL)},
        **settings | {"display": settings["display"] == "TRUE"},
    )
    fit = result.get("optimized_model", result)
    fit.update(X=X, Z=Z)
    if isinstance(table := model.Matrix_covariates, pd.DataFrame):
        fit["Matrix_covariates"] = pd.DataFrame(fit.Matrix_covariates, table.index, table.columns)
    return result
