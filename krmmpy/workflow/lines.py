"""Reading genotypes under the commands' options."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.genotypes import read_genotypes
from krmmpy.runtime import progress
from krmmpy.runtime.errors import note


def read_lines(
    path: Path,
    *,
    geno_name: str | None = None,
    missing_calls: Sequence[str] = (),
    min_call_rate: float = 0.0,
    min_maf: float = 0.0,
    **options: Any,
) -> Genotypes:
    """Read and filter genotypes. Other `options` are those of `read_genotypes`."""
    with progress.task(f"Reading {path.name}"):
        read = read_genotypes(path, name=geno_name, missing=missing_calls, **options)
        kept = read.filter(min_call_rate=min_call_rate, min_maf=min_maf)
    for outcome in kept.history[len(read.history) :]:
        note(outcome)
    return kept
