"""Crosses, mating plans and marker tests, beside rrBLUP.

Usage: python benchmarks/crosses.py [words of a job's name] [--data=FOLDER]
--data names a folder with TASSEL's maize/.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    THREADS,
    best_time,
    dataset,
    real_trait,
    run_measured,
    setting,
    show,
    time_r,
    wanted,
)
from plots import RRBLUP

import krmmpy as kp
from krmmpy.data.writers import write_plink

GWAS = """geno <- data.frame(name = seq_len(ncol(X)), chrom = 1, pos = seq_len(ncol(X)), t(X - 1))
  ids <- names(geno)[-(1:3)]
  K <- tcrossprod(scale(X, scale = FALSE)); dimnames(K) <- list(ids, ids)
  found <- GWAS(data.frame(ids, y), geno, K = K / mean(diag(K)), min.MAF = 0, plot = FALSE)
  writeBin(found$y, "{file}")"""


def all_crosses() -> None:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(2 * rng.binomial(1, 0.4, (1000, 10_000)).astype(np.int8)).add_prefix("m")
    X, places = kp.Genotypes.from_frame(X), pd.DataFrame({"marker": X.columns})
    places = places.assign(chrom=places.index // 1000 + 1, cM=places.index % 1000 * 0.15)
    model = kp.GBLUP().fit(X, np.asarray(X)[:, ::50].sum(axis=1) + rng.normal(0, 10, 1000))
    theirs = time_r("rrBLUP", RRBLUP, *dataset("mice"))
    for kind in "dh", "ril":
        ours = best_time(lambda kind=kind: kp.crosses(model, X, places, progeny=kind), 2)
        show(f"All crosses of 1,000 × 10,000, {kind}", ours, "rrBLUP's GBLUP on mice", theirs, 1)


def plan() -> None:
    data = kp.simulate(seed=1, n_train=1000, n_test=5000, n_sires=50, n_dams=1000)
    with tempfile.TemporaryDirectory() as name:
        kp.save(kp.GBLUP().fit(data.X_train, data.y_train), (folder := Path(name)) / "model.krmm")
        write_plink(data.X_test, folder / "lines")
        for options in "--matings 100 --rate 0.01", "--matings 500 --rate 0.002":
            command = f"krmmpy cross model.krmm --geno lines.bed --out out {options}"
            seconds, peak = run_measured(command.split(), folder)
            print(f"| 5,000 candidates, {options} | {THREADS} | {seconds:.1f} s | {peak:.2f} GB |")


def association() -> None:
    X, y, _ = real_trait("maize EarHT", Path(setting("data", "data"), "maize"))
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    ours = best_time(lambda: kp.marker_table(kp.GBLUP().fit(X, y)))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scores")
        show("GWAS, maize", ours, "rrBLUP", time_r("rrBLUP", GWAS.format(file=file), filled, y), 20)
        if file.exists():
            scores = -np.log10(kp.marker_table(kp.GBLUP().fit(X, y))["p_value"])
            print(f"Largest difference in −log10 p: {(scores - np.fromfile(file)).abs().max():.1g}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    for job in filter(lambda job: wanted(job.__name__), (all_crosses, plan, association)):
        job()
