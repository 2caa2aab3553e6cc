"""Which allele of each heterozygous call lies on the first haplotype, from a VCF or BCF file."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from krmmpy.data.dosages import Dosages
from krmmpy.data.genotypes import Genotypes
from krmmpy.data.readers.assembly import MARKERS, Stack
from krmmpy.data.readers.cells import BLOCK_CELLS, batches
from krmmpy.data.readers.opening import parsing
from krmmpy.data.readers.vcf_htslib import PHASE, for_htslib, htslib_sites
from krmmpy.runtime.errors import InputError, require


def read_phase(path: Path, genotypes: Genotypes) -> Dosages:
    """Twice the copies of ALT on the first haplotype, for the `genotypes` read from this file.

    A call that is not phased along the whole chromosome is missing.
    """
    cyvcf2, stack = require("cyvcf2", "Reading VCF"), Stack(MARKERS)
    with (
        parsing(path, "VCF"),
        TemporaryDirectory() as scratch,
        closing(cyvcf2.VCF(str(for_htslib(path, Path(scratch)).resolve()))) as file,
    ):
        sites = htslib_sites(path, file, PHASE, np.zeros(0))
        rows = (site.copies for site in sites if site.copies.size)
        for block in batches(rows, max(BLOCK_CELLS // len(genotypes), 1)):
            stack.add(np.array(block))
    if (phase := stack.joined()).shape != genotypes.shape:
        raise InputError(f"{path} lacks GT at some sites, so its phase cannot be read.")
    return phase
