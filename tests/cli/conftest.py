from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import population

from krmmpy.cli.main import run


@pytest.fixture
def krmmpy(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            run([*line.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return command


@pytest.fixture
def trial(tmp_path):
    """geno.csv with 60 lines, and pheno.csv with two years' records of 50 of them."""
    X, y = population(missing=0.02, h2=0.8)
    rng = np.random.default_rng(1)
    pheno = pd.concat([y[:50], y[:50]]).to_frame("yield").rename_axis("id")
    pheno["year"] = np.repeat([2021, 2022], 50)
    pheno["yield"] += 3 * (pheno["year"] - 2021) + rng.normal(0, 0.3, 100)
    pheno["height"] = 100 - 5 * pheno["yield"] + rng.normal(0, 2, 100)
    pheno["site"] = rng.choice(["east", "west"], 100)
    pheno["se"] = rng.choice([0.5, 1.0], 100)
    X.to_csv(tmp_path / "geno.csv", index_label="id")
    pheno.to_csv(tmp_path / "pheno.csv")
    return SimpleNamespace(X=X, pheno=pheno)
