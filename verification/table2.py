"""Rerun Table 2 of van Bergen et al. (2020), and print it beside the published one.

Each finished fit is appended to the results file, so the same command resumes. Replicate k is the
population of seed k. See docs/study.md.
"""

import argparse
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from krmmpy.evaluate.paired import ALPHA, benjamini_hochberg, paired_tests
from krmmpy.models.catalog import make_model
from krmmpy.runtime.errors import without_notes
from krmmpy.runtime.parallel import as_finished
from krmmpy.simulation.population import simulate_population
from krmmpy.simulation.scenarios import PAPER_SCENARIOS, simulate_trait

METHODS = {
    "GBLUP": ("gblup", {}),
    "BayesB": ("bayesb", {}),
    "NetSparse": ("netsparse", {"prior": "published"}),
    "GBLUP-AD": ("gblup-ad", {}),
    "BayesB-AD": ("bayesb-ad", {}),
    "GBLUP-ADAA": ("gblup-adaa", {}),
    "RKHS": ("rkhs", {}),
    "Adaptive": ("netsparse", {}),
    "Ensemble": ("auto", {}),
}
PAPER_METHODS = list(METHODS)[:6]
# The paper's means and standard errors, × 100, in the order of PAPER_METHODS.
PUBLISHED = {
    "Base": [(63.6, 1.2), (63.8, 1.2), (64.8, 1.4), (62.5, 1.3), (61.5, 1.5), (62.2, 1.4)],
    "S10": [(63.6, 1.5), (84.6, 1.5), (91.3, 1.3), (63.1, 1.3), (82.0, 1.4), (62.7, 1.4)],
    "S100": [(61.6, 0.7), (64.4, 1.0), (66.8, 1.3), (61.0, 0.6), (61.5, 1.1), (60.7, 0.7)],
    "S1000": [(66.0, 1.8), (64.9, 1.7), (66.0, 1.8), (65.7, 1.8), (62.9, 2.1), (65.5, 1.8)],
    "D_medium": [(55.4, 2.0), (55.6, 1.8), (56.2, 2.1), (56.1, 2.0), (55.4, 2.2), (55.8, 2.0)],
    "D_extreme": [(42.8, 1.7), (42.8, 1.5), (43.4, 1.8), (49.7, 1.7), (49.5, 1.7), (49.2, 1.7)],
    "E_A": [(43.9, 2.0), (44.0, 1.8), (44.6, 2.1), (43.2, 2.2), (41.4, 2.0), (43.3, 2.4)],
    "E_C": [(44.9, 2.1), (44.5, 2.4), (45.4, 2.4), (44.5, 2.1), (43.9, 2.4), (44.4, 2.2)],
    "E_I": [(56.5, 1.5), (56.4, 1.7), (58.0, 1.6), (55.2, 1.5), (54.0, 1.8), (55.2, 1.5)],
}
KEYS = ["replicate", "scenario", "method"]
COLUMNS = [*KEYS, "accuracy", "seconds", "rhat"]
MEAN = "Mean"
_populations = {}  # a script's functools.cache cannot be sent to workers


def population(replicate):
    if replicate not in _populations:
        _populations[replicate] = simulate_population(seed=replicate)
    return _populations[replicate]


def run(deadline, fit):
    """One row of the results, or None after the deadline."""
    if time.time() > deadline:
        return None
    replicate, scenario, method = fit
    name, settings = METHODS[method]
    model = make_model(name, replicate, **settings)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=1)
    with threadpool_limits(1), without_notes():
        data = simulate_trait(population(replicate), scenario)
        start = time.process_time()
        predicted = model.fit(data.X_train, data.y_train).predict(data.X_test)
        seconds = time.process_time() - start
    accuracy = np.corrcoef(predicted, data.g_test)[0, 1]
    rhat = f"{model.convergence_.max_rhat:.3f}" if hasattr(model, "convergence_") else ""
    return f"{replicate},{scenario},{method},{accuracy:.5f},{seconds:.2f},{rhat}\n"


def run_missing(fits, path, jobs, minutes):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(",".join(COLUMNS) + "\n")
    if list(earlier := pd.read_csv(path)) != COLUMNS:
        sys.exit(f"{path} does not hold this study's results.")
    done = set(earlier[KEYS].itertuples(index=False, name=None))
    missing = [fit for fit in fits if fit not in done] if minutes else []
    for _, row in as_finished(run, time.time() + 60 * minutes, missing, jobs):
        if row:
            with path.open("a") as file:
                file.write(row)
            print(row, end="", file=sys.stderr, flush=True)


def accuracies(results, methods):
    """Replicates × methods for each scenario, and for their mean. Unfinished ones are left out."""
    wide = results.pivot_table("accuracy", ["scenario", "replicate"], "method")
    wide = 100 * wide.reindex(columns=methods).dropna()
    tables = {name: wide.loc[name] for name in PAPER_SCENARIOS if name in wide.index}
    if len(tables) == len(PAPER_SCENARIOS) and len(total := sum(tables.values()).dropna()):
        tables[MEAN] = total / len(tables)
    return tables


def show(title, rows):
    """Print a Markdown table from a dict of cells for each row."""
    table = pd.DataFrame(rows).astype(str)
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"### {title}\n", *(f"| {' | '.join(cells)} |" for cells in lines), "", sep="\n")


def with_error(mean, se, sign=""):
    return f"{mean:{sign}.1f}" + ("" if np.isnan(se) else f" ± {se:.1f}")


def means(table):
    return {method: with_error(scores.mean(), scores.sem()) for method, scores in table.items()}


def beside_published(tables):
    for scenario, ours in tables.items():
        theirs = dict(zip(PAPER_METHODS, PUBLISHED[scenario], strict=True))
        gaps = {
            method: with_error(ours[method].mean() - mean, np.hypot(ours[method].sem(), se), "+")
            for method, (mean, se) in theirs.items()
        }
        yield {"Scenario": scenario, "Source": f"rerun, n = {len(ours)}", **means(ours)}
        yield {"Scenario": "", "Source": "paper", **{m: with_error(*theirs[m]) for m in theirs}}
        yield {"Scenario": "", "Source": "difference", **gaps}


def leads(tables, reference="Adaptive"):
    """The reference's lead over each other method, in bold if its one-sided p-value is low."""
    tests = pd.concat(
        {
            name: paired_tests(table, reference=reference, alternative="greater")
            for name, table in tables.items()
        }
    )
    tests["p_adjusted"] = benjamini_hochberg(tests["p"])
    for scenario in tables:
        cells = {"Scenario": scenario}
        for test in tests.loc[scenario].itertuples():
            text = with_error(test.difference, test.se, "+")
            cells[test.other] = f"**{text}**" if test.p_adjusted < ALPHA else text
        yield cells


def costs(results):
    for method in [name for name in METHODS if name in set(results["method"])]:
        fits = results[results["method"] == method]
        rhat = fits["rhat"].max()
        yield {
            "Method": method,
            "Mean core-seconds a fit": f"{fits['seconds'].mean():.1f}",
            "Median": f"{fits['seconds'].median():.1f}",
            "Nine in ten within": f"{fits['seconds'].quantile(0.9):.1f}",
            "Slowest": f"{fits['seconds'].max():.1f}",
            "Largest R-hat": "" if np.isnan(rhat) else f"{rhat:.2f}",
        }


def overview(tables):
    return [{"Scenario": name, "Replicates": len(t), **means(t)} for name, t in tables.items()]


def report(results):
    if results.empty:
        return
    present = [name for name in METHODS if name in set(results["method"])]
    every, paper = accuracies(results, present), accuracies(results, PAPER_METHODS)
    paper.pop(MEAN, None)
    if every:
        show("Accuracy × 100", overview(every))
    if paper:
        show("Beside the published table", beside_published(paper))
    if every and "Adaptive" in present[1:]:
        show("Lead of the adaptive NetSparse", leads(every))
    show("Cost and convergence", costs(results))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=1, help="fits at once, one thread each")
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS, help="to fit")
    default = Path(__file__).parents[1] / "benchmarks" / ".cache" / "table2.csv"
    parser.add_argument("--results", type=Path, default=default, help="the CSV file of fits")
    parser.add_argument("--minutes", type=float, default=np.inf, help="start no fit after this")
    options = parser.parse_args()
    fits = list(product(range(1, options.replicates + 1), PAPER_SCENARIOS, options.methods))
    run_missing(fits, options.results, options.jobs, options.minutes)
    results = pd.read_csv(options.results).drop_duplicates(KEYS)
    report(results[results["replicate"] <= options.replicates])
    if (done := results.set_index(KEYS).index.isin(fits).sum()) < len(fits):
        print(f"{done} of {len(fits)} fits are done. Run the command again to go on.")


if __name__ == "__main__":
    main()
