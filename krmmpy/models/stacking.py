"""Weights for averaging models, from the errors of their out-of-fold predictions.

The weights that minimise the error of a few hundred noisy records are mostly noise, since the
models' predictions are alike. These are instead the mean of all possible weights, each counted by
its likelihood and a Dirichlet prior.
"""

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

# The posterior mean of the weights is taken over this many draws from their prior.
DRAWS = 50_000


def line_precisions(errors: np.ndarray, information: np.ndarray) -> np.ndarray:
    """How much each line's error counts, given the summed weights of its records.

    The error's variance is a + b / information: more records do not average away a, the part of
    the genetic value that was missed.
    """
    design = np.column_stack([np.ones_like(information), information.mean() / information])
    squares = errors**2
    variances = design @ nnls(design, squares / (squares.mean() or 1))[0]
    return 1 / variances if variances.all() else np.ones_like(variances)


def stacking_weights(errors: np.ndarray, precisions: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The posterior mean of w ~ Dirichlet(prior), if `errors @ w` is normal with an unknown scale.

    `errors` is lines × models.

    >>> noise = np.random.default_rng(0).normal(size=(5000, 2)) * [1, 2]
    >>> stacking_weights(noise, np.ones(5000), np.ones(2)).round(1).tolist()
    [0.8, 0.2]
    """
    products = (errors.T * precisions) @ errors
    draws = np.random.default_rng(0).dirichlet(prior, DRAWS)
    squares = np.einsum("dk,dk->d", draws @ products, draws).clip(np.finfo(float).tiny)
    return softmax(-len(errors) / 2 * np.log(squares)) @ draws
