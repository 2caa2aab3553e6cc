"""krmmpy qc"""

from pathlib import Path
from typing import Annotated

import typer

from krmmpy.cli import options
from krmmpy.cli.options import option
from krmmpy.cli.terminal import show
from krmmpy.runtime.files import matching, protect_inputs

_PHENOTYPES = [m for m in options.RECORDS if m.name in ("id_column", "missing", "pheno_name")]


@options.also_taking(options.GENOTYPE_FORMAT + _PHENOTYPES)
def qc(
    context: typer.Context,
    geno: options.Geno,
    out: options.Folder,
    pheno: Annotated[
        Path | None, option("--pheno", "FILE", "Phenotypes, to find records that stand out.")
    ] = None,
    pedigree: Annotated[
        Path | None, option("--pedigree", "FILE", "IDs and parents, to check against the markers.")
    ] = None,
    traits: Annotated[
        options.Names, option("--trait", "COLUMN", "A trait to check; by default, all.")
    ] = None,
    factors: Annotated[
        options.Names, option("--factor", "COLUMN", "Compare records within its levels.")
    ] = None,
) -> None:
    """Check samples, markers, records and the pedigree before a fit."""
    from krmmpy.data.readers.pedigree import read_pedigree
    from krmmpy.data.readers.phenotypes import read_phenotypes
    from krmmpy.quality import samples
    from krmmpy.report.qc import QC_FILES, QC_REPORT, write_qc
    from krmmpy.workflow.lines import read_lines
    from krmmpy.workflow.phenotypes import columns

    protect_inputs(matching(out, QC_FILES), [geno, pheno, pedigree])
    given, table = context.params, None
    traits = [] if [name.lower() for name in traits or ()] == ["all"] else traits or []
    if pheno is not None:
        table = read_phenotypes(
            pheno,
            id_column=given["id_column"],
            traits=(),
            missing=given["missing"] or (),
            outliers="keep",
            name=given["pheno_name"],
            encoding=given["encoding"],
        )
        traits, factors = columns(table, traits), columns(table, factors or ())
    reading = options.values(options.GENOTYPE_FORMAT, given)
    genotypes = read_lines(geno, ids=None if table is None else table.index, **reading)
    parents = pedigree and read_pedigree(pedigree, encoding=given["encoding"])
    found = samples.qc(genotypes, table, pedigree=parents, traits=traits, factors=factors or ())
    write_qc(found, out, context.obj)
    show(str(found), f"The tables are in {out}. Open {out / QC_REPORT} in a browser.")
