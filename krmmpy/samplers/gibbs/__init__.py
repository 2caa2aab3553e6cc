"""Gibbs sampling for the Bayesian alphabet.

`problem` describes a model, `posterior.sample` runs it, and `sweep` is one iteration.
"""
