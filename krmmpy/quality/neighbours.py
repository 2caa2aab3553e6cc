"""Samples that are too like another, or unlike all others.

The distance between two samples is the share of their common calls that differ. It is judged
against that of a typical pair, which depends on the markers and the population.
"""

import numpy as np
import pandas as pd

from krmmpy.data.dosages import Dosages
from krmmpy.data.duplicates import FEWEST_MARKERS, closest_samples, compare_pairs
from krmmpy.quality.calls import classes_of, share
from krmmpy.quality.robust import robust_scores

# Two samples are copies of one line when their distance is below this share of the typical
# distance. Even the closest of many inbred sibs seldom lie below 0.25.
NEAR = 0.1
# A line is isolated when its nearest neighbour is this many robust deviations too far.
_FAR = 5.0
_TYPICAL_PAIRS = 1000


def neighbour_tables(dosages: Dosages, ids: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """Each sample's nearest other; the pairs of duplicates; and the typical distance."""
    n, rng = len(ids), np.random.default_rng(0)
    closest = closest_samples(dosages)
    side, sample = np.nonzero(closest >= 0)
    some = rng.integers(n, size=_TYPICAL_PAIRS)
    others = (some + rng.integers(1, max(n, 2), size=_TYPICAL_PAIRS)) % n
    left, right = np.r_[sample, some], np.r_[closest[side, sample], others]
    slack = classes_of(dosages)[1] / 2
    differing, shared = compare_pairs(dosages, left, right, dosages.summary.variance > 0, slack)
    pairs = pd.DataFrame({"left": left, "right": right, "differing": differing, "compared": shared})
    pairs["distance"] = share(differing, shared, FEWEST_MARKERS)
    typical = float(pairs["distance"][len(sample) :].mean())
    pairs = pairs[: len(sample)].dropna().sort_values("distance", kind="stable")

    best = pairs.drop_duplicates("left").set_index("left")
    nearest = pd.DataFrame(
        {"nearest": ids[best["right"]], "distance": best["distance"]}, best.index
    )
    nearest = nearest.reindex(range(n))
    distance = nearest["distance"].to_numpy()
    nearest["far"] = (distance > typical) & (robust_scores(distance, 0.01 * typical) > _FAR)

    # Every copy has an earlier one, so these pairs link all the copies of a line.
    alike = pairs[(pairs["left"] > pairs["right"]) & (pairs["distance"] <= NEAR * typical)]
    names = pd.DataFrame({"id": ids[alike["left"]], "same_as": ids[alike["right"]]}, alike.index)
    duplicates = names.join(alike[["distance", "differing", "compared"]])
    return nearest, duplicates.reset_index(drop=True), typical
