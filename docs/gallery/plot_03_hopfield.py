"""
The capacity of a memory
========================

Retrieval in the Hopfield model at T = 0, after Amit, Gutfreund and Sompolinsky (1985). It is the
equilibrium for few patterns, then metastable, and ends at α = 0.138.
"""

import jaxrs

memory = jaxrs.models.Hopfield(setting="minimum")
curve = jaxrs.trace(memory, alpha=(0.01, 0.16))
curve.plot("overlap").set_ylim(-0.05, 1.05)
curve.critical("spinodal")  # [0.1379]
