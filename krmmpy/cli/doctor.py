"""krmmpy doctor"""

import platform
import sys
from collections.abc import Iterator

import typer

import krmmpy
from krmmpy.cli.terminal import show
from krmmpy.runtime.errors import SetupError


def doctor() -> None:
    """Report which R and R packages are found, and how to get what is missing.

    Exits with status 1 if something that the checks need is missing. The native models need no R.
    """
    show(f"krmmpy {krmmpy.__version__} on Python {platform.python_version()} ({sys.executable})")
    healthy = True
    for needed_and_missing, line in _findings():
        healthy &= not needed_and_missing
        show(line)
    if not healthy:
        show('The native models work without R. Only engine="r" and krmmpy check need the above.')
        raise typer.Exit(1)
    show("Ready to check against R.")


def _findings() -> Iterator[tuple[bool, str]]:
    from importlib.metadata import version

    from krmmpy.bridge.diagnosis import CRAN_ONLY, PACKAGES
    from krmmpy.bridge.session import PackageMissing, call, recording

    try:
        with recording() as calls:
            about = call("about")
    except SetupError as error:
        yield True, f"missing   {error}"
        return
    yield False, f"found     {'R':<9}{calls[0].versions['R']:<9}{about['home'][0]}"
    yield False, f"found     {'rpy2':<9}{version('rpy2')}"
    for package, purpose in PACKAGES.items():
        try:
            with recording() as calls:
                call("about", [package])
        except PackageMissing as error:
            state = "optional" if package in CRAN_ONLY else "missing"
            yield state == "missing", f"{state:<10}{package:<9}For {purpose}. {error}"
        else:
            yield False, f"found     {package:<9}{calls[0].versions[package]:<9}{purpose}"
