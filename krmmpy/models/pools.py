"""The pools of hybrids' parents, and the kernels of general and specific combining ability."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.basis import KernelRows, SuppliedBasis
from krmmpy.kernels.coding import Coding, Design
from krmmpy.kernels.pairs import Pairs
from krmmpy.models.inputs import MarkerPanel

SCA = "sca"


@dataclass(eq=False)
class Pool:
    """The parents of the training hybrids. Relationships are centred on them."""

    name: str
    ids: pd.Index
    dosages: Dosages
    markers: MarkerPanel

    @property
    def term(self) -> str:
        return f"gca_{self.name}".rstrip("_")

    @cached_property
    def _coding(self) -> Coding:
        return Coding.additive(self.dosages)

    def related(self, candidates: Dosages, whole: bool) -> "Kinship":
        """`whole` also relates the candidates to each other."""
        scale = 1 / Design(self.dosages, self._coding).squared_norms().mean()
        own = Design(candidates, self._coding).squared_norms() * scale
        among = Pairs(self._coding, candidates).products * scale if whole else None
        return Kinship(Pairs(self._coding, candidates, self.dosages).products * scale, own, among)


@dataclass(frozen=True)
class Kinship:
    """Of some parents: with the training ones, with themselves, and with each other."""

    training: np.ndarray
    own: np.ndarray
    among: np.ndarray | None


class HybridBasis(SuppliedBasis):
    """`parents` is 2 × the training hybrids: their rows in the pools."""

    def __init__(self, pools: list[Pool], parents: np.ndarray) -> None:
        self.pools, self.parents = pools, parents

    @property
    def names(self) -> list[str]:
        return [*(pool.term for pool in self.pools), SCA]

    def among(self) -> dict[str, np.ndarray]:
        kinships = [pool.related(pool.dosages, len(self.pools) == 1) for pool in self.pools]
        return self.rows(kinships, self.parents).matrices

    def rows(self, kinships: Sequence[Kinship], parents: np.ndarray) -> KernelRows:
        """For hybrids of other parents, or the same."""
        (a, b), (c, d), first, second = parents, self.parents, kinships[0], kinships[-1]
        left, right = first.training[a], second.training[b]
        ac, bd, aa, bb = left.take(c, 1), right.take(d, 1), first.own[a], second.own[b]
        if first.among is None:
            matrices, diagonals = [ac, bd, ac * bd], [aa, bb, aa * bb]
        else:
            ad, bc, ab = left.take(d, 1), right.take(c, 1), first.among[a, b]
            matrices = [ac + bd + ad + bc, ac * bd + ad * bc]
            diagonals = [aa + bb + 2 * ab, aa * bb + ab**2]
        named = (dict(zip(self.names, parts, strict=True)) for parts in (matrices, diagonals))
        return KernelRows(next(named), next(named), np.full(len(a), -1))
