"""Putting blocks of dosages and their markers' descriptions together as Genotypes."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from krmmpy.data.dosages import DenseDosages, Dosages, PackedDosages, smallest_store
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.spelling import likeliest_numbers, plain_numbers
from krmmpy.data.scale import Scale
from krmmpy.runtime.errors import InputError, some
from krmmpy.runtime.memory import check_memory

LINES, MARKERS = 0, 1
Column: TypeAlias = Sequence[object] | np.ndarray | pd.Series | str | float


class Stack:
    """Blocks of lines or of markers, each packed as it arrives if it holds hard calls.

    Every block of lines but the last must have a multiple of four.
    """

    def __init__(self, axis: int) -> None:
        self.axis = axis
        self.blocks: list[Dosages] = []
        self._held = 0

    def add(self, values: np.ndarray) -> None:
        """Take the next rows of a file, which are lines or markers as `axis` says."""
        block = smallest_store(values if self.axis == LINES else values.T)
        self.blocks.append(block)
        self._held += values.size // 4 if isinstance(block, PackedDosages) else values.nbytes
        _check_room(self._held)  # joining the blocks will take as much again

    def joined(self) -> Dosages:
        """All blocks as one store. The stack is emptied on the way, to bound memory."""
        shape = list(self.blocks[0].shape)
        shape[self.axis] = sum(block.shape[self.axis] for block in self.blocks)
        n, p = shape
        packed = [block for block in self.blocks if isinstance(block, PackedDosages)]
        origin = min((block.origin for block in packed), default=0)
        if len(packed) == len(self.blocks) and not any(
            block.origin > origin and block.summary.highest == 2 for block in packed
        ):
            del packed
            calls = np.empty((p, (n + 3) // 4), np.uint8)
            self._fill(calls, lambda block: _calls(block, origin))
            return PackedDosages(calls, n, scale=Scale(origin=origin))
        dense = [block.values.dtype for block in self.blocks if isinstance(block, DenseDosages)]
        dtype = np.result_type(np.float32, *set(dense))
        _check_room(n * p * dtype.itemsize)
        return DenseDosages(self._fill(np.empty((p, n), dtype), lambda b: b.block(dtype=dtype)))

    def _fill(self, target: np.ndarray, part_of: Callable[[Dosages], np.ndarray]) -> np.ndarray:
        view, start = (target if self.axis == MARKERS else target.T), 0
        self.blocks.reverse()
        while self.blocks:
            part = part_of(self.blocks.pop())
            part = part if self.axis == MARKERS else part.T
            view[start : start + len(part)] = part
            start += len(part)
        return target


def _check_room(needed: float) -> None:
    check_memory(
        needed,
        "Holding these genotypes",
        "Use fewer markers, or a PLINK .bed file of hard calls, which is not held in memory.",
    )


def _calls(block: Dosages, origin: int) -> np.ndarray:
    """A packed block's calls, counted from `origin`."""
    if block.scale and block.scale.origin != origin:
        block = smallest_store(block.block(dtype=np.float32).T - origin)
    assert isinstance(block, PackedDosages)
    return block.calls


def marker_map(
    chrom: Column, pos: Column, counted: Column, other: Column, cM: Sequence[object] | None = None
) -> pd.DataFrame:
    """`Genotypes.map` from its columns, of which any but `counted` may be one value."""
    frame = pd.DataFrame({"chrom": chrom, "pos": pos, "counted": counted, "other": other})
    frame["chrom"] = _respelled(frame["chrom"], lambda name: name.removesuffix(".0"))
    frame["pos"] = _positions(frame["pos"].tolist())
    for column in ("counted", "other"):
        frame[column] = _respelled(frame[column], str.upper)
    if cM is not None and ((genetic := _positions(list(cM))) > 0).any():  # PLINK's 0 is unknown
        frame["cM"] = genetic
    return frame


def _respelled(column: pd.Series, spell: Callable[[str], str]) -> pd.Index:
    codes, words = pd.factorize(column, use_na_sentinel=False)
    return pd.Index([spell(str(word)) for word in words], dtype=str)[codes]


def _positions(cells: list[object]) -> np.ndarray:
    if (plain := plain_numbers(words := list(map(str, cells)))) is not None:
        return plain
    return likeliest_numbers(words)


def finish(
    source: object,
    dosages: Dosages,
    ids: Sequence[str],
    names: Sequence[str],
    markers: pd.DataFrame | None,
    *,
    coding: str,
    history: Sequence[str] = (),
    multiallelic: np.ndarray | None = None,
) -> Genotypes:
    """Name the nameless markers, drop those that cannot be used, and check the labels."""
    history, labels = list(history), pd.Index(names, dtype=str)
    dropped = np.zeros(len(labels), bool) if multiallelic is None else multiallelic
    if dropped.any():
        history.append(
            f"Skipped {dropped.sum()} markers with more than two alleles: {some(labels[dropped])}."
        )
    if markers is not None and markers["pos"].notna().any():
        labels = _distinct_names(labels, markers, history)
    for kind, texts in (("line", list(ids)), ("marker", labels.tolist())):
        if "" in texts:
            raise InputError(f"{source}: {kind} number {texts.index('') + 1} has no name.")
    if dropped.all() or not len(ids):
        raise InputError(" ".join([f"{source} holds no usable genotypes.", *history]))
    if markers is not None:
        markers = markers.set_axis(labels)[~dropped]
    if dropped.any():
        dosages, labels = dosages.take_markers(np.flatnonzero(~dropped)), labels[~dropped]
    try:
        return Genotypes(dosages, pd.Index(ids), labels, markers, coding, history)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _distinct_names(names: pd.Index, markers: pd.DataFrame, history: list[str]) -> pd.Index:
    """Names that the same markers get in any format: by position, then by alleles too."""
    labels = names.to_numpy(object, copy=True)

    def places(rows: np.ndarray) -> list[str]:
        chosen = markers[rows]
        return [f"{c}:{pos:.0f}" for c, pos in zip(chosen["chrom"], chosen["pos"], strict=True)]

    if (nameless := names.isin(["", "."]) & markers["pos"].notna().to_numpy()).any():
        labels[nameless] = places(nameless)
        history.append(f"Named {nameless.sum()} markers that have no ID as chromosome:position.")
    count = pd.Index(labels).duplicated(keep=False).sum()
    # Sorted alleles give one name whichever is counted. Only their order tells A>AT from AT>A.
    for arrange in (sorted, list) if count else ():
        shared = pd.Index(labels).duplicated(keep=False)
        alleles = markers.loc[shared, ["other", "counted"]].to_numpy().tolist()
        labels[shared] = [
            ":".join([place, *arrange(pair)])
            for place, pair in zip(places(shared), alleles, strict=True)
        ]
    if count:
        history.append(f"Named {count} markers that share an ID by position and alleles.")
    if (copies := pd.Index(labels).duplicated()).any():
        history.append(
            f"Numbered {copies.sum()} markers that repeat a position and its alleles, in the "
            f"file's order: {some(labels[copies])}."
        )
        turns = pd.Series(labels).groupby(labels).cumcount()[copies] + 1
        labels[copies] = [f"{name}#{k}" for name, k in zip(labels[copies], turns, strict=True)]
    return pd.Index(labels, dtype=str)
