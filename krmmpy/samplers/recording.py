"""Running any Gibbs sampler's chains, and summing up their draws in bounded memory."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from krmmpy.runtime.compiled import jit
from krmmpy.runtime.errors import InputError, whole_number
from krmmpy.samplers.chains import chain_generators, chain_threads, run_chains

BATCH_VALUES = 2**18
# The values of this many lines are traced, to judge convergence.
WATCHED_LINES = 20

Traces = dict[str, np.ndarray]
Carried = TypeVar("Carried")


@dataclass(frozen=True)
class Schedule:
    """Draws are the sweeps that `thin` divides; those after `burn_in` are kept."""

    n_iter: int
    burn_in: int
    thin: int
    generators: list[np.random.Generator]
    n_jobs: int | None

    @classmethod
    def checked(
        cls, settings: Mapping[str, object], seed: object, n_jobs: int | None
    ) -> "Schedule":
        """`settings` are the iterations, burn-in, thinning and chains, under the user's names."""
        names = list(settings)
        n_iter, burn_in, thin, n_chains = map(whole_number, names, settings.values(), (1, 0, 1, 1))
        if burn_in >= n_iter:
            raise InputError(f"{names[1]} ({burn_in}) must be below {names[0]} ({n_iter}).")
        if n_iter // thin == burn_in // thin:
            raise InputError(
                f"No draw is kept: no iteration from {burn_in + 1} to {n_iter} is a multiple of "
                f"{names[2]} ({thin})."
            )
        chain_threads(n_jobs)  # refuses a bad value before the work starts
        return cls(n_iter, burn_in, thin, chain_generators(seed, n_chains), n_jobs)

    @property
    def n_burnt(self) -> int:
        return self.burn_in // self.thin

    @property
    def n_kept(self) -> int:
        return self.n_iter // self.thin - self.n_burnt


class Moments:
    """The running mean and standard deviation of one chain's draws of an array."""

    count = 0

    def add(self, draws: np.ndarray) -> None:
        if not self.count:
            self.mean, self.squares = np.zeros((2, *draws.shape[1:]))
        rows = np.ascontiguousarray(draws, float).reshape(len(draws), self.mean.size)
        _accumulate(rows, self.count, self.mean.reshape(-1), self.squares.reshape(-1))
        self.count += len(draws)

    @staticmethod
    def pool(chains: Sequence["Moments"]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation over chains of equal length."""
        means = np.array([chain.mean for chain in chains])
        within = np.mean([chain.squares / chain.count for chain in chains], axis=0)
        return means.mean(axis=0), np.sqrt(within + means.var(axis=0))


@jit
def _accumulate(rows: np.ndarray, count: int, mean: np.ndarray, squares: np.ndarray) -> None:
    for row in rows:
        count += 1
        for k in range(row.size):
            step = row[k] - mean[k]
            mean[k] += step * (1 / count)
            squares[k] += step * step * (1 - 1 / count)


class Recording(ABC):
    """Sums up one chain's draws of any sampler, as running moments and traces."""

    def __init__(self) -> None:
        self.moments: dict[str, Moments] = defaultdict(Moments)
        self.history: dict[str, list[np.ndarray]] = defaultdict(list)

    @abstractmethod
    def __call__(self, vectors: np.ndarray, burnt: int) -> None:
        """Take the next draws of the state, of which the first `burnt` are burn-in."""

    def remember(self, traces: Traces) -> None:
        for name, values in traces.items():
            self.history[name].append(values.copy())


class Pooled:
    """The results of chains that have ended."""

    def __init__(self, recordings: Sequence[Recording], n_kept: int) -> None:
        first = recordings[0]
        self.moments = {k: Moments.pool([r.moments[k] for r in recordings]) for k in first.moments}
        # Both are chains × draws × anything. Only `history` has the burn-in.
        self.history = {
            k: np.array([np.concatenate(r.history[k]) for r in recordings]) for k in first.history
        }
        self.traces = {name: values[:, -n_kept:] for name, values in self.history.items()}


class Sampler(Protocol[Carried]):
    """A model whose state is one vector of `size` numbers. A chain also carries work arrays."""

    size: int

    def start(self, scatter: np.random.Generator | None) -> tuple[np.ndarray, Carried]: ...

    def run(
        self,
        vector: np.ndarray,
        work: Carried,
        rng: np.random.Generator,
        done: int,
        count: int,
        thin: int,
        draws: np.ndarray,
        /,
    ) -> None:
        """Take `count` sweeps after `done`. Each thin-th copies the vector to a row of `draws`."""


class _Chain(Generic[Carried]):
    """Draws gather in a batch of fixed size, so that no sum depends on the bursts' lengths."""

    def __init__(
        self, schedule: Schedule, number: int, sampler: Sampler[Carried], recording: Recording
    ) -> None:
        self.schedule, self.sampler, self.recording = schedule, sampler, recording
        self.rng = schedule.generators[number]
        self.vector, self.work = sampler.start(self.rng if number else None)
        self.batch = np.empty((np.clip(BATCH_VALUES // sampler.size, 8, 512), sampler.size))
        self.done = self.reported = 0

    def __call__(self, steps: int) -> None:
        thin, stop = self.schedule.thin, self.done + steps
        while self.done < stop:
            full = min((self.reported + len(self.batch)) * thin, self.schedule.n_iter)
            count, filled = min(stop, full) - self.done, self.done // thin - self.reported
            draws = self.batch[filled:]
            self.sampler.run(self.vector, self.work, self.rng, self.done, count, thin, draws)
            self.done += count
            if self.done == full and full // thin > self.reported:
                batch = self.batch[: full // thin - self.reported]
                self.recording(
                    batch, min(max(self.schedule.n_burnt - self.reported, 0), len(batch))
                )
                self.reported += len(batch)


def record(
    schedule: Schedule,
    sampler: Sampler[Carried],
    recordings: Sequence[Recording],
    shared: tuple[type, ...] = (),
) -> None:
    """Run a chain for each recording. See `run_chains` for `shared`."""
    chains = [_Chain(schedule, k, sampler, recording) for k, recording in enumerate(recordings)]
    run_chains(chains, schedule.n_iter, n_jobs=schedule.n_jobs, shared=shared)
    for recording, chain in zip(recordings, chains, strict=True):
        vars(recording).update(vars(chain.recording))  # a cluster sends back a copy


def watched(n_lines: int) -> np.ndarray:
    return np.linspace(0, n_lines - 1, min(n_lines, WATCHED_LINES)).astype(int)
