"""Markov chain samplers and their diagnostics. Arrays in, arrays out."""
