"""Reading genotypes under the commands' options."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.genetic_map import read_map, with_positions
from krmmpy.data.readers.genotypes import read_genotypes
from krmmpy.runtime import progress
from krmmpy.runtime.errors import InputError, note


def possible_ids(phenotypes: pd.DataFrame) -> list[str]:
    """The labels among which the lines' IDs are, even if the wrong column was taken for them."""
    factors = phenotypes.select_dtypes("category").items()
    levels = [level for _, column in factors for level in column.cat.categories]
    return [*phenotypes.index.unique(), *(level for level in levels if not level.isdigit())]


def check_genotype_files(files: Sequence[Path], hybrids: bool) -> None:
    if len(files) > 1 + hybrids:
        raise InputError(
            "--geno takes one file, or for hybrids one for each of two pools, but is given "
            f"{len(files)} times. Merge the files."
        )


def read_lines(
    path: Path,
    *,
    geno_name: str | None = None,
    missing_calls: Sequence[str] = (),
    min_call_rate: float = 0.0,
    min_maf: float = 0.0,
    genetic_map: Path | None = None,
    **options: Any,
) -> Genotypes:
    """Read and filter genotypes. Other `options` are those of `read_genotypes`."""
    with progress.task(f"Reading {path.name}"):
        read = read_genotypes(path, name=geno_name, missing=missing_calls, **options)
        kept = read.filter(min_call_rate=min_call_rate, min_maf=min_maf)
    for outcome in kept.history[len(read.history) :]:
        note(outcome)
    if genetic_map is None:
        return kept
    places = read_map(genetic_map, encoding=options.get("encoding"))
    return replace(kept, map=with_positions(kept.map, kept.markers, places))
