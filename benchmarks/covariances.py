"""Several traits and unlike environments, beside GEMMA and bWGR's MRR3, which is not REML.

Each side starts from the markers, or the sparse trial's kinship, and ends with the fitted model.
--data names a folder with SoyNAM's soybean/ and MegaLMM's sparse-trial/.
Usage: python benchmarks/covariances.py [words of a job's name] [--data=FOLDER]
"""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import THREADS, best_time, run_measured, show, time_r, wanted
from plots import DATA, read

import krmmpy as kp
from krmmpy.data.writers import write_plink

# X holds the markers or the kinship, and then a column for each environment.
SPLIT = "Y <- X[, -(1:{width})]; M <- X[, 1:{width}];"
FROM_KINSHIP = "e <- eigen(M, TRUE); M <- sweep(e$vectors, 2, sqrt(pmax(e$values, 0)), '*');"


def at_most(job: str, ours: float, peer: str, theirs: float | None, most: float) -> None:
    if theirs is None:
        return show(job, ours, peer, None, None)
    goal = f"at most {most:g}×" + " (missed)" * (ours > most * theirs)
    times = f"{ours:.3g} s | {peer} {theirs:.3g} s | {ours / theirs:.1f}×"
    print(f"| {job} | {THREADS} | {times} | {goal} |", flush=True)


def time_gemma(X: pd.DataFrame, Y: pd.DataFrame) -> float | None:
    """Its kinship, and then the null model, with one marker left to test."""
    if shutil.which("gemma") is None:
        return None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_plink(kp.read_genotypes(2 * X), folder / "wheat")
        Y.to_csv(folder / "traits", sep=" ", header=False, index=False)
        (folder / "one").write_text(f"{X.columns[0]}\n")
        common = "gemma -bfile wheat -p traits -maf 0"
        steps = "-gk 1", "-k output/result.cXX.txt -lmm 1 -n 1 2 3 4 -snps one"
        commands = [f"{common} {step}".split() for step in steps]
        return sum(min(run_measured(line, folder)[0] for _ in range(3)) for line in commands)


def wheat() -> None:
    data = kp.load_bglr_data("wheat")
    X, Y = data.X.to_numpy(float), data.Y.to_numpy()
    whole = best_time(lambda: kp.GBLUP().fit(X, Y), 10)
    show("Wheat, four traits, unstructured", whole, "GEMMA", time_gemma(data.X, data.Y), 4)
    line, trait = np.indices(Y.shape) + 1
    gapped = np.where((7 * line + 3 * trait) % 10 < 3, np.nan, Y)
    ours = best_time(lambda: kp.GBLUP().fit(X, gapped))
    at_most("The same, 30% of cells missing", ours, "complete", whole, 10)


def time_mrr3(
    M: pd.DataFrame, y: pd.Series, environment: pd.Series, first: str = ""
) -> float | None:
    cells = y.groupby([y.index, environment], observed=True).mean().dropna().unstack()
    code = SPLIT.format(width=M.shape[1]) + first + "stopifnot(all(is.finite(MRR3(Y, M)$hat)))"
    return time_r("bWGR", code, np.hstack([M.loc[cells.index], cells]), np.zeros(len(cells)))


def sparse_trial() -> None:
    K = kp.read_kernel(DATA / "sparse-trial/kernel.csv.gz")
    plots = kp.read_phenotypes(DATA / "sparse-trial/yield.csv")
    y, place = plots["Yield"], plots["Env"]
    theirs = time_mrr3(K, y, place, FROM_KINSHIP)
    for form in "fa2", "auto":
        model = kp.TrialModel(kernel="precomputed", covariance=form)
        ours = best_time(lambda: model.fit(K, y, environment=place), 2)  # noqa: B023
        at_most(f"Sparse trial, {form}", ours, "MRR3", theirs, 5)


def soybean() -> None:
    geno, plots = read("soybean", "plots.csv.gz", id_column="strain")
    y, place, markers = plots["yield"], plots["environ"], geno.to_frame()
    ours = best_time(lambda: kp.TrialModel().fit(geno, y, environment=place), repeats=1)
    theirs = time_mrr3((markers - markers.mean()).fillna(0), y, place)
    at_most("Soybean, 18 environments", ours, "MRR3", theirs, 5)


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    for name, job in ("wheat", wheat), ("sparse-trial", sparse_trial), ("soybean", soybean):
        if wanted(name):
            job() if name == "wheat" or (DATA / name).exists() else print(f"{name}: no such data")
