"""Branches in one parameter, their critical points, and the lines that those draw in two."""
