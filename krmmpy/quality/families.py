"""Lines that do not belong with their recorded full sibs. This needs no genotyped parent.

A family is described by how often its lines have each call at each marker. A missing call counts
as a call, since many data sets leave out the markers that do not segregate in a family. A line's
surprise is the mean of -log(frequency) over its calls, among the family's other lines.
"""

import numpy as np
import pandas as pd

from krmmpy.quality.classes import Classes
from krmmpy.quality.robust import MAD_TO_SD

FEWEST_SIBS = 8
# A line is suspect when it fits its family worse than its sibs do, by this many robust deviations.
_FAR = 4.0
# Another family is suggested only when it lowers the line's surprise by this much.
_BETTER = 0.1
# This many lines are added to each genotype class, so that no call is impossible.
_PRIOR = 0.1
COLUMNS = ["id", "sire", "dam", "excess", "likely_sire", "likely_dam"]


def family_table(classes: Classes, listed: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The lines that do not fit their families, and how many lines could be judged.

    `listed` has the sire and dam of each genotyped line, by ID.
    """
    crosses: dict[frozenset[str], list[int]] = {}
    for row, pair in enumerate(listed.itertuples(index=False)):
        if not any(map(pd.isna, pair)):
            crosses.setdefault(frozenset(pair), []).append(row)
    families = [np.array(rows) for rows in crosses.values() if len(rows) >= FEWEST_SIBS]
    if not families:
        return pd.DataFrame(columns=COLUMNS).astype({"excess": float}), 0
    members = np.concatenate(families)
    family = np.repeat(np.arange(len(families)), list(map(len, families)))
    each = [_own_surprises(classes, rows) for rows in families]
    own, alleles = np.concatenate(each, axis=1)
    usual, usual_alleles = np.transpose([np.median(values, axis=1) for values in each])
    excess, allele_excess = own - usual[family], alleles - usual_alleles[family]
    sd, allele_sd = (max(MAD_TO_SD * np.median(np.abs(e)), 0.01) for e in (excess, allele_excess))
    suspects = np.flatnonzero(excess > _FAR * sd)
    calls = classes.calls[members[suspects]]
    elsewhere = np.array(
        [_surprises(calls, classes.counts(rows)).mean(axis=1) for rows in families]
    )
    rows = []
    for suspect, surprises in zip(suspects, elsewhere.T, strict=True):
        surprises[family[suspect]] = np.inf
        best = surprises.argmin()
        belongs = surprises[best] < min(own[suspect] - _BETTER, usual[best] + _FAR * sd)
        # Without a better family, only its alleles count against a line: a poor sample also
        # differs from its sibs, in its missing calls.
        if belongs or allele_excess[suspect] > max(2 * _FAR * allele_sd, 3 * _BETTER):
            likely = listed.iloc[families[best][0]] if belongs else [None, None]
            line = members[suspect]
            rows.append([listed.index[line], *listed.iloc[line], excess[suspect], *likely])
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"excess": float})
    return table.sort_values("excess", ascending=False, ignore_index=True), len(members)


def _surprises(calls: np.ndarray, counts: np.ndarray, own: int = 0) -> np.ndarray:
    """Lines × markers. `own` is 1 if the lines are among those that were counted."""
    total = counts.sum(axis=0) - own + _PRIOR * len(counts)
    table = -np.log(((counts - own).clip(0) + _PRIOR) / total).astype(np.float32)
    return table[calls, np.arange(calls.shape[1])]  # -1, a missing call, takes the last row


def _own_surprises(classes: Classes, rows: np.ndarray) -> np.ndarray:
    """Two rows: each sib's mean surprise, and that at only its homozygous calls.

    The second leaves out heterozygotes, of which an inbred line may have more than its sibs.
    """
    calls = classes.calls[rows]
    surprises = _surprises(calls, classes.counts(rows), own=1)
    pure = (calls == 0) | (calls == classes.top)
    return np.array(
        [surprises.mean(axis=1), (surprises * pure).sum(axis=1) / np.maximum(pure.sum(axis=1), 1)]
    )
