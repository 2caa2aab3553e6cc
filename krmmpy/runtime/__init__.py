"""Errors, threads, progress and other services that every layer uses."""
