"""Random factors in a model of several slots, whose equations hold their effects densely.

Field trends, and factors with too many levels for that, are estimated first, in a model of one
trait with a main genetic effect, and taken out of the records.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from krmmpy.models.mixed.dense import kernel_terms
from krmmpy.models.plots import FIELD, Plots
from krmmpy.solvers.estimate import Components

# A dense design, of observations × effects, is built up to this size.
_MOST_ENTRIES = 10**7


@dataclass(frozen=True, eq=False)
class Adjusted:
    """One trait's values less their fixed effects by least squares, and less any `effects`."""

    y: np.ndarray
    effects: dict[str, np.ndarray] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of their terms
    components: Components | None = None  # of the fit that found them

    def added_to(self, others: Components) -> Components:
        """These factors' variances, put before the residual one."""
        if (own := self.components) is None:
            return others
        at, count = [own.names.index(name) for name in self.names], len(others.names)
        order = np.r_[: count - 1, count : count + len(at), count - 1]
        covariance = block_diag(others.covariance, own.covariance[np.ix_(at, at)])
        return replace(
            others,
            names=[*others.names[:-1], *self.names, others.names[-1]],
            values=np.r_[others.values, own.values[at]][order],
            covariance=covariance[np.ix_(order, order)],
        )


def adjusted(traits: Sequence[Plots], kernels: Iterable[dict[str, np.ndarray]]) -> list[Adjusted]:
    """`kernels` are among each trait's own lines."""
    levels = sum(len(factor.categories) for plots in traits for factor in plots.levels.values())
    many = levels * sum(len(plots.records) for plots in traits) > _MOST_ENTRIES
    if not many and traits[0].records.layout is None:
        return [Adjusted(plots.data.y) for plots in traits]
    return list(map(partial(_without_effects, factors=many), traits, kernels))


def _without_effects(plots: Plots, kernels: dict[str, np.ndarray], factors: bool) -> Adjusted:
    optimum, levels = plots.fit(kernel_terms(plots, kernels)), plots.levels if factors else {}
    found = plots.effects(optimum.equations)
    effects = {name: found[name] for name in [*levels, FIELD] if name in found}
    taken = effects.get(FIELD, 0) + sum(effects[name][f.codes] for name, f in levels.items())
    names = [*levels, *(term.name for term in plots.spatial)]
    return Adjusted(plots.data.y - taken, effects, names, plots.reported(optimum))
