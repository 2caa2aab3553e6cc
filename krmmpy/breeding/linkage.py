"""The variance that segregation releases, from marker effects and a genetic map.

Under Haldane's map function, the alleles of a gamete at markers d Morgans apart have correlation
ρ = exp(−2d). If u holds the effects by which a parent's two haplotypes differ, its gametes have the
variance uᵀCu / 4, with C the matrix of those ρ. As ρ multiplies along the chromosome, one running
sum gives the product with C. In recombinant inbreds the correlation is ρ / (2 − ρ) (Haldane and
Waddington 1931), which is the series Σ (ρ/2)ᵐ: a running sum for each term.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from krmmpy.runtime.errors import note

# The series has this many terms. The last stands for the rest, with an error below 0.0002.
RIL_TERMS = 12
_UNPLACED = ("", "0")
# Genetic positions that end below the first, on more base pairs than the second, are in Morgans.
_MORGANS_AT_MOST, _LONG_CHROMOSOME = 6, 2e7


@dataclass(frozen=True)
class Linkage:
    order: np.ndarray  # of the markers along the genome
    correlations: np.ndarray  # of each of those with the one before it

    @classmethod
    def of(cls, places: pd.DataFrame | None, count: int, cm_per_mb: float) -> "Linkage":
        """From a `Genotypes.map`. What has to be assumed is said in a note."""
        if places is None or (centimorgans := _centimorgans(places, cm_per_mb)) is None:
            note(
                "There is no map, so markers are taken to segregate independently. Linked markers "
                "share their effects, so the standard deviations are rough, and usually too low."
            )
            return cls(np.arange(count), np.zeros(count))
        if lost := int(np.isnan(centimorgans).sum()):
            note(f"{lost} markers have no position, and are taken to segregate independently.")
        chromosome = pd.factorize(places["chrom"])[0]
        order = np.lexsort([centimorgans, chromosome])
        gaps = np.diff(centimorgans[order], prepend=np.nan)
        gaps[np.diff(chromosome[order], prepend=-1) != 0] = np.nan
        return cls(order, np.nan_to_num(np.exp(-gaps / 50)))


def _centimorgans(places: pd.DataFrame, cm_per_mb: float) -> np.ndarray | None:
    """NaN for a marker that is not placed; None if none is."""
    places = places.reindex(columns=["chrom", "pos", "cM"]).reset_index(drop=True)
    places.loc[places["chrom"].isin(_UNPLACED), ["pos", "cM"]] = np.nan
    if places["cM"].nunique() > 1:
        if places["cM"].max() < _MORGANS_AT_MOST and places["pos"].max() > _LONG_CHROMOSOME:
            note("The genetic positions are too small for centimorgans, and are read as Morgans.")
            return 100 * places["cM"].to_numpy()
        return places["cM"].to_numpy()
    if places["pos"].nunique() > 1:
        note(f"There is no genetic map, so positions count as {cm_per_mb:g} cM to a megabase.")
        return places["pos"].to_numpy() * cm_per_mb / 1e6
    return None


class RunningSums:
    """Takes markers × parents blocks of u, in the map's order, and gives blocks of v.

    Summed over the blocks, (uᵀv + vᵀu) / 2 is uᵀCu.
    """

    def __init__(self, n_parents: int, selfed: bool) -> None:
        self._powers = np.arange(1, 1 + (RIL_TERMS if selfed else 1))
        self._weights = 0.5**self._powers
        self._weights[-1] *= 2
        self._sums = np.zeros((len(self._powers), n_parents))

    def __call__(self, block: np.ndarray, correlations: np.ndarray) -> np.ndarray:
        earlier, sums = np.empty_like(block), self._sums
        for j, decay in enumerate(np.power.outer(correlations, self._powers)):
            sums *= decay[:, None]
            np.dot(self._weights, sums, out=earlier[j])
            sums += block[j]
        return block + 2 * earlier
