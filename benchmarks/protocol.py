"""The protocol of Jacquin et al. (2016) on maize, against the same loop in R.

Usage: python benchmarks/protocol.py [--splits=100] [--jobs=1] [--maize=FOLDER]
FOLDER holds TASSEL's mdp_genotype.hmp.txt and mdp_traits.txt (Panzea's maize diversity panel).
Both sides get the same splits. R takes no missing calls, so it gets them already imputed.
"""

from functools import partial
from pathlib import Path

import numpy as np
from harness import CACHE, best_time, setting, show, time_r

import krmmpy as kp
from krmmpy.evaluate.schemes import RandomSplits

KINSHIP = "kinship.BLUP(y[-t], X[-t, ] - 1, X[t, ] - 1, K.method = '{}')$g.pred"
# Each model's package, and R's prediction of the test rows t.
PEERS = {
    "lasso": ("glmnet", "predict(cv.glmnet(X[-t, ], y[-t]), X[t, ], s = 'lambda.min')"),
    "gblup": ("rrBLUP", KINSHIP.format("RR")),
    "rkhs": ("rrBLUP", KINSHIP.format("GAUSS")),  # the most likely of ten rates
    "svr": (
        "kernlab",
        "v <- apply(X[-t, ], 2, var) > 0; "
        "predict(ksvm(X[-t, v], y[-t], epsilon = 0.01, C = 3, fit = FALSE), X[t, v])",
    ),
}
# What an expert would write instead: distances once, and rrBLUP's solver on their blocks.
BY_HAND = """
M <- scale(X, scale = FALSE); G <- tcrossprod(M); D <- outer(diag(G), diag(G), "+") - 2 * G
gaussian <- lapply(1:10 / 10, function(theta) exp(-D / max(D) / theta^2))
for (t in tests) for (kernels in list(list(G), gaussian)) {
  fits <- lapply(kernels, function(K) mixed.solve(y[-t], K = K[-t, -t], return.Hinv = TRUE))
  best <- which.max(sapply(fits, `[[`, "LL")); fit <- fits[[best]]
  cor(kernels[[best]][t, -t] %*% (fit$Hinv %*% (y[-t] - c(fit$beta))), y[t])
}
"""


def main() -> None:
    folder = Path(setting("maize", Path(__file__).parents[2] / "shared/data/maize"))
    if not folder.is_dir():
        return print(f"| Jacquin's protocol | | no maize data in {folder}, skipped | | | |")
    genotypes = kp.read_genotypes(folder / "mdp_genotype.hmp.txt")
    y = kp.read_phenotypes(folder / "mdp_traits.txt")["EarHT"].reindex(genotypes.ids).dropna()
    genotypes, scheme = genotypes[y.index], RandomSplits(int(setting("splits", 100)))
    X = np.asarray(genotypes)
    X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    rows = (",".join(map(str, test + 1)) for _, test in scheme.split(genotypes, y))
    tests = "set.seed(1); tests <- list(" + ",\n".join(f"c({row})" for row in rows) + ")\n"
    run = partial(kp.compare, X=genotypes, y=y, cv=scheme, n_jobs=int(setting("jobs", 1)))

    CACHE.mkdir(exist_ok=True)
    theirs, abilities = {}, {}
    for name, (package, prediction) in PEERS.items():
        abilities[name] = CACHE / f"protocol-{name}-{scheme.n_splits}.txt"
        loop = f"r <- sapply(tests, function(t) cor(c({{ {prediction} }}), y[t]))"
        code = f"{tests}{loop}; write(replace(r, is.na(r), 0), '{abilities[name].as_posix()}', 1)"
        theirs[name] = time_r(package, code, X, y.to_numpy())

    job, results = f"maize, {scheme.n_splits} splits", []
    ours = best_time(lambda: results.append(run(list(PEERS))), 1)
    whole = None if None in theirs.values() else sum(theirs.values())
    show(f"LASSO, GBLUP, RKHS and SVR, {job}", ours, "R loop", whole, 5)
    ours = best_time(partial(run, ["gblup", "rkhs"]), 3)
    part = theirs["gblup"] and theirs["gblup"] + theirs["rkhs"]
    show(f"GBLUP and RKHS, {job}", ours, "kinship.BLUP", part, 20)
    by_hand = time_r("rrBLUP", tests + BY_HAND, X, y.to_numpy())
    show(f"GBLUP and RKHS, {job}", ours, "mixed.solve on ready kernels", by_hand, None)
    for name, ability in results[0].summary()["ability"]["EarHT"].items():
        if theirs[name]:
            peer = f"{np.loadtxt(abilities[name]).mean():.3f} in {theirs[name]:.3g} s"
            print(f"{name}: mean predictive ability {ability:.3f}; R's is {peer}")


if __name__ == "__main__":
    main()
