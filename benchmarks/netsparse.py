"""NetSparse at the paper's size and on real traits beside R, and on a large panel.

Words on the command line pick jobs: `speed`, `rhat`, `large` or `real`, a prior, a scenario or a
trait. --data names the folder of plots.py.
Speed jobs time one default fit with 2,000 predictions. `rhat` jobs repeat the same chains and keep
more of their draws, to judge those predictions. A `large` job has a process to itself.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
from harness import THREADS, real_trait, show, time_r, wanted
from plots import RRBLUP, read

import krmmpy as kp
from krmmpy.samplers.diagnostics import rhat

TARGETS = {"published": 2, "adaptive": 1}
REAL_TARGETS = {"mice Biochem.HDL": 6, "mice Obesity.BMI": 6, "potato": 4, "soybean": 1 / 3}
SCENARIOS = ("S10", "S100", "Base", "D_extreme", "E_sparse_product")
BAYES_B = """BGLR(y, ETA = list(list(X = X, model = "BayesB")), nIter = 30000, burnIn = 5000,
  verbose = FALSE)"""


def compile_code(prior):
    few = np.random.default_rng(0).binomial(2, 0.5, (20, 30))
    kp.NetSparse(prior, n_hidden=2).fit(few, few[:, :9].sum(axis=1)).predict(few)


def fit_and_predict(prior, data):
    """The seconds, once the code is compiled, and a description of the run."""
    compile_code(prior)
    start = time.perf_counter()
    model = kp.NetSparse(prior, random_state=1).fit(data.X_train, data.y_train)
    accuracy = np.corrcoef(model.predict(data.X_test), data.g_test)[0, 1]
    run = f"{model.n_iter_} iterations, R-hat {model.convergence_.max_rhat:.3f}"
    return time.perf_counter() - start, f"{run}, accuracy {accuracy:.3f}"


@cache
def bglr_seconds():
    """A sweep of BGLR costs about the same for any trait, so one run serves every scenario."""
    data = kp.simulate("Base", seed=1)
    return time_r("BGLR", BAYES_B, np.asarray(data.X_train), data.y_train.to_numpy())


def speed(job, prior, scenario):
    seconds, run = fit_and_predict(prior, kp.simulate(scenario, seed=1))
    show(f"{job} ({run})", seconds, "BGLR", bglr_seconds(), TARGETS[prior])


def prediction_rhat(job, prior, scenario):
    data = kp.simulate(scenario, seed=1)
    model = kp.NetSparse(prior, n_draws=640, random_state=1).fit(data.X_train, data.y_train)
    draws = model.predict_draws(data.X_test).T.reshape(model.n_chains, -1, len(data.X_test))
    print(f"| {job} | largest of 2,000 predictions: {rhat(draws).max():.3f} |", flush=True)


def large(job, prior, scenario):
    data = kp.simulate(scenario, seed=1, n_train=2000, n_markers=50_000)
    seconds, run = fit_and_predict(prior, data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"| {job} ({run}) | {THREADS} | {seconds:.0f} s | peak {peak:.2f} GB |", flush=True)


def line_means(crop):
    file, trait, environment, options = {
        "potato": ("plots.csv", "Yield.Mg.ha", "env", {}),
        "soybean": ("plots.csv.gz", "yield", "environ", {"id_column": "strain"}),
    }[crop]
    geno, plots = read(crop, file, **options)
    y = plots[trait] - plots[trait].groupby(plots[environment], observed=True).transform("mean")
    means = y.groupby(level=0).mean().dropna()
    return np.asarray(geno[means.index]), means.to_numpy(), None


def real(trait, target):
    X, y, sex = real_trait(trait) if trait.startswith("mice") else line_means(trait)
    compile_code("adaptive")
    start = time.perf_counter()
    model = kp.NetSparse(random_state=1).fit(X, y, fixed=sex)
    seconds, verdict = time.perf_counter() - start, model.convergence_
    job = f"{trait} ({model.n_iter_} iterations, R-hat {verdict.max_rhat:.3f})"
    if trait == "soybean":
        show(job, seconds, "rrBLUP", time_r("rrBLUP", RRBLUP, X, y), target)
    else:
        # A sweep costs the same throughout, so a tenth of them are timed.
        X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
        tenth = time_r("BGLR", BAYES_B.replace("000", "00"), X, y)
        show(job, seconds, "BGLR", tenth and 10 * tenth, target)


if __name__ == "__main__":
    for trait, target in REAL_TARGETS.items():
        if wanted(f"real {trait}"):
            real(trait, target)
    for prior in TARGETS:
        for scenario in SCENARIOS:
            if wanted(job := f"speed {prior} {scenario}, 500 × 5,000"):
                speed(job, prior, scenario)
            if wanted(job := f"rhat {prior} {scenario}, 500 × 5,000"):
                prediction_rhat(job, prior, scenario)
            job = f"large {prior} {scenario}, 2,000 × 50,000"
            if scenario in ("S100", "Base") and wanted(job):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    pool.submit(large, job, prior, scenario).result()
