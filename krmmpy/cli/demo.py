"""krmmpy demo"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from krmmpy.cli.options import option
from krmmpy.cli.simulate import SIMULATED, TRAIT, protect_real_data
from krmmpy.cli.terminal import say, show
from krmmpy.runtime.files import staged
from krmmpy.workflow.layout import OVERVIEW, REPORT, RESULTS

_SIZES = {"n_train": 300, "n_test": 100, "n_markers": 1000, "n_sires": 10, "n_dams": 50}
_PLOTS, _MAP = "plots.csv", "map.csv"


def demo(
    context: typer.Context,
    out: Annotated[Path, option("--out", "DIR", "The folder to write.")] = Path("krmmpy-demo"),
) -> None:
    """Simulate a season of trials, then check the samples, fit two traits and plan crosses."""
    import pandas as pd

    from krmmpy.data.writers import write_table
    from krmmpy.report.cross import CROSS_FILES
    from krmmpy.report.qc import QC_FILES
    from krmmpy.simulation.scenarios import simulate
    from krmmpy.simulation.season import field_plots, genetic_map

    written = (*SIMULATED, _PLOTS, _MAP, *RESULTS, *QC_FILES, *CROSS_FILES)
    protect_real_data(out, written)
    say("Simulating 300 lines in two blocks at each of three sites, and 100 untested candidates.")
    with staged(out, supersedes=written) as scratch:
        simulation = simulate("S100", seed=1, **_SIZES)
        simulation.write(scratch, "csv", trait=TRAIT)
        write_table(field_plots(simulation, seed=2), scratch / _PLOTS)
        write_table(genetic_map(simulation), scratch / _MAP)
    geno, pheno = ["--geno", out / "genotypes.csv"], ["--pheno", out / _PLOTS]
    traits = ["--trait", "yield,height"]
    design = ["--lower-for", "height", "--fixed", "site", "--random", "site:block"]
    plan = ["--weight", "yield=2", "--weight", "height=1", "--matings", "15"]
    for name, *words in (
        ["qc", *geno, *pheno, *traits],
        ["fit", *geno, *pheno, *traits, *design, "--map", out / _MAP],
        ["cross", out, *geno, *plan],
    ):
        arguments = list(map(str, [name, *words, "--out", out]))
        show("", f"$ {(line := shlex.join(['krmmpy', *arguments]))}")
        context.find_root().command.main(arguments, "krmmpy", standalone_mode=False, obj=line)
    accuracy = simulation.g_test.corr(pd.read_csv(out / OVERVIEW, index_col="id")[TRAIT])
    show(
        "",
        f"The untested candidates' true accuracy for yield is {accuracy:.2f}.",
        f"Start with {out / REPORT}. For your own files, adapt the three commands above.",
    )
