"""The R package beside rrBLUP and BGLR. Both sides start from an R matrix and end with an R list.

Usage: python benchmarks/from_r.py [words of a job's name]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import dataset, show, time_r, wanted
from reml import RRBLUP

BAYESB = (
    'BGLR(y, ETA = list(list(X = X, model = "BayesB")), nIter = 1500, burnIn = 500,verbose = FALSE)'
)
# The first repeat also starts Python and names the lines and markers; the fastest one counts.
NAMED = """if (is.null(rownames(X))) {
  dimnames(X) <- lapply(dim(X), function(n) paste0("id", seq_len(n)))
  names(y) <- rownames(X); X <<- X; y <<- y
}
"""
RECORDS = """if (!file.exists("records.csv")) {
  traits <- matrix(round(rnorm(6e5, 50, 5), 3), 2e5)
  records <- data.frame(id = paste0("L", sample(2000, 2e5, TRUE)), site = c("north", "south"))
  write.csv(cbind(records, y = traits), "records.csv", quote = FALSE, row.names = FALSE)
}
%s("records.csv")"""
JOBS = [
    ("200,000 records from R", RECORDS % "read_phenotypes", "utils", RECORDS % "read.csv", 3, 2),
    ("GBLUP from R, mice", "GBLUP(X, y)", "rrBLUP", RRBLUP, 2, 7),
    ("BayesB from R, mice, 1,500 iterations", BAYESB, "BGLR", BAYESB, 1, 4),
]


def main() -> None:
    X, y = dataset("mice")
    with tempfile.TemporaryDirectory() as library:
        install = ["R", "CMD", "INSTALL", f"--library={library}", Path(__file__).parents[1] / "r"]
        subprocess.run(install, check=True, capture_output=True)
        os.environ["R_LIBS"] = os.pathsep.join([library, os.environ.get("R_LIBS", "")])
        os.environ["RETICULATE_PYTHON"] = sys.executable
        for job, code, peer, theirs, repeats, target in JOBS:
            if wanted(job):
                peer_time = time_r(peer, theirs, X, y, repeats)
                ours = time_r("krmmpy", NAMED + code, X, y, repeats + 2)
                assert ours is not None
                show(job, ours, peer, peer_time, target)


if __name__ == "__main__":
    main()
