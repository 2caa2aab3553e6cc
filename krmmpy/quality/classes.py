"""Whole-number calls, line by line, for the checks of a pedigree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.quality.calls import classes_of

# Diploids are checked on this many markers. Polyploids have fewer homozygotes, and get more.
MOST_MARKERS = 2000


@dataclass(frozen=True)
class Classes:
    """Lines × markers copies of an allele, from 0 to `top`, with -1 for a missing call.

    The markers are in random order, so that the first few are a sample of the genome.
    """

    calls: np.ndarray
    top: int

    @classmethod
    def of(cls, dosages: Dosages) -> "Classes":
        top, step, origin = classes_of(dosages)
        varying = np.flatnonzero(dosages.summary.variance > 0)
        chosen = np.random.default_rng(0).permutation(varying)[: MOST_MARKERS * (top - 1)]
        sample = dosages.take_markers(chosen)
        calls = np.empty(sample.shape, np.int8)
        for span in sample.marker_spans():
            copies = np.rint((sample.block(span, np.float32) - origin) / step).clip(0, top)
            calls[:, span] = np.where(np.isnan(copies), -1, copies).astype(np.int8).T
        return cls(calls, top)

    def counts(self, lines: np.ndarray | slice) -> np.ndarray:
        """Classes × markers: how many of these lines have each class, with missing calls last."""
        calls = self.calls[lines]
        return np.array([(calls == k).sum(axis=0) for k in (*range(self.top + 1), -1)])

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Classes × markers, among the calls of all lines."""
        counts = self.counts(slice(None))[:-1]
        return counts / np.maximum(counts.sum(axis=0), 1)

    @cached_property
    def inbred(self) -> np.ndarray:
        """The lines with under a third of the heterozygosity that random mating would give."""
        allele = np.arange(self.top + 1) @ self.frequencies / self.top
        expected = np.mean(1 - allele**self.top - (1 - allele) ** self.top)
        mixed = ((self.calls > 0) & (self.calls < self.top)).sum(axis=1)
        return mixed < expected / 3 * (self.calls >= 0).sum(axis=1)
