"""Validation schemes, metrics, paired tests, stacking and cross-checks."""
