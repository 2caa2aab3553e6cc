"""Self-contained HTML pages. A template extends base.html, and every value in it is escaped."""

import platform
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2

import krmmpy
from krmmpy.report.text import number

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")


def render(template: str, *, command: str, **values: Any) -> bytes:
    """The page as UTF-8. Its footer gives `command` and the versions of the software."""
    versions = {"krmmpy": krmmpy.__version__, "Python": platform.python_version()}
    versions |= {library: version(library) for library in _LIBRARIES}
    written = datetime.now().astimezone().strftime("%d %B %Y, %H:%M %Z").lstrip("0")
    page = _templates().get_template(template)
    text = page.render(command=command, versions=versions, written=written, **values)
    return text.encode(errors="replace")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("krmmpy.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "count": "{:,}".format,
        "two": lambda value: number(value, 10),
        "percent": "{:.1%}".format,
    }
    return environment
