import errno
import itertools
from pathlib import Path

import pytest

from krmmpy.runtime.errors import InputError
from krmmpy.runtime.files import protect_inputs, replacing, staged

OLD = {"a": "old", "b": "old", "sub/stale": "old", "mine": "kept"}
NEW = {"a": "new", "b": "new", "c": "new"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def replace_results(folder):
    with staged(folder, supersedes=["sub/*"]) as scratch:
        write(scratch, NEW)


def test_new_files_supersede_earlier_results_and_nothing_else(tmp_path):
    write(tmp_path, OLD)
    replace_results(tmp_path)
    assert contents(tmp_path) == NEW | {"mine": "kept"}
    assert not (tmp_path / "sub").exists()


def test_a_failure_leaves_no_trace(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "new/folder/file") as path:
        path.write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing", range(6))
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failure_at_any_move_restores_the_earlier_files(tmp_path, monkeypatch, failing, error):
    write(tmp_path, OLD)
    count, rename = itertools.count(), Path.replace

    def replace(source, target):
        if (step := next(count)) == failing and isinstance(error, OSError):
            raise error
        rename(source, target)
        if step == failing:
            raise error

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(type(error)):
        replace_results(tmp_path)
    assert contents(tmp_path) == OLD


def test_a_kill_at_any_move_neither_mixes_runs_nor_loses_a_file(tmp_path, monkeypatch):
    write(tmp_path, OLD)
    states, rename = [], Path.replace

    def replace(source, target):
        rename(source, target)
        states.append(contents(tmp_path))

    monkeypatch.setattr(Path, "replace", replace)
    replace_results(tmp_path)
    assert len(states) == 6
    for state in states:
        assert not {"old", "new"} <= {state.get(name) for name in OLD | NEW}
        assert list(state.values()).count("old") == 3


def test_only_ordinary_files_are_replaced(tmp_path):
    write(tmp_path, {"b/precious": "kept", "a": "old"})
    with pytest.raises(InputError, match="not an ordinary file"):
        replace_results(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        replace_results(tmp_path / "a")
    with pytest.raises(InputError, match="it is a folder"), replacing(tmp_path / "b"):
        pass
    assert contents(tmp_path) == {"b/precious": "kept", "a": "old"}


def test_an_input_is_recognised_by_any_path(tmp_path):
    write(tmp_path, OLD)
    protect_inputs([tmp_path / "a", tmp_path / "c"], [tmp_path / "b", None])
    with pytest.raises(InputError, match="would replace the input"):
        protect_inputs([tmp_path / "sub/../a"], [tmp_path / "a"])
