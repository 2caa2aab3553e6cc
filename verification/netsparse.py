"""Check that the NetSparse samplers draw from their posteriors.

    python verification/netsparse.py [--steps 200000] [--pymc-draws 2000]

Geweke's test runs on each native sampler. Then the native and PyMC engines fit the same small
problem, and their posterior means are compared. Every figure is a z-score, and should be below 4.
"""

import argparse
import sys
from pathlib import Path

import krmmpy as kp

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from netsparse_checks import GEWEKE_CASES, engines_compared, geweke  # noqa: E402

LIMIT = 4


def passes(name, scores):
    worst = scores.abs().max(skipna=False)
    verdict = "passed" if worst < LIMIT else "FAILED"
    print(f"{name}: {verdict}; the largest of {len(scores)} |z| is {worst:.1f}")
    print("   ", ", ".join(f"{statistic} {z:.1f}" for statistic, z in scores.items()), flush=True)
    return worst < LIMIT


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200_000, help="0 skips Geweke's test")
    parser.add_argument("--pymc-draws", type=int, default=2000, help="0 skips PyMC")
    options = parser.parse_args()
    outcomes = []
    for case in GEWEKE_CASES if options.steps else []:
        outcomes.append(passes(f"Geweke, {case}", geweke(case, options.steps)))
    models = {kp.LinSparse: {}, kp.NetSparse: {"prior": "published", "n_hidden": 4}}
    for estimator, settings in models.items() if options.pymc_draws else []:
        scores, fits = engines_compared(estimator, options.pymc_draws, **settings)
        outcomes.append(passes(f"{estimator.__name__}, native against PyMC", scores))
        for fit in fits:
            print(f"    {fit.engine} inclusion:", fit.inclusion_probabilities_.round(2).tolist())
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
