"""Checking that candidates are coded as the training lines were, and recoding them if certain.

Selection and drift move a marker's allele frequency, but on average not across one half. So take
the slope of the candidates' frequencies on the training ones, both measured from one half. It is
near 1 for relatives, near 0 for an unrelated population, and near -1 for the other allele.
"""

from dataclasses import dataclass

import numpy as np

from krmmpy.data.dosages import DenseDosages, Dosages, PackedDosages
from krmmpy.data.scale import OVERSHOOT, Scale

FEWEST_MARKERS = 20  # with fewer, training may lack a genotype by chance
FEWEST_CANDIDATES = 10  # fewer may be exotic or made-up lines, so a doubt about them is only noted
_EXPECTED = 15  # how many calls of a kind must be expected before their absence counts
_ERRORS = 5.0  # a departure of fewer standard errors may be chance
_REVERSED, _UNRELATED = -0.5, 0.3  # a slope below these means the other allele, or no relatives
# The common alleles alone get a stricter limit, since one family can lack them by descent.
_PART_REVERSED = -0.7
_HALF = 0.5 + 1e-6


@dataclass(frozen=True)
class Verdict:
    """What a comparison found. `problem` and `remark` complete "These genotypes ..."."""

    source: Scale | None = None  # the candidates' scale, if they must be converted from it
    problem: str = ""
    certain: bool = False  # whether the problem holds however few the candidates are
    remark: str = ""


def judge(
    scale: Scale, training: np.ndarray, dosages: Dosages, means: np.ndarray, by_allele: bool
) -> Verdict:
    """Compare the candidates' `means` with the `training` ones, which are NaN where unknown.

    `by_allele` says that both sides name their nucleotides, and were matched by them.
    """
    known = ~np.isnan(training + means)
    expected = ((training[known] - scale.origin) / scale.ploidy).clip(0, 1)
    lowest, highest = dosages.summary.lowest, dosages.summary.highest
    partial = _uses_half_the_scale(scale, expected, dosages)
    fits = scale.holds(lowest, highest, slack=0.5)  # imputed dosages may overshoot a little
    source = None if fits and not partial else _own_scale(scale, dosages, by_allele)
    if source is None and (not fits or partial and not by_allele):
        problem = (
            f"run from {lowest:g} to {highest:g}, but the model was trained on calls from "
            f"{scale.origin} to {scale.top}. Give both the same coding, with NaN for a missing call"
        )
        return Verdict(problem=problem, certain=not fits)
    own = source or scale
    found = (means[known] - own.origin) / own.ploidy
    if problem := _other_allele(expected, found, by_allele):
        remedy = ". Count the same allele as in training, or give files that name the alleles"
        return Verdict(source, problem + remedy, certain=source is not None)
    slope, error = _slope(expected, found)
    if slope + _ERRORS * error < 1 and slope < _UNRELATED and dosages.shape[0] >= FEWEST_CANDIDATES:
        remark = (
            f"have allele frequencies that hardly follow the training lines' (slope {slope:.2f}, "
            "where relatives have 1). They are unrelated, or coded in another way: either way, "
            "expect poor predictions"
        )
        return Verdict(source, remark=remark)
    return Verdict(source)


def convert(dosages: Dosages, source: Scale, scale: Scale) -> Dosages:
    """The dosages, which are on the scale `source`, on `scale`."""
    if isinstance(dosages, PackedDosages) and source.ploidy == scale.ploidy:
        return PackedDosages(dosages.calls, dosages.n_lines, scale=scale)
    values = dosages.block()
    values -= source.origin
    values *= scale.ploidy / source.ploidy
    values += scale.origin
    return DenseDosages(values, scale=scale)


def _uses_half_the_scale(scale: Scale, expected: np.ndarray, dosages: Dosages) -> bool:
    """Whether the candidates lack one homozygote altogether, although many are expected."""
    lowest, highest = dosages.summary.lowest, dosages.summary.highest
    middle = scale.origin + scale.ploidy / 2
    if lowest == highest or (highest > middle and (lowest < middle or scale.origin == 0)):
        return False
    frequencies = expected if highest <= middle else 1 - expected
    independent = min(dosages.shape[0], 3)  # any number of sibs carry only their parents' alleles
    return bool(independent * np.sum(frequencies**scale.ploidy) >= _EXPECTED)


def _own_scale(scale: Scale, dosages: Dosages, by_allele: bool) -> Scale | None:
    """The scale of candidates that are not on the model's, if their values leave no doubt."""
    lowest, highest, own = dosages.summary.lowest, dosages.summary.highest, dosages.scale
    if isinstance(dosages, PackedDosages) and highest - lowest == 2 == scale.ploidy:
        return Scale(2, int(lowest))
    if by_allele and own is not None and own.ploidy == 1:
        return own
    if isinstance(dosages, DenseDosages) and lowest >= 0:
        if 1 - OVERSHOOT <= highest <= 1 and not _multiples_of(1, dosages):
            return Scale(1)  # shares of the counted allele, such as 0/0.5/1
        if highest == 2 * scale.ploidy and _multiples_of(2, dosages):
            return Scale(2 * scale.ploidy)
    return None


def _multiples_of(step: int, dosages: Dosages) -> bool:
    return not any((dosages.block(span) % step > 0).any() for span in dosages.marker_spans())


def _other_allele(expected: np.ndarray, found: np.ndarray, by_allele: bool) -> str:
    """How the candidates count another allele than training did, if they clearly do."""
    if _is_reversed(expected, found):
        return "count the other allele: what is common in training is rare in them"
    if by_allele or len(expected) < FEWEST_MARKERS:
        return ""
    for kind, p, q in (("minor", expected, found), ("major", 1 - expected, 1 - found)):
        if _counts_minor(p, q):
            return f"count each marker's {kind} allele, which is not always the model's"
    # Where only some markers are reversed, the minor allele frequencies still agree.
    ours, theirs = np.abs(expected - 0.5), np.abs(found - 0.5)
    clear = (ours > 0.2) & (theirs > 0.2)
    crossed = np.count_nonzero(clear & ((expected > 0.5) != (found > 0.5)))
    if crossed >= max(_EXPECTED, 0.1 * clear.sum()) and _correlation(ours, theirs) > 0.7:
        return f"count the other allele at {crossed} or more of the markers"
    return ""


def _counts_minor(expected: np.ndarray, found: np.ndarray) -> bool:
    common = expected > 0.55
    if found.max() > _HALF:
        # The minor allele may be that of a larger set of lines. An unrelated population can also
        # lack training's common alleles, but its frequencies do not follow the minor ones.
        minor = np.minimum(expected, 1 - expected)
        r = _correlation(minor, found)
        follows = r * np.sqrt(len(found)) > _ERRORS and r * found.std() > 0.6 * minor.std()
        return bool(follows) and _is_reversed(expected[common], found[common], _PART_REVERSED)
    # No frequency passes one half. Could that be chance, given how far the two sets differ?
    shifts = np.sort(found - expected)
    passing = 1 - np.searchsorted(shifts, _HALF - expected, side="right") / len(shifts)
    return bool(max(passing.sum(), common.sum()) >= _EXPECTED)


def _is_reversed(expected: np.ndarray, found: np.ndarray, limit: float = _REVERSED) -> bool:
    slope, error = _slope(expected, found)
    return slope < min(limit, -_ERRORS * error)


def _slope(expected: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    """The slope and its standard error, which is infinite if training's frequencies say little.

    Within one biparental family they differ from one half only by chance, in linked blocks.
    """
    x, y = expected - 0.5, found - 0.5
    if np.count_nonzero(np.abs(x) > 0.2) < _EXPECTED:
        return 1.0, np.inf
    squares = np.sum(x * x)
    slope = np.sum(x * y) / squares
    return float(slope), float(np.sqrt(np.sum((x * (y - slope * x)) ** 2)) / squares)


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    scale = x.std() * y.std()
    return float(np.mean((x - x.mean()) * (y - y.mean())) / scale) if scale > 1e-12 else 0.0
