"""Who is mated to whom in the last 15 generations, and who is genotyped."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

GENERATIONS = 15
LITTER_SIZE = 10


@dataclass
class Pedigree:
    """Only animals that breed or are genotyped are listed.

    Each array holds a generation's parents (sire, dam, sire, dam, ...) as positions in the
    generation before. A generation of breeders has its sires first.
    """

    ancestors: list[np.ndarray]  # the breeders of generations 1 to 13
    older: np.ndarray  # generation 14: the training lines, then its other breeders
    younger: np.ndarray  # generation 15: the test lines
    n_train: int
    n_breeders: int
    kept_heterozygosity: float  # the share expected to outlast the inbreeding
    lines: pd.DataFrame


def plan_matings(
    rng: np.random.Generator, n_train: int, n_test: int, n_sires: int, n_dams: int
) -> Pedigree:
    """Give each dam one sire and a litter of ten, or more if the samples need it."""
    born = n_dams * max(LITTER_SIZE, -(-max(n_train, n_test) // n_dams))
    n_breeders = n_sires + n_dams

    def sample(count: int) -> np.ndarray:
        return rng.choice(born, count, replace=False)

    def parents(animals: np.ndarray) -> np.ndarray:
        dam = animals // (born // n_dams)
        return np.column_stack([dam % n_sires, n_sires + dam]).ravel()

    def names(generation: int, animals: np.ndarray) -> np.ndarray:
        return np.array([f"G{generation}_{a + 1:0{len(str(born))}}" for a in animals], object)

    breeders = [sample(n_breeders) for _ in range(GENERATIONS - 1)]
    train, test = np.sort(sample(n_train)), np.sort(sample(n_test))
    older = pd.Index(train).append(pd.Index(breeders[-1])).unique()
    mates = np.concatenate(
        [
            names(GENERATIONS - 2, breeders[-2])[parents(train)],
            names(GENERATIONS - 1, breeders[-1])[parents(test)],
        ]
    )
    lines = pd.DataFrame(
        {"set": ["train"] * n_train + ["test"] * n_test, "sire": mates[::2], "dam": mates[1::2]},
        pd.Index([*names(GENERATIONS - 1, train), *names(GENERATIONS, test)], name="id"),
    )
    return Pedigree(
        ancestors=[parents(animals) for animals in breeders[:-1]],
        older=parents(older.to_numpy()),
        younger=older.get_indexer(breeders[-1])[parents(test)],
        n_train=n_train,
        n_breeders=n_breeders,
        kept_heterozygosity=(1 - 1 / (8 * n_sires) - 1 / (8 * n_dams)) ** GENERATIONS,
        lines=lines,
    )
