import copy
import pickle

import pytest

from krmmpy.mirror.result import RList


def test_fields_survive_pickling_and_assignment():
    fit = pickle.loads(pickle.dumps(RList({"SD.mu": 1.0, "fit": RList(DIC=2.0)})))
    fit.SD_mu = 3.0
    assert copy.deepcopy(fit) == {"SD.mu": 3.0, "fit": {"DIC": 2.0}}
    assert fit.fit.DIC == 2.0 and "SD_mu" in dir(fit)
    with pytest.raises(AttributeError, match="SD.mu, fit"):
        _ = fit.mu
