"""Traces and effects in the formats of BGLR's files."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from krmmpy.mirror.bglr.terms import Element, saves_float32
from krmmpy.runtime.errors import InputError, whole_number
from krmmpy.runtime.files import FilePath, staged
from krmmpy.runtime.gzipped import gzip
from krmmpy.samplers.recording import Schedule, Traces

# Each model's file, the traces in its columns, and its header.
TRACE_FILES = {
    "FIXED": ("b", ["b"], ""),
    "BRR": ("varB", ["varB"], ""),
    "BRR_sparse": ("varB", ["varB"], ""),
    "BRR_sets": ("varB", ["varSets"], ""),
    "BayesA": ("ScaleBayesA", ["S"], ""),
    "BayesB": ("parBayesB", ["probIn", "S"], "probIn scale"),
    "BayesC": ("parBayesC", ["probIn", "varB"], "probIn varB"),
    "SSVS": ("parSSVS", ["probIn", "varB", "c"], "probIn varB c"),
    "BL": ("lambda", ["lambda"], ""),
    "RKHS": ("varU", ["varU"], ""),
}


@dataclass
class Files:
    """Where a fit writes. The first chain has BGLR's names, and the next ones chain2_ and so on."""

    scratch: Path
    folder: Path
    prefix: str
    append: bool

    def path(self, chain: int, name: str) -> Path:
        """A file in the scratch folder, holding what is to be appended to."""
        name = (
            self.prefix + f"chain{chain + 1}_" * (chain > 0) + re.sub(r'[\\/:*?"<>|\0]', "_", name)
        )
        if self.append and (self.folder / name).is_file():
            shutil.copyfile(self.folder / name, self.scratch / name)
        return self.scratch / name

    def write_traces(self, history: Traces, elements: list[Element]) -> None:
        tables = {"mu": (["mu"], ""), "varE": (["varE"], "")}
        if "threshold" in history:
            tables["thresholds"] = (["threshold"], "")
        for element in elements:
            stem, (file, names, header) = element.fields["Name"], TRACE_FILES[element.model]
            if element.model == "FIXED":
                header = " ".join(re.sub(r"\s", "_", n) for n in element.fields["colNames"])
            tables[f"{stem}_{file}"] = ([f"{stem}_{name}" for name in names], header)
        for file, (names, header) in tables.items():
            for chain in range(len(history["mu"])):
                table = np.column_stack([history[name][chain] for name in names])
                self.write_table(chain, f"{file}.dat", table, header)

    def write_table(self, chain: int, name: str, table: np.ndarray, header: str = "") -> None:
        heading = "" if (path := self.path(chain, name)).exists() else header
        with path.open("a", encoding="utf-8") as text:
            np.savetxt(text, table, "%.15g", header=heading, comments="")

    def start_effects(self, chain: int, element: Element, schedule: Schedule) -> "EffectsFile":
        """A term with a `thin` of its own saves the kept iterations that it divides."""
        spec, kept = element.spec, schedule.n_burnt + 1 + np.arange(schedule.n_kept)
        thin = whole_number(f"The thin of term {element.name}", spec.get("thin") or 1)
        chosen = kept * schedule.thin % thin == 0
        shape, name = [chosen.sum(), element.fields["p"]], f"{element.fields['Name']}_b.bin"
        return replace(self.start_binary(chain, name, shape, saves_float32(spec)), chosen=chosen)

    def start_binary(self, chain: int, name: str, shape: list[int], single: bool) -> "EffectsFile":
        """The file starts with its `shape`, whose first number counts the draws."""
        path, dtype = self.path(chain, name), np.dtype(np.float32 if single else np.float64)
        header = np.array(shape, dtype)
        if path.exists():
            earlier = np.fromfile(path, dtype, len(shape))
            if not np.array_equal(earlier[1:], header[1:]):
                raise InputError(f"Cannot append to {path.name}: it holds other effects.")
            header[0] += earlier[0]
        with path.open("rb+" if path.exists() else "wb") as binary:
            header.tofile(binary)
        return EffectsFile(path, dtype, np.ones(shape[0], bool))

    def compress(self, chain: int, name: str) -> None:
        """Replace the file, if there is one, with its .gz."""
        if (path := self.path(chain, name)).exists():
            with path.open("rb") as plain, gzip.open(f"{path}.gz", "wb") as packed:
                shutil.copyfileobj(plain, packed)
            path.unlink()


@dataclass
class EffectsFile:
    path: Path
    dtype: np.dtype
    chosen: np.ndarray  # which of the draws still to come are saved

    def add(self, draws: np.ndarray) -> None:
        chosen, self.chosen = self.chosen[: len(draws)], self.chosen[len(draws) :]
        with self.path.open("ab") as binary:
            draws[chosen].astype(self.dtype).tofile(binary)


@contextmanager
def saving(saveAt: FilePath | None, append: bool) -> Iterator[Files | None]:
    """The files appear when the fit has ended, so an interrupted one leaves earlier files whole."""
    if saveAt is None:
        yield None
        return
    is_folder = not isinstance(saveAt, str) and Path(saveAt).is_dir()  # a Path has no final slash
    folder, prefix = (saveAt, "") if is_folder else os.path.split(saveAt)
    with staged(folder) as scratch:
        yield Files(scratch, Path(folder), prefix, append)
