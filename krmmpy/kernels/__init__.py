"""Marker products and distances, kernel functions and relationship matrices."""
