"""Each command under its defaults on real data, and the same fit from Python and from R.

Usage: python benchmarks/real_data.py [words of a job's name] --data=FOLDER
FOLDER holds maize/ (TASSEL), potato/ (StageWise), soybean/ (SoyNAM), sparse-trial/ (MegaLMM), and
hybrids/ and gryphon/ (sommer). Commands are whole processes. From Python and R, the time is that of
reading, fitting and ranking, without start-up, validation or a report. R needs the package in r/.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import run_measured, setting, wanted

DATA = Path(setting("data", "data")).resolve()
# The lines' option, the records, the trait, and the design as options and as arguments.
STUDIES = {
    "maize": ("--geno mdp_genotype.hmp.txt", "mdp_traits.txt", "EarHT", "--missing -999", ""),
    "potato": ("--geno geno.csv.gz", "plots.csv", "Yield.Mg.ha", "--fixed env", "fixed='env'"),
    "soybean": (
        "--geno geno.csv.gz",
        "plots.csv.gz",
        "yield",
        "--fixed environ --random environ:set",
        "fixed='environ', random='environ:set'",
    ),
    "sparse-trial": ("--kernel kernel.csv.gz", "yield.csv", "Yield", "--environment Env", None),
    "hybrids": (
        "--geno dent.csv.gz --geno flint.csv.gz",
        "hybrids.csv",
        "GY",
        "--parents dent,flint",
        None,
    ),
    "gryphon": (
        "--pedigree pedigree.csv",
        "records.csv",
        "BWT",
        "--factor SEX --maternal MOTHER",
        None,
    ),
}
PYTHON = """import time, warnings, krmmpy as kp
warnings.simplefilter("ignore"); kp.GBLUP, kp.read_genotypes, kp.read_phenotypes
start = time.perf_counter()
y = kp.read_phenotypes("{pheno}", missing=-999, traits="{trait}")
X = kp.read_genotypes("{geno}", ids=y.index)
kp.GBLUP().fit(X, y["{trait}"], data=y, {design}).rank(X)
print(time.perf_counter() - start)"""
R = """library(krmmpy); options(warn = -1); invisible(read_genotypes(diag(3)))
cat(system.time({{
y <- read_phenotypes("{pheno}", missing = -999, traits = "{trait}")
X <- read_genotypes("{geno}", ids = unique(names(y[[1]])))
rank_lines(GBLUP(X, y[["{trait}"]], {design} data = y), X)}})[["elapsed"]])"""


def commands(name: str) -> dict[str, str]:
    lines, pheno, trait, design, *_ = STUDIES[name]
    fit = f"{lines} --pheno {pheno} --trait {trait} {design}"
    found = {"fit": f"fit {fit} --out fit"}
    if name != "sparse-trial":
        found["predict"] = f"predict fit {lines} --out predicted.csv"
    if lines.count("--geno") == 1:
        found |= {
            "qc": f"qc {lines} --out qc",
            "netsparse": f"fit {fit} --model netsparse --out net",
        }
    if name not in ("sparse-trial", "hybrids"):
        found["cross"] = f"cross fit {lines} --matings 50 --out cross"
    return found | {"compare": f"compare {fit} --out compared"}


def from_code(name: str, folder: Path) -> dict[str, float]:
    lines, pheno, trait, _, design = STUDIES[name]
    if design is None:
        return {}
    values = {"geno": lines.split()[1], "pheno": pheno, "trait": trait}
    formulas = design.replace("='", " = ~").replace("'", "") + "," * bool(design)
    scripts = {
        "Python": [sys.executable, "-c", PYTHON.format(design=design, **values)],
        "R": ["Rscript", "-e", R.format(design=formulas, **values)],
    }
    return {
        language: float(subprocess.check_output(script, cwd=folder))
        for language, script in scripts.items()
        if wanted(f"{name} {language}")
    }


if __name__ == "__main__":
    for name in STUDIES:
        with tempfile.TemporaryDirectory() as place:
            for file in (DATA / name).iterdir():
                Path(place, file.name).symlink_to(file)
            for job, words in commands(name).items():
                if wanted(f"{name} {job}"):
                    seconds, peak = run_measured(["krmmpy", *words.split()], Path(place))
                    print(f"| {name} | {job} | {seconds:.1f} s | {peak:.2f} GB |", flush=True)
            for language, seconds in from_code(name, Path(place)).items():
                print(f"| {name} | {language} | {seconds:.2f} s | |", flush=True)
