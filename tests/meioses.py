"""Crossovers simulated one by one, to check predicted progeny against."""

import numpy as np
import pandas as pd


def genetic_map(rng, p, n_chromosomes=3, length=120):
    """In no particular order, with uneven gaps."""
    places = {"chrom": rng.integers(1, n_chromosomes + 1, p), "cM": rng.uniform(0, length, p)}
    return pd.DataFrame({"marker": [f"m{j}" for j in range(p)], **places})


def gametes(rng, first, second, places):
    """One from each row of the two haplotypes. Crossovers are a Poisson process."""
    taken = np.zeros(first.shape, bool)
    for _, own in places.reset_index(drop=True).groupby("chrom"):
        own = own.sort_values("cM")
        counts = rng.poisson(np.diff(own["cM"], prepend=0) / 100, (len(first), len(own)))
        taken[:, own.index] = (counts.cumsum(axis=1) + rng.integers(0, 2, (len(first), 1))) % 2
    return np.where(taken, second, first)


def progeny(rng, kind, one, other, places, count):
    """The dosages of the progeny of two parents, each a pair of haplotypes."""
    pair = [gametes(rng, *(np.tile(h, (count, 1)) for h in own), places) for own in (one, other)]
    if kind == "dh":
        return 2 * gametes(rng, *pair, places)
    for _ in range(14 if kind == "ril" else 0):
        pair = [gametes(rng, *pair, places) for _ in range(2)]
    return pair[0] + pair[1]


def haplotypes(rng, n, places, founders=8):
    """Mosaics of a few founders, so that linked markers are correlated."""
    pool = rng.binomial(1, rng.uniform(0.1, 0.9, len(places)), (founders, len(places)))
    for _ in range(3):
        pool = gametes(rng, *pool[rng.integers(len(pool), size=(2, n))], places)
    return pool.astype(np.int8)
