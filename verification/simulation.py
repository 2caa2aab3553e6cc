"""Compare the simulator with Tables 1 and 2 of van Bergen et al. (2020).

Usage: python verification/simulation.py [REPLICATES [SIRES]]
Prints each scenario's variance shares and GBLUP's accuracy, with the paper's in brackets.
A star marks a difference of more than 0.05.
"""

import sys

import numpy as np
import pandas as pd

import krmmpy as kp
from krmmpy.simulation.population import simulate_population
from krmmpy.simulation.scenarios import simulate_trait

PUBLISHED = pd.DataFrame.from_dict(
    {
        "Base": (1, 0, 0, 0.636),
        "S10": (1, 0, 0, 0.636),
        "S100": (1, 0, 0, 0.616),
        "S1000": (1, 0, 0, 0.660),
        "D_medium": (0.854, 0.161, 0, 0.554),
        "D_extreme": (0.636, 0.386, 0, 0.428),
        "E_A": (0.657, 0, 0.366, 0.439),
        "E_C": (0.658, 0.225, 0.116, 0.449),
        "E_I": (0.896, 0, 0.127, 0.565),
    },
    orient="index",
    columns=["additive", "dominance", "epistatic", "GBLUP"],
)
CLOSE = 0.05


def replicate(seed: int, **sizes: int) -> pd.DataFrame:
    population, rows = simulate_population(seed=seed, **sizes), {}
    for scenario in PUBLISHED.index:
        sim = simulate_trait(population, scenario)
        predicted = kp.GBLUP().fit(sim.X_train, sim.y_train).predict(sim.X_test)
        rows[scenario] = {
            **sim.variance_partition,
            "GBLUP": np.corrcoef(predicted, sim.g_test)[0, 1],
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main(replicates: int = 20, sires: int | None = None) -> None:
    sizes = {} if sires is None else {"n_sires": sires}
    means = sum(replicate(seed, **sizes) for seed in range(1, replicates + 1)) / replicates
    stars = ((means - PUBLISHED).abs() > CLOSE).map(lambda far: "*" if far else " ")
    print((means.map("{:.3f}".format) + PUBLISHED.map(" ({:.3f})".format) + stars).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
