"""
Parisi's overlap function
=========================

The full solution q(x) of the SK model (Parisi 1980). A field puts a plateau at its lower end.
"""

import matplotlib.pyplot as plt

import jaxrs

full = jaxrs.models.SK("full")
figure, axes = plt.subplots(1, 2, figsize=(8, 3.5), sharey=True, layout="constrained")
for ax, field in zip(axes, (0, 0.1), strict=True):
    scan = jaxrs.sweep(full, temperature=[0.3, 0.5, 0.7], field=field)
    jaxrs.plot.overlaps(scan, ax=ax)
jaxrs.solve(full, temperature=0.5)["q_max"]  # 0.63816
