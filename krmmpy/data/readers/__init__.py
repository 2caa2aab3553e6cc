"""Reading genotypes, phenotypes and kernels from the files that breeders have."""
