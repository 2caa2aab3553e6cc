"""One field's surface, heritability and line effects, beside SpATS and LMMsolver.

SpATS fits the same model, at its default tolerance. LMMsolver has its own form of the surface, with
the same numbers of segments. Neither is asked for BLUEs, which would take a second fit.
--data names a folder with StageWise's potato/field.csv.
Usage: python benchmarks/fields.py [--data=FOLDER]
"""

import io
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, setting, show, time_r

import krmmpy as kp

TABLE = """d <- data.frame(y = y, id = factor(X[, 1]), row = X[, 2], col = X[, 3],
                  R = factor(X[, 2]), C = factor(X[, 3]))
  pieces <<- pmin(2 * ceiling(c(nlevels(d$C), nlevels(d$R)) / 4), 20)
"""
PEERS = {
    "SpATS": """SpATS("y", "id", genotype.as.random = TRUE, random = ~ R + C, data = d,
        spatial = ~ PSANOVA(col, row, nseg = pieces, nest.div = 2),
        control = list(monitoring = 0))""",
    "LMMsolver": """LMMsolve(y ~ 1, random = ~ id + R + C, data = d,
        spline = ~ spl2D(col, row, nseg = pieces))""",
}


def fields() -> Iterator[tuple[str, pd.DataFrame]]:
    code = 'data(wheatdata, package = "SpATS"); write.csv(wheatdata)'
    if shutil.which("Rscript"):
        done = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True)
        if not done.returncode:
            yield "SpATS's wheat", pd.read_csv(io.StringIO(done.stdout), index_col="geno")
    if (file := Path(setting("data", "data"), "potato/field.csv")).exists():
        plots = pd.read_csv(file, index_col="id").dropna(subset="total.yield")
        for name, own in plots.rename(columns={"range": "col", "total.yield": "yield"}).groupby(
            "expt"
        ):
            yield f"Potato, {name}", own
    rng, (row, column) = np.random.default_rng(0), np.indices((30, 20)).reshape(2, -1)
    line = rng.permutation(600) % 300
    y = rng.normal(size=300)[line] + 2 * np.sin(row / 5) * np.cos(column / 6) + rng.normal(size=600)
    yield "Simulated", pd.DataFrame({"yield": y, "row": row, "col": column}, line)


def main() -> None:
    warnings.simplefilter("ignore", kp.Note)
    for name, plots in fields():
        y, places = plots["yield"], plots[["row", "col"]]
        ours = best_time(lambda: kp.adjusted_means(y, spatial=places))  # noqa: B023
        table = np.column_stack([pd.factorize(plots.index)[0], places])
        for peer, code in PEERS.items():
            theirs = time_r(peer, TABLE + code, table, y.to_numpy(), repeats=5)
            show(f"{name}, {len(plots)} plots", ours, peer, theirs, 3)


if __name__ == "__main__":
    main()
