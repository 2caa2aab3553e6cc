"""Passing one chromosome down the generations.

Haplotypes are rows of 64-bit words with one bit a locus; individual i has rows 2i and 2i + 1.
The chromosome is a grid of equally spaced sites, of which only some need still be carried as
loci: `before[s]` counts the loci that lie before site s.
"""

import numpy as np

from krmmpy.runtime.compiled import inline, jit


@inline
def _gamete(
    rng: np.random.Generator,
    haplotypes: np.ndarray,
    parent: int,
    before: np.ndarray,
    morgans: float,
    gamete: np.ndarray,
) -> None:
    """Fill `gamete` from the parent's two haplotypes, with crossovers as a Poisson process."""
    row = 2 * parent + (rng.random() < 0.5)
    site, start = 0.0, 0
    while start < 64 * gamete.size:
        site += rng.standard_exponential() * before.size / morgans
        stop = before[int(site)] if site < before.size else 64 * gamete.size
        first, last = start // 64, stop // 64 + 1
        source, target = haplotypes[row, first:last], gamete[first:last]
        earlier = (np.uint64(1) << np.uint64(start % 64)) - np.uint64(1)
        kept = target[0] & earlier
        for w in range(target.size):
            target[w] = source[w]
        target[0] = kept | target[0] & ~earlier
        row, start = row ^ 1, stop


@jit
def breed(
    rng: np.random.Generator,
    haplotypes: np.ndarray,
    parents: np.ndarray,
    before: np.ndarray,
    morgans: float,
) -> np.ndarray:
    """One gamete from each of `parents`, which lists each offspring's sire and then its dam."""
    offspring = np.zeros((parents.size, haplotypes.shape[1]), np.uint64)
    for i in range(parents.size):
        _gamete(rng, haplotypes, parents[i], before, morgans, offspring[i])
    return offspring


def drift(
    rng: np.random.Generator,
    haplotypes: np.ndarray,
    generations: int,
    morgans: float,
    mutation_rate: float,
) -> np.ndarray:
    """Mate equal numbers of males and females at random, with a locus at every site."""
    count, sites = len(haplotypes), 64 * haplotypes.shape[1]
    parents = rng.integers(count // 4, size=(generations, count))
    parents[:, 1::2] += count // 4
    mutations = rng.poisson(mutation_rate * count * sites, generations)
    return _drift(rng, haplotypes, parents, np.arange(sites), morgans, mutations)


@jit
def _drift(
    rng: np.random.Generator,
    haplotypes: np.ndarray,
    parents: np.ndarray,
    before: np.ndarray,
    morgans: float,
    mutations: np.ndarray,
) -> np.ndarray:
    for generation in range(len(parents)):
        haplotypes = breed(rng, haplotypes, parents[generation], before, morgans)
        words = haplotypes.reshape(-1)
        for _ in range(mutations[generation]):
            bit = int(rng.random() * 64 * words.size)
            words[bit // 64] ^= np.uint64(1) << np.uint64(bit % 64)
    return haplotypes


def alleles(haplotypes: np.ndarray, n_loci: int) -> np.ndarray:
    """Haplotypes × loci, as 0 and 1."""
    return np.unpackbits(haplotypes.view(np.uint8), axis=1, count=n_loci, bitorder="little")


def keep_loci(haplotypes: np.ndarray, loci: np.ndarray) -> np.ndarray:
    """The haplotypes at these loci only."""
    kept = np.zeros((len(haplotypes), -(-len(loci) // 64) * 64), np.uint8)
    kept[:, : len(loci)] = alleles(haplotypes, loci.max() + 1).take(loci, axis=1)
    return np.packbits(kept, axis=1, bitorder="little").view(np.uint64)
