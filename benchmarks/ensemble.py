"""The ensemble's time beside one default NetSparse fit."""

import time

from harness import THREADS, wanted

import krmmpy as kp


def seconds(model, data):
    start = time.perf_counter()
    model.fit(data.X_train, data.y_train).predict(data.X_test)
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds(kp.Ensemble(), kp.simulate(seed=1, n_train=50, n_test=10, n_markers=50))
    for scenario in filter(wanted, ["Base", "S10"]):
        data = kp.simulate(scenario, seed=1)
        ours, one = (seconds(model(random_state=1), data) for model in (kp.Ensemble, kp.NetSparse))
        cost = f"{ours / one:.1f} fits"
        print(
            f"| Ensemble, {scenario} | {THREADS} | {ours:.3g} s | NetSparse {one:.3g} s | {cost} |"
        )
