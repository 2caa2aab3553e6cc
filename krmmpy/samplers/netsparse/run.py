"""Running chains until their predictions have converged, and summarising what they saw."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from krmmpy.kernels.coding import Coding
from krmmpy.samplers.chains import run_chains
from krmmpy.samplers.diagnostics import Convergence, effective_size, rhat
from krmmpy.samplers.netsparse.draws import Part
from krmmpy.samplers.netsparse.eigenbasis import Eigenbasis
from krmmpy.samplers.netsparse.gaps import GapPatterns
from krmmpy.samplers.netsparse.inputs import Inputs
from krmmpy.samplers.netsparse.trait import Trait
from krmmpy.samplers.netsparse.windows import Windows

GROWTH = 1.3
# This share of the run is discarded, however long the run turns out to be.
BURN_IN = 0.2
WATCHED_LINES, WATCHED_DRAWS = 400, 400
# Nothing watches candidates, whose R-hat lies up to twice as far from 1.
STOP_RHAT, STOP_EFFECTIVE_SIZE = 1.025, 150


class Pace(NamedTuple):
    stride: int  # iterations from one recorded state to the next
    first: int  # iterations before the first verdict
    excused: float  # the share of lines that need only pass the verdict, and not the limits above


PACES = {"published": Pace(10, 2000, 0.0), "adaptive": Pace(4, 600, 0.01)}
SHARED = Inputs, Coding, Eigenbasis, GapPatterns, Windows  # no chain changes these


class Chain(ABC):
    """One Markov chain of a model. All its numbers are on the standardised trait's scale."""

    trait: Trait

    @abstractmethod
    def advance(self, iterations: int) -> None: ...

    @abstractmethod
    def values(self) -> np.ndarray:
        """The lines' genetic values now, padded and up to a constant."""

    @abstractmethod
    def parameters(self) -> dict[str, float]:
        """The numbers worth tracing, now."""

    @abstractmethod
    def tallies(self) -> dict[str, np.ndarray]:
        """Estimates from the last iteration, by input: at least `effects` and `inclusion`."""

    @abstractmethod
    def snapshot(self) -> Any:
        """What `parts` needs of the present state."""

    @abstractmethod
    def parts(self, snapshots: list[Any], means: dict[str, np.ndarray]) -> list[Part]:
        """The stored posterior, from all chains' snapshots and mean tallies."""


@dataclass
class Posterior:
    parts: list[Part]
    means: dict[str, np.ndarray]  # of the tallies, and of the lines' `values`
    trace: pd.DataFrame  # indexed by chain and draw
    predictions: Convergence
    parameters: Convergence
    iterations: int


def _evenly(window: range, count: int) -> np.ndarray:
    return np.unique(np.linspace(window.stop - 1, window.start, count).round().astype(int))


class Recorder:
    """A chain's history, in memory that stays small however long the run becomes."""

    def __init__(self, chain: Chain, stride: int, burn_ins: set[int]) -> None:
        self.chain, self.stride, self.burn_ins = chain, stride, burn_ins
        self.n_lines = np.count_nonzero(chain.trait.weights)
        self.watched = _evenly(range(self.n_lines), WATCHED_LINES)
        self.fitted: list[np.ndarray] = []
        self.trace: list[dict[str, float]] = []
        self.totals: dict[str, np.ndarray] = {}
        self.earlier_totals: dict[int, dict[str, np.ndarray]] = {}
        self.snapshots: dict[int, Any] = {}
        self.wanted: set[int] = set()

    def __call__(self, records: int) -> None:
        for index in range(len(self.trace), len(self.trace) + records):
            if index in self.burn_ins:
                self.earlier_totals[index] = self.totals
            self.chain.advance(self.stride)
            values = self.chain.values()[: self.n_lines].astype(float)
            values -= values.mean()
            tallies = {"values": values, **self.chain.tallies()}
            self.totals = {name: self.totals.get(name, 0) + tallies[name] for name in tallies}
            genetic, noise = values @ values / len(values), 1 / self.chain.trait.noise["precision"]
            variances = {"h2": genetic / (genetic + noise), "genetic": genetic, "residual": noise}
            self.trace.append({**variances, **self.chain.parameters()})
            self.fitted.append(values[self.watched].astype(np.float32))
            if index in self.wanted:
                self.snapshots[index] = self.chain.snapshot()

    def plan(self, window: range, count: int) -> None:
        """Aim for `count` evenly spread snapshots in a window, reusing those there are."""
        wanted, done = _evenly(window, count), len(self.trace)
        usable = [index for index in self.snapshots if index in window]
        kept = _evenly(range(len(usable)), min(len(usable), int((wanted < done).sum())))
        self.snapshots = {usable[k]: self.snapshots[usable[k]] for k in kept}
        self.wanted = set(wanted)

    def means(self, first: int) -> dict[str, np.ndarray]:
        earlier, count = self.earlier_totals[first], len(self.trace) - first
        return {name: (total - earlier.get(name, 0)) / count for name, total in self.totals.items()}


def schedule(pace: Pace, n_iter: int | None, max_iter: int) -> tuple[int, list[range]]:
    """The stride, and the ever later windows of records by which to judge convergence."""
    last = n_iter or max_iter
    stride = int(np.clip(last // 100, 1, pace.stride))
    lengths = [last if n_iter else min(pace.first, last)]
    while lengths[-1] < last:
        lengths.append(min(int(lengths[-1] * GROWTH), last))
    return stride, [range(int(BURN_IN * length) // stride, length // stride) for length in lengths]


def sample(
    chains: Sequence[Chain],
    stride: int,
    windows: list[range],
    excused: float,
    n_draws: int,
    n_jobs: int | None,
) -> Posterior:
    """Run to the first of the windows in which the lines' values have converged, or the last."""
    recorders = [Recorder(chain, stride, {w.start for w in windows}) for chain in chains]
    for window in windows:
        length = window.stop
        for recorder in recorders:
            recorder.plan(window, -(-n_draws // len(chains)))
        more, label = length - len(recorders[0].trace), f"Sampling to iteration {length * stride}"
        run_chains(recorders, more, label=label, n_jobs=n_jobs, shared=SHARED)
        kept = _evenly(window, WATCHED_DRAWS)
        fitted = np.array([recorder.fitted for recorder in recorders])[:, kept]
        rhats, sizes = rhat(fitted), effective_size(fitted)
        worst = {"genetic values": fitted[..., [rhats.argmax(), sizes.argmin()]]}
        verdict = Convergence.of(worst, "Allow more iterations.")
        slow = (rhats > STOP_RHAT) | (sizes < STOP_EFFECTIVE_SIZE)
        if verdict.converged and slow.mean() <= excused:
            break
    by_chain = [recorder.means(window.start) for recorder in recorders]
    means = {name: np.mean([own[name] for own in by_chain], axis=0) for name in by_chain[0]}
    frames = {c: pd.DataFrame([r.trace[k] for k in kept]) for c, r in enumerate(recorders)}
    trace = pd.concat(frames, names=["chain", "draw"])
    traces = {name: trace[name].to_numpy().reshape(len(chains), -1) for name in trace}
    remedy = "Predictions often converge long before these do; for these, set a larger n_iter."
    snapshots = [snapshot for recorder in recorders for snapshot in recorder.snapshots.values()]
    parts = recorders[0].chain.parts(snapshots, means)  # a cluster sends back a copy
    return Posterior(parts, means, trace, verdict, Convergence.of(traces, remedy), length * stride)
