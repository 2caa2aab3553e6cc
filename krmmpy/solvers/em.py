"""The EM iteration for REML of Jacquin et al. (2016), on Henderson's equations."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from krmmpy.runtime.errors import InputError, note


def em_reml(
    kernel_inverse: np.ndarray,
    y: np.ndarray,
    fixed: np.ndarray,
    incidence: np.ndarray,
    start: tuple[float, float],
    precision: float,
    most_steps: int,
    watch: Callable[[int, float, float], None],
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return β, u, σ²K and σ²E. It stops when both variances move by less than `precision` of
    their own size.

    Absorbing β leaves (ZᵀMZ + λK⁻¹)u = ZᵀMy. In a basis that makes both matrices diagonal, each
    step costs O(n).
    """
    basis = np.linalg.qr(fixed)[0]
    y_left, z_left = (values - basis @ (basis.T @ values) for values in (y, incidence))
    try:
        signals, vectors = scipy.linalg.eigh(z_left.T @ z_left, kernel_inverse)
    except np.linalg.LinAlgError as error:
        raise InputError(
            "Mat_K_inv is not positive definite. A singular kernel has no inverse, and its "
            "pseudo-inverse gives wrong variances: use Kernel_Ridge_MM, which needs neither."
        ) from error
    signals, targets = signals.clip(0), vectors.T @ (z_left.T @ y_left)
    genetic, residual = start
    for step in range(1, most_steps + 1):
        inverse = 1 / (signals + residual / genetic)
        effects = inverse * targets
        errors = y_left @ y_left - 2 * effects @ targets + signals @ effects**2
        updated = (
            (effects @ effects + residual * inverse.sum()) / len(signals),
            (max(errors, 0) + residual * (signals @ inverse + fixed.shape[1])) / len(y),
        )
        change = max(abs(updated[0] / genetic - 1), abs(updated[1] / residual - 1))
        genetic, residual = updated
        watch(step, genetic, residual)
        if change < precision:
            break
    else:
        note(
            f"EM had not converged after {most_steps} steps: the variances still move by "
            f"{change:.1g} of their size. Raise nb_iter, or use Kernel_Ridge_MM, which is exact."
        )
    random = vectors @ (targets / (signals + residual / genetic))
    return np.linalg.lstsq(fixed, y - incidence @ random)[0], random, genetic, residual
