"""Umbrella sampling of the number of markers, with weights that turn into time.

A posterior may hold a few percent of its mass far from its mode. A chain would go there seldom, and
stay for thousands of iterations. So the moves aim at the posterior ÷ pace, which flattens it, and
an iteration counts as `pace` of the chain's time. States seen at even times follow the posterior,
whatever the pace. The pace is learnt from the chain's past, so it changes less and less.
"""

import numpy as np

SLOWEST = 1 / 8
FULL_PACE = 0.5  # of the highest density
BANDWIDTH, OFFSET = 0.3, 10  # of the density of log(count + OFFSET)
FIRST_TIME = 100  # before which a chain only shows where it started


class Pacer:
    """Keeps `pace`, which has a place for each count, in step with how often it has been seen."""

    def __init__(self, pace: np.ndarray) -> None:
        self.pace, self.time = pace, 0
        self.positions = np.log(np.arange(len(pace)) + OFFSET)
        self.grid = np.linspace(self.positions[0], self.positions[-1], 50)
        self.density = np.zeros_like(self.grid)

    def count(self, markers: int, time: int) -> None:
        """Note that the chain spent some more time with this many markers."""
        self.time += time
        bump = np.exp(-(((self.grid - self.positions[markers]) / BANDWIDTH) ** 2) / 2)
        self.density += time * self.time * bump  # later states count for more
        if self.time >= FIRST_TIME:
            paces = np.clip(self.density / (FULL_PACE * self.density.max()), SLOWEST, 1)
            self.pace[:] = np.interp(self.positions, self.grid, paces)
