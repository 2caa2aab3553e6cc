"""How often a cross-check of samplers fails a right model, and how often a wrong one. Needs R.

python verification/cross_check.py [repeats]
"""

import sys
import warnings

import numpy as np

import krmmpy as kp

PRIORS = ("BRR", "BayesA", "BayesB", "BayesC", "BL")
LENGTH = 2500


def data(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Few markers or many, with three large effects."""
    rng = np.random.default_rng(seed)
    p = (20, 120)[seed % 2]
    X = rng.binomial(2, rng.uniform(0.1, 0.9, p), (100, p)).astype(float)
    return X, X[:, :3] @ [1.0, -0.8, 0.6] + rng.standard_normal(100)


def checks(seed: int) -> dict[str, dict]:
    (X, y), prior = data(seed), PRIORS[seed % len(PRIORS)]
    model = kp.BayesianRegression(prior, n_iter=LENGTH, r2=0.5, random_state=seed)
    wrong = kp.BayesianRegression(prior, n_iter=LENGTH, r2=0.9, random_state=seed)
    call = {"model": kp.BGLR, "X": [{"X": X, "model": prior}], "nIter": LENGTH, "seed": seed}
    return {
        "right: BayesianRegression": {"model": model, "X": X, "y": y},
        "right: BGLR()": call | {"y": y},
        "right: BGLR(), ordinal": call | {"y": y > y.mean(), "response_type": "ordinal"},
        "wrong: r2 0.5 against 0.9": {"model": model, "X": X, "y": y, "against": wrong},
    }


def main(repeats: int) -> None:
    warnings.simplefilter("ignore", kp.Note)
    worst: dict[str, list[float]] = {}
    for seed in range(repeats):
        for name, arguments in checks(seed).items():
            table = kp.cross_check(**arguments, verbose=False).table  # excuses are not counted
            ratios = table["difference"] / table["tolerance"]
            worst.setdefault(name, []).append(ratios.max())
            if ratios.max() > 1 and name.startswith("right"):
                print(f"seed {seed}, {name}: {ratios.idxmax()} at {ratios.max():.2f} tolerances")
    for name, shares in worst.items():
        failed = np.sum(np.array(shares) > 1)
        print(f"{name}: {failed} of {repeats} fail; median worst row {np.median(shares):.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
