"""Exact fits on a GPU beside the same machine's cores: their times, and how far they differ.

Usage: python benchmarks/gpu.py [WORD ...] [--lines=20000] [--markers=50000] [--gpu-only]
A job is a fit to simulated families, and then the ranking of 2,000 candidates with their errors.
"""

import sys
import time
import warnings

import cupy
import numpy as np
import pandas as pd
from harness import setting, wanted
from sklearn.base import clone

import krmmpy as kp


def jobs(data):
    y, rng = data.y_train, np.random.default_rng(0)
    yield "GBLUP, additive", kp.GBLUP(), y, {}
    yield "Gaussian RKHS", kp.RKHS(), y, {}
    yield "GBLUP with dominance", kp.GBLUP("AD"), y, {}
    plots, block = pd.concat([y, y]), rng.integers(200, size=2 * len(y))
    plots += y.std() * (rng.normal(size=200)[block] + rng.normal(size=len(plots)))
    yield "GBLUP, two plots a line in 200 blocks", kp.GBLUP(), plots, {"random": block}


def timed(model, data, y, records) -> tuple[np.ndarray, np.ndarray]:
    """Seconds to fit and to rank, and the results: h², predictions and their errors."""
    start = time.perf_counter()
    model = clone(model).fit(data.X_train, y, **records)
    fitted = time.perf_counter()
    table = model.rank(data.X_test).sort_values("id")
    seconds = np.diff([start, fitted, time.perf_counter()])
    return seconds, np.r_[model.h2_, table["prediction"], table["se"]]


def main() -> None:
    lines, markers = int(setting("lines", 20_000)), int(setting("markers", 50_000))
    sizes = {"n_test": 2000, "n_markers": markers, "n_sires": 200, "n_dams": 2000}
    data = kp.simulate("S1000", seed=1, n_train=lines, **sizes)
    small = kp.simulate("S1000", seed=1, n_train=1200, n_test=100, n_markers=2000)
    pool, rivals = (
        cupy.get_default_memory_pool(),
        ["exact", "auto"] * ("--gpu-only" not in sys.argv),
    )
    print(f"{lines:,} × {markers:,} on {cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}")
    for (job, model, *inputs), (_, _, *few) in zip(jobs(data), jobs(small), strict=True):
        if not wanted(job):
            continue
        on_gpu = clone(model).set_params(device="cuda")
        timed(on_gpu, small, *few)  # compiles
        pool.free_all_blocks()
        ours, found = timed(on_gpu, data, *inputs)
        memory = f"{pool.total_bytes() / 1e9:.0f} GB"
        print(f"| {job} | GPU | {ours[0]:.1f} s + {ours[1]:.1f} s | {memory} |", flush=True)
        for solver in rivals[: 1 if model.get_params().get("effects") == "AD" else 2]:
            large = "nystrom" if isinstance(model, kp.RKHS) else "iterative"
            timed(model.set_params(solver=large if solver == "auto" else solver), small, *few)
            theirs, expected = timed(model.set_params(solver=solver), data, *inputs)
            times = f"{theirs[0]:.1f} s + {theirs[1]:.1f} s | {theirs.sum() / ours.sum():.1f}×"
            gap = np.abs(found - expected).max()
            print(f"| {job} | CPU, {solver} | {times} | differs by {gap:.0e} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    main()
