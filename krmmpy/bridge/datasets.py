"""The wheat and mice data that come with R's BGLR package."""

from types import SimpleNamespace
from typing import Any

import pandas as pd

from krmmpy.bridge.session import call
from krmmpy.runtime.errors import one_of


def load_bglr_data(name: str) -> SimpleNamespace:
    """BGLR's "wheat" or "mice" data, under the names that follow the dot in R. It needs R.

    Every part but the marker map is indexed by the lines' IDs.

    =====  =====================================================================================
    wheat  X (599 × 1,279 markers), Y (yield in four environments), A (pedigree), sets (folds)
    mice   X (1,814 × 10,346 markers), pheno (traits and covariates), A (pedigree), map
    =====  =====================================================================================

    See `?BGLR::wheat` and `?BGLR::mice` in R for their sources, and for whom to cite.
    """
    parts = call("dataset", ["BGLR"], name=one_of("The data set", name, ("wheat", "mice")))
    ids = pd.Index(parts["A"]["rows"].tolist(), name="id")
    return SimpleNamespace(**{key: _labelled(key, parts[key], ids) for key in sorted(parts)})


def _labelled(key: str, part: dict[str, Any], ids: pd.Index) -> pd.DataFrame | pd.Series:
    if "table" in part:
        return pd.DataFrame(part["table"], None if key == "map" else ids).infer_objects()
    if part["columns"] is None:
        return pd.Series(part["values"].astype(int), ids, name=key)
    return pd.DataFrame(part["values"], ids, part["columns"].tolist(), copy=False)
