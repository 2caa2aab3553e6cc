"""Call rate and heterozygosity of each line and marker."""

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.scale import DIPLOID
from krmmpy.quality.robust import robust_scores
from krmmpy.runtime.compiled import jit

FEW_CALLS, HETEROZYGOUS, HOMOZYGOUS = "few calls", "too heterozygous", "too homozygous"
# Lines and markers are flagged at this many robust standard deviations from the median.
_FAR = 5.0
# Heterozygosity is not judged on fewer calls than this.
_FEWEST = 50


def classes_of(dosages: Dosages) -> tuple[int, float, int]:
    """The highest class, and `step` and `origin` such that a class is (dosage - origin) / step.

    A scale from 0 to 1 has three classes, so that 0.5 is a heterozygote.
    """
    scale = dosages.scale or DIPLOID
    top = max(scale.ploidy, 2)
    return top, scale.ploidy / top, scale.origin


def call_tables(genotypes: Genotypes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of the lines and of the markers."""
    dosages, (n, p) = genotypes.dosages, genotypes.shape
    top, step, origin = classes_of(dosages)
    by_line, by_marker = np.zeros((2, n), np.int32), np.zeros(p, np.int32)
    low, high = np.float32(origin + step / 2), np.float32(origin + step * (top - 0.5))
    for span in dosages.marker_spans():
        block = np.ascontiguousarray(dosages.block(span, np.float32))
        _count(block, low, high, by_line, by_marker[span])
    called, summary = by_line[0], dosages.summary
    lines = pd.DataFrame({"id": genotypes.ids, "call_rate": called / p})
    lines["heterozygosity"] = share(by_line[1], called)
    lines["flag"] = _line_flags(called / p, share(by_line[1], called, _FEWEST))

    calls = np.rint(summary.call_rate * n)
    frequency = np.where(calls > 0, (summary.mean - origin) / (step * top), np.nan).clip(0, 1)
    markers = pd.DataFrame({"marker": genotypes.markers, "call_rate": summary.call_rate})
    markers["minor_allele_frequency"] = np.minimum(frequency, 1 - frequency)
    markers["heterozygosity"] = share(by_marker, calls)
    expected = 1 - frequency**top - (1 - frequency) ** top
    markers["flag"] = _marker_flags(summary.call_rate, share(by_marker, calls, _FEWEST), expected)
    return lines, markers


def share(part: np.ndarray, whole: np.ndarray, fewest: int = 1) -> np.ndarray:
    """part / whole, or NaN where the whole is less than `fewest`."""
    return np.divide(part, whole, np.full(np.shape(part), np.nan), where=whole >= fewest)


def _line_flags(call_rate: np.ndarray, heterozygosity: np.ndarray) -> np.ndarray:
    """Lines are judged against each other, since inbred and outbred sets differ so much."""
    sparse = (call_rate < 0.5) | (call_rate < 0.9) & (robust_scores(call_rate, 0.02) < -_FAR)
    scores = robust_scores(heterozygosity, 0.03)
    return np.select(
        [sparse, scores > _FAR, scores < -_FAR], [FEW_CALLS, HETEROZYGOUS, HOMOZYGOUS], ""
    )


def _marker_flags(call_rate: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A marker that reads two places in the genome is heterozygous in far too many lines."""
    common = (expected > 0.2) & ~np.isnan(observed)
    usual = np.median(observed[common] / expected[common]) if common.any() else 1.0
    excess = observed - usual * expected
    paralogous = (excess > 0.3) & (robust_scores(excess, 0.01) > _FAR)
    return np.select([call_rate < 0.5, paralogous], [FEW_CALLS, HETEROZYGOUS], "")


@jit
def _count(
    block: np.ndarray, low: float, high: float, by_line: np.ndarray, by_marker: np.ndarray
) -> None:
    """Add each line's calls and heterozygotes, which lie between `low` and `high`."""
    called, mixed = by_line[0], by_line[1]
    for j in range(len(block)):
        row, total = block[j], 0
        for i in range(row.size):
            between = (row[i] > low) & (row[i] < high)
            called[i] += row[i] == row[i]
            mixed[i] += between
            total += between
        by_marker[j] = total
