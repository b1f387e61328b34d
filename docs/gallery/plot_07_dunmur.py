"""
The best weight decay
=====================

Figure 3.1 of Dunmur (1994). At T = 0 the best weight decay of a linear student equals the noise.
It grows with the temperature, until it is best to learn nothing.
"""

import matplotlib.pyplot as plt
import numpy as np

import jaxrs

student = jaxrs.models.LinearStudent()
grid = {"temperature": np.linspace(0, 4, 161), "alpha": [0.5, 1, 2], "noise": 0.2}
best = jaxrs.optimize(student, "gen_error", over={"weight_decay": 1.0}, **grid)
decay = best.params["weight_decay"].where(best.ok)
decay.plot(hue="alpha", yscale="log", ylim=(0.1, 100))
plt.ylabel(r"the best $\lambda$")
decay.sel(temperature=0).values  # [0.200, 0.200, 0.200]
