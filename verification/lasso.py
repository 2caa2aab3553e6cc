"""Check that the LASSO's shortened paths keep the penalty that whole paths choose.

Usage: python verification/lasso.py [POPULATIONS]
"""

import sys
import warnings

import numpy as np

import krmmpy as kp
from krmmpy.simulation.population import simulate_population
from krmmpy.simulation.scenarios import simulate_trait

SIZES = [(60, 500), (120, 1000), (200, 600), (420, 600), (200, 80)]  # lines, markers
TRAITS = [("S10", 0.5), ("S100", 0.7), ("Base", 0.05), ("Base", 0.5), ("Base", 0.9), ("E_C", 0.5)]
TIE = 1e-5  # glmnet's own convergence leaves errors at least this uncertain


def main(populations: int = 15) -> bool:
    warnings.simplefilter("ignore", kp.Note)
    excess, tried = [], []
    for seed in range(populations):
        n, p = SIZES[seed % len(SIZES)]
        population = simulate_population(seed=seed, n_train=n, n_test=0, n_markers=p, n_loci=300)
        for scenario, heritability in TRAITS:
            sim = simulate_trait(population, scenario, heritability=heritability)
            short, whole = (
                kp.Lasso(whole_path=whole_path).fit(sim.X_train, sim.y_train).cv_results_["mse"]
                for whole_path in (False, True)
            )
            excess.append(whole[min(short.argmin(), len(whole) - 1)] / whole.min() - 1)
            if excess[-1]:
                steps = f"step {short.argmin()} of {len(short)}, not {whole.argmin()}"
                print(f"{scenario}, seed {seed}: {steps}, {excess[-1]:.4%} more error", flush=True)
            tried.append(len(short) / len(whole))
    print(f"The penalty differed for {np.count_nonzero(excess)} of {len(excess)} traits.")
    print(f"Its error was at worst {max(excess):.3%} above the least.")
    print(f"On average {np.mean(tried):.0%} of the path was solved exactly.")
    return max(excess) < TIE


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
