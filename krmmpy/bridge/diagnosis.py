"""Why R or one of its packages cannot be used, and the command that mends it."""

import os
import shutil
from pathlib import Path

PACKAGES = {
    "rrBLUP": "REML with one kernel",
    "gaston": "REML with several kernels",
    "kernlab": "non-linear kernels and SVR",
    "glmnet": "LASSO",
    "BGLR": "Bayesian models, and the wheat and mice data",
    "KRMM": "KRMM's own functions",
}
CRAN_ONLY = ("KRMM",)
_ENVIRONMENT = "conda env create -f environment.yml && conda activate krmmpy"


def r_home() -> Path | None:
    """Where the R is that rpy2 will use: R_HOME, or else the one on the PATH."""
    if home := os.environ.get("R_HOME"):
        return Path(home)
    program = shutil.which("R")
    return Path(program).resolve().parents[1] if program else None


def install_command(package: str) -> str:
    """The shell command that installs an R package for the R in use."""
    home = r_home()
    prefixes = [home, *home.parents[:2]] if home else []
    conda = next((path for path in prefixes if (path / "conda-meta").is_dir()), None)
    if conda and package not in CRAN_ONLY:
        return f'conda install -p "{conda}" -c conda-forge r-{package.lower()}'
    return f"Rscript -e \"install.packages('{package}', repos = 'https://cloud.r-project.org')\""


def explain_package(package: str, reason: str | None) -> str:
    """`reason` is R's message if the package is there but does not load."""
    if reason is None:
        return f"The R package {package} is not installed. Run: {install_command(package)}"
    cause = _mixed_libraries(reason) or f"Install it again: {install_command(package)}"
    return f"The R package {package} does not load ({' '.join(reason.split())}). {cause}"


def explain_start(printed: str) -> str:
    """From what the process that should have run R printed."""
    home, last = r_home(), (printed.strip() or "it printed nothing").splitlines()[-1]
    if home is None:
        return (
            "R is not installed, or is not on the PATH. To get R with all that krmmpy uses, run "
            f"in your krmmpy checkout: {_ENVIRONMENT}"
        )
    if "R_HOME" in os.environ and not (home / "library").is_dir():
        return f"R_HOME is {home}, which holds no R. Unset it, or set it to what `R RHOME` prints."
    if "No module named 'rpy2'" in printed:
        return (
            "Running R needs rpy2, which is not installed. In your krmmpy checkout, run: "
            'pip install ".[r]"'
        )
    if cause := _mixed_libraries(printed):
        return f"R does not start. {cause}"
    if "undefined symbol" in printed or "not found in library" in printed:
        return (
            f"This rpy2 needs a newer R than the one in {home} ({last}). rpy2 3.6 does not work "
            'with R 4.2, which Debian 12 has. Upgrade R, or run: pip install "rpy2==3.5.17"'
        )
    return f"R does not start ({last}). For one that works, run in your checkout: {_ENVIRONMENT}"


def _mixed_libraries(message: str) -> str | None:
    if "CXXABI" not in message and "GLIBCXX" not in message:
        return None
    return (
        "It needs a newer libstdc++ than the one that Python has loaded, as when R comes from "
        f"conda and Python does not. Take both from one environment: {_ENVIRONMENT}"
    )
