"""Describing a problem and its results. Nothing here knows of a solver."""
