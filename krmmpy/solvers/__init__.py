"""REML solvers. Arrays in, arrays out."""
