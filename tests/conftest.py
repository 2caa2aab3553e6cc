import os
import sys

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.register_profile("thorough", deadline=None, max_examples=400, database=None)
settings.load_profile("quick")

# Tests run in parallel processes, which must not each claim every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def cuda(monkeypatch):
    """Makes device="cuda" work: on the GPU, or else on a stand-in for CuPy."""
    import cupy_stand_in

    from krmmpy.runtime import gpu

    if not gpu.has_room(0):
        assert not os.environ.get("KRMMPY_REQUIRE_GPU"), "No GPU was found."
        for name, module in cupy_stand_in.modules().items():
            monkeypatch.setitem(sys.modules, name, module)
