"""Setting up the adaptive model. A short run without hidden units shows where to look for more."""

from dataclasses import replace

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.kernels.coding import Coding
from krmmpy.runtime import progress
from krmmpy.samplers.netsparse.architecture import Architecture
from krmmpy.samplers.netsparse.candidates import Candidates
from krmmpy.samplers.netsparse.eigenbasis import Eigenbasis
from krmmpy.samplers.netsparse.gaps import GapPatterns
from krmmpy.samplers.netsparse.loops import Generator
from krmmpy.samplers.netsparse.sparse_chain import SparseChain
from krmmpy.samplers.netsparse.trait import Trait
from krmmpy.samplers.netsparse.windows import Windows

BURN_IN, RECORDS, STRIDE = 10, 30, 3


def adaptive(rng: Generator, dosages: Dosages, trait: Trait, n_hidden: int) -> Architecture:
    summary = dosages.summary
    factor = 1 / np.sqrt(summary.variance[summary.variance > 0].mean())
    coding = Coding.additive(dosages).scaled(factor)
    # Hidden units know a missing call by its code of 0, so no real call may equal the mean.
    coding.mean = coding.mean + 1e-4 * (coding.mean == np.rint(coding.mean))
    plain = Architecture.additive(dosages, coding, trait).with_dominance(dosages, factor, trait)
    plain.kernels = Eigenbasis.additive_and_pairwise(rng, dosages, trait.weights)
    plain.gaps = GapPatterns.of(rng, dosages, trait.weights)
    inclusion, explained, residual = _pilot(SparseChain(rng, plain, trait, start=10))
    inputs, weights = plain.inputs[0], trait.weights
    knees = factor * ((summary.lowest + summary.highest) / 2 - summary.mean[coding.used])
    pool = Candidates.of(inputs, knees, inclusion, weights).with_shortlist(residual, weights)
    windows = Windows.strongest(explained, inputs, plain.kernels[1].directions, weights)
    return replace(plain, candidates=pool, n_hidden=n_hidden, windows=windows)


def _pilot(chain: SparseChain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each marker's inclusion and the sum of squares that it explains, and what main effects leave.

    Main effects are nearly orthogonal to products, so the pilot spends no evidence for a pair.
    """
    additive, residual = chain.layers[0], np.zeros_like(chain.residual)
    inclusion, explained = np.zeros_like(additive.expected)
    with progress.task("Looking for main effects", BURN_IN + RECORDS) as advance:
        for record in range(-BURN_IN, RECORDS):
            chain.advance(STRIDE)
            advance(1)
            if record >= 0:
                inclusion += additive.expected[1]
                explained += additive.expected[0] ** 2 * additive.inputs.squares
                residual += (chain.residual + chain.pairwise.values) * chain.trait.reciprocals
    return inclusion, explained / RECORDS, residual / RECORDS
