"""The memory that jobs ask for before they start, beside what they then take.

Usage: python verification/memory_estimates.py [WORD]    (Linux)
Each job has a process to itself. Its peak is counted from its first check of the memory.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import krmmpy as kp
from krmmpy.runtime import memory

SHORT = {"n_iter": 10, "random_state": 1}


def lines(n, p, fractional=False):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (n, p), np.int8)
    y = pd.Series(X[:, :50].sum(axis=1) + rng.normal(0, 6, n), [f"L{i}" for i in range(n)])
    return kp.Genotypes.from_frame(
        pd.DataFrame(X * rng.uniform(0.9, 1, (n, 1)).astype("f4") if fractional else X, y.index)
    ), y


def ranking(model, **options):
    return lambda X, y: model.fit(X, y, **options).rank(X)


def two_traits(X, y):
    other = (y + np.random.default_rng(1).normal(0, 9, len(y))).mask(np.arange(len(y)) % 3 == 0)
    kp.GBLUP().fit(X, pd.DataFrame({"a": y, "b": other})).rank(X)


def single_step(X, y):
    sires = pd.DataFrame({"sire": np.arange(len(y)) % 50 + 1, "dam": 0}, y.index.rename("id"))
    ranking(kp.GBLUP())(kp.Pedigree(sires, X), y)


def crosses(X, y):
    kp.crosses(kp.GBLUP().fit(X[:300], y[:300]), X, progeny="dh")


# Each job, and the lines and markers that it gets.
JOBS = {
    "GBLUP, exact": (ranking(kp.GBLUP(solver="exact")), 3500, 1000),
    "GBLUP, dominance": (ranking(kp.GBLUP("AD")), 2500, 1000),
    "GBLUP, markers": (ranking(kp.GBLUP(solver="markers")), 8000, 2500),
    "GBLUP, iterative": (ranking(kp.GBLUP(solver="iterative")), 30_000, 4000),
    "RKHS, exact": (ranking(kp.RKHS()), 2500, 1000),
    "RKHS, nystrom": (ranking(kp.RKHS(rate_decay=1, solver="nystrom")), 15_000, 1000),
    "Two traits": (two_traits, 2000, 1000),
    "Single step": (single_step, 1800, 2000),
    "SVR": (ranking(kp.SVR()), 4000, 500),
    "LASSO": (ranking(kp.Lasso(folds=3)), 1500, 12_000),
    "BayesB on dosages": (ranking(kp.BayesianRegression(**SHORT)), 3000, 25_000, True),
    "NetSparse": (ranking(kp.NetSparse(**SHORT)), 10_000, 2000),
    "Published NetSparse": (ranking(kp.NetSparse("published", **SHORT)), 500, 30_000),
    "Genomic matrix": (lambda X, _: kp.genomic_matrix(X), 5000, 1000),
    "All crosses": (crosses, 2500, 500),
}


def status(field):
    rows = dict(row.split(":") for row in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(rows[field].split()[0])


def measured(name):
    warnings.simplefilter("ignore")
    job, n, p, *options = JOBS[name]
    job(*lines(400, 300, *options))  # imports and compiles
    given, requests, original = lines(n, p, *options), [], memory.check_memory

    def check(needed, *rest):
        if not requests:
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        requests.append((status("VmRSS"), needed))
        original(needed, *rest)

    for module in list(sys.modules.values()):
        if vars(module).get("check_memory") is original:
            module.check_memory = check
    job(*given)
    start = requests[0][0]
    return max(held + needed for held, needed in requests) - start, status("VmHWM") - start


if __name__ == "__main__":
    for name in filter(lambda name: all(word in name for word in sys.argv[1:]), JOBS):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            asked, taken = pool.submit(measured, name).result()
        print(
            f"| {name} | {asked / 1e9:.2f} GB | {taken / 1e9:.2f} GB | {taken / asked:.2f} |",
            flush=True,
        )
