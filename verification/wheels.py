"""Whether `pip install .` would find a wheel of every dependency, on each system and Python.

Usage: python verification/wheels.py    (needs uv)

pip takes the newest release even if it has to compile it, so the versions are first resolved
freely, and then looked up as wheels.
"""

import os
import subprocess
import tomllib
from itertools import product
from pathlib import Path

from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
PYTHONS = "3.11", "3.12", "3.13", "3.14"
# uv's target, then Python's platform, machine and release.
SYSTEMS = {
    "Linux, x86-64": ("x86_64-manylinux_2_28", "linux", "x86_64", "6.8.0-45-generic"),
    "Linux, ARM": ("aarch64-manylinux_2_28", "linux", "aarch64", "6.8.0-45-generic"),
    "Windows, x86-64": ("x86_64-pc-windows-msvc", "win32", "AMD64", "11"),
    "Windows, ARM": ("aarch64-pc-windows-msvc", "win32", "ARM64", "11"),
} | {
    f"macOS {version}, {machine}": (f"{arch}-apple-darwin", "darwin", machine, f"{version + 9}.6.0")
    for version in (12, 13, 14, 15)
    for arch, machine in (("x86_64", "x86_64"), ("aarch64", "arm64"))
}


def resolved(requirements, system, python, *options):
    target, *_, release = SYSTEMS[system]
    command = ["uv", "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate", *options]
    command += ["--python-platform", target, "--python-version", python]
    macos = {"MACOSX_DEPLOYMENT_TARGET": f"{int(release[:2]) - 9}.0"} if "macOS" in system else {}
    return subprocess.run(
        command, input=requirements, text=True, capture_output=True, env=os.environ | macos
    )


def verdict(system, python):
    names = "sys_platform", "platform_machine", "platform_release", "python_version"
    environment = dict(zip(names, (*SYSTEMS[system][1:], python), strict=True))
    every = list(map(Requirement, PROJECT["dependencies"]))
    wanted = [each for each in every if not each.marker or each.marker.evaluate(environment)]
    found = resolved("\n".join(f"{each.name}{each.specifier}" for each in wanted), system, python)
    if not found.returncode:
        found = resolved(found.stdout, system, python, "--only-binary", ":all:")
    if found.returncode:
        return "FAILS: " + " ".join(found.stderr.split())[:200]
    lacking = {each.name for each in every} - {each.name for each in wanted}
    return "wheels" + f", without {', '.join(sorted(lacking))}" * bool(lacking)


if __name__ == "__main__":
    for system, python in product(SYSTEMS, PYTHONS):
        print(f"{system}, Python {python}: {verdict(system, python)}", flush=True)
