import re
from pathlib import Path

import pandas as pd

from krmmpy.cli.simulate import _SCENARIOS
from krmmpy.simulation.scenarios import SCENARIOS, simulate

SIMULATE = "simulate --scenario s10 --n-train 30 --n-test 10 --n-markers 100 --seed 3 --out sim"


def test_the_demo_predicts_and_its_commands_repeat_it(krmmpy):
    printed = krmmpy("demo").out
    assert float(re.search(r"true accuracy for yield is (\S+)\.", printed)[1]) > 0.4
    first = Path("krmmpy-demo/matings.csv").read_bytes()
    assert ".krmmpy-" not in Path("krmmpy-demo/report.html").read_text(encoding="utf-8")
    Path("krmmpy-demo/matings.csv").unlink()
    for line in re.findall(r"^\$ krmmpy (.*)", printed, re.M):
        krmmpy(line)
    assert Path("krmmpy-demo/matings.csv").read_bytes() == first


def test_simulate_writes_the_librarys_numbers_and_no_stale_file(krmmpy):
    krmmpy(SIMULATE)
    expected = simulate("S10", seed=3, n_train=30, n_test=10, n_markers=100).y_train
    written = pd.read_csv("sim/phenotypes.csv", index_col="id")["yield"]
    pd.testing.assert_series_equal(written, expected, check_names=False)
    krmmpy(f"{SIMULATE} --format csv")
    assert [path.name for path in Path("sim").glob("genotypes.*")] == ["genotypes.csv"]


def test_real_data_is_never_replaced(krmmpy):
    Path("phenotypes.csv").write_text("a season's work")
    for command in ("demo", "simulate"):
        assert "no simulation wrote" in krmmpy(f"{command} --out .", status=2).err
    assert Path("phenotypes.csv").read_text() == "a season's work"


def test_the_demo_does_not_replace_a_real_fit(krmmpy):
    Path("model.krmm").write_text("a season's work")
    assert "no simulation wrote" in krmmpy("demo --out .", status=2).err
    assert Path("model.krmm").read_text() == "a season's work"


def test_the_help_names_every_scenario():
    assert set(SCENARIOS) <= set(re.findall(r"\w+", _SCENARIOS))
