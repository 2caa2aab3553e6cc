"""Every step of every model, in Python and on the command line, to find the slowest paths.

Usage: python benchmarks/interfaces.py LINES MARKERS [--cold] [words of a job's name]
A job's name is its model and its genotypes: calls, missing (5% of the calls) or dosages. A third
of the lines are candidates. --cold times the command's first run, with nothing compiled.
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import run_measured, wanted

import krmmpy as kp
from krmmpy.data.writers import write_plink
from krmmpy.models.catalog import MODELS, make_model


def write_inputs(folder: Path, n: int, p: int) -> dict[str, str]:
    data, rng = (
        kp.simulate("D_medium", seed=7, n_train=n, n_test=1, n_markers=p),
        np.random.default_rng(0),
    )
    data.y_train[: 2 * n // 3].rename("y").to_csv(folder / "trait.csv", index_label="id")
    calls = data.X_train.to_frame()
    write_plink(data.X_train, folder / "calls")
    write_plink(
        kp.Genotypes.from_frame(calls.mask(rng.random(calls.shape) < 0.05)), folder / "missing"
    )
    dosages = (calls + rng.normal(0, 0.1, calls.shape)).clip(0, 2).round(2)
    dosages.to_csv(folder / "dosages.csv", index_label="id")
    return {"calls": "calls.bed", "missing": "missing.bed", "dosages": "dosages.csv"}


def python_steps(name: str, file: Path) -> list[float]:
    times = [time.perf_counter()]

    def lap(result):
        times.append(time.perf_counter())
        return result

    y = kp.read_phenotypes(file.with_name("trait.csv"))["y"]
    geno = lap(kp.read_genotypes(file))
    model = lap(make_model(name, seed=1).fit(geno, y))
    lap(model.rank(geno))
    lap(kp.save(model, file.with_name("model.krmm")))
    lap(kp.load(file.with_name("model.krmm")))
    return list(np.diff(times))


def command(folder: Path, words: str) -> float:
    return run_measured([sys.executable, "-m", "krmmpy", *words.split()], folder)[0]


def main(folder: Path) -> None:
    files = write_inputs(folder, int(sys.argv.pop(1)), int(sys.argv.pop(1)))
    print("| Job | read | fit | rank | save | load | `fit --folds 0` | `predict` |")
    for name in MODELS:
        for kind, file in files.items():
            if not wanted(job := f"{name}, {kind}"):
                continue
            fit = f"fit --geno {file} --pheno trait.csv --model {name} --seed 1 --folds 0 --out out"
            if "--cold" in sys.argv:
                os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
                print(f"| {job}, first run | {command(folder, fit):.1f} |", flush=True)
                continue
            predict = f"predict out/model.krmm --geno {file} --out new.csv"
            commands = [command(folder, fit), command(folder, predict)]
            times = python_steps(name, folder / file) + commands
            print(f"| {job} | {' | '.join(f'{seconds:.2f}' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
