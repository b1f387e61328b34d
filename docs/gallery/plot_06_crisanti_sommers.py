"""
A discontinuous glass transition
================================

The spherical 3-spin glass (Crisanti and Sommers 1992) has one step of breaking. Its overlap jumps
at the transition, while the weight 1 − m of that overlap grows from nothing.
"""

import matplotlib.pyplot as plt
import numpy as np

import jaxrs

glass = jaxrs.models.PSpin(3, "1rsb", spins="spherical")
scan = jaxrs.sweep(glass, temperature=np.linspace(0.02, 0.8, 157))
for name, label in {"q_max": "$q_1$", "m": "$m$", "mean_q": r"$\int q(x)\,dx$"}.items():
    plt.plot(scan["temperature"], scan[name], label=label)
plt.xlabel("$T$")
plt.legend(frameon=False)
scan["temperature"].where(scan["steps"] == 1).max().item()  # 0.585
