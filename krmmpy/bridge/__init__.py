"""Calls into R. The only package that imports rpy2."""
