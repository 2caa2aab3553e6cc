import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from bridge_support import needs_bridge

import krmmpy as kp
from krmmpy.bridge import diagnosis, session

ROOT = str(Path(kp.__file__).parents[1])
FIT = "import krmmpy as kp, numpy as np; X = np.random.default_rng(0).binomial(2, .5, (30, 40));"


def python(code, folder, **changes):
    environment = {k: v for k, v in (os.environ | changes).items() if v is not None}
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=environment | {"PYTHONPATH": ROOT},
        capture_output=True,
        text=True,
    )


def test_without_r_the_package_works_and_says_what_to_install(tmp_path):
    code = FIT + (
        "kp.GBLUP().fit(X, X[:, 0]); kp.cross_check, kp.read_bglr, kp.load_bglr_data; import sys;"
        "from krmmpy.bridge import session; print('rpy2' in sys.modules, session._sessions);"
        "kp.GBLUP(engine='r').fit(X, X[:, 0])"
    )
    done = python(code, tmp_path, PATH="", R_HOME=None)
    assert done.stdout == "False {}\n"
    assert "SetupError: R is not installed" in done.stderr and "environment.yml" in done.stderr


@pytest.mark.parametrize(
    ("printed", "fix"),
    [
        ("ModuleNotFoundError: No module named 'rpy2'", 'pip install ".[r]"'),
        ("ffi.error: symbol 'R_getVar' not found in library 'libR.so'", "rpy2==3.5.17"),
        ("OSError: libstdc++.so.6: version `CXXABI_1.3.15' not found", "from one environment"),
    ],
)
def test_a_failed_start_names_the_fix(printed, fix, tmp_path, monkeypatch):
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert "holds no R" in diagnosis.explain_start(printed)
    (tmp_path / "library").mkdir()
    assert fix in diagnosis.explain_start(f"Traceback\n{printed}\n")


def test_the_install_command_suits_the_r_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("R_HOME", str(tmp_path / "lib" / "R"))
    assert "install.packages('BGLR'" in diagnosis.install_command("BGLR")
    (tmp_path / "conda-meta").mkdir()
    assert diagnosis.install_command("BGLR").endswith("conda-forge r-bglr")
    assert "install.packages('KRMM'" in diagnosis.install_command("KRMM")


@needs_bridge
def test_values_cross_unchanged_and_text_stays_text():
    given = {"m": np.array([[1, np.nan, 3], [4, 5, 6]]), "t": 'Müller");stop("', "l": [None, True]}
    back = session.call("identity", x=given)
    np.testing.assert_array_equal(back["m"], given["m"])
    assert back["t"].tolist() == [given["t"]] and back["l"] == [None, 1]
    assert session.call("is.nan", x=np.nan) == 0 and session.call("is.na", x=np.nan) == 1
    np.testing.assert_array_equal(session.call("as.integer", x=[1, np.nan]), [1, np.nan])


@needs_bridge
def test_errors_warnings_and_missing_packages_arrive_and_r_goes_on():
    with pytest.raises(session.RError, match="stopped with an error: .*not positive"):
        session.call("chol", x=-np.eye(2))
    with pytest.warns(kp.Note, match="NaNs produced"):
        session.call("sqrt", x=-1)
    with pytest.raises(kp.SetupError, match="noSuchPackage is not installed. Run: "):
        session.call("about", ["noSuchPackage"])
    assert session.call("about")["globals"].size == 0


@needs_bridge
def test_threads_get_their_own_answers_and_seeds_repeat():
    def draw(seed):
        return session.call("sample.int", [], seed, n=10**6, size=3).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, range(40))) == list(map(draw, range(40)))
    assert draw(1) != draw(2)


@needs_bridge
def test_ctrl_c_stops_r_and_a_crash_is_an_exception(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    scratch = Path(session.call("tempdir")[0])
    threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        session.call("Sys.sleep", time=20)
    assert not scratch.exists()
    threading.Timer(0.2, os.kill, (int(session.call("Sys.getpid")[0]), signal.SIGKILL)).start()
    with pytest.raises(kp.SetupError, match="R ended in the middle"):
        session.call("Sys.sleep", time=20)
    assert session.call("sqrt", x=4) == 2


@needs_bridge
def test_no_file_is_left_and_a_forked_child_has_its_own_r(tmp_path):
    code = FIT + (
        "import multiprocessing as mp; from krmmpy.bridge.session import call;"
        "kp.BGLR(X[:, 0], ETA=[dict(X=X, model='BayesB')], nIter=600, engine='r', verbose=False);"
        "pool = mp.get_context('fork').Pool(1); other = pool.apply(call, ['Sys.getpid']);"
        "pool.close(); pool.join(); print(other != call('Sys.getpid'))"
    )
    done = python(code, tmp_path, TMPDIR=str(tmp_path))
    assert done.stdout == "[ True]\n", done.stderr
    assert not list(tmp_path.iterdir())


@needs_bridge
def test_the_check_runs_when_python_is_called_from_r(tmp_path):
    script = (
        'kp <- reticulate::import("krmmpy"); set.seed(1); X <- matrix(rbinom(1200, 2, .5), 30);'
        "check <- kp$cross_check(kp$GBLUP(), X, array(X[, 1] + rnorm(30)), verbose = FALSE);"
        "cat(check$passed, sort(ls()))"
    )
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable, "PYTHONPATH": ROOT}
    done = subprocess.run(
        [shutil.which("Rscript"), "-e", script], env=environment, capture_output=True, text=True
    )
    assert set(done.stdout.split()) == {"TRUE", "X", "check", "kp"}, done.stderr


@needs_bridge
def test_bglrs_data_sets_are_labelled():
    wheat, mice = kp.load_bglr_data("wheat"), kp.load_bglr_data("mice")
    assert wheat.X.shape == (599, 1279) and wheat.X.columns[0] == "wPt.0538"
    assert wheat.Y.loc["775", "1"] == pytest.approx(1.67, abs=0.01)
    assert wheat.sets.index.equals(wheat.A.columns) and wheat.sets.max() == 10
    assert mice.X.shape == (1814, 10346) and mice.X.columns.tolist() == mice.map.snp_id.tolist()
    assert mice.pheno["SUBJECT.NAME"].tolist() == mice.X.index.tolist()
    assert np.isnan(mice.pheno["Biochem.Creatinine"].iloc[1])  # an integer NA
    with pytest.raises(kp.InputError, match="'wheat', 'mice'"):
        kp.load_bglr_data("maize")
