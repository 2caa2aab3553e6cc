"""Fit the rational function that stands for tanh in NetSparse's sampler, and print it.

tanh(x) ≈ x·p(x²) / q(x²) on [0, LIMIT], by least squares reweighted towards equal ripple.
"""

import numpy as np

LIMIT, DEGREE = 7.5, 4

x = np.linspace(1e-3, LIMIT, 4000)
powers = (x[:, None] / LIMIT) ** (2 * np.arange(DEGREE + 1))
system = np.hstack([x[:, None] * powers, -np.tanh(x)[:, None] * powers[:, 1:]])
emphasis, denominator = np.ones_like(x), np.ones_like(x)
for _ in range(200):
    weights = np.sqrt(emphasis) / denominator
    solution = np.linalg.lstsq(system * weights[:, None], np.tanh(x) * weights, rcond=None)[0]
    p, q = solution[: DEGREE + 1], np.r_[1, solution[DEGREE + 1 :]]
    denominator = powers @ q
    error = np.abs(x * (powers @ p) / denominator - np.tanh(x))
    emphasis *= error / (emphasis @ error)

for name, coefficients in (("p", p), ("q", q)):
    print(name, ", ".join(f"{c / LIMIT ** (2 * k):.9g}" for k, c in enumerate(coefficients)))
print(f"Largest error up to {LIMIT}: {error.max():.1e}; beyond it: {1 - np.tanh(LIMIT):.1e}")
