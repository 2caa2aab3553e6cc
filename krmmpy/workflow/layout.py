"""The files in a folder of results."""

import re
from pathlib import Path

REPORT = "report.html"

# Of a fit.
PREDICTIONS, MODEL, OVERVIEW = "predictions.csv", "model.krmm", "all-traits.csv"
RESULTS = (PREDICTIONS, MODEL, REPORT, OVERVIEW, f"traits/*/{PREDICTIONS}", f"traits/*/{MODEL}")

# Of a comparison.
SCORES, CHECKPOINT = "scores.csv", "unfinished.sqlite"
TABLES = ("summary.csv", SCORES, "differences.csv", "held-out.csv", "by-environment.csv")


def trait_folders(names: list[str]) -> dict[str, Path]:
    """Where each trait's files go. Folders are distinct and valid on every system.

    >>> [path.as_posix() for path in trait_folders(["../t/ha", "T HA", "nul"]).values()]
    ['traits/t_ha', 'traits/T_HA_', 'traits/nul_']
    """
    if len(names) == 1:
        return {names[0]: Path()}
    devices = [f"{port}{number}" for port in ("com", "lpt") for number in range(10)]
    folders, taken = {}, {"", "con", "prn", "aux", "nul", *devices}
    for name in names:
        safe = re.sub(r"[^\w-]+", "_", name).strip("_-")[:50]
        while safe.casefold() in taken:
            safe += "_"
        taken.add(safe.casefold())
        folders[name] = Path("traits", safe)
    return folders
