"""What the tests of the bridge share."""

import os
import shutil
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from support import population

from krmmpy.bridge import session

needs_bridge = pytest.mark.skipif(
    not (shutil.which("R") and find_spec("rpy2")) and not os.environ.get("KRMMPY_REQUIRE_R"),
    reason="R or rpy2 is not installed",
)


def has_krmm():
    return session.call("system.file", package="KRMM")[0] != ""


def trial():
    """Missing calls, a clone, a constant marker, untested lines, repeats and fixed effects."""
    X, y = population(70, 90, missing=0.03)
    X.iloc[1], rng = X.iloc[0], np.random.default_rng(0)
    y = pd.concat([y[:60], y[:30] + rng.standard_normal(30)])
    fixed = pd.DataFrame({"age": rng.normal(size=90), "site": rng.choice(["a", "b"], 90)}, y.index)
    options = {"fixed": fixed, "sample_weight": rng.uniform(0.5, 2, 90)}
    return X.assign(constant=1.0), y + fixed["age"], options
