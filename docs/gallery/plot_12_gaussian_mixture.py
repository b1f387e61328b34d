"""
Classifying two clusters
========================

The hinge loss on a mixture of two Gaussians (Mignacco, Krzakala, Lu, Urbani and Zdeborová 2020).
With little weight decay the error has a cusp where the examples cease to be separable.
"""

import numpy as np

import jaxrs

model = jaxrs.models.GaussianMixture("hinge")
grid = {"alpha": np.linspace(0.1, 10, 100), "weight_decay": [1e-4, 0.1, 1]}
scan = jaxrs.sweep(model, **grid, balance=0.5, noise=1)
jaxrs.plot.sweep(scan, "gen_error")
scan["ok"].mean().item()  # 1.000
