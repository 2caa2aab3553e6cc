"""Lasso against R's cv.glmnet, and SVR against kernlab's ksvm.

Usage: python benchmarks/lasso_svr.py [WORD ...]
R takes no missing calls, so it gets them already imputed.
"""

from functools import partial

import numpy as np
from harness import best_time, dataset, real_trait, show, time_r, wanted

import krmmpy as kp

CV_GLMNET = "cv.glmnet(X, y, foldid = rep_len(1:10, length(y)))"
KSVM = "ksvm(X, y, type = 'eps-svr', kernel = 'rbfdot', epsilon = 0.01, C = 3, fit = FALSE)"
TARGETS = {("LASSO", "wheat"): 1, ("LASSO", "mice"): 5, ("SVR", "mice"): 50}


def deep_penalty() -> None:
    """HDL has large loci, so its best penalty lies far down the path."""
    X, y, _ = real_trait("mice Biochem.HDL")
    ours = best_time(partial(kp.Lasso(folds=np.arange(len(y)) % 10).fit, X, y), 1)
    show("LASSO, mice, HDL", ours, "cv.glmnet", time_r("glmnet", CV_GLMNET, X, y), 5)


def main() -> None:
    if wanted("LASSO, mice, HDL"):
        deep_penalty()
    for method in ("LASSO", "SVR"):
        for name in ("wheat", "mice"):
            for calls, missing in (("complete", 0.0), ("5% missing", 0.05)):
                if wanted(job := f"{method}, {name}, {calls}"):
                    X, y = dataset(name, missing)
                    if method == "LASSO":
                        model = kp.Lasso(folds=np.arange(len(y)) % 10)
                        package, peer, code = "glmnet", "cv.glmnet", CV_GLMNET
                    else:
                        model, package, peer, code = kp.SVR(), "kernlab", "ksvm", KSVM
                    repeats = 3 if name == "wheat" else 1
                    ours = best_time(partial(model.fit, X, y), repeats)
                    imputed = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
                    theirs = time_r(package, code, imputed, y, repeats)
                    show(job, ours, peer, theirs, TARGETS.get((method, name)))


if __name__ == "__main__":
    main()
