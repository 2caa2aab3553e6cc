"""Reproducing kernel Hilbert space regression."""

from collections.abc import Callable
from functools import partial

from krmmpy.kernels.features import FeatureMap
from krmmpy.kernels.functions import NONLINEAR, Kernel
from krmmpy.kernels.pairs import Pairs
from krmmpy.models.mixed.estimator import Kernels, MarkerProblem
from krmmpy.models.mixed.matrix_free import fit_matrix_free, matrix_free_bytes
from krmmpy.models.mixed.predictor import Solution
from krmmpy.models.mixed.several import MixedTraits
from krmmpy.models.training import DENSE_LINES, dense_bytes
from krmmpy.runtime.errors import one_of, whole_number
from krmmpy.solvers.decay import best_decay
from krmmpy.solvers.line_data import LineData

_TUNING_LINES = 3000  # the rate is chosen on at most this many


class RKHS(MixedTraits):
    """y = Xβ + random factors + g + line + e, with g ~ N(0, σ²K) for a non-linear K, by REML.

    With p markers and s = rate_decay / p, as in KRMM:

    ==========  ==================================
    gaussian    exp(−s‖x − z‖²)
    laplacian   exp(−s‖x − z‖)
    polynomial  (scale·x·z + offset)^degree
    anova       (Σⱼ exp(−s(xⱼ − zⱼ)²))^degree
    ==========  ==================================

    Parameters
    ----------
    kernel : one of the above, or "precomputed"
        With "precomputed", X is a lines × lines kernel, or a list or dict of them.
    rate_decay : "auto" or float
        "auto" takes the rate, kept in `rate_decay_`, and the variances that maximise the
        restricted likelihood × (1 − h²). That factor keeps the residual variance off 0.
    degree : int, optional
        2 for the polynomial kernel and 3 for ANOVA unless given.
    scale, offset : float
    solver : "auto", "exact" or "nystrom"
        "nystrom" approximates K's non-linear part from `n_landmarks` of the lines.
        "auto" picks by size and memory.
    engine : "native" or "r"
        "r" fits by rrBLUP on kernlab's kernel. R has no rule for "auto", so the rate is krmmpy's.

    Examples
    --------
    >>> import krmmpy as kp
    >>> data = kp.simulate("E_A", seed=1, n_train=200, n_test=50, n_markers=500)
    >>> RKHS(rate_decay=0.5).fit(data.X_train, data.y_train).predict(data.X_test).shape
    (50,)
    """

    RESULTS = (*MixedTraits.RESULTS, "rate_decay")

    def __init__(
        self,
        kernel: str = "gaussian",
        *,
        rate_decay: float | str = "auto",
        degree: int | None = None,
        scale: float = 1.0,
        offset: float = 1.0,
        solver: str = "auto",
        n_landmarks: int = 1000,
        engine: str = "native",
    ) -> None:
        self.kernel = kernel
        self.rate_decay = rate_decay
        self.degree = degree
        self.scale = scale
        self.offset = offset
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.engine = engine

    @property
    def _penalised(self) -> bool:
        """When the rate is estimated too."""
        automatic = isinstance(self.rate_decay, str) and self.rate_decay == "auto"
        return automatic and str(self.kernel).lower() not in ("polynomial", "precomputed")

    def _landmarks(self, problem: MarkerProblem) -> int:
        return min(whole_number("n_landmarks", self.n_landmarks, 2), problem.dosages.shape[0])

    def _solvers(self, problem: MarkerProblem, kernels: Kernels) -> dict[str, float]:
        n, p = problem.dosages.shape
        needs = {
            "exact": dense_bytes(n, 1),
            "nystrom": matrix_free_bytes(n, p, problem.n_columns, self._landmarks(problem)),
        }
        return needs if n <= DENSE_LINES else dict(reversed(needs.items()))

    def _large_solver(
        self, problem: MarkerProblem, kernels: Kernels
    ) -> Callable[[LineData], Solution]:
        landmarks = problem.dosages.take_lines(problem.sample(self._landmarks(problem)))
        features = FeatureMap.approximating(kernels["genetic"], problem.coding, landmarks)
        return partial(fit_matrix_free, features, problem.dosages, penalised=self._penalised)

    def _kernels(self, problem: MarkerProblem) -> Kernels:
        kind = one_of("kernel", self.kernel, (*NONLINEAR, "precomputed"))
        degree = (3 if kind == "anova" else 2) if self.degree is None else self.degree
        rate = 1.0 if self._penalised else self.rate_decay
        kernel = Kernel.nonlinear(kind, rate, degree, self.scale, self.offset)
        if self._penalised:
            pairs, data = problem.pairs, problem.data
            if problem.dosages.shape[0] > _TUNING_LINES:
                sample = problem.sample(_TUNING_LINES)
                pairs = Pairs(problem.coding, problem.dosages.take_lines(sample))
                data = data.subset(sample)
            kernel = best_decay(kernel, pairs, data)
        if kind != "polynomial":
            self.rate_decay_ = kernel.rate_decay
        return {"genetic": kernel}
