"""krmmpy cross"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from krmmpy.cli import arguments, options
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.runtime.errors import InputError, repeated
from krmmpy.runtime.files import matching, protect_inputs

if TYPE_CHECKING:
    import pandas as pd


@options.also_taking(options.INDEX + options.GENOTYPE_FORMAT)
def cross(
    context: typer.Context,
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help=".krmm files, or their folders.")
    ],
    out: options.Folder,
    geno: options.Genos = None,
    genetic_map: options.Map = None,
    pedigree: Annotated[
        Path | None, option("--pedigree", "FILE", "Take the coancestries from it.")
    ] = None,
    candidates: Annotated[
        Path | None,
        option("--candidates", "FILE", "The IDs that may be parents, with any sex and max_use."),
    ] = None,
    pairs: Annotated[
        Path | None, option("--pairs", "FILE", "Predict only these crosses: two columns of IDs.")
    ] = None,
    progeny: Annotated[
        str, option("--progeny", "dh|ril|f1", "By default dh of inbred parents, otherwise f1.")
    ] = "auto",
    selected: Annotated[
        float, option("--selected", "SHARE", "Of the progeny, for their usefulness.")
    ] = 0.1,
    cm_per_mb: Annotated[
        float, option("--cm-per-mb", "RATE", "For positions in base pairs.")
    ] = 1.0,
    top: Annotated[
        int, option("--top", "N", "Write so many of the best crosses; 0 for all.", min=0)
    ] = 10_000,
    matings: Annotated[
        int | None, option("--matings", "N", "Plan so many, by optimal contributions.", min=1)
    ] = None,
    rate: Annotated[
        float | None, option("--rate", "SHARE", "Their highest rate of inbreeding, such as 0.01.")
    ] = None,
    coancestry: Annotated[
        float | None, option("--coancestry", "NUMBER", "Or else their highest mean coancestry.")
    ] = None,
    max_use: Annotated[
        int | None, option("--max-use", "N", "The most matings of one parent.", min=1)
    ] = None,
) -> None:
    """Predict crosses, and plan matings that keep the diversity."""
    import numpy as np

    from krmmpy.breeding.coancestry import coancestries
    from krmmpy.breeding.crosses import Crosses, Progeny, pair_rows
    from krmmpy.breeding.parents import Index, models_by_trait, rows_of, sexes_of
    from krmmpy.breeding.phase import Phase
    from krmmpy.breeding.plan import Limits, plan_among
    from krmmpy.data.readers.genetic_map import read_map
    from krmmpy.data.readers.pedigree import read_pedigree
    from krmmpy.models.markers import marker_effects
    from krmmpy.models.pedigrees import PedigreePanel
    from krmmpy.report.cross import CROSS_FILES, CROSS_REPORT, Crossing
    from krmmpy.workflow.candidates import read_candidates, read_crosses
    from krmmpy.workflow.notes import collecting

    if matings is None and (rate, coancestry, max_use) != (None,) * 3:
        raise InputError("--rate, --coancestry and --max-use limit a plan. Give --matings N too.")
    inputs = [*models, *(geno or ()), genetic_map, pedigree, candidates, pairs]
    protect_inputs(matching(out, CROSS_FILES), inputs)
    fitted = models_by_trait(list(models))
    reading = options.values(options.GENOTYPE_FORMAT, context.params)
    first, encoding = next(iter(fitted.values())), reading.get("encoding")
    has_effects = all("marker_effects" in model.results() for model in fitted.values())
    for model in () if matings and not pairs else fitted.values():
        marker_effects(model)  # refuses a model without them
    with collecting() as notes:
        # A pedigree's model predicts from the pedigree. For any other, it gives only coancestries.
        own = pedigree if isinstance(first.panel_, PedigreePanel) else None
        other = read_pedigree(pedigree, encoding=encoding) if pedigree and not own else None
        lines = read_candidates(first, geno or [], own, None, False, **reading)
        index = Index.of(fitted, lines, **arguments.index_from(context.params))
        table = _candidates(candidates, index.values.index, max_use, encoding)
        listed = read_crosses(pairs, ["parent1", "parent2"], encoding) if pairs else None
        named = table.index if listed is None or matings else np.ravel(listed)
        rows = np.unique(rows_of(index.values.index, named))
        values, sex = index.values.iloc[rows], table.get("sex")
        related, found = coancestries(index, lines, rows, other), Crossing(values, index.sign)
        if matings:
            limits = Limits(matings, rate, coancestry, sex, table.get("max_use"))
            found.plan = plan_among(values, index.sign, related, limits)
        if has_effects:
            places = genetic_map and read_map(genetic_map, encoding=encoding)
            wanted = Progeny(progeny, selected, places, cm_per_mb)
            phase = Phase(geno and geno[0], lines)
            among = Crosses.of(index, lines, rows, wanted, phase, related)
            if listed is None:
                best = among.every(sexes_of(sex, values.index), top or None)
            else:
                best = among.listed(pair_rows(values.index, listed), top or None)
            found.add_crosses(among, best, selected)
    found.write(out, notes, context.obj)
    show(*found.summary(), f"The tables are in {out}. Open {out / CROSS_REPORT} in a browser.")


def _candidates(
    path: Path | None, ids: "pd.Index", max_use: int | None, encoding: str | None
) -> "pd.DataFrame":
    """By ID, with the columns `sex` and `max_use` where they are given."""
    import pandas as pd

    from krmmpy.data.readers.phenotypes import read_phenotypes

    table = pd.DataFrame(index=ids)
    if path is not None:
        table = read_phenotypes(path, ids=ids, traits=(), outliers="keep", encoding=encoding)
        table = table.rename(columns=lambda name: name.lower().replace(" ", "_").replace("-", "_"))
    if not table.index.is_unique:
        twice = repeated(table.index)
        raise InputError(f"--candidates takes one row for each line, but has several for {twice}.")
    if "selected" in table:  # as `krmmpy select` writes it
        table = table[table["selected"].astype(str).str.lower().isin(["true", "1.0"])]
    if max_use is not None:
        table = table.assign(
            max_use=table["max_use"].fillna(max_use) if "max_use" in table else max_use
        )
    return table
