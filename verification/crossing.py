"""Predicted crosses against simulated meioses, and ten cycles of selection with and without a plan.

Usage: python verification/crossing.py [REPLICATES]

In each cycle, 200 doubled haploids are tested once and GBLUP is fitted to the last three cycles'.
The next come from 10 crosses: of the plan at its default rate, or among the top 10 lines, paired
in the same way. The 300 loci of the trait are not among the 1,200 markers.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import krmmpy as kp
from krmmpy.runtime.errors import without_notes

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import meioses  # noqa: E402

LINES, CROSSES, CYCLES, LOCI, MARKERS = 200, 10, 10, 300, 1200


def deviations(kind, count=20_000):
    """Predicted over simulated standard deviations, of five crosses."""
    rng = np.random.default_rng(0)
    places = meioses.genetic_map(rng, 200, 5)
    first, second = meioses.haplotypes(rng, 400, places).reshape(2, 200, -1)
    second = second if kind == "f1" else first
    X = pd.DataFrame(first + second, columns=places["marker"])
    model = kp.GBLUP().fit(X, X @ rng.standard_normal(200) + rng.normal(0, 5, 200))
    pairs, both = np.arange(10).reshape(5, 2), np.array([first, second])
    for row in kp.crosses(model, X, places, pairs=pairs, phase=first, progeny=kind).itertuples():
        parents = both[:, int(row.parent1)], both[:, int(row.parent2)]
        yield row.sd / model.predict(meioses.progeny(rng, kind, *parents, places, count)).std()


def programme(seed, planned):
    """The last cycle's mean and variance, in those of the first."""
    rng = np.random.default_rng(seed)
    places = meioses.genetic_map(rng, LOCI + MARKERS, 10, 150)
    lines, effects = 2 * meioses.haplotypes(rng, LINES, places, 40), rng.standard_normal(LOCI)
    start, tested = lines[:, :LOCI] @ effects, []
    for _ in range(CYCLES):
        X = lines[:, LOCI:]
        tested.append((X, lines[:, :LOCI] @ effects + rng.normal(0, start.std(), LINES)))
        model = kp.GBLUP().fit(*map(np.concatenate, zip(*tested[-3:], strict=True)))
        top = {"coancestry": 0.9999, "max_use": 2}  # no limit, so the best ten are used twice
        plan = kp.mating_plan(model, X, CROSSES, **{} if planned else top)
        parents = plan.matings[["parent1", "parent2"]].to_numpy(int).repeat(LINES // CROSSES, 0)
        lines = 2 * meioses.gametes(rng, *lines[parents.T] // 2, places).astype(np.int8)
    values = lines[:, :LOCI] @ effects
    return {
        "gain": (values.mean() - start.mean()) / start.std(),
        "variance": values.var() / start.var(),
    }


if __name__ == "__main__":
    with without_notes():
        for kind in "dh", "ril", "f1":
            print(kind, "predicted / simulated:", np.round(list(deviations(kind)), 3), flush=True)
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
        plan, top = (pd.DataFrame([programme(s, way) for s in seeds]) for way in (True, False))
    for name, table in {"plan": plan, "top lines": top, "difference": plan - top}.items():
        print(name, *(f"{c} {table[c].mean():.3f} ± {table[c].sem():.3f}" for c in table), sep="; ")
