"""The animal model on simulated herds: beside LMMsolver, and the whole command's time and memory.

There are ten generations. Each has a sire for every 50 calves, who is used in all herds, and dams
that stay in their herd of 100 a generation. Half of the animals have a record, and each herd is a
fixed effect. LMMsolver is given A⁻¹, and we start from the pedigree.
Usage: python benchmarks/pedigrees.py [words of a job's name]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import THREADS, best_time, run_measured, show, time_r, wanted

import krmmpy as kp
from krmmpy.data.writers import write_plink

LMMSOLVER = """records <- X[X[, 4] == 1, ]; entries <- X[X[, 4] == 0, ]; n <- max(entries[, 1])
  inverse <- spam::spam(list(i = entries[, 1], j = entries[, 2], values = entries[, 3]), n, n)
  inverse <- as.ginverse(list(id = inverse), levels = list(id = as.character(1:n)))
  d <- data.frame(id = factor(records[, 1], 1:n), herd = factor(records[, 2]), y = records[, 3])
  LMMsolve(y ~ herd, random = ~ id, ginverse = inverse, data = d)"""


def herds(count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng, size = np.random.default_rng(1), count // 10
    sire, dam, values = np.full(count, -1), np.full(count, -1), rng.normal(size=(count, 2))
    for first in range(size, count, size):
        young = np.arange(first, first + size)
        sires = first - size + 2 * rng.choice(size // 2, size // 50, replace=False)
        sire[young] = rng.choice(sires, size)
        dam[young] = (young - size) // 100 * 100 + 2 * rng.integers(50, size=size) + 1
        values[young] = (values[sire[young]] + values[dam[young]]) / 2 + values[young] / 2**0.5
    ids = np.append(np.char.add("a", np.arange(count).astype(str)), "0")
    rows = np.sort(rng.choice(np.arange(size, count), count // 2, replace=False))
    herd = rows % size // 100
    y = values[rows, 0] + rng.normal(size=size // 100)[herd] + 1.5 * rng.normal(size=len(rows))
    columns = {"herd": pd.Categorical(herd), "y": y, "weaning": y + 0.7 * values[dam[rows], 1]}
    pedigree = pd.DataFrame({"id": ids[:-1], "sire": ids[sire], "dam": ids[dam]})
    return pedigree, pd.DataFrame(columns, pd.Index(ids[rows], name="id"))


def beside_lmmsolver(count: int) -> None:
    pedigree, records = herds(count)
    ours = best_time(
        lambda: kp.GBLUP().fit(kp.Pedigree(pedigree), records["y"], fixed=records[["herd"]]), 2
    )
    ancestry = kp.Pedigree(pedigree).ancestry
    inverse = ancestry.relationships.precision.tocoo()
    rows = ancestry.ids.get_indexer(records.index) + 1
    table = np.hstack(
        [
            [inverse.row + 1, inverse.col + 1, inverse.data, 0 * inverse.data],
            [rows, records["herd"], records["y"], np.ones(len(rows))],
        ]
    ).T
    theirs = time_r("LMMsolver", LMMSOLVER, table, np.zeros(len(table)))
    show(f"Animal model, {count:,} animals", ours, "LMMsolver", theirs, 10)


def command(job: str, count: int, *words: str, typed: int = 0) -> None:
    """The fit, every animal's reliability, validation, the saved model and the report."""
    if not wanted(job := f"`krmmpy fit`, {count:,} animals{job}"):
        return
    pedigree, records = herds(count)
    with tempfile.TemporaryDirectory() as name:
        pedigree.to_csv(Path(name, "pedigree.csv"), index=False)
        records.to_csv(Path(name, "records.csv"))
        if typed:
            calls = pd.DataFrame(_dropped(pedigree)[-typed:], pedigree["id"][-typed:])
            write_plink(kp.read_genotypes(calls.add_prefix("m")), Path(name, "geno"))
        files = ["--pedigree", "pedigree.csv", "--pheno", "records.csv", "--factor", "herd"]
        line = [sys.executable, "-m", "krmmpy", "fit", *files, *words, "--out", "out"]
        seconds, gigabytes = run_measured(line, Path(name))
    print(f"| {job} | {THREADS} | {seconds:.3g} s | {gigabytes:.2f} GB | | |", flush=True)


def _dropped(pedigree: pd.DataFrame, markers: int = 3000) -> np.ndarray:
    """Unlinked markers, passed down the pedigree."""
    rng, ids = np.random.default_rng(2), pd.Index(pedigree["id"])
    calls = np.empty((len(ids), markers), np.int8)
    for i, pair in enumerate(np.transpose([ids.get_indexer(pedigree[p]) for p in ("sire", "dam")])):
        chances = calls[pair] / 2 if pair[0] >= 0 else 0.5
        calls[i] = (rng.random((2, markers)) < chances).sum(axis=0)
    return calls


def main() -> None:
    warnings.simplefilter("ignore", kp.Note)
    for count in 5000, 20_000:
        if wanted(f"LMMsolver, {count:,} animals"):
            beside_lmmsolver(count)
    command("", 50_000, "--trait", "y")
    command(", maternal", 50_000, "--trait", "weaning", "--maternal", "dam")
    command(", 2,000 genotyped", 50_000, "--trait", "y", "--geno", "geno.bed", typed=2000)
    command("", 500_000, "--trait", "y")


if __name__ == "__main__":
    main()
