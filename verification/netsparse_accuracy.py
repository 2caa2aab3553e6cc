"""The accuracy of NetSparse's adaptive default beside other models.

    python verification/netsparse_accuracy.py [--seeds 5] [--populations DIR]

Simulated traits are scored by the correlation with the true genetic values of 2,000 candidates.
`--populations` takes .npz files instead of seeds, with the keys X_train, X_test,
y_train_<scenario> and g_test_<scenario>.

Each fit's result is saved under `--out`, so the same command resumes. `--jobs N` runs N fits at
once, and `--only WORD ...` runs those whose trait or model has one of the words.
"""

import argparse
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import krmmpy as kp
from krmmpy.models.catalog import make_model
from krmmpy.runtime.files import replacing

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
# For each scenario, the model to compare with and the least lead over it.
TARGETS = {
    "S10": ("bayesb", 0.02),
    "S100": ("bayesb", 0.02),
    "Base": ("gblup", -0.01),
    "D_extreme": ("gblup-ad", -0.01),
    "E_sparse_product": ("published", 0.15),
    "E_sparse_complementary": ("published", 0.15),
}


def simulated(scenario, replicate, options):
    if options.populations:
        data = np.load(options.populations / f"{replicate}.npz")
        names = "X_train", f"y_train_{scenario}", "X_test", f"g_test_{scenario}"
        return [data[name] for name in names]
    data = kp.simulate(scenario, seed=replicate)
    return data.X_train, data.y_train, data.X_test, data.g_test


def fits(options):
    """Each fit's trait, replicate and model."""
    if options.populations:
        held = {
            path.stem: np.load(path).files for path in sorted(options.populations.glob("*.npz"))
        }
        cases = [(s, name) for name in held for s in TARGETS if f"y_train_{s}" in held[name]]
    else:
        cases = [(s, seed) for seed in range(101, 101 + options.seeds) for s in TARGETS]
    return [(s, r, model) for s, r in cases for model in ("netsparse", TARGETS[s][0])]


def result_path(fit, options):
    return options.out / f"{'-'.join(map(str, fit))}.json"


def run(fit, options):
    warnings.simplefilter("ignore", kp.Note)
    trait, replicate, name = fit
    X, y, candidates, truth = simulated(trait, replicate, options)
    model = (
        kp.NetSparse("published", random_state=1) if name == "published" else make_model(name, 1)
    )
    accuracy = np.corrcoef(model.fit(X, y).predict(candidates), truth)[0, 1]
    result = {"trait": trait, "replicate": replicate, "model": name, "accuracy": accuracy}
    if isinstance(model, kp.NetSparse):
        result |= {"iterations": model.n_iter_, "rhat": model.convergence_.max_rhat}
    with replacing(result_path(fit, options)) as path:
        path.write_text(json.dumps(result))
    print(result, file=sys.stderr, flush=True)


def report(results):
    """Means over the replicates that every model of a trait has finished."""
    for trait, rows in results.groupby("trait", sort=False):
        table = rows.pivot(index="replicate", columns="model", values="accuracy").dropna()
        line = ", ".join(f"{model} {mean:.3f}" for model, mean in table.mean().items())
        if trait in TARGETS and table.shape[1] == 2:
            rival, least = TARGETS[trait]
            lead = table["netsparse"] - table[rival]
            verdict = "met" if lead.mean() >= least else "MISSED"
            line += f"; lead {lead.mean():+.3f} ± {lead.sem():.3f}, target {least:+.2f} {verdict}"
        print(f"{trait} ({len(table)} replicates): {line}")
    if "rhat" in results:
        print(results.dropna().groupby(["model", "trait"])[["iterations", "rhat"]].max())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--populations", type=Path)
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=BENCHMARKS / ".cache" / "netsparse-accuracy")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    paths = {fit: result_path(fit, options) for fit in fits(options)}
    wanted = [fit for fit in paths if any(word in f"{fit[0]} {fit[2]}" for word in options.only)]
    Parallel(options.jobs)(delayed(run)(fit, options) for fit in wanted if not paths[fit].exists())
    if done := [json.loads(path.read_text()) for path in paths.values() if path.exists()]:
        report(pd.DataFrame(done))


if __name__ == "__main__":
    main()
