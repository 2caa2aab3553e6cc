"""`Kernel_Ridge_MM` or `krmm` against KRMM. Where they differ, rrBLUP settles which is right."""

from collections.abc import Callable, Mapping

import numpy as np

from krmmpy.bridge import reml
from krmmpy.bridge.inputs import r_matrix
from krmmpy.bridge.session import PackageMissing
from krmmpy.checks.estimators import EXACT
from krmmpy.checks.result import DIFFERS, CrossCheck, Quantity
from krmmpy.checks.timing import packages_of, run_in_r, run_native
from krmmpy.kernels.functions import variance_among
from krmmpy.mirror.krmm.current import as_first_release, largest_entry
from krmmpy.mirror.krmm.functions import Kernel_Ridge_MM, Predict_kernel_Ridge_MM
from krmmpy.mirror.krmm.problem import Problem, kernel_of
from krmmpy.mirror.result import RList
from krmmpy.runtime.linalg import independent_columns

_CONFIRMED = " rrBLUP gives krmmpy's values."


def check_krmm(
    function: Callable[..., RList], X: object, y: object, options: Mapping[str, object]
) -> CrossCheck:
    """Fits of `krmm` are compared under KRMM 1.0's names, and with its unscaled variance."""
    first = function is Kernel_Ridge_MM
    suffix = "_train" * first

    def run(engine: str) -> RList:
        return function(y, **{**options, f"Matrix_covariates{suffix}": X, "engine": engine})

    native, seconds = run_native(lambda: run("native"))
    designs = options.get(f"X{suffix}"), options.get(f"Z{suffix}")
    problem = Problem.of(y, *designs, X if first else native.Matrix_covariates)

    def plain(fit: RList) -> RList:
        if first:
            return fit
        variance = fit.sigma2K_hat / largest_entry(fit, problem)
        return RList(as_first_release(fit), Sigma2K_hat=variance)

    native = plain(native)
    kernel, remarks = kernel_of(native)(problem.pairs), []
    try:
        r, r_seconds, calls = run_in_r(lambda: plain(run("r")))
        r_values = kernel @ r.Vect_alpha
    except PackageMissing as missing:
        (r, r_values), r_seconds, calls = run_in_r(lambda: _by_rrblup(problem, kernel, native))
        remarks = [f"rrBLUP stood in for KRMM. {missing}"]
    quantities = _quantities(problem, kernel, native, r, r_values)
    title = f"{function.__name__} against {packages_of(calls)}"
    times = {"krmmpy": seconds, "R": r_seconds}
    check = CrossCheck(title, quantities, native, r, times, remarks)
    if remarks:
        return check
    if not check.passed:
        second = _quantities(problem, kernel, native, *_by_rrblup(problem, kernel, native))
        if all(quantity.verdict != DIFFERS for quantity in second):
            for quantity in quantities:
                quantity.excuse = _fault(kernel, native, first) + _CONFIRMED
    if first and native.method != "RKHS":
        quantities.append(_lone_candidate(problem, native, r, quantities[0].tolerance))
    return check


def _quantities(
    problem: Problem, kernel: np.ndarray, native: RList, r: RList, r_values: np.ndarray
) -> list[Quantity]:
    def fitted(fit: RList, values: np.ndarray) -> np.ndarray:
        genetic = values[problem.line] if problem.mixing is None else problem.mixing @ values
        return problem.fixed @ fit.Beta_hat + genetic

    kernel_variance = variance_among(kernel)
    total = native.Sigma2K_hat * kernel_variance + native.Sigma2E_hat
    both = fitted(native, kernel @ native.Vect_alpha), fitted(r, r_values)
    return [
        Quantity("fitted values", *both, EXACT * problem.y.std()),
        Quantity("Sigma2K_hat", native.Sigma2K_hat, r.Sigma2K_hat, EXACT * total / kernel_variance),
        Quantity("Sigma2E_hat", native.Sigma2E_hat, r.Sigma2E_hat, EXACT * total),
    ]


def _by_rrblup(problem: Problem, kernel: np.ndarray, native: RList) -> tuple[RList, np.ndarray]:
    """KRMM's model fitted by rrBLUP, and the lines' genetic values."""
    kept, n, Z = independent_columns(problem.fixed), len(problem.y), problem.mixing
    fixed, beta = problem.fixed[:, kept], np.zeros(problem.fixed.shape[1])
    if Z is None:  # R makes its own kernel, which it may centre if there is an intercept
        centre = bool(np.allclose(fixed @ np.linalg.lstsq(fixed, np.ones(n))[0], 1))
        given = reml.described(kernel_of(native)) | {"centre": centre}
    fit = reml.solve(
        kernels=[given if Z is None else Z @ kernel @ Z.T],
        X=r_matrix(problem.lines.dosages) if Z is None else None,
        y=problem.y,
        fixed=fixed,
        line=(problem.line if Z is None else np.arange(n)) + 1,
        weights=np.ones(n),
    )
    (genetic, residual), beta[kept] = fit["variances"], fit["coefficients"]
    values = fit["genetic"] if Z is None else genetic * kernel @ (fit["dual"] @ Z)
    return RList(Beta_hat=beta, Sigma2K_hat=genetic, Sigma2E_hat=residual), values


def _fault(kernel: np.ndarray, native: RList, first: bool) -> str:
    if not first and not np.isclose(kernel.max(), 1):
        return (
            "KRMM 1.1 scales the kernel to fit its variances, but not to predict from them. If the "
            "kernel is singular, as centred markers make it, the variances are off too."
        )
    eigenvalues = np.linalg.eigvalsh(kernel)
    if eigenvalues[0] < 1.5e-8 * eigenvalues[-1]:  # where MASS::ginv cuts
        return (
            "the kernel is singular, as centred markers, duplicate lines or few markers make it. "
            "KRMM takes its pseudo-inverse, which leaves the null space without a penalty."
        )
    if 0 in (native.Sigma2K_hat, native.Sigma2E_hat):
        return "the optimum has a variance of 0, and KRMM's EM stops silently before reaching it."
    return (
        "KRMM's EM stopped before the optimum. It ends at nb_iter, or once either variance moves "
        "by less than convergence_precision in absolute terms, which is at once for a small one."
    )


def _lone_candidate(problem: Problem, native: RList, r: RList, tolerance: float) -> Quantity:
    """The genetic value of the best line, predicted alone. It must be its value in a batch."""
    X, no_fixed = r_matrix(problem.lines.dosages), np.zeros((len(problem.lines), len(r.Beta_hat)))
    batch = Predict_kernel_Ridge_MM(native, X, no_fixed)
    own, other = [
        Predict_kernel_Ridge_MM(fit, X[[batch.argmax()]], no_fixed[:1], engine=engine)
        for fit, engine in ((native, "native"), (r, "r"))
    ]
    quantity = Quantity("the best line, alone", own, other, tolerance)
    if abs(own - batch.max()) <= tolerance and not other.any():
        quantity.excuse = "KRMM centres the targets on their own means, so a lone one gets 0."
    return quantity
