"""`krmmpy fit` from a .bed file to the table, model and report, beside JanusX and BOLT-REML.

Usage: python benchmarks/large.py LINES MARKERS [--peers] [options for krmmpy fit]
The simulated files (half-sib families, 1,000 QTL, h² 0.5) are kept for later runs.
"""

import multiprocessing
import os
import shutil
import sys
from pathlib import Path

from harness import CACHE, THREADS, run_measured, show


def write_population(folder: Path, n: int, p: int) -> None:
    import krmmpy as kp
    from krmmpy.data.writers import write_plink

    sizes = {"n_train": n, "n_test": 10, "n_markers": p, "n_sires": 200, "n_dams": 2000}
    data = kp.simulate("S1000", seed=1, **sizes)
    write_plink(data.X_train, folder / "lines")
    y = data.y_train.rename("y").rename_axis("IID")
    y.to_csv(folder / "trait.tsv", sep="\t")
    families = [line.split()[0] for line in (folder / "lines.fam").read_text().splitlines()]
    y.reset_index().assign(FID=families)[["FID", "IID", "y"]].to_csv(
        folder / "bolt.tsv", sep="\t", index=False
    )


def peer_commands() -> dict[str, tuple[list[str], float]]:
    threads = str(os.cpu_count() if THREADS == "all" else THREADS)
    janusx = str(Path(os.environ.get("JANUSX_PYTHON", "python")).with_name("jx"))
    bolt = "--reml --bfile=lines --phenoFile=bolt.tsv --phenoCol=y --maxModelSnps=1000000"
    return {
        "JanusX": (
            [janusx, *f"gs -bfile lines -p trait.tsv -BLUP -maf 0 -t {threads} -o jx".split()],
            2,
        ),
        "BOLT-REML": (["bolt", *bolt.split(), "--remlNoRefine", f"--numThreads={threads}"], 4),
    }


def main() -> None:
    n, p = map(int, sys.argv[1:3])
    options = [word for word in sys.argv[3:] if word != "--peers"]
    folder = CACHE / f"population-{n}-{p}"
    if not (folder / "bolt.tsv").exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        (writer := multiprocessing.Process(target=write_population, args=(folder, n, p))).start()
        writer.join()
    fit = "-m krmmpy fit --geno lines.bed --pheno trait.tsv --trait y --out out"
    seconds, peak = run_measured([sys.executable, *fit.split(), *options], folder)
    print((folder / "command.log").read_text(), file=sys.stderr)
    job = f"{n:,} × {p:,} {' '.join(options)}".strip()
    print(f"| {job} | {THREADS} | {seconds:.1f} s | {peak:.2f} GB |")
    for peer, (command, target) in peer_commands().items() if "--peers" in sys.argv else ():
        theirs, memory = run_measured(command, folder) if shutil.which(command[0]) else (None, 0)
        show(job, seconds, f"{peer} ({memory:.2f} GB)", theirs, target)


if __name__ == "__main__":
    main()
