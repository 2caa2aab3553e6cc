"""krmmpy select"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from krmmpy.cli import arguments, options
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.report.text import number
from krmmpy.runtime.files import matching, protect_inputs
from krmmpy.workflow.layout import RESULTS

if TYPE_CHECKING:
    import pandas as pd


@options.also_taking(options.INDEX)
def select(
    context: typer.Context,
    results: Annotated[
        list[Path],
        typer.Argument(metavar="RESULTS...", help="Folders of krmmpy fit, or prediction tables."),
    ],
    out: options.Table,
    top: Annotated[float, option("--top", "N", "How many lines, or below 1 what share.")] = 0.1,
    families: Annotated[
        Path | None, option("--families", "FILE", "A table with each line's ID and family.")
    ] = None,
    family_column: Annotated[
        str, option("--family-column", "COLUMN", "The families' column, such as sire.")
    ] = "family",
    max_per_family: Annotated[
        int | None, option("--max-per-family", "N", "Select no more from one family.", min=1)
    ] = None,
    column: Annotated[
        str, option("--column", "NAME", "Such as breeding_value, or prediction[ENVIRONMENT].")
    ] = "prediction",
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "That of --families, if it is not UTF-8.")
    ] = None,
) -> None:
    """Select lines on a weighted index of several traits."""
    from krmmpy.breeding import selection

    fitted = [path for folder in results for path in matching(folder, RESULTS)]
    protect_inputs([out, selection.gains_file(out)], [*results, *fitted, families])
    chosen = selection.select(
        results,
        top=top,
        **arguments.index_from(context.params),
        families=None if families is None else _families(families, family_column, encoding),
        max_per_family=max_per_family,
        column=column,
    )
    chosen.write(out)
    reliability = chosen.table[chosen.table["selected"]].get("index_reliability")
    show(
        f"Selected {len(chosen.selected):,} of {len(chosen.table):,} lines. "
        f"The best are {', '.join(chosen.selected[:5])}. Expected gains:",
        *(
            f"  {row.Index}: {'+' * (row.gain > 0)}{number(row.gain)} from a mean of "
            f"{number(row.mean)} (weight {row.weight:g}, {row.direction} is better)"
            for row in chosen.gains.itertuples()
        ),
    )
    if reliability is not None:
        show(f"The index has a mean reliability of {reliability.mean():.2f} among the selected.")
    show(f"The lines are in {out}, and the gains in {selection.gains_file(out)}.")


def _families(path: Path, column: str, encoding: str | None) -> "pd.Series":
    from krmmpy.data.readers.phenotypes import find_column, read_phenotypes

    table = read_phenotypes(path, traits=(), outliers="keep", encoding=encoding)
    return table[find_column(table, column)]
