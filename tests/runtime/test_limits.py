import subprocess
import sys

import pytest

from krmmpy.runtime import compiled, memory

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


@pytest.mark.parametrize(
    ("line", "root", "files"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current", "")),
        (
            "4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ),
    ],
)
def test_the_tightest_control_group_counts(tmp_path, monkeypatch, line, root, files):
    (tmp_path / "own").write_text(f"7:pids:/other\n{line}\n")
    for group, limit in ("job", 5000), ("job/step", "max" if not root else 2**63):
        (folder := tmp_path / root / group).mkdir(parents=True)
        (folder / files[0]).write_text(f"{limit}\n")
        (folder / files[1]).write_text("3000\n")
        (folder / "memory.stat").write_text(
            f"{files[2]}active_file 100\n{files[2]}inactive_file 400\n"
        )
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.free_memory() == 2500


@linux
def test_a_job_beyond_ulimit_is_refused():
    code = """
import resource, psutil, numpy as np, krmmpy as kp
model, X = kp.GBLUP("AD"), np.random.default_rng(0).integers(0, 3, (7000, 100))
limit = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
model.fit(X, X[:, 0] + np.arange(7000) % 3)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "InputError: The exact solver on 7000 lines needs about" in done.stderr


def test_loops_get_threads_without_a_known_blas(monkeypatch):
    monkeypatch.setattr(
        compiled, "blas", lambda: compiled.ThreadpoolController().select(user_api="")
    )
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert compiled.thread_count() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert compiled.thread_count() == 3


def test_loops_compile_where_nothing_can_be_cached():
    code = """
from numba.core import caching
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
from krmmpy.runtime.linalg import mirror_lower, np
assert mirror_lower(np.tri(2)).all()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("Set NUMBA_CACHE_DIR") == 1, done.stderr
