"""How far the solvers for large data are from the exact one, where both fit.

Usage: python verification/large_solvers.py [LINES MARKERS LANDMARKS]
Each population has 1,000 untested candidates; the second has close families and missing calls.
The exact solver's figures are in brackets. The last two are the RMS errors of the reliabilities
of tested and of untested lines.
"""

import sys
import warnings

import numpy as np

import krmmpy as kp


def main(n: int = 4000, p: int = 10_000, landmarks: int = 300) -> None:
    for label, sires, dams, missing in (("200 sires", 200, 2000, 0), ("10 sires", 10, 100, 0.03)):
        sizes = {"n_train": n, "n_test": 1000, "n_markers": p, "n_sires": sires, "n_dams": dams}
        data = kp.simulate("E_I", seed=1, **sizes)
        X = np.vstack([np.asarray(data.X_train, np.float32), np.asarray(data.X_test, np.float32)])
        X[np.random.default_rng(0).random(X.shape, np.float32) < missing] = np.nan
        y = np.append(data.y_train, np.full(1000, np.nan))
        for model, changes in (
            (kp.GBLUP(solver="exact"), {"solver": "iterative"}),
            (
                kp.RKHS(rate_decay=1, solver="exact"),
                {"solver": "nystrom", "n_landmarks": landmarks},
            ),
        ):
            exact, h2 = model.fit(X, y).rank(X).sort_values("id"), model.h2_
            fast = model.set_params(**changes).fit(X, y).rank(X).sort_values("id")
            errors = fast.reliability.to_numpy() - exact.reliability.to_numpy()
            ours, theirs = fast.prediction.to_numpy()[n:], exact.prediction.to_numpy()[n:]
            agreement, accuracy = np.corrcoef([ours, theirs, data.g_test])[[0, 2]]
            cells = [
                f"{model.solver_}, {label}",
                f"h² {model.h2_:.3f} ({h2:.3f})",
                f"r {agreement[1]:.5f}",
                f"accuracy {accuracy[0]:.3f} ({accuracy[1]:.3f})",
                *(f"{np.sqrt(np.mean(part**2)):.3f}" for part in np.split(errors, [n])),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", kp.Note)
    main(*map(int, sys.argv[1:]))
