"""Multitrait and BLRCross against BGLR's.

    python benchmarks/multitrait.py [words of a job's name]

Times are for whole calls of the default length, set-up included, divided by the sweeps.
"""

import warnings
from functools import partial

import numpy as np
from harness import best_time, dataset, four_traits, show, time_r, wanted

import krmmpy as kp


def several_traits(name: str, model: str, missing: float) -> None:
    if wanted(job := f"Multitrait {model} sweep, {name}, {missing:.0%} of cells missing"):
        X, Y = dataset(name)[0], four_traits(name, missing)
        ours = best_time(partial(kp.Multitrait, Y, [{"X": X, "model": model}], verbose=False), 2)
        term = f'list(X = X[, -(1:4)], model = "{model}")'
        code = f"Multitrait(X[, 1:4], list({term}), verbose = FALSE)"
        theirs = time_r("BGLR", code, np.c_[Y, X], Y[:, 0])
        show(job, ours / 1000, "BGLR", theirs and theirs / 1000, 8 if name == "mice" else 5)


def cross_products(model: str, count: int) -> None:
    if wanted(job := f"BLRCross {model}, {count:,} markers of mice"):
        X, y = dataset("mice")
        X, y = X[:, :: X.shape[1] // count][:, :count], y - y.mean()
        XX, Xy, vy = np.cov(X.T) * (len(y) - 1), y @ X, float(y.var(ddof=1))
        given = {"XX": XX, "Xy": Xy, "priors": [{"model": model}], "idPriors": np.ones(count)}
        ours = best_time(partial(kp.BLRCross, y, verbose=False, **given), 2)
        code = (
            f"BLRCross(my = 0, vy = {vy}, n = {len(y)}, XX = X, Xy = y, verbose = FALSE,"
            f'priors = list(list(model = "{model}")), idPriors = rep(1, {count}))'
        )
        show(job, ours, "BGLR", time_r("BGLR", code, XX, Xy, 2), 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    for model in "BRR", "SpikeSlab":
        for name, missing in ("wheat", 0.0), ("wheat", 0.3), ("mice", 0.0), ("mice", 0.3):
            several_traits(name, model, missing)
    for model in "BRR", "BayesA", "BayesB", "BayesC", "SSVS":
        for count in 300, 3000:
            cross_products(model, count)
