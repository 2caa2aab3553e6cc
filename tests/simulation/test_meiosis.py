import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from krmmpy.simulation.meiosis import alleles, breed, drift, keep_loci


def textbook_gamete(rng, pair, sites, n_sites, morgans):
    strand = np.full(len(sites), int(rng.random() < 0.5))
    place = rng.standard_exponential() * n_sites / morgans
    while place < n_sites:
        strand[sites >= int(place)] ^= 1
        place += rng.standard_exponential() * n_sites / morgans
    return pair[strand, np.arange(len(sites))]


@given(st.integers(0, 1000), st.integers(1, 256), st.floats(0.1, 30))
def test_a_gamete_matches_the_textbook(seed, n_loci, morgans):
    rng = np.random.default_rng(seed)
    whole = rng.integers(2**64, size=(4, 4), dtype=np.uint64)
    sites = np.sort(rng.choice(256, n_loci, replace=False))
    before = np.searchsorted(sites, np.arange(256))
    ours, theirs = np.random.default_rng(seed), np.random.default_rng(seed)
    gamete = breed(ours, keep_loci(whole, sites), np.array([1]), before, morgans)
    expected = textbook_gamete(theirs, alleles(whole, 256)[2:, sites], sites, 256, morgans)
    np.testing.assert_array_equal(alleles(gamete, n_loci)[0], expected)


def test_recombination_follows_haldanes_map():
    parent = np.array([[0, 0], [2**64 - 1] * 2], np.uint64)
    gametes = breed(np.random.default_rng(0), parent, np.zeros(20_000, int), np.arange(128), 1.0)
    bits = alleles(gametes, 128)
    haldane = (1 - np.exp(-2 * np.arange(128) / 128)) / 2
    np.testing.assert_allclose((bits != bits[:, :1]).mean(axis=0), haldane, atol=0.012)


def heterozygosity(haplotypes):
    frequency = alleles(haplotypes, 64 * haplotypes.shape[1]).mean(axis=0)
    return np.mean(2 * frequency * (1 - frequency))


def test_drift_and_mutation_follow_theory():
    rng = np.random.default_rng(0)
    start = rng.integers(2**64, size=(200, 100), dtype=np.uint64)
    expected = 0.5 * (1 - 1 / 201) ** 100
    assert heterozygosity(drift(rng, start, 100, 30.0, 0.0)) == pytest.approx(expected, rel=0.04)
    theta = 4 * 100 * 5e-4
    balanced = drift(rng, np.zeros_like(start), 1000, 30.0, 5e-4)
    assert heterozygosity(balanced) == pytest.approx(theta / (1 + 2 * theta), rel=0.06)
