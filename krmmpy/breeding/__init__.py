"""Decisions from records and predictions: adjusted means, indices, crosses and matings."""
