"""Tuning parameters through the solution. Nothing here knows any model."""
