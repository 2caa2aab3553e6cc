"""Finding the few values of a trait that are probably typing errors, such as a lost decimal mark.

A skewed trait also has extreme values, but they continue a tail that the other values show. So a
gap counts only if it is wide, and too wide even for a power-law tail fitted to the other values.
"""

import numpy as np

FEWEST_VALUES = 10
# The values on the two sides of a gap must differ by at least this ratio.
LEAST_RATIO = 2.5
TAIL_VALUES = 40  # at most this many values before a gap describe the tail
# A gap is suspect when the tail gives one so wide with less than this probability.
CHANCE = 2e-5
ZERO_GAP = 3  # standard deviations between 0 and the lowest other value
MOST_ODDS = 1000  # how far the shape of the other values may change that chance


def outlying(values: np.ndarray) -> np.ndarray:
    """Mark up to max(2, 1%) of the values, which a wide gap separates from the rest.

    NaN is never marked. Nor is 0, since many traits are 0 whenever a plant fails or is healthy.
    """
    values = np.asarray(values, float)
    judged = np.isfinite(values) & (values != 0)
    rest = np.sort(values[judged])
    if len(rest) < FEWEST_VALUES:
        return np.zeros(values.shape, bool)
    fewest_left = len(rest) - max(2, len(rest) // 100)
    # An outlier widens the range and can hide one at the other end, so each end is judged twice.
    for _ in range(4):
        rest = -rest[: len(rest) - _count_above_gap(rest, len(rest) - fewest_left)][::-1]
    return judged & ((values < rest[0]) | (values > rest[-1]))


def zeros_stand_apart(values: np.ndarray) -> bool:
    """Whether 0 lies so far below a measurement's other values that it may mean "no record".

    Scores and counts have few distinct values, or run down to 0 without a gap.
    """
    if not (zeros := np.count_nonzero(values == 0)):
        return False
    others = values[np.abs(values) > 0]
    if zeros >= len(others) or len(np.unique(others)) < FEWEST_VALUES:
        return False
    return bool(others.min() > ZERO_GAP * others.std())


def _count_above_gap(ordered: np.ndarray, most: int) -> int:
    """How many of the highest values, up to `most`, are outliers."""
    # Heights are positive and rise with the values, so that their ratios measure gaps. If all
    # values are negative, the highest are nearest 0, and a tenth of a value is ten times as high.
    negative = ordered[-1] < 0
    heights = -1 / ordered if negative else ordered - min(ordered[0], 0)
    firsts = np.arange(len(ordered) - most, len(ordered))
    for first in firsts[heights[firsts] > LEAST_RATIO * heights[firsts - 1]]:
        rest = heights[:first]
        if not negative:
            chance = _gap_chance(rest, heights[first]) * _pareto_odds(rest)
        elif ordered[first] - ordered[first - 1] > ordered[first - 1] - ordered[0]:
            # A sound value that happens to lie near 0 can have any ratio. So the gap must also
            # exceed the others' range, and a ratio counts for no more than a lost digit.
            chance = _gap_chance(rest, min(heights[first], 10 * rest[-1]))
        else:
            continue
        if chance < CHANCE:
            return int(len(ordered) - first)
    return 0


def _gap_chance(rest: np.ndarray, beyond: float) -> float:
    """About how often a Pareto tail, fitted to the top of `rest`, would jump as far as `beyond`.

    The logarithms of such a tail are exponential. If m of them exceed the next lower one by S in
    all, a further gap of g or more has the chance (1 + g/S)^-m.
    """
    steps = np.diff(np.unique(rest))
    m = min(len(rest) // 2, TAIL_VALUES)
    if len(steps) < 2 or rest[-m - 1] <= 0:  # too few distinct values to show a tail
        return 1.0
    # Ties among counts and scores hide up to one step of each value's excess.
    excess = np.log((rest[-m:] + steps.min() / 2) / rest[-m - 1]).sum()
    return float((1 + np.log(beyond / rest[-1]) / excess) ** -m)


def _pareto_odds(rest: np.ndarray) -> float:
    """The likelihood of a Pareto over that of a normal distribution, for narrow positive values.

    In a small sample the gap alone proves little, and a bell shape adds evidence. Values that vary
    widely may be skewed in other ways, such as lognormal, so their shape is not used.
    """
    if rest[0] <= 0 or not 0 < rest.std() < 0.35 * rest.mean():
        return 1.0
    pareto = -np.log(np.log(rest / rest[0]).mean()) - np.log(rest).mean() - 1
    normal = -np.log(2 * np.pi * np.e * rest.var()) / 2
    limit = np.log(MOST_ODDS)
    return float(np.exp(np.clip(len(rest) * (pareto - normal), -limit, limit)))
