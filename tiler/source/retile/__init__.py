"""Gives an existing operator a better tiling, from its source alone."""
