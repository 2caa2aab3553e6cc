"""Genotype × environment on BGLR's four wheat environments, beside gaston and BGLR.

Each side starts from the markers and the long table, and ends with the fitted model. gaston fits
the compound model by REML; BGLR samples it, for its default 1,500 iterations.
Usage: python benchmarks/trials.py [words of a job's name]
"""

import tracemalloc
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from harness import THREADS, best_time, show, time_r, wanted

import krmmpy as kp

# X holds the markers, and then one column for each environment, with NA for an empty cell.
KERNELS = """Y <- X[, ncol(X) - 3:0]; cell <- which(!is.na(Y), arr.ind = TRUE); e <- cell[, 2]
  K <- tcrossprod(scale(X[, 1:(ncol(X) - 4)], scale = FALSE)); K <- K / mean(diag(K))
  G <- K[cell[, 1], cell[, 1]]; GE <- G * outer(e, e, "=="); E <- model.matrix(~ factor(e));"""
PEERS = {
    "gaston": "lmm.aireml(Y[cell], E, list(G, GE), verbose = FALSE)",
    "BGLR": """BGLR(Y[cell], verbose = FALSE, ETA = list(list(X = E[, -1], model = "FIXED"),
      list(K = G, model = "RKHS"), list(K = GE, model = "RKHS")))""",
}


def fit(X: np.ndarray, Y: np.ndarray) -> kp.TrialModel:
    line, environment = np.nonzero(~np.isnan(Y))
    y = pd.Series(Y[line, environment], line)
    return kp.TrialModel(covariance="compound").fit(
        pd.DataFrame(X, np.arange(len(X)), copy=False), y, environment=environment
    )


def thinned(Y: np.ndarray, share: float) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(Y.shape) < share, Y, np.nan)


def alone(job: str, run: Callable[[], object]) -> None:
    if wanted(job):
        seconds = best_time(run, repeats=1)
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        print(f"| {job} | {THREADS} | {seconds:.3g} s | peak {peak:.2f} GB | | |", flush=True)


def main() -> None:
    warnings.simplefilter("ignore", kp.Note)
    wheat = kp.load_bglr_data("wheat")
    X, Y = wheat.X.to_numpy(float), wheat.Y.to_numpy()
    for layout, cells in {"all cells": Y, "70% of cells": thinned(Y, 0.7)}.items():
        for peer, code in PEERS.items():
            if wanted(f"{(job := f'Trial, wheat, {layout}')} {peer}"):
                ours = best_time(lambda: fit(X, cells), repeats=3)  # noqa: B023
                theirs = time_r(peer, KERNELS + code, np.hstack([X, cells]), Y[:, 0])
                show(job, ours, peer, theirs, 2)

    rng = np.random.default_rng(1)
    M = rng.binomial(2, 0.4, (1000, 3000)).astype(float)
    values = (M - 0.8) @ rng.normal(0, 0.02, (3000, 31))
    many = thinned(values[:, :1] + values[:, 1:] + rng.normal(size=(1000, 30)), 0.3)
    alone("Simulated trial, 1,000 lines in 30% of 30 environments", lambda: fit(M, many))

    born = np.arange(100_000)  # 20 generations, each from 100 sires
    parents = (born // 5000 - 1) * 5000 + rng.integers([[0], [100]], [[100], [5000]], (2, 100_000))
    pedigree = pd.DataFrame((parents.T + 1).clip(0), born + 1, ["sire", "dam"])
    last = born[-5000:] + 1
    alone("Pedigree of 100,000, A among 5,000", lambda: kp.pedigree_matrix(pedigree, ids=last))


if __name__ == "__main__":
    main()
