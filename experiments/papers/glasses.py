"""Parisi's q(x) for the SK model, and the phases of the Ising 3-spin glass (Gardner, 1985).

`python -m experiments.papers.glasses [FOLDER]` writes glasses.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

import jaxrs
from experiments.papers.drawing import folder_of_figures
from experiments.papers.sporre_figures import STYLE
from jaxrs.models import SK, PSpin

PHASES = {"symmetric": "#f3ead3", "one step": "#a9cbe8", "more steps": "#3f6fa3", "flagged": "0.6"}


def phases(ax):
    """One step is enough to find them all: where its replicon is negative, more are needed."""
    plane = {"temperature": np.linspace(0.2, 0.75, 12), "field": np.linspace(0, 1.6, 9)}
    scan = jaxrs.sweep(PSpin(3, "1rsb"), **plane)
    kind = (scan["steps"] + (scan["replicon"] < 0)).fillna(3)
    colours = ListedColormap([*PHASES.values()])
    ax.pcolormesh(scan["field"], scan["temperature"], kind, cmap=colours, vmin=-0.5, vmax=3.5)
    keys = [Patch(color=x, label=name) for k, (name, x) in enumerate(PHASES.items()) if k in kind]
    ax.legend(handles=keys, fontsize="small")
    ax.set(xlabel="$h$", ylabel="$T$", title="Ising 3-spin glass")


if __name__ == "__main__":
    with folder_of_figures(__doc__, "results/glasses") as folder, plt.rc_context(STYLE):
        figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
        jaxrs.plot.overlaps(jaxrs.sweep(SK("full"), temperature=[0.2, 0.4, 0.6, 0.8]), ax=left)
        left.set_title("SK model, $h = 0$")
        phases(right)
        figure.savefig(folder / "glasses.png", dpi=120)
