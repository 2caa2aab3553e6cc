"""KRMM's and BGLR's functions under their R names."""
