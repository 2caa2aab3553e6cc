"""Finished fits on disk, so that an interrupted comparison resumes."""

import json
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np

from krmmpy.runtime.errors import InputError
from krmmpy.runtime.files import FilePath

Outcome = tuple[np.ndarray, list[str]]  # a fit's predictions and notes

_TABLE = "CREATE TABLE IF NOT EXISTS krmmpy_fits (key TEXT PRIMARY KEY, predicted BLOB, notes TEXT)"


def digest(*inputs: Any) -> str:
    """A key that changes with any of the inputs, so that a stale fit is never taken."""
    try:
        return joblib.hash(inputs, "sha1")
    except (pickle.PicklingError, AttributeError):  # a lambda, or a class inside a function
        return joblib.hash(cloudpickle.dumps(inputs), "sha1")


@dataclass
class Checkpoint:
    """An SQLite file, which a kill at any moment leaves whole."""

    database: sqlite3.Connection

    def get(self, key: str) -> Outcome | None:
        query = "SELECT predicted, notes FROM krmmpy_fits WHERE key = ?"
        row = self.database.execute(query, [key]).fetchone()
        return row and (np.frombuffer(row[0], "<f8"), json.loads(row[1]))

    def put(self, key: str, outcome: Outcome) -> None:
        values = key, outcome[0].astype("<f8").tobytes(), json.dumps(outcome[1])
        self.database.execute("REPLACE INTO krmmpy_fits VALUES (?, ?, ?)", values)


@contextmanager
def open_checkpoint(path: FilePath) -> Iterator[Checkpoint]:
    """A run that finishes no fit leaves no new file."""
    empty = not Path(path).exists()
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(Path(path).absolute(), isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")  # a fit can be quicker than a disk
            database.execute(_TABLE)
            try:
                yield Checkpoint(database)
            finally:
                empty &= not database.total_changes
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot use {path} as a checkpoint: {error}.") from error
    finally:
        if empty and Path(path).is_file():
            Path(path).unlink()
