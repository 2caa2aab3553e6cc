"""What NetSparse loses on large data, where its backgrounds rest on landmark lines.

Usage: python verification/netsparse_landmarks.py [LINES MARKERS]
Each population has 1,000 untested candidates. The figures with all lines as landmarks, which is the
exact model, are in brackets. Coverage is that of the true values by the 95% limits.
"""

import sys
import time
from unittest.mock import patch

import numpy as np

import krmmpy as kp
from krmmpy.samplers.netsparse import eigenbasis


def measured(data, landmarks):
    start = time.perf_counter()
    with patch.object(eigenbasis, "LANDMARKS", landmarks):
        model = kp.NetSparse(random_state=1).fit(data.X_train, data.y_train)
    seconds, predicted = time.perf_counter() - start, model.predict(data.X_test)
    limits = model.predict_interval(data.X_test).to_numpy().T
    truth = np.asarray(data.g_test)
    return {
        "seconds": seconds,
        "accuracy": np.corrcoef(predicted, truth)[0, 1],
        "slope": np.polyfit(predicted, truth, 1)[0],
        "coverage": np.mean((limits[0] < truth) & (truth < limits[1])),
        "h²": model.h2_,
    }


def main(n: int = 5000, p: int = 10_000) -> None:
    kp.NetSparse().fit(np.eye(9), np.arange(9))  # compiles
    for scenario, sires in ("S1000", 200), ("E_A", 15):
        sizes = {"n_train": n, "n_test": 1000, "n_markers": p, "n_sires": sires, "n_dams": n // 2}
        data = kp.simulate(scenario, seed=1, **sizes)
        ours, exact = measured(data, eigenbasis.LANDMARKS), measured(data, n)
        cells = [f"{name} {ours[name]:.3f} ({exact[name]:.3f})" for name in ours]
        print("", f"{scenario}, {sires} sires", *cells, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
