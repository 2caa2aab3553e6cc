"""GBLUP, RKHS and several-kernel REML beside KRMM, rrBLUP, gaston and JanusX.

Each side starts from the marker matrix and ends with the fitted model.
Usage: python benchmarks/reml.py [words of a job's name]
"""

import warnings

import numpy as np
from harness import best_time, dataset, show, time_janusx, time_r, wanted

import krmmpy as kp

RRBLUP = "mixed.solve(y, K = A.mat(X - 1, min.MAF = 0, max.missing = 1))"
GASTON = """M <- scale(X, scale = FALSE); H <- scale(X == 1, scale = FALSE)
  D <- H - sweep(M, 2, colSums(H * M) / colSums(M^2), "*"); A <- tcrossprod(M)
  K <- lapply(list(A, tcrossprod(D), A * A), function(k) k / mean(diag(k)))
  lmm.aireml(y, K = K, verbose = FALSE)"""


def janusx(X: np.ndarray, y: np.ndarray) -> float | None:
    setup = "from janusx.pyBLUP.mlm import BLUP; M = np.ascontiguousarray((X - X.mean(0)).T)"
    return time_janusx(setup, "BLUP(y, M, kinship=1)", X, y, repeats=3)


def krmm(function: str, **options: str) -> tuple:
    arguments = "".join(f', {name} = "{value}"' for name, value in options.items())
    code = f"{function}(y, Matrix_covariates_train = X{arguments})"
    return (
        lambda X, y: getattr(kp, function)(y, Matrix_covariates_train=X, **options),
        "KRMM",
        lambda X, y: time_r("KRMM", code, X, y),
    )


def gblup(X: np.ndarray, y: np.ndarray) -> None:
    kp.GBLUP().fit(X, y)


def ranked(X: np.ndarray, y: np.ndarray) -> None:
    kp.GBLUP().fit(X, y).rank(X)


def rrblup_with_errors(X: np.ndarray, y: np.ndarray) -> float | None:
    return time_r("rrBLUP", RRBLUP[:-1] + ", SE = TRUE)", X, y)


def rrblup(X: np.ndarray, y: np.ndarray) -> float | None:
    return time_r("rrBLUP", RRBLUP, X, y, repeats=2)


def imputed(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.where(np.isnan(X), np.nanmean(X, axis=0), X), y


def main() -> None:
    warnings.simplefilter("ignore", kp.Note)
    wheat, mice, gaps = dataset("wheat"), dataset("mice"), dataset("mice", 0.03)
    tetraploid = mice[0] + np.roll(mice[0], 1, axis=0), mice[1]
    jobs = [
        ("GBLUP, wheat", wheat, *krmm("Kernel_Ridge_MM", method="GBLUP"), 500),
        ("GBLUP, wheat", wheat, gblup, "JanusX", janusx, 3),
        ("GBLUP, wheat", wheat, gblup, "rrBLUP", rrblup, None),
        ("GBLUP, mice", mice, gblup, "rrBLUP", rrblup, 10),
        ("GBLUP, mice", mice, gblup, "JanusX", janusx, 4),
        ("GBLUP, mice, 3% missing", gaps, gblup, "rrBLUP", rrblup, 5),
        ("GBLUP, mice, tetraploid", tetraploid, gblup, "rrBLUP", rrblup, 10),
        ("GBLUP, mice, dosages", imputed(*gaps), gblup, "rrBLUP", rrblup, None),
        ("GBLUP and rank, mice, 3% missing", gaps, ranked, "rrBLUP", rrblup_with_errors, None),
        ("Gaussian RKHS, wheat", wheat, *krmm("Kernel_Ridge_MM", method="RKHS"), 500),
        ("RKHS tuning, wheat", wheat, *krmm("Tune_kernel_Ridge_MM"), 1000),
        (
            "Three kernels, mice",
            mice,
            kp.GBLUP("ADAA").fit,
            "gaston",
            lambda X, y: time_r("gaston", GASTON, X, y),
            5,
        ),
    ]
    for job, data, ours, peer, theirs, target in jobs:
        if wanted(f"{job} {peer}"):
            seconds = best_time(lambda: ours(*data), repeats=3)  # noqa: B023
            show(job, seconds, peer, theirs(*data), target)


if __name__ == "__main__":
    main()
