"""device="cuda" against the CPU: on a GPU if there is one, and otherwise on a stand-in for CuPy."""

import itertools
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from pedigrees import herd
from sklearn.base import clone
from support import field, population

import krmmpy as kp
from krmmpy.kernels import gpu_pairs
from krmmpy.models import rkhs
from krmmpy.runtime import gpu

CALLS, Y = population(150, 300)
GAPS = population(150, 300, missing=0.03)[0]
NOISE = np.random.default_rng(0).random(CALLS.shape)
MARKERS = {
    "calls": CALLS,
    "gaps": GAPS - 1,
    "dosages": (0.9 * GAPS + 0.2 * NOISE).astype(np.float32),
    "tetraploid": CALLS + population(150, 300, seed=1)[0],
}
MODELS = [kp.GBLUP(), kp.GBLUP("ADAA")]
MODELS += [kp.RKHS(kernel) for kernel in ("gaussian", "laplacian", "polynomial", "anova")]
TESTED = Y[:121]

pytestmark = pytest.mark.usefixtures("cuda")


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs), rtol=0, atol=1e-6)


def assert_same_fit(model, X, y, **records):
    on_cpu = clone(model).set_params(device="cpu").fit(X, y, **records)
    on_gpu = clone(model).set_params(device="cuda").fit(X, y, **records)
    assert all(map(gpu.holds, on_gpu.predictor_.kept_kernels))
    for name in "variance_components", "variance_components_se", "h2_interval", "fixed_effects":
        assert_same(on_gpu.results()[name], on_cpu.results()[name])
    assert_same(on_gpu.predict(X), on_cpu.predict(X))
    assert_same(on_gpu.predictions(X), on_cpu.predictions(X))
    assert_same(on_gpu.leave_one_out(), on_cpu.leave_one_out())
    return on_gpu, on_cpu


@pytest.mark.parametrize("markers", MARKERS)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_kernel_on_every_kind_of_marker(model, markers, monkeypatch):
    monkeypatch.setattr(gpu_pairs, "_BLOCK_VALUES", 121 * 130)  # several blocks, the last short
    extras = {"fixed": NOISE[:121, :2], "sample_weight": 0.5 + NOISE[:121, 2]}
    assert_same_fit(model, MARKERS[markers], TESTED, **extras)


@pytest.mark.parametrize("model", [kp.GBLUP(), kp.GBLUP("AD"), kp.RKHS()], ids=repr)
def test_plots_with_blocks_and_a_field_trend(model):
    plots = field(TESTED, 20, 15).assign(block=lambda table: table["col"] // 3)
    assert_same_fit(model, GAPS, plots["y"], random=plots[["block"]], spatial=plots[["row", "col"]])


def test_supplied_kernels_pedigrees_and_hybrids():
    K = [pd.DataFrame(np.cov(M), Y.index, Y.index) for M in (CALLS, CALLS == 1)]
    assert_same_fit(kp.GBLUP(kernel="precomputed"), K[0], TESTED)
    assert_same_fit(kp.GBLUP(kernel="precomputed"), K, TESTED)
    pedigree, records = herd(200)
    assert_same_fit(kp.GBLUP(solver="exact"), pedigree, records["y"])
    crosses = pd.DataFrame(itertools.product(Y.index[:12], Y.index[12:22]))
    hybrids = kp.Hybrids(crosses, CALLS)
    y = Y[crosses[0]].to_numpy() + Y[crosses[1]].to_numpy() + 3 * NOISE[:120, 0]
    assert_same(
        *(fit.combining_ability(hybrids) for fit in assert_same_fit(kp.GBLUP(), hybrids, y))
    )


@pytest.mark.parametrize("h2", [0, 1])
def test_a_variance_on_the_boundary(h2):
    X, y = population(100, 40, seed=2, h2=h2)
    assert assert_same_fit(kp.GBLUP(solver="exact"), X, y)[0].h2_ == h2


def test_marker_tests_and_a_rate_chosen_on_a_sample(monkeypatch):
    assert_same(*map(kp.marker_table, assert_same_fit(kp.GBLUP(), GAPS, TESTED)))
    monkeypatch.setattr(rkhs, "_TUNING_LINES", 90)
    assert_same_fit(kp.RKHS(), GAPS, TESTED)


def test_a_matrix_without_a_factor_is_noticed():
    assert gpu.cholesky(gpu.send(np.array([[1.0, 2], [2, 1]]))) is None


def test_a_model_from_a_gpu_predicts_on_any_machine(tmp_path, monkeypatch):
    model = kp.RKHS(device="cuda").fit(GAPS, TESTED)
    kp.save(model, tmp_path / "model.krmm")
    pickled, expected = pickle.dumps(model), model.predictions(GAPS)
    assert_same(model.set_params(device="cpu").predictions(GAPS), expected)
    for has_gpu in True, False:
        for copy in kp.load(tmp_path / "model.krmm"), pickle.loads(pickled):
            assert_same(copy.predictions(GAPS), expected)
            assert copy.predictor_.on_gpu == has_gpu
        monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(kp.SetupError, match=r'pip install "\.\[gpu\]"'):
        kp.GBLUP(device="cuda").fit(GAPS, TESTED)


def test_what_a_gpu_cannot_do_is_refused(monkeypatch):
    for settings, y, message in [
        ({"device": "tpu"}, Y, "device must be one of 'cpu', 'cuda'"),
        ({"device": "cuda", "solver": "iterative"}, Y, "solves exactly"),
        ({"device": "cuda", "engine": "r"}, Y, 'needs device="cpu"'),
        ({"device": "cuda"}, Y.to_frame().assign(z=NOISE[:, 0]), "one trait at a time"),
    ]:
        with pytest.raises(kp.InputError, match=message):
            kp.GBLUP(**settings).fit(CALLS, y)
    monkeypatch.setattr(gpu, "free_memory", lambda: 1e9)
    with pytest.raises(kp.InputError, match=r'GPU fit of 150 lines.*1.0 GB is free.*device="cpu"'):
        kp.GBLUP(device="cuda").fit(CALLS, Y)
