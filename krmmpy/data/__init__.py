"""Genotypes and phenotypes: storage, readers, quality control and alignment."""
