"""A model of several traits in the form that the compiled sweep reads.

    Y = fixed effects + Σ X·(B ∘ D) + E

A row of B is N(0, λ·Ω) for its term's Ω, and row i of E is N(0, R / weightᵢ). D is 1, or for a
sparse term 0 or 1. λ is 1, or for a heavy-tailed term ν / χ²(ν). Missing cells are drawn too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from krmmpy.runtime.linalg import independent_columns
from krmmpy.samplers.columns import Columns, padded
from krmmpy.samplers.multitrait.covariances import FA, HALF_T, CovariancePrior, Covariances, Priors
from krmmpy.samplers.multitrait.state import Problem, State, Work
from krmmpy.samplers.multitrait.sweep import run_sweeps


@dataclass(frozen=True)
class TraitsTerm:
    columns: Columns
    prior: CovariancePrior
    counts: np.ndarray | None = None  # 2 × traits: the beta prior of a sparse term's shares
    by_trait: bool = False  # otherwise a marker is in for all traits or for none
    tail_degrees: float = 0.0  # ν, or 0 for normal effects; not with `by_trait`


class _FixedBasis(NamedTuple):
    """Orthonormal columns: first those that all traits share, and then each trait's own."""

    columns: np.ndarray
    owners: np.ndarray  # a trait, or −1
    to_coefficients: np.ndarray  # traits × these columns × the given ones
    estimable: np.ndarray  # the given columns × traits

    @classmethod
    def of(
        cls, fixed: np.ndarray, wanted: np.ndarray, seen: np.ndarray, weights: np.ndarray
    ) -> "_FixedBasis":
        """A column that the `seen` cells of a trait cannot estimate is left out for that trait."""
        estimable = np.zeros_like(wanted)
        for k, rows in enumerate(seen.T):
            own = np.flatnonzero(wanted[:, k])
            estimable[own[independent_columns(fixed[rows][:, own])], k] = True
        shared = np.flatnonzero(estimable.all(axis=1))
        extra = [np.setdiff1d(np.flatnonzero(own), shared) for own in estimable.T]
        owners = np.repeat(np.arange(-1, len(extra)), [len(shared), *map(len, extra)])
        columns = np.zeros((len(owners), len(fixed)))
        back = np.zeros((len(extra), len(owners), len(wanted)))
        for k, own in enumerate(extra if len(owners) else ()):
            given, places = np.r_[shared, own], np.flatnonzero((owners == -1) | (owners == k))
            if given.size:
                root = np.linalg.qr(fixed[:, given] * np.sqrt(weights)[:, None], "r")
                root *= np.sign(root.diagonal())[:, None]
                inverse = linalg.solve_triangular(root, np.eye(len(root))).T
                back[k][np.ix_(places, given)] = inverse
                columns[places] = inverse @ fixed[:, given].T
        return cls(columns, owners, back, estimable)


class TraitsModel:
    """`Y` is lines × traits, with NaN. `wanted` says which traits each column of `fixed` is for."""

    def __init__(
        self,
        Y: np.ndarray,
        weights: np.ndarray,
        fixed: np.ndarray,
        wanted: np.ndarray,
        terms: Sequence[TraitsTerm],
        residual: CovariancePrior,
    ) -> None:
        self._given = Y, weights, fixed, wanted, terms, residual
        self.terms, (lines, traits), missing = terms, Y.shape, np.isnan(Y)
        self.priors = [*(term.prior for term in terms), residual]
        self.basis = _FixedBasis.of(fixed, wanted, ~missing, weights)
        edges = np.cumsum([0, *(len(term.columns) for term in terms)])
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        gaps, pattern = np.unique(missing, axis=0, return_inverse=True)
        columns = [term.columns for term in terms]
        counts = [np.zeros((2, traits)) if t.counts is None else t.counts for t in terms]
        self.problem = Problem(
            edges=edges,
            packed=np.array([own.packed for own in columns], bool),
            counts=np.array(counts, float).reshape(-1, 2, traits),
            by_trait=np.array([term.by_trait for term in terms], bool),
            tail_degrees=np.array([term.tail_degrees for term in terms], float),
            addresses=np.concatenate([np.zeros(0, np.int64), *(c.addresses for c in columns)]),
            levels=np.concatenate([np.zeros((0, 4), np.float32), *(c.levels for c in columns)]),
            squares=np.concatenate([np.zeros(0), *(own.squares(weights) for own in columns)]),
            y=np.array(Y.T, float, order="C"),
            weights=np.array(weights, float),
            basis=self.basis.columns,
            owners=self.basis.owners,
            gaps=gaps,
            gap_rows=np.argsort(pattern, kind="stable"),
            gap_edges=np.cumsum([0, *np.bincount(pattern)]),
        )
        self._priors, p, count = Priors.of(self.priors), edges[-1], len(terms)
        square = count + 1, traits, traits
        self._shapes = [(p, traits), (p, traits), (p,), (count, traits, lines)]
        self._shapes += [(len(self.basis.owners), traits), (count, traits)]
        self._shapes += [square, square, square[:2], square]
        self._cuts = np.cumsum([math.prod(shape) for shape in self._shapes])
        self.size = int(self._cuts[-1])

    def __reduce__(self) -> tuple[object, ...]:
        return TraitsModel, self._given  # the problem holds addresses

    def unpack(self, vectors: np.ndarray) -> tuple[State, Covariances]:
        parts = zip(np.split(vectors, self._cuts[:-1], axis=-1), self._shapes, strict=True)
        arrays = [part.reshape(*vectors.shape[:-1], *shape) for part, shape in parts]
        return State(*arrays[:6]), Covariances(*arrays[6:])

    def coefficients(self, state: State) -> np.ndarray:
        """The given fixed columns × traits."""
        return np.einsum("...bk,kbc->...ck", state.fixed, self.basis.to_coefficients)

    def means(self, state: State) -> np.ndarray:
        """Traits × lines: all but the residual."""
        return state.fixed.swapaxes(-1, -2) @ self.basis.columns + state.values.sum(axis=-3)

    def start(self, scatter: np.random.Generator | None) -> tuple[np.ndarray, Work]:
        """No effects, and covariances at their priors' modes or scattered around them."""
        problem, vector = self.problem, np.zeros(self.size)
        (state, covariances), (traits, lines) = self.unpack(vector), problem.y.shape
        state.included[:] = state.scales[:] = 1
        totals = problem.counts.sum(axis=1)
        np.divide(problem.counts[:, 0], totals, out=state.inclusion, where=totals > 0)
        for t, prior in enumerate(self.priors):
            sizes = np.ones(traits) if scatter is None else scatter.lognormal(0, 0.25, traits)
            covariances.matrices[t] = matrix = prior.mode * np.outer(sizes, sizes)
            covariances.specific[t] = matrix.diagonal()
            covariances.scales[t] = prior.scale * (4 if prior.kind == HALF_T else 1)
            if prior.kind == FA:
                turns = np.cos(
                    np.outer(np.arange(traits) + 0.5, np.arange(traits)) * np.pi / traits
                )
                loadings = turns * self._priors.free[t] * np.sqrt(matrix.diagonal() / 4)[:, None]
                covariances.loadings[t] = loadings
        filled = np.where(np.isnan(problem.y), np.nanmean(problem.y, axis=1)[:, None], problem.y)
        mine = (problem.owners[:, None] < 0) | (problem.owners[:, None] == np.arange(traits))
        state.fixed[:] = mine * (problem.basis @ (filled * problem.weights).T)
        rows = traits + (-traits % 4 if traits % 4 == 3 else traits % 2)  # passes take 4 or 2
        work = padded(np.zeros((rows, lines))), padded(problem.weights)
        return vector, Work(filled - self.means(state), *work)

    def run(
        self,
        vector: np.ndarray,
        work: Work,
        rng: np.random.Generator,
        done: int,
        count: int,
        thin: int,
        draws: np.ndarray,
    ) -> None:
        parts = self.problem, self._priors, *self.unpack(vector), work
        run_sweeps(*parts, rng, done, count, thin, vector, draws)
