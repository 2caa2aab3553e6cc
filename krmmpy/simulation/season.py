"""A season of field trials on a simulated population, as a breeder would have it on file."""

import numpy as np
import pandas as pd

from krmmpy.simulation.population import BASES
from krmmpy.simulation.result import Simulation
from krmmpy.simulation.scenarios import simulate_trait

SITES, BLOCKS = ("north", "east", "south"), 2
# In genetic standard deviations. The line effect is what its plots share beyond its genes.
SITE_SD, BLOCK_SD, LINE_SD, PLOT_SD = 1.5, 0.6, 0.5, 1.3
UNITS = {"yield": (8.0, 0.5), "height": (95.0, 6.0)}  # each trait's mean and genetic deviation


def field_plots(simulation: Simulation, seed: int) -> pd.DataFrame:
    """Every training line in each block of each site. `yield` is the simulation's own trait."""
    rng, ids = np.random.default_rng(seed), simulation.g_train.index
    other = simulate_trait(simulation.population, "Base", seed=seed).g_train
    genetic = {"yield": simulation.g_train, "height": 0.3 * simulation.g_train + 0.95 * other}
    shape = len(SITES), BLOCKS, len(ids)
    layout = pd.MultiIndex.from_product([SITES, range(1, BLOCKS + 1), ids])
    plots = layout.to_frame(index=False, name=["site", "block", "id"])[["id", "site", "block"]]
    for trait, (mean, unit) in UNITS.items():
        values = genetic[trait].to_numpy() + rng.normal(0, LINE_SD, len(ids))
        values = values + rng.normal(0, PLOT_SD, shape) + rng.normal(0, BLOCK_SD, (*shape[:2], 1))
        values += rng.normal(0, SITE_SD, (len(SITES), 1, 1))
        plots[trait] = (mean + unit * values.ravel()).round(2)
    return plots


def genetic_map(simulation: Simulation) -> pd.DataFrame:
    genotypes = simulation.population.genotypes
    assert genotypes.map is not None
    places = genotypes.map.assign(marker=genotypes.markers, cM=100 * genotypes.map["pos"] / BASES)
    return places[["marker", "chrom", "cM"]].round(3).reset_index(drop=True)
