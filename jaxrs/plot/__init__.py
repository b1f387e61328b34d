"""Figures of results. Each function takes matplotlib axes, or makes them, and returns them."""

from jaxrs.plot._curves import curve
from jaxrs.plot._diagrams import diagram
from jaxrs.plot._overlaps import overlaps
from jaxrs.plot._simulations import simulation
from jaxrs.plot._sweeps import sweep

__all__ = ["curve", "diagram", "overlaps", "simulation", "sweep"]
