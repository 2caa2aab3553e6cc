"""ISA-L's gzip, which is several times faster than Python's, wherever it has a build."""

from importlib import import_module
from importlib.util import find_spec

gzip = import_module("isal.igzip" if find_spec("isal") else "gzip")
