"""
Hidden units specialise
=======================

A soft committee at high temperature (Biehl, Schlösser and Ahr 1998). Two units specialise smoothly,
and more do so with a jump.
"""

import matplotlib.pyplot as plt

import jaxrs

ax = plt.axes()
for units in (3, 2):
    curve = jaxrs.trace(jaxrs.models.SoftCommittee(units), load=(10, 50))
    curve.plot("gen_error", ax=ax, label=f"$K = {units}$")
curve.critical("continuous")  # [23.7]
