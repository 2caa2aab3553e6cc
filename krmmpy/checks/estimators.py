"""An estimator against the same one with engine="r"."""

from typing import Any

import numpy as np
from sklearn.base import clone

from krmmpy.bridge import reml
from krmmpy.bridge.session import Call
from krmmpy.checks.monte_carlo import sampling_remarks, traced
from krmmpy.checks.result import CrossCheck, Quantity
from krmmpy.checks.timing import packages_of, run_in_r, run_native
from krmmpy.data.dosages import Dosages
from krmmpy.data.joining import join_records, one_trait
from krmmpy.data.records import Records
from krmmpy.models.bayesian import BayesianRegression
from krmmpy.models.gblup import GBLUP
from krmmpy.models.inputs import MarkerLines
from krmmpy.models.lasso import Lasso
from krmmpy.models.plots import is_plain
from krmmpy.models.rkhs import RKHS
from krmmpy.models.svr import SVR
from krmmpy.models.training import Training
from krmmpy.models.values import GeneticValues
from krmmpy.runtime.errors import InputError, without_notes
from krmmpy.solvers.average_information import FLOOR

# Shares of the trait's standard deviation or variance, set by where each solver stops.
EXACT, ITERATED, APPROXIMATE = 1e-4, 2e-3, 5e-2


def check_estimator(
    model: Any, X: Any, y: Any, against: Any, options: dict[str, Any]
) -> CrossCheck:
    kind = next((kind for kind in _COMPARISONS if isinstance(model, kind)), None)
    if kind is None:
        raise InputError(
            f"R has no counterpart of {type(model).__name__}. These can be checked: GBLUP, RKHS, "
            "BayesianRegression, Lasso, SVR, and the fitting functions of BGLR and KRMM."
        )
    if against is not None and not isinstance(against, kind):
        raise InputError(f"against must be another {kind.__name__}, with R's settings.")
    model = clone(model).set_params(engine="native")
    if kind is Lasso and not isinstance(model.random_state, int):  # both sides need the same folds
        model.set_params(
            random_state=int(np.random.default_rng(model.random_state).integers(2**31))
        )
    native, seconds = run_native(lambda: clone(model).fit(X, y, **options))
    reference, remarks = _reference(model if against is None else against, native)
    r, r_seconds, calls = run_in_r(lambda: reference.fit(X, y, **options))
    check = CrossCheck(f"{kind.__name__} against {packages_of(calls)}", [], native, r, {}, remarks)
    check.seconds = {"krmmpy": seconds, "R": r_seconds}
    with without_notes():
        lines = native.lines_of(X)
        given = {name: value for name, value in options.items() if name != "lower_is_better"}
        training = Training.of(lines, join_records(lines, one_trait(y), **given))
        _COMPARISONS[kind](check, X, training, calls[-1])
    return check


def _reference(model: Any, native: Any) -> tuple[Any, list[str]]:
    """The model for R, with the choices that R would make by another rule or at random."""
    reference, remarks = clone(model).set_params(engine="r"), []
    settings = reference.get_params()
    if "solver" in settings:
        reference.set_params(solver="auto")
    for name in ("rate_decay", "sigma"):
        if settings.get(name) == "auto" and hasattr(native, f"{name}_"):
            value = getattr(native, f"{name}_")
            remarks.append(f"krmmpy chose {name} = {value:.4g}, within its time, and gave it to R.")
            if name == "sigma":  # engine="r" takes krmmpy's rate, and its prior on h², by itself
                reference.set_params(sigma=value)
    return reference, remarks


def _as_fitted(training: Training) -> Records:
    """What a model of one value a line was given."""
    return training.records if is_plain(training.records) else training.means.records


def _trait_sd(records: Records) -> float:
    """Once the fixed effects are taken out."""
    centred = records.y - records.y.mean()
    return float(np.std(centred - records.fixed @ np.linalg.lstsq(records.fixed, centred)[0]))


def _predictions(
    check: CrossCheck, X: Any, records: Records, genetic: np.ndarray, tolerance: float
) -> list[Quantity]:
    """`genetic` holds the training lines' values as R itself computed them."""
    native, r = check.native, check.r
    predictions = native.predict(X)
    own = predictions[records.rows] - native.fixed_coefficients_[0]
    sizes = np.append(1, records.fixed[:, 1:].std(axis=0))
    effects = native.fixed_coefficients_ * sizes, r.fixed_coefficients_ * sizes
    return [
        Quantity("predictions", predictions, r.predict(X), tolerance),
        Quantity("genetic values", own, genetic, tolerance),
        Quantity("intercept" if len(sizes) == 1 else "fixed effects × SD", *effects, tolerance),
    ]


def _mixed(check: CrossCheck, X: Any, training: Training, call: Call) -> None:
    native, r, fit, records = check.native, check.r, call.value, training.records
    share = EXACT if len(fit["kernel_variances"]) == 1 else ITERATED
    exact = native.solver_ in ("exact", "sparse")
    if not exact and not (native.solver_ == "markers" and is_plain(records)):
        share = APPROXIMATE
        check.remarks.append(f"The {native.solver_} solver approximates, so tolerances are wider.")
    sd, variances = _trait_sd(records), native.variance_components_
    tolerance = share * sd
    errors = native.predict(X, return_std=True)[1][records.rows]
    theirs = GeneticValues(fit["genetic"], fit["se"], np.zeros_like(errors))
    if isinstance(training.lines, Dosages):  # R knows nothing of the calls that were filled in
        theirs = r.with_missing_calls(theirs, training.lines)
    check.quantities = [
        *_predictions(check, X, records, fit["genetic"], tolerance),
        Quantity("standard errors", errors, theirs.se, max(share, ITERATED) * sd),
        Quantity("heritability", native.h2_, r.h2_, share),
    ]
    total = variances.sum()
    for name in variances.index.union(r.variance_components_.index, sort=False):
        both = variances.get(name, 0), r.variance_components_.get(name, 0)
        check.quantities.append(Quantity(f"{name} variance", *both, share * total))
    if not check.passed and native.solver_ == "exact":
        _excuse_lower_optimum(check, call, tolerance)


def _excuse_lower_optimum(check: CrossCheck, call: Call, tolerance: float) -> None:
    """R is at fault if it finds krmmpy's variances more likely, and then gives krmmpy's values."""
    kernel_variances = np.append(call.value["kernel_variances"], 1)
    found = check.native.variance_components_
    if len(found) != len(kernel_variances):
        return
    variances = found.to_numpy().clip(FLOOR * found.sum()) / kernel_variances
    again = reml.solve(**call.arguments, variances=variances)
    gain = (again["log_likelihood"] - call.value["log_likelihood"]).item()
    if gain > 0 and np.abs(again["genetic"] - check.quantities[1].native).max() <= tolerance:
        for quantity in check.quantities:
            quantity.excuse = (
                "its search stopped short of the REML optimum. R itself finds the log-likelihood "
                f"higher by {gain:.2g} at krmmpy's variances, and there gives krmmpy's values."
            )


def _lasso(check: CrossCheck, X: Any, training: Training, call: Call) -> None:
    native, r, records = check.native, check.r, training.records
    steps = min(len(native.cv_results_), len(r.cv_results_))
    curves = native.cv_results_["mse"][:steps], r.cv_results_["mse"][:steps]
    check.quantities = [
        *_predictions(check, X, records, call.value["genetic"], ITERATED * _trait_sd(records)),
        Quantity("lambda.min", native.lambda_min_, r.lambda_min_, EXACT * r.lambda_min_),
        Quantity("lambda.1se", native.lambda_1se_, r.lambda_1se_, EXACT * r.lambda_1se_),
        Quantity("validation errors", *curves, ITERATED * curves[1].min()),
    ]
    if not check.passed and np.isnan(call.arguments["X"]).any():
        _excuse_imputed_calls(check, _as_fitted(training), call)


def _excuse_imputed_calls(check: CrossCheck, records: Records, call: Call) -> None:
    """R is at fault if krmmpy gives R's answer once it cannot tell imputed calls from real ones."""
    X, r = call.arguments["X"], check.r
    again = clone(check.native).set_params(folds=call.arguments["folds"], whole_path=True)
    imputed = np.where(np.isnan(X), r.coding_.mean, X)[records.line]
    fixed = records.fixed[:, 1:] if records.fixed.shape[1] > 1 else None
    again.fit(imputed, records.y, fixed=fixed, sample_weight=records.weights)
    steps = min(len(again.cv_results_), len(r.cv_results_))
    curves = again.cv_results_["mse"][:steps], r.cv_results_["mse"][:steps]
    gap = np.abs(imputed @ (again.effects_ - r.effects_)).max()
    if np.allclose(*curves, ITERATED, 0) and gap <= check.quantities[0].tolerance:
        for quantity in check.quantities:
            quantity.excuse = (
                "in some fold, a marker varies only through its imputed calls, and glmnet's "
                "standardising magnifies them. Given them as real calls, krmmpy has R's values."
            )


def _svr(check: CrossCheck, X: Any, training: Training, call: Call) -> None:
    fitted = _as_fitted(training)
    sd, n = _trait_sd(fitted), len(fitted)
    genetic = call.value["genetic"] * sd * np.sqrt(n / (n - 1))
    check.quantities = _predictions(check, X, training.records, genetic, ITERATED * sd)


def _bayesian(check: CrossCheck, X: Any, training: Training, call: Call) -> None:
    models, lines = (check.native, check.r), MarkerLines.of(X)

    def compared(name: str, draws: Any, means: Any) -> Quantity:
        """The stored draws give the tolerance; the means are those of all draws."""
        by_chain = [d.T.reshape(m.n_chains, -1, len(d)) for m, d in zip(models, draws, strict=True)]
        quantity = traced(name, *by_chain)
        quantity.native, quantity.r = means
        return quantity

    values = [model.value_draws(lines.dosages) for model in models]
    means = [model.evaluate(lines.dosages, False).value for model in models]
    check.quantities = [compared("genetic values", values, means)]
    for name in [name for name in check.native.parts_ if name in check.r.parts_]:
        parts = [model.parts_[name] for model in models]
        draws = [part.unit * part.draws.astype(np.float32) for part in parts]
        check.quantities.append(compared(f"{name} effects", draws, [part.mean for part in parts]))
    labels = {"h2": "heritability", "inclusion": "share of markers in"}
    held = ["residual"] if hasattr(check.native, "classes_") else []
    for name in check.native.trace_.columns[2:].drop(held).intersection(check.r.trace_.columns):
        draws = [model.trace_[name].to_numpy().reshape(model.n_chains, -1) for model in models]
        check.quantities.append(traced(labels.get(name, f"{name} variance"), *draws))
    check.remarks += sampling_remarks(check.native.convergence_, check.r.convergence_, "n_iter")


_COMPARISONS = {
    GBLUP: _mixed,
    RKHS: _mixed,
    Lasso: _lasso,
    SVR: _svr,
    BayesianRegression: _bayesian,
}
