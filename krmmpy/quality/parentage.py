"""Parents that the markers contradict, and the likely true ones.

A parent that is homozygous must pass that allele on, in half of the offspring's copies. An inbred
line was selfed after the cross, so it is bound only where both parents are the same homozygote.
A call that breaks the rule is a conflict. Conflicts are counted as a share of those that a random
line would have: true parents score near 0, a sib of the true parent about 0.25, and strangers 1.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from krmmpy.quality.classes import Classes
from krmmpy.runtime.compiled import jit

# A parent whose conflict score is higher is doubted. Genotyping errors of 2% stay below it.
LIMIT = 0.15
# There is no verdict unless a random line would show at least this many conflicts.
_FEWEST_EXPECTED = 20
_SCREENED_MARKERS, _SHORT_LIST, _CLOSEST = 256, 50, 12
COLUMNS = ["id", "sire", "dam", "doubted", "conflicts", "score", "likely_sire", "likely_dam"]


class Parentage:
    """`parents` has each line's sire and dam as rows of `classes`, or -1 if not genotyped."""

    def __init__(self, classes: Classes, parents: np.ndarray) -> None:
        self.classes, self.parents = classes, parents
        below = np.cumsum(classes.frequencies, axis=0) - classes.frequencies
        self._tails = np.array([below, 1 - below - classes.frequencies], np.float32)
        self._crosses = np.unique(parents[(parents >= 0).all(axis=1)], axis=0)

    def scores(self, child: int, pairs: np.ndarray, markers: int | None = None) -> np.ndarray:
        """Two rows: each pair of parents' conflicts, and its score, or NaN for no verdict."""
        calls, inbred = self.classes.calls, self.classes.inbred
        known = pairs >= 0
        # Two inbred parents may stand for the cross from which an F2 or later line was selfed.
        selfed = inbred[child] | (known & inbred[pairs]).all(axis=1)
        width = min(markers or calls.shape[1], calls.shape[1])
        found, expected = _conflicts(
            calls, self._tails, child, np.ascontiguousarray(pairs), selfed, width
        )
        enough = expected >= _FEWEST_EXPECTED * width / calls.shape[1]
        return np.array(
            [found, np.divide(found, expected, np.full(len(pairs), np.nan), where=enough)]
        )

    def judge(self, child: int) -> tuple[str, int, float]:
        """Which parents the markers contradict, if any, with the conflicts and the worst score."""
        sire, dam = self.parents[child]
        conflicts, scores = self.scores(child, np.array([[sire, dam], [sire, -1], [-1, dam]]))
        wrong = (scores > LIMIT) & (conflicts >= 5)
        alone = ["sire"] * bool(wrong[1]) + ["dam"] * bool(wrong[2])
        doubted = " and ".join(alone) or ("sire or dam" if wrong[0] else "")
        return doubted, int(conflicts[0]), float(np.fmax.reduce(scores))

    def likely(self, child: int, doubted: str, barred: np.ndarray) -> np.ndarray:
        """The parents that fit best, with -1 where no line does. `barred` masks the lines."""
        own = self.parents[child]
        if self.classes.inbred[own[own >= 0]].all():  # any hybrid of the true parent would fit too
            barred = barred | ~self.classes.inbred
        lines = np.flatnonzero(~barred)
        kept = np.where(
            [doubted in ("dam", "sire or dam"), doubted in ("sire", "sire or dam")], own, -1
        )
        crosses = self._crosses[~barred[self._crosses].any(axis=1)]
        options = [crosses, *_beside(kept, lines)]
        single = np.zeros((0, 2), int)
        if not self.classes.inbred[child]:
            single = self._best(child, np.column_stack([lines, np.full(len(lines), -1)]))[0]
            close = single[:_CLOSEST, 0]
            options.append(close[np.transpose(np.triu_indices(len(close)))])
        if doubted in ("sire", "dam") and (kept >= 0).any():  # the other parent stands
            options = options[1:2]
        pairs, scores = self._best(child, np.concatenate(options))
        if len(pairs) and scores[0] < LIMIT:
            return (
                pairs[0][::-1]
                if (pairs[0][::-1] == own).sum() > (pairs[0] == own).sum()
                else pairs[0]
            )
        single = single[~np.isin(single[:, 0], own)][:1]
        kept = kept if doubted in ("sire", "dam") else np.full(2, -1)
        if len(single) and self.scores(child, single)[1, 0] < LIMIT / 2:  # one parent proves less
            kept[int(doubted == "dam")] = single[0, 0]
        return kept

    def _best(self, child: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that do best on a few markers, ordered by their scores on all."""
        rough = self.scores(child, pairs, _SCREENED_MARKERS)[1]
        pairs = pairs[np.argsort(rough, kind="stable")[:_SHORT_LIST]]
        scores = self.scores(child, pairs)[1]
        order = np.argsort(scores, kind="stable")
        return pairs[order], scores[order]


def parent_table(
    classes: Classes, listed: pd.DataFrame, duplicates: pd.DataFrame, search: bool
) -> tuple[pd.DataFrame, int]:
    """The lines whose parents are contradicted, and how many lines could be judged.

    `listed` has the sire and dam of each genotyped line, by ID.
    """
    ids = listed.index
    parents = np.column_stack([ids.get_indexer(listed[role]) for role in ("sire", "dam")])
    copies = np.column_stack([ids.get_indexer(duplicates[side]) for side in ("id", "same_as")])
    parentage, rows, judged = Parentage(classes, parents), [], 0
    for child in np.flatnonzero((parents >= 0).any(axis=1)).tolist():
        doubted, conflicts, score = parentage.judge(child)
        judged += not np.isnan(score)
        if not doubted:
            continue
        likely = np.full(2, -1)
        if search:
            # A line's copies and offspring fit it as well as its parents do.
            barred = (parents == child).any(axis=1)
            barred[[child, *copies[(copies == child).any(axis=1)].ravel()]] = True
            likely = parentage.likely(child, doubted, barred)
        names = [ids[row] if row >= 0 else None for row in likely]
        rows.append([ids[child], *listed.iloc[child], doubted, conflicts, score, *names])
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"conflicts": int, "score": float})
    return table.sort_values("score", ascending=False, ignore_index=True), judged


def _beside(kept: np.ndarray, lines: np.ndarray) -> Iterator[np.ndarray]:
    """For each parent that is kept, its pairs with all these lines."""
    for role in np.flatnonzero(kept >= 0):
        pairs = np.column_stack([lines, lines])
        pairs[:, role] = kept[role]
        yield pairs


@jit
def _conflicts(
    calls: np.ndarray,
    tails: np.ndarray,
    child: int,
    pairs: np.ndarray,
    selfed: np.ndarray,
    width: int,
) -> np.ndarray:
    """Each pair's conflicts over the first `width` markers, and those of a random line.

    tails[0, k] and tails[1, k] are each marker's shares of calls below and above k copies.
    """
    top = tails.shape[1] - 1
    half, own, unknown = top // 2, calls[child, :width], np.full(width, -1, np.int8)
    # Rows: one parent has all copies, both have, one has none, neither has any.
    breaks, chances = np.zeros((4, width), np.float32), np.zeros((4, width), np.float32)
    for j in range(width):
        if own[j] >= 0:
            breaks[0, j], chances[0, j] = own[j] < half, tails[0, half, j]
            breaks[1, j], chances[1, j] = own[j] < top, tails[0, top, j]
            breaks[2, j], chances[2, j] = own[j] > top - half, tails[1, top - half, j]
            breaks[3, j], chances[3, j] = own[j] > 0, tails[1, 0, j]
    totals = np.zeros((2, len(pairs)))
    for k in range(len(pairs)):
        sire = calls[pairs[k, 0], :width] if pairs[k, 0] >= 0 else unknown
        dam = calls[pairs[k, 1], :width] if pairs[k, 1] >= 0 else unknown
        found, expected, strict = np.float32(0), np.float32(0), not selfed[k]
        for j in range(width):
            a = np.float32(strict & ((sire[j] == top) ^ (dam[j] == top)))
            b = np.float32((sire[j] == top) & (dam[j] == top))
            c = np.float32(strict & ((sire[j] == 0) ^ (dam[j] == 0)))
            d = np.float32((sire[j] == 0) & (dam[j] == 0))
            found += a * breaks[0, j] + b * breaks[1, j] + c * breaks[2, j] + d * breaks[3, j]
            expected += (
                a * chances[0, j] + b * chances[1, j] + c * chances[2, j] + d * chances[3, j]
            )
        totals[0, k], totals[1, k] = found, expected
    return totals
