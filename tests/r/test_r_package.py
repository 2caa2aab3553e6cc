"""R CMD check on the package in r/, which also runs its examples and its testthat tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import needs_r

import krmmpy

ROOT = Path(__file__).parents[2]
# Unless all four are set, R falls back on the public ones.
PROFILE = """options(repos = sapply(
  c("CRAN", "BioCsoft", "BioCann", "BioCexp"), function(name) Sys.getenv("EMPTY_REPOSITORY")
))
"""


def test_both_sides_have_one_version():
    assert f"\nVersion: {krmmpy.__version__}\n" in (ROOT / "r/DESCRIPTION").read_text()


@needs_r
def test_check_finds_no_error_or_warning(tmp_path):
    # The check looks for cycles among dependencies in the repositories: give it an empty one.
    (tmp_path / "src/contrib").mkdir(parents=True)
    (tmp_path / "src/contrib/PACKAGES").touch()
    (tmp_path / "profile.R").write_text(PROFILE)
    environment = os.environ | {
        "RETICULATE_PYTHON": sys.executable,
        "R_PROFILE_USER": str(tmp_path / "profile.R"),
        "EMPTY_REPOSITORY": tmp_path.as_uri(),
        "_R_CHECK_CRAN_INCOMING_": "false",
        "_R_CHECK_SYSTEM_CLOCK_": "false",
        "LANGUAGE": "en",
    }

    def r_cmd(*arguments):
        command = [shutil.which("R"), "CMD", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        failures = "".join(path.read_text() for path in tmp_path.glob("*/tests/*.fail"))
        assert done.returncode == 0, done.stdout + done.stderr + failures
        return done.stdout

    r_cmd("build", ROOT / "r")
    log = r_cmd("check", "--no-manual", f"krmmpy_{krmmpy.__version__}.tar.gz")
    status = next(line for line in log.splitlines() if line.startswith("Status:"))
    assert "ERROR" not in status and "WARNING" not in status, log
