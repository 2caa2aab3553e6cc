"""Reading new candidates in the form that a saved model needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.columns import read_columns
from krmmpy.data.readers.pedigree import read_pedigree
from krmmpy.data.readers.phenotypes import find_column
from krmmpy.data.readers.tables import open_table
from krmmpy.models.base import GenomicModel
from krmmpy.models.hybrids import HybridPanel, Hybrids
from krmmpy.models.inputs import MarkerPanel
from krmmpy.models.pedigrees import Pedigree, PedigreePanel
from krmmpy.runtime.errors import InputError, without_notes
from krmmpy.workflow.lines import check_genotype_files, read_lines


def read_candidates(
    model: GenomicModel,
    geno: Sequence[Path],
    pedigree: Path | None,
    crosses: Path | None,
    trust_coding: bool,
    **reading: Any,
) -> Genotypes | Pedigree | Hybrids:
    """`reading` has the options of `read_lines`."""
    panel, encoding = model.panel_, reading.get("encoding")

    def genotypes(markers: MarkerPanel | None) -> list[Genotypes]:
        check_genotype_files(geno, isinstance(panel, HybridPanel))
        read = (read_lines(path, markers=markers and markers.names, **reading) for path in geno)
        return [each.trust_coding() if trust_coding else each for each in read]

    if isinstance(panel, PedigreePanel):
        if pedigree is None or crosses:
            raise InputError("This model is a pedigree's. Give the new offspring with --pedigree.")
        with without_notes():  # the parents that have no row there are in the model
            table = read_pedigree(pedigree, encoding=encoding)
        return Pedigree(table, *genotypes(panel.basis.ancestry.markers))
    if isinstance(panel, HybridPanel):
        if not geno or pedigree:
            raise InputError("This model is of hybrids. Give the parents' genotypes with --geno.")
        listed = None if crosses is None else read_crosses(crosses, panel.columns, encoding)
        return Hybrids(listed, *genotypes(panel.basis.pools[0].markers), untested=listed is None)
    if not isinstance(panel, MarkerPanel):
        raise InputError(
            "This is not a model of markers. Run krmmpy fit with the candidates in the pedigree or "
            "kernel, or load it in Python with krmmpy.load."
        )
    if not geno or pedigree or crosses:
        raise InputError("This model is of markers. Give the candidates with --geno alone.")
    return genotypes(panel)[0]


def read_crosses(path: Path, names: list[str], encoding: str | None) -> pd.DataFrame:
    """The columns of these `names`, or else the only two."""
    cells = read_columns(open_table(path, None, encoding))
    if cells.shape[1] != 2 or set(names) == set(cells):
        cells = cells[[find_column(cells, name) for name in names]]
    return cells.reset_index(drop=True)
