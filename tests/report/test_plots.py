import numpy as np
import pandas as pd

from krmmpy.report import plots


def test_chromosomes_lie_end_to_end_in_natural_order():
    marker_map = pd.DataFrame({"chrom": ["chr10", "chr2", "chr2", "chr10"], "pos": [5, 90, 10, 1]})
    x, chromosome, names = plots.genome_positions(marker_map)
    assert names == ["chr2", "chr10"] and list(chromosome) == [1, 0, 0, 1]
    assert list(np.argsort(x)) == [2, 1, 3, 0]
    x, _, _ = plots.genome_positions(marker_map.assign(pos=np.nan, cM=np.nan))
    assert list(np.argsort(x)) == [1, 2, 0, 3]


def test_plots_do_not_grow_with_the_data():
    values = np.random.default_rng(0).random((100_000, 2))
    contigs = pd.DataFrame({"chrom": (np.arange(100_000) // 20).astype(str), "pos": 1.0})
    assert len(plots.genome(values[:, 0], contigs.assign(cM=np.nan), "effect")) < 200_000
    assert len(plots.structure(values, np.array([0.2, 0.1]), values[:, 0] > 0.5)) < 500_000
