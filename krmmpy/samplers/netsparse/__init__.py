"""Samplers for NetSparse and LinSparse (van Bergen et al. 2020), and for the adaptive model.

`network_chain` samples the paper's tanh network, and `sparse_chain` LinSparse and the adaptive
model. `run` takes either kind of chain to convergence, and `draws` predicts from what it kept.
"""
