"""Long runs of the Gibbs sampler against exact posteriors, then with faults in its source.

    python verification/gibbs_exact.py [--faults]

The largest of a model's gaps, in standard errors, should stay below 4.5, and pass it for a fault.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from exact_posterior import CASES, discrepancy  # noqa: E402

# The file, the right code, the wrong code, and the model that should show it.
FAULTS = [
    ("effects", " - np.log(abs(c))", "", "BRR"),
    ("effects", "term.df0 + (effects[j] != 0)", "term.df0", "BayesA"),
    ("effects", "** 2 * shrinkage)", "** 2)", "BayesB"),
    ("effects", "term.df0 + included)", "term.df0 + effects.size)", "BayesC"),
    ("sweep", "degrees + tied)", "degrees)", "BL fixed"),
    ("hidden", "if gain > np.log(rng.random())", "if gain > 0", "ordinal"),
]


def with_fault(file: str, right: str, wrong: str, case: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "krmmpy", Path(folder, "krmmpy"), ignore=lambda *_: ["__pycache__"])
        source = Path(folder, f"krmmpy/samplers/gibbs/{file}.py")
        text = source.read_text(encoding="utf-8")
        assert text.count(right) == 1, right
        source.write_text(text.replace(right, wrong), encoding="utf-8")
        code = f"from exact_posterior import discrepancy; print(discrepancy({case!r}))"
        environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        return float(
            subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment)
        )


if __name__ == "__main__":
    if "--faults" in sys.argv:
        for fault in FAULTS:
            gap = with_fault(*fault)
            print(
                f"{fault[3]}, {fault[1]!r} as {fault[2]!r}: {gap:.1f}",
                "found" if gap > 4.5 else "MISSED",
                flush=True,
            )
    else:
        for case in CASES:
            gap = discrepancy(case, sweeps=600_000, size=2_000_000)
            print(f"{case}: {gap:.1f}", "agrees" if gap < 4.5 else "DIFFERS", flush=True)
