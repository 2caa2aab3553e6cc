"""What only a real process shows: its imports, and being killed or running out of disk."""

import io
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from krmmpy.cli import terminal
from krmmpy.runtime import progress

FIT = "fit --geno geno.csv --pheno pheno.csv --out out --folds 0 --trait"
KILL_WHILE_SAVING = """
import os, numpy
numpy.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), {})
"""
DISK_FILLS_DURING_REPORT = """
import resource, matplotlib.font_manager
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
"""


def start(line, before=""):
    code = f"{before}\nfrom krmmpy.cli.main import run\nrun()"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    arguments = [sys.executable, "-c", code, *line.split()]
    return subprocess.run(arguments, capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("line", ["--help", "fit --help", "--version"])
def test_help_loads_no_numerical_library(line):
    done = start(line, "import atexit, sys; atexit.register(lambda: print(*sys.modules))")
    assert done.returncode == 0
    heavy = {"numpy", "scipy", "pandas", "numba", "sklearn", "matplotlib", "jinja2"}
    assert "krmmpy.cli.fit" in done.stdout.split()
    assert not heavy & set(done.stdout.split())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        (KILL_WHILE_SAVING.format(9), -9),
        (KILL_WHILE_SAVING.format(int(signal.SIGTERM)), 143),
        (DISK_FILLS_DURING_REPORT, 1),
    ],
    ids=["killed", "terminated", "disk full"],
)
def test_earlier_results_stay_whole(krmmpy, trial, mishap, status):
    krmmpy(f"{FIT} yield")
    earlier = {path: path.read_bytes() for path in Path("out").iterdir()}
    done = start(f"{FIT} height --replace", mishap)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in Path("out").glob("[!.]*")} == earlier
    assert len(list(Path("out").iterdir())) == len(earlier) + (status == -9)


def test_a_log_gets_progress_lines(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "LOG_SECONDS", 0)
    with terminal.watching(), progress.task("Sampling", 4) as advance:
        advance(1)
    assert capsys.readouterr() == ("", "Sampling ...\nSampling: 25%\n")


def test_a_terminal_gets_bars_whose_labels_stay_text(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.watching(), progress.task("[/bold]\x07", 4) as advance:
        advance(1)
        with progress.task("Inner"):
            pass
    assert re.search(r"\[/bold]\\x07.*25%", screen.getvalue())


DEAF_WHILE_SAVING = """
import ctypes, os, signal, krmmpy.workflow.fitting as fitting
def save(*_):  # like LAPACK, this holds the interpreter while the signal arrives
    ctypes.PyDLL(None).system(f"kill -TERM {os.getpid()}; exec sleep 20 >&- 2>&-".encode())
fitting.save = save
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_run_inside_a_long_call_is_still_ended(krmmpy, trial):
    done = start(f"{FIT} yield", DEAF_WHILE_SAVING)
    assert done.returncode == -signal.SIGKILL and not list(Path("out").iterdir())
