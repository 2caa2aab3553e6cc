"""A model to sample, and the flat arrays in which the compiled sweep sees it.

y = fixed · β + Σ terms' columns · effects + Σ factors' effects[level] + e, with flat β and
Var(e) = σ²[group] / weight. Columns belong to lines, and a line may have several records.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Protocol, get_type_hints

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg, special

from krmmpy.runtime.errors import InputError
from krmmpy.samplers.columns import padded
from krmmpy.samplers.gibbs.priors import SPARSE, Prior
from krmmpy.samplers.gibbs.terms import Term

MOST_CLASSES = 100

# How a term's effects get their variances from its one `scale`.
COMMON, STUDENT, LAPLACE, SETS = range(4)
_FAMILIES = {"BayesA": STUDENT, "BayesB": STUDENT, "BL": LAPLACE, "BRR_sets": SETS}
GAMMA, BETA, HELD = range(3)  # the LASSO's prior on λ


class TermRow(Protocol):
    """A term as compiled code reads it. The floats are its prior's settings, by BGLR's names."""

    start: int
    stop: int
    family: int
    penalty: int
    packed: int
    sparse: int
    df0: float
    S0: float
    shape0: float
    rate0: float
    probIn: float
    counts: float
    shape: float
    rate: float
    shape1: float
    shape2: float
    max: float


_TERM = np.dtype(list(get_type_hints(TermRow).items()))
_NUMBERS = [name for name, kind in get_type_hints(TermRow).items() if kind is float]


@dataclass(frozen=True)
class Response:
    """The records. An ordinal or censored one has a hidden value, which starts at its `y`."""

    y: np.ndarray
    line: np.ndarray  # -1 for a record that says nothing of any line
    fixed: np.ndarray  # records × coefficients, of full rank, the intercept first
    weights: np.ndarray
    groups: np.ndarray  # from 0
    df0: float = 0.0  # the prior of each group's σ² is S0 / χ²(df0)
    S0: float = 0.0
    bounds: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # NaN if not censored
    classes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # from 0; σ² is 1
    n_records: int | None = None  # if these rows stand for more
    factors: Sequence[np.ndarray] = ()  # each random factor's level of each record, from 0

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray, ordinal: bool) -> "Response":
        """A line for each record, an intercept and one group. Use `replace` for more."""
        n = len(y)
        response = cls(y, np.arange(n), np.ones((n, 1)), weights, np.zeros(n, np.int64))
        if not ordinal:
            return response
        if (abs(weights - 1) > 1e-12).any():
            raise InputError("An ordinal trait takes no weights.")
        _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(counts) > MOST_CLASSES:
            raise InputError(
                f"The trait has {len(counts)} distinct values, and an ordinal one may have "
                f'{MOST_CLASSES}. Fit it with response_type="gaussian".'
            )
        scores = special.ndtri((counts.cumsum() - counts / 2) / n)
        return replace(response, y=scores[classes], classes=classes)

    def log_likelihood(self, means: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Of Gaussian records, for each draw of their means and of the groups' variances."""
        inverse_sd = (residual**-0.5)[:, self.groups] * np.sqrt(self.weights)
        logs = np.log(inverse_sd / np.sqrt(2 * np.pi)) - ((self.y - means) * inverse_sd) ** 2 / 2
        hidden = np.flatnonzero(~np.isnan(self.bounds[:, 0]))
        low, high = (self.bounds[hidden].T[:, None] - means[:, hidden]) * inverse_sd[:, hidden]
        logs[:, hidden] = log_mass(low, high)
        return logs.sum(axis=1)

    def pooled(self) -> "Response":
        """The same likelihood from a row for each line and a few for the contrasts within lines.

        For Gaussian records in one group. A sweep's cost then does not grow with the records.
        """
        weights = np.bincount(self.line, self.weights)
        table = np.column_stack([self.fixed, self.y])
        if self.factors or len(table) <= len(weights) + table.shape[1]:
            return self
        means = np.column_stack([np.bincount(self.line, self.weights * c) for c in table.T])
        means /= weights[:, None]
        within = np.linalg.qr((table - means[self.line]) * np.sqrt(self.weights)[:, None], "r")
        rows = np.vstack([means, within])
        return replace(
            self,
            y=rows[:, -1],
            line=np.r_[np.arange(len(means)), np.full(len(within), -1)],
            fixed=rows[:, :-1],
            weights=np.r_[weights, np.ones(len(within))],
            groups=np.zeros(len(rows), np.int64),
            n_records=len(table),
        )


class Problem(NamedTuple):
    """What all chains share. Markers of all terms lie end to end."""

    terms: np.ndarray
    addresses: np.ndarray
    levels: np.ndarray
    sets: np.ndarray
    squares: np.ndarray  # groups × markers
    line: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    group_sizes: np.ndarray
    basis: np.ndarray  # of the fixed effects, orthonormal: single draws are then a joint one
    bounds: np.ndarray
    classes: np.ndarray
    strides: np.ndarray  # of each threshold's proposals
    df0: float
    S0: float


class State(NamedTuple):
    """The parameters, as views of one vector; or of several draws, along leading axes."""

    effects: np.ndarray  # exactly 0 for a marker that is left out
    variances: np.ndarray  # the prior variance of each effect
    values: np.ndarray  # terms × lines
    fixed: np.ndarray  # in `Problem.basis`
    residual: np.ndarray  # each group's σ²
    thresholds: np.ndarray  # the first is held, since the intercept is free
    scale: np.ndarray  # of each term: the common variance, S of BayesA and BayesB, or σ² / λ²
    inclusion: np.ndarray


class Factors(NamedTuple):
    """The random factors. They are apart because each array in `State` costs every call time."""

    levels: np.ndarray  # factors × records
    edges: np.ndarray  # where each factor's effects start, and where the last one's end
    effects: np.ndarray  # with `variances`, views of the end of the parameters' vector
    variances: np.ndarray


class Work(NamedTuple):
    """What else a chain carries from sweep to sweep."""

    y: np.ndarray
    level: np.ndarray  # each record's fixed part, plus its factors' effects
    errors: np.ndarray
    line_residual: np.ndarray  # each line's sum of precision × error
    line_precision: np.ndarray


class Model:
    """A response and its terms, ready to sample."""

    def __init__(self, response: Response, terms: Sequence[Term]) -> None:
        self.response, self.terms = response, terms
        self.n_lines = int(response.line.max()) + 1
        edges = np.cumsum([0, *(len(term.columns) for term in terms)])
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        # Compiled loops check no bounds. reshape refuses a wrong length, and bincount a level < 0.
        self._levels = factors = np.array(response.factors, np.int64).reshape(
            len(response.factors), len(response.y)
        )
        self._edges = np.cumsum([0, *(len(np.bincount(index)) for index in factors)])
        self.factor_spans = [slice(*pair) for pair in pairwise(self._edges)]
        factor = np.linalg.qr(response.fixed * np.sqrt(response.weights)[:, None], "r")
        self.from_basis = linalg.solve_triangular(factor, np.eye(len(factor))).T
        self.thresholds, strides = _thresholds(response.classes)
        sizes = np.bincount(response.groups) if response.n_records is None else [response.n_records]
        sets = [np.zeros(len(t.columns)) if t.sets is None else t.sets for t in terms]
        self.problem = Problem(
            terms=term_rows(
                [t.prior for t in terms], self.spans, [t.columns.packed for t in terms]
            ),
            addresses=_joined([term.columns.addresses for term in terms], np.int64),
            levels=_joined([term.columns.levels.ravel() for term in terms], np.float32),
            sets=_joined(sets, np.int64),
            squares=np.array([self._squares(group) for group in range(len(sizes))]),
            line=np.array(response.line, np.int64),
            weights=np.array(response.weights, float),
            groups=np.array(response.groups, np.int64),
            group_sizes=np.array(sizes, float),
            basis=np.ascontiguousarray(self.from_basis @ response.fixed.T),
            bounds=np.array(response.bounds, float, order="C"),
            classes=np.array(response.classes, np.int64),
            strides=strides,
            df0=float(response.df0),
            S0=float(response.S0),
        )
        p, t = edges[-1], len(terms)
        lengths = [p, p, t * self.n_lines, len(factor), len(sizes), len(strides), t, t]
        lengths += [self._edges[-1], len(factors)]
        self._cuts, self.size = np.cumsum(lengths[:-1]), int(sum(lengths))

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.response, self.terms)  # the problem holds addresses

    def _squares(self, group: int) -> np.ndarray:
        r = self.response
        chosen = (r.groups == group) & (r.line >= 0)
        weights = np.bincount(r.line[chosen], r.weights[chosen], self.n_lines)
        return _joined([term.columns.squares(weights) for term in self.terms], float)

    def unpack(self, vectors: np.ndarray) -> State:
        state = State(*np.split(vectors, self._cuts, axis=-1)[:-2])
        shape = (*vectors.shape[:-1], len(self.terms), self.n_lines)
        return state._replace(values=state.values.reshape(shape))

    def factors(self, vectors: np.ndarray) -> Factors:
        return Factors(self._levels, self._edges, *np.split(vectors, self._cuts[-2:], axis=-1)[1:])

    def start(self, scatter: np.random.Generator | None) -> tuple[np.ndarray, Work]:
        """No effects, and variances at their priors' modes or scattered around them."""
        r, vector = self.response, np.zeros(self.size)
        state, mode = self.unpack(vector), (r.S0 or np.var(r.y)) / (r.df0 + 2)
        state.fixed[:] = self.problem.basis @ (r.weights * r.y)
        state.residual[:] = 1 if r.classes.size else _scattered(scatter) * mode
        state.thresholds[:] = self.thresholds
        for t, (term, span) in enumerate(zip(self.terms, self.spans, strict=True)):
            if term.prior["model"] == "BL":
                scale = state.residual[0] / term.prior["lambda"] ** 2
                start = 2 * scale, scale, 1.0
            else:
                start = starting_values(term.prior, scatter)
            state.variances[span], state.scale[t], state.inclusion[t] = start
        self.factors(vector).variances[:] = [_scattered(scatter) / 4 for _ in r.factors]
        level, lines = state.fixed @ self.problem.basis, np.zeros(self.n_lines)
        return vector, Work(np.array(r.y, float), level, r.y - level, padded(lines), padded(lines))


def _joined(parts: list[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype), *parts]).astype(dtype, copy=False)


def term_rows(
    priors: Sequence[Prior], spans: Sequence[slice], packed: Sequence[bool] | None = None
) -> np.ndarray:
    rows = [
        (
            span.start,
            span.stop,
            _FAMILIES.get(prior["model"], COMMON),
            {"beta": BETA, "FIXED": HELD}.get(prior.get("type", ""), GAMMA),
            packed is not None and packed[t],
            prior["model"] in SPARSE,
            *(prior.get(name, 0) for name in _NUMBERS),
        )
        for t, (prior, span) in enumerate(zip(priors, spans, strict=True))
    ]
    return np.array(rows, _TERM)


def starting_values(
    prior: Prior, scatter: np.random.Generator | None
) -> tuple[float, float, float]:
    """Each effect's variance, their scale and the share included; not for the LASSO."""
    variance = _scattered(scatter) * (prior["S0"] or prior["usual S0"]) / (prior["df0"] + 2)
    student, share = _FAMILIES.get(prior["model"]) == STUDENT, 1.0
    if prior["model"] in SPARSE:
        share = 1 / (1 + 1 / (_scattered(scatter) * prior["probIn"] / (1 - prior["probIn"])))
    return variance, variance * (prior["df0"] + 2 if student else 1), share


def _scattered(scatter: np.random.Generator | None) -> float:
    return 1.0 if scatter is None else scatter.lognormal(0, 0.5)


def _thresholds(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal quantiles of the classes' shares, and strides of about 2.4 conditional deviations."""
    if not classes.size:
        return np.zeros(0), np.zeros(0)
    counts = np.bincount(classes)
    thresholds = special.ndtri(counts.cumsum()[:-1] / classes.size)
    information = counts * (0.3 + np.diff(np.r_[-np.inf, thresholds, np.inf]) ** -2)
    return thresholds, 2.4 / np.sqrt(information[:-1] + information[1:])


def log_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The log of the standard normal's mass between the bounds, from the nearer tail."""
    far, near = special.log_ndtr([np.minimum(low, -high), np.minimum(high, -low)])
    return near + np.log1p(-np.exp(far - near))
