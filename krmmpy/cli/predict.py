"""krmmpy predict"""

from pathlib import Path
from typing import Annotated

import typer

from krmmpy.cli import options
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.runtime.errors import InputError, repeated, some
from krmmpy.runtime.files import matching, protect_inputs
from krmmpy.workflow.layout import MODEL, each_trait


@options.also_taking(options.GENOTYPE_FORMAT)
def predict(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A .krmm file, or its folder.")],
    out: options.Table,
    geno: options.Genos = None,
    pedigree: Annotated[
        Path | None, option("--pedigree", "FILE", "For a pedigree's model: the new offspring.")
    ] = None,
    crosses: Annotated[
        Path | None, option("--crosses", "FILE", "For a model of hybrids: rank only these.")
    ] = None,
    conditions: Annotated[
        Path | None,
        option("--conditions", "FILE", "Each line's fixed effects, if not the training average."),
    ] = None,
    lower_is_better: Annotated[
        bool | None,
        option("--lower-is-better/--higher-is-better", None, "If not as the model was fitted."),
    ] = None,
    trust_coding: Annotated[
        bool, option("--trust-coding", None, "Do not check the coding against the model's.")
    ] = False,
) -> None:
    """Rank new candidates with a saved model."""
    from krmmpy.data.readers.phenotypes import read_phenotypes
    from krmmpy.data.writers import write_table
    from krmmpy.storage.archive import load
    from krmmpy.workflow.candidates import read_candidates

    model = _model_in(model) if model.is_dir() else model
    protect_inputs([out], [model, *(geno or ()), pedigree, crosses, conditions])
    fitted, reading = load(model), options.values(options.GENOTYPE_FORMAT, context.params)
    lines = read_candidates(fitted, geno or [], pedigree, crosses, trust_coding, **reading)
    fixed = None
    if conditions:
        encoding = reading.get("encoding")
        fixed = read_phenotypes(conditions, ids=lines.ids, outliers="keep", encoding=encoding)
    if fixed is not None and not fixed.index.is_unique:
        twice = repeated(fixed.index)
        raise InputError(f"--conditions takes one row for each line, but has several for {twice}.")
    try:
        table = fitted.rank(lines, fixed=fixed, lower_is_better=lower_is_better)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        # Loading does not try the parts that only standard errors need.
        raise InputError(f"{model} cannot predict, and may be damaged ({error!r}).") from error
    write_table(table, out)
    best = "The best" if "rank" in table else "The best in the first trait"
    show(f"Ranked {len(table):,} lines in {out}. {best} are {', '.join(table['id'][:5])}.")


def _model_in(folder: Path) -> Path:
    found = matching(folder, each_trait(MODEL))
    if len(found) != 1:
        raise InputError(f"Name one model: {folder} holds {some(found) or 'none'}.")
    return found[0]
