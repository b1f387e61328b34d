"""Closed forms, limits and starts for the binary networks of Sporre (1995)."""
