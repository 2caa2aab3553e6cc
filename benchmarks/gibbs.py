"""The Gibbs sampler against BGLR and JanusX: time and peak memory.

    python benchmarks/gibbs.py [words of a job's name]

Times are for whole calls, set-up and summaries included, divided by the sweeps. The peers take no
missing calls, so they get the imputed matrix.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import THREADS, best_time, dataset, show, time_janusx, time_r, wanted

import krmmpy as kp
from krmmpy.data.writers import write_plink

SWEEPS = {"wheat": 1500, "mice": 500}
PRIORS = ("BayesB", "BayesA", "BayesC", "BRR", "BL")
CHAINS = 1 if THREADS == "all" else int(THREADS)  # a chain has one thread; peers run theirs in turn

PEAK = 'int(next(s for s in open("/proc/self/status") if "VmHWM" in s).split()[1])'


def inputs(name: str, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Our markers, the peers' markers, and the trait."""
    X, y = dataset(name, 0.05 if kind == "missing calls" else 0.0)
    if kind == "scaled":
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    elif kind == "kernel":
        X = np.cov((X - X.mean(axis=0)) / X.std(axis=0))
    elif kind == "dosages":
        X = (X + np.random.default_rng(0).normal(0, 0.1, X.shape)).clip(0, 2)
    return X, np.where(np.isnan(X), np.nanmean(X, axis=0), X), y


def sweeps(name: str, prior: str, kind: str) -> None:
    job = f"{prior} sweep, {name}, {kind}"
    if not wanted(job):
        return
    (X, filled, y), count = inputs(name, kind), SWEEPS[name]
    key = "K" if kind == "kernel" else "X"
    lengths = {"nIter": count, "burnIn": count // 3, "n_chains": CHAINS}
    fit = partial(kp.BGLR, y, ETA=[{key: X, "model": prior}], verbose=False, seed=1, **lengths)
    ours = best_time(fit, 2) / count / CHAINS
    code = (
        f'BGLR(y, ETA = list(list({key} = X, model = "{prior}")), nIter = {count},'
        f"burnIn = {count // 3}, verbose = FALSE)"
    )
    theirs = time_r("BGLR", code, filled, y)
    show(job, ours, "BGLR", theirs and theirs / count, 5)
    if prior in ("BayesA", "BayesB", "BayesC") and kind in ("hard calls", "missing calls"):
        function = prior.replace("BayesC", "BayesCpi")
        setup = f"from janusx.pyBLUP.bayes import {function}; M = (X - X.mean(0)).T.copy()"
        code = f"{function}(y, M, n_iter={count}, burnin={count // 3}, thin=1, r2=0.5, seed=1)"
        theirs = time_janusx(setup, code, filled, y)
        show(job, ours, "JanusX", theirs and theirs / count, 3 if name == "mice" else None)


def memory() -> None:
    """Whole processes on Linux, each reading the same .bed file with its own reader."""
    X, y = dataset("mice")
    ours = (
        "import krmmpy as kp, numpy as np; G, y = kp.read_genotypes('mice.bed'), np.fromfile('y');"
        f"{{}}; print({PEAK})"
    )
    theirs = (
        f"X <- BGLR::read_bed('mice.bed', 'mice.bim', 'mice.fam')$x; dim(X) <- c{X.shape};"
        f"y <- readBin('y', 'double', {len(y)}); fit <- BGLR::BGLR(y, nIter = 100, burnIn = 20,"
        "ETA = list(list(X = X, model = 'BayesB')), verbose = FALSE);"
        "cat('', gsub('[^0-9]', '', grep('VmHWM', readLines('/proc/self/status'), value = TRUE)))"
    )
    jobs = {
        "BGLR()": "kp.BGLR(y, ETA=[dict(X=G, model='BayesB')], verbose=False)",
        "BayesianRegression": "kp.BayesianRegression().fit(G, y)",
    }
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(X).rename(index="mouse{}".format, columns="snp{}".format)
        write_plink(kp.Genotypes.from_frame(table), Path(folder, "mice"))
        y.tofile(Path(folder, "y"))

        def peak(*command: str) -> float:
            return int(subprocess.check_output(command, cwd=folder).split()[-1]) / 1024

        peer = peak("Rscript", "-e", theirs)
        for job, code in jobs.items():
            size = peak(sys.executable, "-W", "ignore", "-c", ours.format(code))
            figures = f"{size:.0f} MB | BGLR {peer:.0f} MB | {peer / size:.1f}×"
            print(f"| Peak memory, {job}, BayesB, mice | {THREADS} | {figures} | 2× |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    for name in SWEEPS:
        for prior in PRIORS:
            for kind in ("hard calls", "missing calls"):
                sweeps(name, prior, kind)
        for kind in ("scaled", "dosages"):
            sweeps(name, "BayesB", kind)
        sweeps(name, "RKHS", "kernel")
    if wanted("peak memory"):
        memory()
