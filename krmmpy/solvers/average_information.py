"""REML for any list of terms, by average information (Gilmour, Thompson and Cullis 1995).

Each step maximises the quadratic model of the likelihood over non-negative variances, so a
component can rest on the boundary and leave it again, and is halved until the likelihood rises.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import nnls

from krmmpy.runtime import progress
from krmmpy.runtime.errors import note
from krmmpy.solvers.equations import Equations
from krmmpy.solvers.plot_data import PlotData
from krmmpy.solvers.priors import Prior, log_prior
from krmmpy.solvers.terms import Related, Term

# No variance falls below this share of the trait's variance.
FLOOR = 1e-9
_MOST_STEPS = 200
# The secant correction may scale the average information by a factor within these bounds.
_CORRECTIONS = 0.5, 10
# The likelihood is taken as quadratic once a step promises no more than this in 2·log L.
_NEAR = 20.0
# The damping of loadings starts at this share of their mean information.
_DAMPING = 0.01
# The search ends when the next step is this small a share of a standard error. With plots, steps
# cost the cube of the lines or effects, and the tolerance grows with that between these limits.
_TOLERANCES, _COSTLY_SIZE = (1e-5, 1e-2), 1000


class Likelihood(Protocol):
    log_likelihood: float

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The score, and a positive semi-definite information matrix."""


Point = TypeVar("Point", bound=Likelihood)


@dataclass(frozen=True)
class Optimum(Generic[Point]):
    equations: Point
    parameters: np.ndarray
    height: float  # the log of the likelihood × the priors
    at_zero: np.ndarray  # a variance on the boundary stays a hair above 0, to keep lines in order
    covariance: np.ndarray  # of the parameters


def fit_terms(
    data: PlotData,
    terms: Sequence[Term],
    start: np.ndarray | None = None,
    priors: Sequence[Prior] = (),
) -> Optimum[Equations]:
    """Maximise the restricted likelihood × the priors. `start` is as `Equations.variances`."""
    groups, (units, even) = len(data.within_df), units_and_start(data, terms)
    lines = int(data.line.max()) + 1
    size = max(lines * any(isinstance(t.covariance, Related) for t in terms), data.design.shape[1])
    plots = data.within_df.any() or data.spans or groups > 1
    if any(term.columns is not None for term in terms):  # a surface's variances are ill-determined
        size = max(size, _COSTLY_SIZE)
    return maximise(
        partial(Equations, data, terms),
        even if start is None else start,
        units,
        np.full(len(units), FLOOR),
        priors,
        tolerance_at(float(size) ** 3 if plots else 0),
    )


def units_and_start(data: PlotData, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
    """Each variance if it explained the whole trait, and a start at which the terms share half."""
    groups = len(data.within_df)
    units = (
        data.variance / np.r_[[t.covariance.kernel_variance for t in terms], [data.noise] * groups]
    )
    return units, units * np.r_[np.full(len(terms), 0.5 / max(len(terms), 1)), [0.5] * groups]


def tolerance_at(operations: float) -> float:
    return float(np.clip(operations / _COSTLY_SIZE**3 * _TOLERANCES[1], *_TOLERANCES))


def maximise(
    evaluate: Callable[[np.ndarray], Point],
    start: np.ndarray,
    units: np.ndarray,
    lower: np.ndarray,
    priors: Sequence[Prior],
    tolerance: float,
) -> Optimum[Point]:
    """`lower` is each parameter's least value, in its `units`. Loadings have none."""
    shares, free = np.maximum(start / units, lower), np.isinf(lower)
    point, damping = evaluate(shares * units), _DAMPING
    secant = _Secant()

    def climb(step: np.ndarray, height: float) -> tuple[Point, float]:
        """The first point along the step that is higher, or else the start; and how far it is."""
        for fraction in 0.5 ** np.arange(12):
            with suppress(np.linalg.LinAlgError):
                trial = evaluate(moved := (shares + fraction * step) * units)
                if trial.log_likelihood + log_prior(priors, moved)[0] > height:
                    return trial, fraction
                del trial
        return evaluate(shares * units), 0.0

    with progress.task("Estimating variances") as advance:
        for _ in range(_MOST_STEPS):
            score, information = point.derivatives()
            height, slope, curvature = log_prior(priors, shares * units)
            score, height = (score + slope) * units, height + point.log_likelihood
            information = made_definite((information + curvature) * np.outer(units, units))
            # Some mixtures of loadings hardly change the likelihood, and must not run away.
            ridge = damping * free * information.diagonal()[free].sum() / max(free.sum(), 1)
            curved = secant.corrected(information, shares, score) if free.any() else information
            step = _bounded_step(shares, lower, score, curved + np.diag(ridge))
            if score @ step < tolerance**2:
                break
            del point  # its matrices would double the memory
            point, fraction = climb(step, height)
            if not fraction:
                break
            shares, damping = shares + fraction * step, max(damping / 4 / fraction**4, 1e-7)
            advance(1)
        else:
            note(f"The variance components had not settled after {_MOST_STEPS} steps.")
    covariance = np.linalg.inv(information) * np.outer(units, units)
    return Optimum(point, shares * units, height, ~free & (shares < 10 * lower), covariance)


class _Secant:
    """What the last steps have shown that the average information lacks, by BFGS's update.

    With loadings, it can be half or twice the true curvature, and the steps then zigzag.
    """

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._missing: np.ndarray | float = 0.0

    def corrected(self, information: np.ndarray, at: np.ndarray, score: np.ndarray) -> np.ndarray:
        last, self._last = self._last, (at, score)
        if last is None or last[1] @ (step := at - last[0]) > _NEAR:
            self._missing = 0.0
            return information
        total, fall = made_definite(information + self._missing), last[1] - score
        expected = total @ step
        if (found := fall @ step) < 0.2 * (size := expected @ step):  # Powell's damping
            fall = expected + 0.8 * size / (size - found) * (fall - expected)
        total += np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / size
        # Directions in which the likelihood seems flat must not draw long steps.
        ratios, turn = eigh(total, information)
        back = information @ turn
        total = (back * ratios.clip(*_CORRECTIONS)) @ back.T
        self._missing = total - information
        return total


def made_definite(information: np.ndarray) -> np.ndarray:
    """Kernels that are copies of each other would make the matrix singular."""
    information = (information + information.T) / 2
    scale = np.sqrt(np.abs(information.diagonal()) + 1e-12)
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    return (vectors * values.clip(1e-9)) @ vectors.T * np.outer(scale, scale)


def _bounded_step(
    shares: np.ndarray, lower: np.ndarray, score: np.ndarray, information: np.ndarray
) -> np.ndarray:
    scale = np.sqrt(information.diagonal())  # variances near 0 have far more information
    root = np.linalg.cholesky(information / np.outer(scale, scale))
    room = np.minimum(shares - lower, 10)
    target = root.T @ (room * scale) + np.linalg.solve(root, score / scale)
    return nnls(root.T, target)[0] / scale - room
