"""Predictive ability on real traits: BGLR's wheat and mice, and TASSEL's maize panel.

    python verification/real_traits.py [--maize DIR] [--models NAME ...] [--only WORD ...]

Each trait is scored by five-fold cross-validation. Sex is fixed for the mice, whose predictions are
compared with their records within sex. `--whole` instead fits all lines, and lists the time and
convergence. Each fit's result is saved under `--out`, so the same command resumes.
"""

import argparse
import json
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from krmmpy.models.catalog import make_model
from krmmpy.runtime.errors import without_notes
from krmmpy.runtime.files import replacing
from krmmpy.runtime.parallel import as_finished

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from harness import CACHE, real_trait, real_trait_names  # noqa: E402

FOLDS = 5
RIVALS = ["gblup", "rkhs", "bayesb"]


def scores(trait, fold, name, maize):
    X, y, sex = real_trait(trait, maize)
    train = test = np.arange(len(y))
    if fold is not None:
        train, test = list(KFold(FOLDS, shuffle=True, random_state=0).split(X))[fold]
    start = time.perf_counter()
    model = make_model(name, 1).fit(X[train], y[train], fixed=None if sex is None else sex[train])
    found = {"seconds": time.perf_counter() - start}
    if hasattr(model, "n_iter_"):
        verdict = model.convergence_
        found |= {"iterations": model.n_iter_, "rhat": verdict.max_rhat, "ess": verdict.min_ess}
    within = y if sex is None else y - pd.Series(y).groupby(sex).transform("mean").to_numpy()
    # The ensemble's members are the models as they would be alone, so they need no other fit.
    fits = getattr(model, "members_", {}) | {name: model}
    return found | {
        each: np.corrcoef(fit.predict(X[test]), within[test])[0, 1] for each, fit in fits.items()
    }


def run(options, fit):
    path = options.out / f"{'-'.join(map(str, fit))}.json"
    if not path.exists():
        with without_notes(), replacing(path) as scratch:
            scratch.write_text(json.dumps(scores(*fit, options.maize)))
        print(fit, path.read_text(), file=sys.stderr, flush=True)
    return dict(zip(("trait", "fold", "model"), fit, strict=True)) | json.loads(path.read_text())


def report(results):
    columns = [name for name in [*RIVALS, "netsparse", "auto"] if name in results]
    table = results.groupby("trait", sort=False)[columns].mean()
    table.loc["mean"] = table.mean()
    if {*RIVALS, "netsparse"} <= set(columns):
        table["lead"] = table["netsparse"] - table[RIVALS].max(axis=1)
    print(table.round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--maize", type=Path, help="the folder of TASSEL's mdp files")
    parser.add_argument("--models", nargs="+", default=["auto", "bayesb"])
    parser.add_argument("--only", nargs="+", default=[""], help="traits with one of these words")
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=CACHE / "real-traits")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    traits = [t for t in real_trait_names(options.maize) if any(w in t for w in options.only)]
    fits = list(product(traits, [None] if options.whole else range(FOLDS), options.models))
    finished = dict(as_finished(run, options, fits, options.jobs))
    results = pd.DataFrame([finished[position] for position in range(len(fits))])
    if options.whole:
        columns = ["trait", "model", "seconds", "iterations", "rhat", "ess"]
        print(results.reindex(columns=columns).round(3).to_string(index=False))
    else:
        report(results)


if __name__ == "__main__":
    main()
