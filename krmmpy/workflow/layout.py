"""The files in a folder of results."""

import re
from pathlib import Path


def each_trait(name: str) -> tuple[str, str]:
    """The patterns of a file that a fit writes for its one trait, or for each of several."""
    return name, f"traits/*/{name}"


REPORT = "report.html"

# Of a fit.
PREDICTIONS, MODEL, OVERVIEW = "predictions.csv", "model.krmm", "all-traits.csv"
CORRELATIONS, TRENDS = "correlations.csv", "field-trends.csv"
COMBINING, MARKERS = "combining-ability.csv", "markers.csv"
RESULTS = (
    REPORT,
    OVERVIEW,
    *each_trait(PREDICTIONS),
    *each_trait(MODEL),
    *each_trait(CORRELATIONS),
    *each_trait(TRENDS),
    *each_trait(COMBINING),
    *each_trait(MARKERS),
)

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
