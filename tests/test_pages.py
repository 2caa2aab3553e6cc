"""Every example in the README, the docs and the vignettes runs.

A page's python and r blocks, and its `krmmpy` commands, run in order in a folder that holds the
demo and the files that the pages name. Blocks that install or need a cluster are fenced as `shell`,
`py` or `R`, and are left out. KRMMPY_DRAW=1 keeps the vignettes' figures.
"""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from support import needs_r

import krmmpy as kp
from krmmpy.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]
USES_R = re.compile(r'cross_check\(|engine="r"|load_bglr_data|krmmpy (check|doctor)|library\(')


def blocks(page, language):
    return re.findall(rf"^```({language})\n(.*?)^```", page.read_text(), re.M | re.S)


def command(*words):
    with pytest.raises(SystemExit) as stop:
        run(list(words))
    assert stop.value.code == 0, words


@pytest.fixture(scope="module")
def breeders_files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    command("demo", "--out", str(folder / "krmmpy-demo"))
    geno = kp.read_genotypes(folder / "krmmpy-demo/genotypes.csv").to_frame().astype(int)
    lines = pd.read_csv(folder / "krmmpy-demo/phenotypes.csv", index_col=0)
    plots = pd.concat([lines.assign(year=year) for year in (2025, 2026)])
    plots["site"], plots["yield_se"] = rng.choice(["north", "south"], len(plots)), 0.5
    plots["yield"] += rng.normal(0, 0.5, len(plots))
    plots["lodging"] = plots["yield"] + rng.normal(0, 1, len(plots))
    plots.to_csv(folder / "plots.csv")
    parents = {"sire": "S" + pd.Series(np.arange(len(geno)) % 20, geno.index).astype(str), "dam": 0}
    pd.DataFrame(parents).to_csv(folder / "pedigree.csv", index_label="id")
    sites = {"#CHROM": 1, "POS": range(1, geno.shape[1] + 1), "ID": geno.columns, "REF": "A"}
    sites |= {"ALT": "G", "QUAL": ".", "FILTER": ".", "INFO": ".", "FORMAT": "GT"}
    calls = pd.DataFrame(np.array(["0/0", "0/1", "1/1"])[geno.T], columns=geno.index)
    header = '##fileformat=VCFv4.3\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Call">\n'
    text = header + pd.DataFrame(sites).join(calls).to_csv(sep="\t", index=False)
    (folder / "lines.vcf.gz").write_bytes(gzip.compress(text.encode()))
    (folder / "figures").mkdir()
    return folder


def case(page):
    code = "".join(text for _, text in blocks(page, "python|sh|r"))
    marks = [needs_r] if USES_R.search(code) else []
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page, "python|sh|r")])
def test_examples_run(page, breeders_files, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(breeders_files, tmp_path / "work"))
    matplotlib.use("agg")
    names = {}
    for language, code in blocks(page, "python|sh"):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("krmmpy "):
                command(*shlex.split(line, comments=True)[1:])
    if script := "".join(code for _, code in blocks(page, "r")):
        Path("page.R").write_text(script)
        environment = request.getfixturevalue("r_environment")
        done = subprocess.run(
            ["Rscript", "page.R"], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    drawn = {f"figures/{figure.name}" for figure in Path("figures").iterdir()}
    assert drawn == set(re.findall(r"\]\((figures/.*?)\)", page.read_text()))
    if os.environ.get("KRMMPY_DRAW"):
        shutil.copytree("figures", ROOT / "vignettes/figures", dirs_exist_ok=True)


@pytest.fixture(scope="module")
def r_environment(tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    subprocess.run(["R", "CMD", "INSTALL", "-l", library, ROOT / "r"], check=True)
    libraries = os.pathsep.join([str(library), os.environ.get("R_LIBS", "")])
    return os.environ | {"R_LIBS": libraries, "RETICULATE_PYTHON": sys.executable}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
