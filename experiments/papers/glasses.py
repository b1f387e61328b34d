"""Parisi's q(x) for the SK model, and the phases of the Ising 3-spin glass (Gardner, 1985).

`python -m experiments.papers.glasses [FOLDER]` writes glasses.png. It also sets the energy of
finite SK models beside the full solution's and the replica-symmetric one.
"""

import matplotlib.pyplot as plt
import numpy as np

import jaxrs
from experiments.papers.drawing import folder_of_figures
from experiments.papers.sporre_figures import STYLE
from jaxrs.models import SK, PSpin

FIELDS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.4])


def zero_of(function, temperatures):
    """The secant method from two temperatures. It gives NaN if it meets no broken state."""
    (a, b), value = temperatures, function(temperatures[0])
    while abs(b - a) > 2e-4 and np.isfinite(value):
        new = function(b)
        a, b, value = b, b - np.clip(new * (b - a) / (new - value), -0.05, 0.05), new
    return b if np.isfinite(value) else np.nan


def phases(ax):
    """One step is enough to find both lines: where its replicon is negative, more are needed."""
    model = PSpin(3, "1rsb")

    def state(temperature, field):
        return jaxrs.solve(model, temperature=temperature, field=field)

    def onset(field):
        low, high = 0.2, 0.8
        while high - low > 1e-3:
            middle = (low + high) / 2
            low, high = (middle, high) if state(middle, field)["steps"] > 0 else (low, middle)
        return high

    def gardner(field, top):
        replicon = lambda temperature: float(state(temperature, field)["replicon"])  # noqa: E731
        return zero_of(replicon, top * min(0.4 + 0.6 * field, 0.85) * np.array([1, 0.97]))

    upper = np.array([onset(field) for field in FIELDS])
    lower = np.array([gardner(*pair) for pair in zip(FIELDS, upper, strict=True)])
    print("h, the onset of breaking and Gardner's temperature:")
    print(np.round([FIELDS, upper, lower], 3).T)
    ax.fill_between(FIELDS, upper, 0.8, color="#f3ead3", label="symmetric")
    ax.fill_between(FIELDS, lower, upper, color="#a9cbe8", label="one step")
    ax.fill_between(FIELDS, 0, lower, color="#3f6fa3", label="more steps")
    for line in (upper, lower):
        ax.plot(FIELDS, line, ".-", color="black", linewidth=0.8)
    ax.legend(fontsize="small", loc="lower right")
    ax.set(xlabel="$h$", ylabel="$T$", title="Ising 3-spin glass", xmargin=0, ylim=(0, 0.8))


def finite_sizes(temperature=0.4):
    runs = jaxrs.simulate(SK(), size=[16, 32, 64], samples=600, temperature=temperature)
    limit = jaxrs.extrapolate(runs, power=2 / 3)
    print(f"SK at T = {temperature}: {limit['energy']:.4f} ± {limit['energy_stderr']:.4f}")
    for ansatz in ("full", "rs"):
        print(f"{ansatz}: {jaxrs.solve(SK(ansatz), temperature=temperature)['energy']:.4f}")


if __name__ == "__main__":
    with folder_of_figures(__doc__, "results/glasses") as folder, plt.rc_context(STYLE):
        figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
        jaxrs.plot.overlaps(jaxrs.sweep(SK("full"), temperature=[0.2, 0.4, 0.6, 0.8]), ax=left)
        left.set_title("SK model, $h = 0$")
        phases(right)
        figure.savefig(folder / "glasses.png", dpi=120)
        finite_sizes()
