"""The tables and the report of `krmmpy cross`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from krmmpy.breeding.crosses import Crosses, pair_rows
from krmmpy.breeding.plan import MatingPlan
from krmmpy.breeding.progeny import KINDS
from krmmpy.data.writers import write_table
from krmmpy.report.page import render
from krmmpy.report.plots import GREEN, GREY, ORANGE, PALE, plot, points
from krmmpy.report.text import number
from krmmpy.runtime.files import staged

# No other command writes these names, so they can share a folder with a fit.
CROSS_REPORT = "crosses.html"
CROSS_FILES = (CROSS_REPORT, "crosses.csv", "matings.csv", "contributions.csv")
MOST_ROWS = 20


@dataclass
class Crossing:
    values: pd.Series  # the candidates'
    sign: int
    plan: MatingPlan | None = None
    crosses: pd.DataFrame | None = None
    progeny: str = ""
    selected: float = 1.0

    def add_crosses(self, among: Crosses, best: pd.DataFrame, selected: float) -> None:
        """The planned matings gain the columns of a cross too."""
        self.crosses, self.progeny, self.selected = best, KINDS[among.segregation.kind], selected
        if self.plan:
            planned = among.listed(pair_rows(among.ids, self.plan.matings))
            self.plan = replace(self.plan, matings=planned)

    def summary(self) -> Iterator[str]:
        if self.crosses is not None:
            yield f"The most useful crosses for {self.values.name}, as {self.progeny}:"
            for row in self.crosses[:5].itertuples():
                mean, sd, best = (
                    number(x, row.mean or 1) for x in (row.mean, row.sd, row.usefulness)
                )
                yield f"  {row.parent1} × {row.parent2}: {best} (mean {mean}, sd {sd})"
        if self.plan:
            yield repr(self.plan)

    def write(self, folder: Path, notes: list[str], command: str) -> None:
        plan, crosses = self.plan, self.crosses
        page = render(
            "cross.html",
            command=command,
            found=self,
            messages=notes,
            most=MOST_ROWS,
            scale=10 * self.values.std(),
            frontier_plot=plan and _frontier(plan),
            cross_plot=crosses is not None and _means_and_deviations(crosses),
        )
        tables = [crosses, *((plan.matings, plan.contributions) if plan else ())]
        with staged(folder, supersedes=CROSS_FILES) as scratch:
            (scratch / CROSS_REPORT).write_bytes(page)
            for name, table in zip(CROSS_FILES[1:], tables, strict=False):
                if table is not None:
                    write_table(table, scratch / name)


@plot(4.8, 3.4)
def _frontier(axes: Axes, plan: MatingPlan) -> None:
    curve = pd.concat([plan.frontier, plan.summary.loc[["optimum"]]]).sort_values("rate")
    curve = curve[curve["rate"] <= 3 * plan.summary["rate"].max()]
    axes.plot(100 * curve["rate"], curve["gain"], color=PALE, linewidth=2, label="best possible")
    axes.axvline(100 * plan.limit, color=GREY, linestyle=":", linewidth=1)
    for name, colour, label in ("plan", GREEN, "this plan"), ("top", ORANGE, "top lines"):
        rate, gain = plan.summary.loc[name, ["rate", "gain"]]
        axes.plot(100 * rate, gain, "o", color=colour, ms=7, label=label)
    axes.set(xlabel="Rate of inbreeding, %", ylabel="Gain over the candidates' mean")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, columnspacing=1)


@plot(4.8, 3.4)
def _means_and_deviations(axes: Axes, crosses: pd.DataFrame) -> None:
    for rows, colour in (crosses[MOST_ROWS:], GREEN), (crosses[:MOST_ROWS], ORANGE):
        points(axes, rows["mean"], rows["sd"], colour)
    axes.set(xlabel="Mean of the progeny", ylabel="Their standard deviation")
