"""The line term and random factors: beside rrBLUP and lme4, and beside the same fit without them.

Each side starts from the markers and the table of plots, and ends with the fitted model. --data
names a folder with SoyNAM's soybean/ and StageWise's potato/, each with geno.csv.gz and its plots.
Usage: python benchmarks/plots.py [words of a job's name] [--data=FOLDER]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import THREADS, best_time, run_measured, setting, show, time_r, wanted

import krmmpy as kp
from krmmpy.data.writers import write_plink

DATA = Path(setting("data", "data"))
RRBLUP = "mixed.solve(y, K = A.mat(X - 1, min.MAF = 0, max.missing = 1))"
LME4 = """plots <- matrix(readBin("{file}", "double", {size}), ncol = 3)
  d <- data.frame(y = plots[, 1], id = factor(plots[, 2]), g = factor(plots[, 2]),
                  env = factor(plots[, 3]))
  K <- tcrossprod(scale(X, scale = FALSE)); K <- K / mean(diag(K))
  parts <- lFormula(y ~ env + (1 | g) + (1 | id) + (1 | id:env), d)
  k <- which(names(parts$reTrms$cnms) == "g")
  rows <- (parts$reTrms$Gp[k] + 1):parts$reTrms$Gp[k + 1]
  parts$reTrms$Zt[rows, ] <- chol(K + diag(1e-8, nrow(K))) %*% parts$reTrms$Zt[rows, ]
  optimizeLmer(do.call(mkLmerDevfun, parts))"""


def read(crop: str, name: str, **options: str) -> tuple[kp.Genotypes, pd.DataFrame]:
    plots = kp.read_phenotypes(DATA / crop / name, **options)
    geno = kp.read_genotypes(DATA / crop / "geno.csv.gz", ids=plots.index)
    return geno, plots[plots.index.isin(geno.ids)]


def soybean() -> None:
    geno, plots = read("soybean", "plots.csv.gz", id_column="strain")
    y, terms = plots["yield"], {"fixed": "environ", "random": "environ:set", "data": plots}
    ours = best_time(lambda: kp.GBLUP().fit(geno, y, **terms), repeats=1)
    means = (y - y.groupby(plots["environ"]).transform("mean")).groupby(level=0).mean().dropna()
    theirs = time_r("rrBLUP", RRBLUP, np.asarray(geno[means.index]), means.to_numpy())
    show("Soybean plots, with 1,707 random sets", ours, "rrBLUP on line means", theirs, 2)


def potato() -> None:
    geno, plots = read("potato", "plots.csv")
    geno, y = geno[plots.index.unique()], plots["Yield.Mg.ha"]
    ours = best_time(lambda: kp.GBLUP().fit(geno, y, fixed="env", random="id:env", data=plots))
    table = np.array([y, geno.ids.get_indexer(plots.index), plots["env"].cat.codes], float)
    with tempfile.TemporaryDirectory() as folder:
        table.tofile(file := Path(folder, "plots"))
        code = LME4.format(file=file.as_posix(), size=table.size)
        theirs = time_r("lme4", code, np.asarray(geno), np.zeros(len(geno)))
    show("Potato, with line × environment", ours, "lme4", theirs, 50)


def simulated(n: int, p: int, n_records: int) -> tuple[kp.Genotypes, pd.Series]:
    data = kp.simulate("Base", seed=1, n_train=n, n_test=10, n_markers=p)
    rng = np.random.default_rng(0)
    y = data.y_train.iloc[np.r_[np.arange(n), rng.integers(n, size=n_records - n)]]
    return data.X_train, y + rng.normal(0, data.y_train.std(), n_records)


def against(job: str, ours: float, plain: float, most: float) -> None:
    verdict = f"at most {most:g}×" + " (missed)" * (ours > most * plain)
    times = f"{ours:.3g} s | without: {plain:.3g} s | {ours / plain:.1f}×"
    print(f"| {job} | {THREADS} | {times} | {verdict} |", flush=True)


def line_term(model: kp.GBLUP | kp.RKHS, n: int, p: int) -> None:
    """Against the fit to each line's mean with its weight, which is the model without the term."""
    if wanted(job := f"Line term, {model}, {n:,} × {p:,}"):
        X, y = simulated(n, p, 3 * n)
        lines, repeats = y.groupby(level=0), 3 if n < 3000 else 1
        means, counts = lines.mean(), lines.size()
        plain = best_time(lambda: model.fit(X, means, sample_weight=counts), repeats)
        against(job, best_time(lambda: model.fit(X, y), repeats), plain, 3)


def herds() -> None:
    X, y = simulated(2000, 5000, 20_000)
    rng = np.random.default_rng(1)
    herd = rng.integers(2000, size=len(y))
    plots = pd.DataFrame({"y": y, "herd": pd.Categorical(herd), "milk": y})
    plots["milk"] += rng.normal(0, y.std(), 2000)[herd]
    plain = best_time(lambda: kp.GBLUP().fit(X, y), 2)
    with tempfile.TemporaryDirectory() as name:
        write_plink(X, Path(name, "geno"))
        plots.to_csv(Path(name, "plots.csv"), index_label="id")

        def command(*words: str) -> float:
            files = [
                "--geno",
                "geno.bed",
                "--pheno",
                "plots.csv",
                "--out",
                words[1] + str(len(words)),
            ]
            line = [sys.executable, "-m", "krmmpy", "fit", *files, *words]
            return min(run_measured(line, Path(name))[0] for _ in range(2))

        whole = command("--trait", "y")
        for role, option in ("fixed", "--factor"), ("random", "--random"):
            job, given = f"2,000 lines in 2,000 {role} herds", {role: "herd", "data": plots}
            fit = best_time(lambda: kp.GBLUP().fit(X, plots["milk"], **given), 1)  # noqa: B023
            against(f"{job}, `fit`", fit, plain, 1.5)
            against(f"{job}, `krmmpy fit`", command("--trait", "milk", option, "herd"), whole, 1.5)


def main() -> None:
    warnings.simplefilter("ignore", kp.Note)
    for name, job in ("soybean", soybean), ("potato", potato):
        if wanted(name):
            job() if (DATA / name).exists() else print(f"{name}: no such data, skipped")
    for n, p in (500, 2000), (2000, 5000), (6000, 5000):
        line_term(kp.GBLUP(solver="exact"), n, p)
    line_term(kp.RKHS(), 2000, 5000)
    line_term(kp.GBLUP(solver="markers"), 10_000, 2000)
    line_term(kp.GBLUP(solver="iterative"), 20_000, 10_000)
    line_term(kp.RKHS(solver="nystrom"), 10_000, 5000)
    if wanted("herds"):
        herds()


if __name__ == "__main__":
    main()
