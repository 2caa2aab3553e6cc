"""BGLR() against R's BGLR on its wheat and mice data: posterior means and effective samples.

    python verification/gibbs_bglr.py [words of a job's name]

Each side runs the same number of sweeps from several seeds. A gap is the root mean square
difference between two runs' posterior means: ours against BGLR's, and BGLR's against BGLR's.
The first should not be the larger, though for a single variance both are themselves noisy.
BGLR takes four minutes a prior on mice, and a quarter of an hour for BayesB. Its runs are kept.
"""

import sys
from itertools import combinations, product
from pathlib import Path

import numpy as np
from joblib import Memory

import krmmpy as kp
from krmmpy.samplers.diagnostics import effective_size

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("benchmarks", "tests")]
from harness import CACHE, dataset, wanted  # noqa: E402
from support import run_r  # noqa: E402

RUNS = {"wheat": (5000, 1000, 4), "mice": (6000, 1000, 4)}  # sweeps, burn-in, seeds
# From its default probIn of 0.5, BGLR drifts all through a long run. At 0.03 it starts nearby.
UNSETTLED, LONG_RUN, NEARBY = ("mice", "BayesB", None), (24_000, 4000, 4), ("mice", "BayesB", 0.03)
TRACES = {
    "BRR": ("varB", ["varB"]),
    "BayesA": ("ScaleBayesA", ["S"]),
    "BayesB": ("parBayesB", ["probIn", "S"]),
    "BayesC": ("parBayesC", ["probIn", "varB"]),
    "BL": ("lambda", ["lambda"]),
    "RKHS": ("varU", ["varU"]),
}


def gap(pairs) -> float:
    return float(np.sqrt(np.mean([(a - b) ** 2 for a, b in pairs])))


def compare(data: str, model: str, share: float | None = None) -> None:
    (X, y), (file, names) = dataset(data), TRACES[model]
    sweeps, burn_in, seeds = LONG_RUN if (data, model, share) == UNSETTLED else RUNS[data]
    more = {} if share is None else {"probIn": share}
    extra = "".join(f", {name} = {value}" for name, value in more.items())
    key, matrix = (
        ("K", np.cov((X - X.mean(axis=0)) / X.std(axis=0))) if model == "RKHS" else ("X", X)
    )
    term = f'list({key} = M, model = "{model}"{extra})'
    code = f"""
        runs <- lapply(1:{seeds}, function(seed) {{
          set.seed(seed)
          fit <- BGLR::BGLR(y, ETA = list({term}), nIter = {sweeps},
                            burnIn = {burn_in}, thin = 1, verbose = FALSE)
          traces <- read.table("ETA_1_{file}.dat", header = {str(len(names) > 1).upper()})
          list(fit$yHat, t(cbind(scan("varE.dat", quiet = TRUE), traces)[-(1:{burn_in}), ]))
        }})
        list(yHat = lapply(runs, `[[`, 1), draws = lapply(runs, `[[`, 2))"""
    theirs = Memory(CACHE / "bglr-chains", verbose=0).cache(run_r)(code, M=matrix, y=y)
    settings = {"nIter": sweeps, "burnIn": burn_in, "thin": 1, "verbose": False}
    ETA = [{key: matrix, "model": model, **more}]
    fits = [kp.BGLR(y, ETA=ETA, seed=seed, **settings) for seed in range(seeds)]

    def row(quantity: str, ours, peer, sizes: str = " | ") -> None:
        across, within = gap(product(ours, peer)), gap(combinations(peer, 2))
        figures = f"{np.mean(ours):.4g} | {np.mean(peer):.4g} | {across / within:.2f}"
        print(f"| {data} | {model}{extra} | {quantity} | {figures} | {sizes} |", flush=True)

    row("yHat", [fit.yHat for fit in fits], theirs["yHat"])
    for k, name in enumerate(["varE", *(f"ETA_1_{name}" for name in names)]):
        both = np.array([fit.draws[name][0] for fit in fits]), theirs["draws"][:, k]
        sizes = [1000 * effective_size(d.T[None]).mean() / (sweeps - burn_in) for d in both]
        row(
            name.removeprefix("ETA_1_"),
            *(d.mean(axis=1) for d in both),
            "{:.1f} | {:.1f}".format(*sizes),
        )


if __name__ == "__main__":
    print("| Data | Prior | | Mean | BGLR's | Gap ÷ BGLR's own | ESS a 1,000 sweeps | BGLR's |")
    for data, model in product(RUNS, TRACES):
        if wanted(f"{data} {model}"):
            compare(data, model)
    if wanted("mice BayesB from a small probIn"):
        compare(*NEARBY)
