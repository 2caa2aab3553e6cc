"""Optimal contributions (Meuwissen 1997): the highest mean value at a limited mean coancestry.

Contributions c are each parent's share of the next generation's genes, and cᵀΘc is that
generation's mean coancestry. For a price λ of coancestry, maximising vᵀc − λ·cᵀΘc is a quadratic
programme, and a search over λ then meets the limit. Few candidates contribute, so cvxopt solves the
programme on a working set, which grows until no candidate outside it would improve the objective.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from krmmpy.runtime import progress
from krmmpy.runtime.errors import require

# At least this many of each sex join the working set at a time.
NEWCOMERS = 100
# Once this many candidates contribute, the optimum is sought among them alone.
MOST_WORKING = 1500
PRICE_STEP = 1.5
PRICES = PRICE_STEP ** np.arange(-4, 29)  # the λ to try, for values of unit variance
_OPTIONS = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-9}


@dataclass
class Contributions:
    values: np.ndarray  # higher is better, with unit variance
    coancestry: np.ndarray
    groups: np.ndarray  # each candidate's sex, from 0. All groups contribute alike
    caps: np.ndarray

    def __post_init__(self) -> None:
        require("cvxopt", "A mating plan", "sparse")
        self._members = [np.flatnonzero(self.groups == g) for g in range(self.groups.max() + 1)]
        self._share = 1 / len(self._members)
        self._working = self._enough(self.values)

    def mean_coancestry(self, shares: np.ndarray) -> float:
        used = np.flatnonzero(shares)
        return float(shares[used] @ self.coancestry[np.ix_(used, used)] @ shares[used])

    def _enough(self, merits: np.ndarray) -> np.ndarray:
        """The best of each group, with more than enough room under their caps."""
        chosen = []
        for members in self._members:
            ranked = members[np.argsort(-merits[members], kind="stable")]
            ranked = ranked[self.caps[ranked] > 0]
            filling = np.searchsorted(self.caps[ranked].cumsum(), self._share)
            chosen.append(ranked[: filling + NEWCOMERS])
        return np.concatenate(chosen)

    def at_price(self, price: float) -> np.ndarray:
        shares = np.zeros(len(self.values))
        for _ in range(50):
            working = self._working
            shares[:] = 0
            shares[working], bars = self._solve(working, price)
            merits = self.values - 2 * price * (self.coancestry @ shares)
            gains = np.where(self.caps > 0, merits - bars[self.groups], 0)
            gains[working] = 0
            used = working[shares[working] > 1e-7]
            count = min(np.count_nonzero(gains > 1e-7 * (1 + price)), max(len(used), NEWCOMERS))
            if not count or len(used) >= MOST_WORKING:
                break
            newcomers = np.argsort(-gains)[:count]
            self._working = np.union1d(np.r_[used, newcomers], self._enough(merits))
        shares[shares <= 1e-7] = 0
        return shares / shares.sum()

    def _solve(self, rows: np.ndarray, price: float) -> tuple[np.ndarray, np.ndarray]:
        """These candidates' shares, and the merit that a member of each group needs for one."""
        from cvxopt import matrix, solvers, spmatrix

        n, among = len(rows), self.coancestry[np.ix_(rows, rows)]
        # Shares add up to 1, so centring changes nothing, and it makes the matrix semidefinite.
        means, unit = among.mean(axis=0), 1 + price
        centred = among - means - means[:, None] + means.mean()
        sums = np.equal.outer(np.arange(len(self._members)), self.groups[rows]) / 1.0
        found = solvers.qp(
            matrix((2 * price * centred + 1e-9 * np.eye(n)) / unit),
            matrix((2 * price * means - self.values[rows]) / unit),
            spmatrix([-1.0] * n + [1.0] * n, range(2 * n), [*range(n)] * 2),
            matrix(np.r_[np.zeros(n), self.caps[rows] + 1e-10]),
            matrix(sums),
            matrix(np.full(len(sums), self._share)),
            options=_OPTIONS,
        )
        shares = np.ravel(found["x"]).clip(0)
        return shares, unit * np.ravel(found["y"]) - 2 * price * (means @ shares - means.mean())

    def within(self, limit: float, lowest: float) -> tuple[np.ndarray, np.ndarray]:
        """The best shares at this limit, and the frontier's (mean coancestry, mean value) rows.

        The frontier runs from the best candidates alone down to a coancestry of about `lowest`.
        """
        frontier, bracket = [], list[float]()
        with progress.task("Optimising contributions", len(PRICES)) as advance:
            for price in PRICES:
                shares = self.at_price(price)
                frontier.append((reached := self.mean_coancestry(shares), self.values @ shares))
                advance(1)
                if reached <= limit and not bracket:
                    bracket, best, working = [price / PRICE_STEP, price], shares, self._working
                if reached <= min(limit, lowest):
                    break
            if not bracket:
                return shares, np.array(frontier)
            if bracket[1] == PRICES[0]:  # the limit hardly binds, or not at all
                bracket[0], best = 1e-6, self.at_price(1e-6)
                if self.mean_coancestry(best) <= limit:
                    return best, np.array(frontier)
            self._working = working

            def excess(log_price: float) -> float:
                return self.mean_coancestry(self.at_price(np.exp(log_price))) - limit

            if excess(np.log(bracket[0])) * excess(np.log(bracket[1])) < 0:
                best = self.at_price(np.exp(brentq(excess, *np.log(bracket), xtol=1e-6)))
        return best, np.array(frontier)
