"""From shares of the next generation to whole matings.

N matings have 2N places for parents. Rounding shares to places raises the coancestry, so places are
then passed between parents of one sex until the limit holds again.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

_PARTNERS, _MOST_PAIRS = 20, 20_000  # among more pairs, each parent keeps its least related


@dataclass(frozen=True)
class Places:
    """Whole uses of the candidates, as in `Contributions`."""

    values: np.ndarray
    coancestry: np.ndarray
    groups: np.ndarray
    caps: np.ndarray  # the most uses of each
    total: int  # two places for each mating

    def mean_coancestry(self, uses: np.ndarray) -> float:
        used = np.flatnonzero(uses)
        return float(uses[used] @ self.coancestry[np.ix_(used, used)] @ uses[used]) / self.total**2

    def _room(self, uses: np.ndarray) -> np.ndarray:
        taken = np.bincount(self.groups, uses)
        return (uses < self.caps) & (taken < self.total / len(taken))[self.groups]

    def rounded(self, wanted: np.ndarray) -> np.ndarray:
        """The uses nearest to these, by largest remainders."""
        uses = np.minimum(wanted + 1e-6, self.caps).astype(int)
        while (room := self._room(uses)).any():
            uses[np.where(room, wanted - uses, -np.inf).argmax()] += 1
        return uses

    def down_the_ranking(self, each: np.ndarray) -> np.ndarray:
        """The best candidates alone, each used so many times while others are left."""
        uses = np.zeros(len(self.values), int)
        while (room := self._room(uses)).any():
            fresh = room & (uses < each)
            uses[np.where(fresh if fresh.any() else room, self.values, -np.inf).argmax()] += 1
        return uses

    def least_related(self) -> np.ndarray:
        """The lowest coancestry that a greedy choice, and then exchanges, can find."""
        uses, sums = np.zeros(len(self.values), int), np.zeros(len(self.values))
        while (room := self._room(uses)).any():
            line = np.where(room, 2 * sums + self.coancestry.diagonal(), np.inf).argmin()
            uses[line] += 1
            sums += self.coancestry[line]
        while True:
            givers, _, changes = self._exchanges(uses)
            if not self._exchange(uses, givers, np.where(changes < -1e-13, -changes, -np.inf)):
                return uses

    def within(self, start: np.ndarray, limit: float) -> np.ndarray | None:
        """Give up the least value for the coancestry that must go, then take back what can be."""
        uses = start.copy()
        while True:
            givers, gains, changes = self._exchanges(uses)
            slack = limit - self.mean_coancestry(uses) + 1e-12
            if slack < 0:
                with np.errstate(divide="ignore", invalid="ignore"):
                    merits = np.where(
                        changes < -1e-13, gains / np.minimum(-changes, -slack), -np.inf
                    )
            else:
                merits = np.where((changes <= slack) & (gains > 1e-12), gains, -np.inf)
            if not self._exchange(uses, givers, merits):
                return uses if slack >= 0 else None

    def _exchanges(self, uses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Givers × takers of one place: the changes in total value and in mean coancestry."""
        givers, own = np.flatnonzero(uses), self.coancestry.diagonal()
        changes = self.coancestry[givers]
        sums = uses[givers] @ changes
        changes *= -2
        changes += 2 * sums + own
        changes += (own - 2 * sums)[givers, None]
        changes /= self.total**2
        changes[(self.groups[givers, None] != self.groups) | (uses >= self.caps)] = np.inf
        return givers, self.values - self.values[givers, None], changes

    @staticmethod
    def _exchange(uses: np.ndarray, givers: np.ndarray, merits: np.ndarray) -> bool:
        giver, taker = np.unravel_index(merits.argmax(), merits.shape)
        if possible := bool(merits[giver, taker] > -np.inf):
            uses[givers[giver]] -= 1
            uses[taker] += 1
        return possible

    def paired(self, uses: np.ndarray) -> np.ndarray:
        """2 × matings. The mates' squared coancestries are least, and few pairs are repeated."""
        used = np.flatnonzero(uses)
        used = used[np.argsort(self.groups[used], kind="stable")]
        groups, among = self.groups[used], self.coancestry[np.ix_(used, used)]
        allowed = groups[:, None] != groups if self.groups.any() else ~np.eye(len(used), dtype=bool)
        costs = np.where(allowed, (among - among[allowed].min()) ** 2, np.inf)
        if allowed.sum() > 2 * _MOST_PAIRS:
            near = costs.argsort(axis=1, kind="stable").argsort(axis=1) < _PARTNERS
            one, other = np.arange(len(used)).repeat(uses[used]).reshape(2, -1)
            near[one, other] = True  # one complete pairing, so that a solution is left
            allowed &= near | near.T
        ends = np.array(np.nonzero(np.triu(allowed)))
        count, cost = ends.shape[1], costs[*ends] / (costs[*ends].max() or 1)
        places = sparse.csr_array((np.ones(2 * count), (ends.ravel(), np.tile(range(count), 2))))
        # Each pair has a variable for its first mating, and a dearer one for any more.
        found = milp(
            np.r_[cost, cost + 1],
            constraints=LinearConstraint(sparse.hstack([places, places]), uses[used], uses[used]),
            integrality=np.ones(2 * count),
            bounds=(0, np.r_[np.ones(count), np.full(count, np.inf)]),
            options={"mip_rel_gap": 0.01},
        )
        return used[ends].repeat(np.rint(found.x).reshape(2, -1).sum(axis=0).astype(int), axis=1)
