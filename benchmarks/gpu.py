"""Exact fits on a GPU beside the same machine's CPU cores, and their agreement.

Usage: python benchmarks/gpu.py [agreement] [20000] [40000]
"""

import sys
import time
import warnings

import numpy as np

import krmmpy as kp


def timed_fit(model, X, y):
    start = time.perf_counter()
    return model.fit(X, y), time.perf_counter() - start


def agreement() -> None:
    data, rng = kp.simulate("E_C", seed=1, n_train=1500, n_test=300), np.random.default_rng(0)
    calls = np.vstack([data.X_train, data.X_test])
    gaps = np.where(rng.random(calls.shape) < 0.03, np.nan, calls)
    y = np.append(data.y_train, np.full(300, np.nan))
    extras = {"fixed": rng.normal(size=1800), "sample_weight": rng.uniform(0.5, 2, 1800)}
    kernels = [np.cov(calls), np.cov(calls == 1)]
    cases = [(kp.GBLUP(), X) for X in (calls, gaps, gaps * 0.9)]
    cases += [(kp.GBLUP("ADAA"), gaps), (kp.GBLUP(kernel="precomputed"), kernels)]
    cases += [
        (kp.RKHS(k), X)
        for k in ("gaussian", "laplacian", "polynomial", "anova")
        for X in (calls, gaps)
    ]
    for model, X in cases:
        results = []
        for device in ("cpu", "cuda"):
            model.set_params(device=device).fit(X, y, **extras)
            results.append([*model.predict(X, return_std=True), model.leave_one_out().predicted])
        gap = max(np.abs(a - b).max() for a, b in zip(*results, strict=True))
        print(
            f"| {model} | largest difference in predictions, errors and held-out values {gap:.1e} |"
        )


def at_scale(n: int, with_cpu: bool) -> None:
    sizes = {"n_train": n, "n_test": 2000, "n_markers": 50_000, "n_sires": 200, "n_dams": 2000}
    data = kp.simulate("S1000", seed=1, **sizes)
    kp.GBLUP(device="cuda").fit(data.X_test, data.y_test).rank(data.X_test)  # compiles
    model, seconds = timed_fit(kp.GBLUP(device="cuda"), data.X_train, data.y_train)
    start = time.perf_counter()
    model.rank(data.X_test)
    ranking = time.perf_counter() - start
    print(f"| {n:,} × 50,000, GPU | fit {seconds:.1f} s | ranking 2,000 lines {ranking:.1f} s |")
    if with_cpu:
        cpu, slower = timed_fit(kp.GBLUP(solver="exact"), data.X_train, data.y_train)
        gap = np.abs(cpu.predict(data.X_test) - model.predict(data.X_test)).max()
        print(f"| {n:,} × 50,000, CPU | fit {slower:.1f} s | {slower / seconds:.1f}× | {gap:.1e} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    for job in sys.argv[1:] or ["agreement", "20000", "40000"]:
        agreement() if job == "agreement" else at_scale(int(job), with_cpu=int(job) <= 20_000)
