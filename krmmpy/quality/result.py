"""What the checks found: the tables, and a sentence for each kind of finding."""

from dataclasses import dataclass, field

import pandas as pd

from krmmpy.quality.calls import FEW_CALLS, HETEROZYGOUS, HOMOZYGOUS
from krmmpy.runtime.errors import some

TABLES = ("lines", "markers", "duplicates", "records", "parents", "families")


@dataclass(frozen=True, repr=False)
class Quality:
    """The result of `qc`. Print it for the findings.

    Attributes
    ----------
    lines, markers : pandas.DataFrame
        A row for each, with its `call_rate`, `heterozygosity` and `flag`. A line also has its
        `nearest` other, the `distance` to that, and whether it is `far` from all.
    duplicates : pandas.DataFrame
        Pairs of samples that are the same line, or nearly.
    records : pandas.DataFrame or None
        The values that stand out, if phenotypes were given.
    parents, families : pandas.DataFrame or None
        With a pedigree, the lines that contradict their genotyped parents, and those that do not
        fit their recorded full sibs.
    typical_distance : float
        The share of calls that differ between two random lines.
    coverage : list of str
        What could and could not be checked.
    """

    lines: pd.DataFrame
    markers: pd.DataFrame
    duplicates: pd.DataFrame
    typical_distance: float
    records: pd.DataFrame | None = None
    parents: pd.DataFrame | None = None
    families: pd.DataFrame | None = None
    coverage: list[str] = field(default_factory=list)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: table for name in TABLES if (table := getattr(self, name)) is not None}

    @property
    def sample_findings(self) -> list[str]:
        """Those about lines, the gravest first."""
        lines, alike = self.lines, self.duplicates
        flagged = {
            kind: lines["id"][lines["flag"] == kind]
            for kind in (FEW_CALLS, HETEROZYGOUS, HOMOZYGOUS)
        }
        return _sentences(
            {
                "Duplicates or near-duplicates": alike["id"] + " = " + alike["same_as"]
                if len(alike)
                else None,
                "Lines that contradict their parents": None
                if self.parents is None
                else self.parents["id"],
                "Lines unlike their full sibs": None
                if self.families is None
                else self.families["id"],
                "Lines far from all others": lines["id"][lines["far"]],
                "Lines with few calls": flagged[FEW_CALLS],
                "Lines far more heterozygous than the rest": flagged[HETEROZYGOUS],
                "Lines far less heterozygous than the rest": flagged[HOMOZYGOUS],
            }
        )

    @property
    def findings(self) -> list[str]:
        names, flags, records = self.markers["marker"], self.markers["flag"], self.records
        cells = (
            None if records is None or records.empty else records["trait"] + " of " + records["id"]
        )
        return self.sample_findings + _sentences(
            {
                "Records that stand out": cells,
                "Markers called in under half of the lines": names[flags == FEW_CALLS],
                "Markers with too many heterozygotes": names[flags == HETEROZYGOUS],
            }
        )

    def __str__(self) -> str:
        heading = f"Checked {len(self.lines):,} lines and {len(self.markers):,} markers."
        found = self.findings or ["Nothing stands out."]
        return "\n".join([heading, *self.coverage, *(f"  {text}" for text in found)])

    __repr__ = __str__


def _sentences(cases: dict[str, pd.Series | None]) -> list[str]:
    return [
        f"{kind} ({len(names):,}): {some(names, 3)}."
        for kind, names in cases.items()
        if names is not None and len(names)
    ]
