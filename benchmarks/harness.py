"""What the benchmarks share: real data, timing, and running a peer on the same arrays.

Set OMP_NUM_THREADS and OPENBLAS_NUM_THREADS to give both sides the same threads.
JANUSX_PYTHON names the interpreter of an environment that holds JanusX.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

CACHE = Path(__file__).parent / ".cache"
THREADS = os.environ.get("OMP_NUM_THREADS", "all")
TRAITS = {
    "wheat": "wheat.Y[, 1]",
    "mice": "mice.pheno$Obesity.BMI",
    "mice within sex": "resid(lm(Obesity.BMI ~ GENDER, mice.pheno))",
}
MICE_TRAITS = ["Obesity.BMI", "Obesity.BodyLength", "Obesity.EndNormalBW", "Biochem.Chloride"]

R_PEER = """
if (!requireNamespace("{package}", quietly = TRUE)) quit(status = 3)
suppressMessages(library({package}))
y <- readBin("y.bin", "double", {n})
X <- matrix(readBin("X.bin", "double", {n} * {p}), {n}, byrow = TRUE)
elapsed <- replicate({repeats}, {{ gc(); start <- Sys.time(); {code}
  as.numeric(Sys.time() - start, units = "secs") }})
cat("\\n", min(elapsed), "\\n")
"""

PYTHON_PEER = """
import timeit, numpy as np
y = np.fromfile("y.bin")
X = np.fromfile("X.bin").reshape({n}, {p})
{setup}
print("\\n", min(timeit.repeat({code!r}, number=1, repeat={repeats}, globals=globals())))
"""


@cache
def dataset(name: str, missing: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """BGLR's wheat or mice markers and one trait, with a share of the calls blanked."""
    CACHE.mkdir(exist_ok=True)
    if not (CACHE / f"{name}.y").exists():
        source = name.split()[0]
        export = (
            f'data({source}, package = "BGLR"); writeBin(as.double(t({source}.X)), "{name}.X");'
            f'writeBin(as.double({TRAITS[name]}), "{name}.y")'
        )
        subprocess.run(["Rscript", "-e", export], cwd=CACHE, check=True)
    y = np.fromfile(CACHE / f"{name}.y")
    X = np.fromfile(CACHE / f"{name}.X").reshape(len(y), -1)
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    return X, y


def four_traits(name: str, missing: float = 0.0) -> np.ndarray:
    """Wheat's yields, or four traits of the mice (gaps filled by 0); then some cells blanked."""
    import krmmpy as kp

    data = kp.load_bglr_data(name)
    Y = np.array(data.Y if name == "wheat" else data.pheno[MICE_TRAITS], float)
    Y = np.nan_to_num((Y - np.nanmean(Y, axis=0)) / np.nanstd(Y, axis=0))
    Y[np.random.default_rng(0).random(Y.shape) < missing] = np.nan
    return Y


@cache
def _bglr_data(name: str):
    import krmmpy as kp

    return kp.load_bglr_data(name)


def real_trait_names(maize: Path | None = None) -> list[str]:
    """Wheat's four yields, the maize panel's traits if its folder is given, and those of mice."""
    measured = _bglr_data("mice").pheno.filter(regex=r"^(Obesity|Biochem)\.(?!Date|Age)")
    return [
        *(f"wheat {k}" for k in range(1, 5)),
        *(f"maize {name}" for name in ("EarHT", "dpoll", "EarDia") if maize),
        *(f"mice {name}" for name in measured),
    ]


def real_trait(name: str, maize: Path | None = None) -> tuple[np.ndarray, ...]:
    """The markers, values and (for mice) sex of the lines that have one of those traits."""
    import krmmpy as kp

    source, trait = name.split()
    if source == "maize":
        X = kp.read_genotypes(maize / "mdp_genotype.hmp.txt")
        y = kp.read_phenotypes(maize / "mdp_traits.txt")[trait].reindex(X.ids)
    else:
        data = _bglr_data(source)
        X, y = (
            data.X,
            data.pheno[trait] if source == "mice" else np.array(data.Y)[:, int(trait) - 1],
        )
    has = ~np.isnan(y := np.array(y, float))
    sex = np.array(data.pheno["GENDER"] == "M", float)[has] if source == "mice" else None
    return np.asarray(X)[has], y[has], sex


def best_time(job: Callable[[], object], repeats: int = 5) -> float:
    """The fastest of several runs, after one that warms the compiled code."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def time_r(package: str, code: str, X: np.ndarray, y: np.ndarray, repeats: int = 1) -> float | None:
    """Seconds that R takes for `code` on X and y, or None without the package."""
    script = R_PEER.format(package=package, code=code, n=len(y), p=X.shape[1], repeats=repeats)
    return _time_peer(shutil.which("Rscript"), script, X, y)


def time_janusx(
    setup: str, code: str, X: np.ndarray, y: np.ndarray, repeats: int = 1
) -> float | None:
    """Seconds that JanusX's interpreter takes for `code`, or None without it."""
    script = PYTHON_PEER.format(setup=setup, code=code, n=len(y), p=X.shape[1], repeats=repeats)
    return _time_peer(os.environ.get("JANUSX_PYTHON"), script, X, y)


def _time_peer(program: str | None, script: str, X: np.ndarray, y: np.ndarray) -> float | None:
    if program is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.asarray(X, float).tofile(Path(folder, "X.bin"))
        np.asarray(y, float).tofile(Path(folder, "y.bin"))
        Path(folder, "peer").write_text(script)
        done = subprocess.run([program, "peer"], cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode == 3:
        return None
    done.check_returncode()
    return float(done.stdout.split()[-1])


def show(job: str, ours: float, peer: str, theirs: float | None, target: float | None) -> None:
    """Print one comparison as a row of a Markdown table."""
    if theirs is None:
        print(f"| {job} | {THREADS} | {ours:.3g} s | {peer}: not installed, skipped | | |")
        return
    goal = "" if target is None else f"{target:g}×" + (" (missed)" * (theirs < target * ours))
    times = f"{ours:.3g} s | {peer} {theirs:.3g} s | {theirs / ours:.1f}×"
    print(f"| {job} | {THREADS} | {times} | {goal} |", flush=True)


def wanted(job: str) -> bool:
    """Whether every word on the command line is part of the job's name."""
    return all(word.lower() in job.lower() for word in sys.argv[1:] if not word.startswith("--"))


def setting(name: str, default: object) -> str:
    """The value of --name=VALUE on the command line."""
    given = [word.partition("=")[2] for word in sys.argv if word.startswith(f"--{name}=")]
    return given[-1] if given else str(default)


def run_measured(command: list[str], folder: Path) -> tuple[float, float]:
    """A command's seconds and peak resident gigabytes. Its output goes to a log in `folder`."""
    start = time.perf_counter()
    with (folder / "command.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command[0]} failed:\n{(folder / 'command.log').read_text()[-2000:]}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
