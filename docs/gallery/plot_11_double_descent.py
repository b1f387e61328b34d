"""
Double descent
==============

Ridge regression on random features (Gerace, Loureiro, Krzakala, Mézard and Zdeborová 2020). The
error peaks where there are as many features as examples, unless the weight decay is large enough.
"""

import numpy as np
import xarray as xr

import jaxrs

width = np.geomspace(0.1, 10, 201)  # Features for each example. An input has a third as many.
width = xr.DataArray(width, {"width": width})
model = jaxrs.models.RandomFeatures("sign", "square")
grid = {"alpha": 1 / width, "ratio": 1 / (3 * width), "weight_decay": [1e-4, 1e-2, 0.3]}
scan = jaxrs.sweep(model, **grid, noise=0.25)
jaxrs.plot.sweep(scan, "gen_error", log="gen_error").set_xlabel("features / examples")
scan["gen_error"].sel(weight_decay=1e-4).idxmax().item()  # 1.00
