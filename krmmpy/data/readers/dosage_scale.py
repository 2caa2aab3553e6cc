"""Checking that a table's numbers are dosages of one ploidy, and finding that ploidy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from krmmpy.data.dosages import DenseDosages, Dosages, PackedDosages
from krmmpy.data.readers.calls import inner_range
from krmmpy.data.readers.request import Request
from krmmpy.data.readers.spelling import declaring
from krmmpy.data.scale import DIPLOID, HIGHEST_PLOIDY, OVERSHOOT, Scale
from krmmpy.runtime.errors import InputError, some

_PLOIDY = "ploidy= (--ploidy)"
_COVARIATES = "covariates=True (--geno-covariates)"
_ENOUGH = 10  # among fewer lines or markers, none can be said to stand out


def settle_numbers(
    source: str, dosages: Dosages, ids: Sequence[str], markers: Sequence[str], request: Request
) -> tuple[Dosages, str]:
    """Dosages with their scale, shifted to start at 0 if they start at -1, and their coding."""
    low, high, stated = dosages.summary.lowest, dosages.summary.highest, request.ploidy
    if request.covariates:
        values = dosages.values if isinstance(dosages, DenseDosages) else dosages.block()
        return DenseDosages(values), "covariates, as given"
    centred = low < -OVERSHOOT and Scale(origin=-1).holds(low, high, OVERSHOOT)
    if isinstance(dosages, PackedDosages) and (stated or 2) >= high:
        if centred:
            return replace(dosages, scale=DIPLOID), "-1/0/1, read as 0/1/2"
        ploidy = stated or (1 if high == 1 else 2)
        return dosages.with_ploidy(ploidy), "/".join(map(str, range(ploidy + 1)))
    ploidy = stated or (1 if 0 < high <= 1 else 2 * max(math.ceil((high - OVERSHOOT) / 2), 1))
    if isinstance(dosages, DenseDosages) and not (stated and Scale(ploidy).holds(low, high)):
        _refuse_codes(source, dosages, centred, stated)
        _refuse_strays(source, dosages, ids, markers, stated)
        if centred:
            np.add(dosages.values, 1, out=dosages.values)
            return replace(dosages, scale=DIPLOID), "dosages from -1 to 1, read as 0 to 2"
    # Polyploid dosages reach their ploidy, or nearly so. Other measurements end anywhere.
    plausible = stated or ploidy <= 2 or ploidy - 0.5 <= high and ploidy <= HIGHEST_PLOIDY
    if not (plausible and Scale(ploidy).holds(low, high, OVERSHOOT)):
        raise InputError(
            f"{source} holds numbers from {low:g} to {high:g}, which are not dosages of "
            f"{f'ploidy {stated}' if stated else 'a usual ploidy'}. State the ploidy with "
            f"{_PLOIDY} or, for other measurements, give {_COVARIATES}."
        )
    fractions = any(_fractional(dosages.block(span)).any() for span in dosages.marker_spans())
    kind = "fractional dosages" if fractions else "allele counts"
    return dosages.with_ploidy(ploidy), f"{kind} from 0 to {ploidy}"


def _fractional(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.rint(values)) > 0


def _refuse_codes(source: str, dosages: DenseDosages, centred: bool, stated: int | None) -> None:
    """Stop at a lowest or highest value that is more likely to stand for a missing call."""
    low, high = dosages.summary.lowest, dosages.summary.highest
    below = low < 0 and low % 1 == 0 and not centred
    above = high > (stated or 2) and high % 1 == 0
    if not (below or above):
        return
    next_low, next_high = inner_range(dosages)
    # The usual codes are one above an even ploidy, as 3 and 5 are, or lie well beyond the dosages.
    odd = high % 2 == 1 and next_high <= high - 1 + OVERSHOOT
    apart = next_high <= high / 2 and (high > 4 or next_low == 1)
    if below and (next_low >= 0 or low <= -9 and next_low >= -1):
        code, otherwise = low, ""
    elif above and (
        next_high <= stated if stated else next_high <= HIGHEST_PLOIDY and (odd or apart)
    ):
        code, otherwise = high, f" If it is a dosage, state the ploidy with {_PLOIDY}."
    else:
        return
    raise InputError(
        f"{source} holds {code:g}, which does not fit its other dosages. If that stands for a "
        f"missing call, give {declaring('missing-call', f'{code:g}')}.{otherwise}"
    )


def _refuse_strays(
    source: str,
    dosages: DenseDosages,
    ids: Sequence[str],
    markers: Sequence[str],
    stated: int | None,
) -> None:
    """Stop if a few rows or columns hold another kind of number, such as positions."""
    low, high = dosages.summary.lowest, dosages.summary.highest
    tests: list[Callable[[np.ndarray], np.ndarray]] = []
    if not Scale(HIGHEST_PLOIDY + 1, -1).holds(low, high, OVERSHOOT):
        tests.append(lambda values: (values < -1 - OVERSHOOT) | (values > HIGHEST_PLOIDY))
    if min(dosages.shape) >= _ENOUGH:
        if high > (top := (stated or 2) + OVERSHOOT):
            tests.append(lambda values: values > top)
        if not stated:
            tests.append(_fractional)
    for is_unusual in tests:
        by_line, by_marker = np.zeros(len(ids), int), np.zeros(len(markers), int)
        for span in dosages.marker_spans():
            unusual = is_unusual(dosages.values[span])
            by_line += np.count_nonzero(unusual, axis=0)
            by_marker[span] = np.count_nonzero(unusual, axis=1)
        for counts, names, cells in ((by_line, ids, len(markers)), (by_marker, markers, len(ids))):
            strays = np.flatnonzero(counts).tolist()
            few = 0 < len(strays) <= max(len(names) // 10, 1) < len(names)
            if few and counts[strays].mean() >= cells / 2:
                raise InputError(
                    f"{source}: the numbers of {some(names[i] for i in strays)} are not dosages "
                    f"like the rest. Remove what is not a genotype. Otherwise give {_PLOIDY} or, "
                    f"for other measurements, {_COVARIATES}."
                )
