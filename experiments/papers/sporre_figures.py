"""The figures of Sporre (1995). `sporre.py` draws them."""

import matplotlib.pyplot as plt

import jaxrs
from jaxrs.models import BinaryPerceptron, TreeCommittee

NET, HOT_NET, FROZEN_NET = map(BinaryPerceptron, ("rs", "high_t", "frozen"))
TREE, HOT_TREE, FROZEN_TREE = map(TreeCommittee, ("rs", "high_t", "frozen"))

STYLE = {"font.family": "STIXGeneral", "mathtext.fontset": "stix", "font.size": 12}
SYMBOLS = {"gamma": r"\gamma", "delta": r"\delta", "temperature": "T"}


def new_axes(width=7.0):
    return plt.figure(figsize=(width, 4.2), layout="constrained").add_subplot()


def learning_curves(model, name, values, *, floors=False, **fixed):
    """ε_g for several values of one parameter; with `floors`, each with its ε_opt."""
    ax = new_axes()
    for k, value in enumerate(values):
        label = f"${SYMBOLS[name]} = {value}$"
        curve = jaxrs.trace(model, params=fixed | {name: value})
        curve.plot("gen_error", ax=ax, color=f"C{k}", label=label)
        if floors:
            least = curve.to_xarray()["least_error"].max().item()
            ax.axhline(least, 0.9, 1, color=f"C{k}", linewidth=3, alpha=0.3)
    return beside(ax)


def beside(ax):
    """Move the legend off the curves."""
    ax.get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def capacity():
    plane = jaxrs.phase_diagram(NET, gamma=(0, 1), alpha=(1.2, 2.5), temperature=0)
    (line,), ax = plane.lines("capacity"), new_axes(5.5)
    ax.plot(line["gamma"], line["alpha"], label=r"$\alpha_c$")
    ax.plot(line["gamma"], line["R"], label="$R_c$")
    ax.set(xlabel=r"$\gamma$", xlim=(0, 1), ylim=(0, 2.5))
    ax.legend(frameon=False)
    return ax


def cusp_line(line):
    ax = new_axes(5.5)
    ax.plot(line["gamma"], line["delta"], color="black")
    ax.fill_between(line["gamma"].values, line["delta"].values, 1, color="#cfe3f5")
    ax.set(xlabel=r"$\gamma$", ylabel=r"$\delta_0$", xmargin=0, ylim=(None, 1))
    ax.text(0.95, 0.92, "a first-order jump", ha="right", transform=ax.transAxes)
    ax.text(0.05, 0.08, "smooth learning", transform=ax.transAxes)
    return ax


def freezing():
    """The frozen curve runs through the points at which the RS curves have no entropy."""
    ax = learning_curves(NET, "temperature", [0, 0.265, 0.330, 0.365], alpha=(1, 1.8), gamma=1)
    frozen = jaxrs.trace(FROZEN_NET, alpha=(1, 1.8), temperature=0, gamma=1)
    frozen.plot("gen_error", ax=ax, color="black", label="frozen, $T = 0$")
    ax.set_ylim(0.1, 0.33)
    return beside(ax)


def draw(folder, hot_cusps, frozen_cusps):
    """Write figure_01.png to figure_11.png."""
    frozen = {"temperature": 0}
    figures = {
        "Perceptron, high temperature": lambda: learning_curves(
            HOT_NET, "gamma", [0.999, 0.965, 0.9], alpha_beta=(0, 4)
        ),
        "Perceptron, RS capacity at $T = 0$": capacity,
        "Perceptron, RS": lambda: learning_curves(
            NET, "temperature", [0, 0.3, 0.5, 1], alpha=(0, 4), gamma=0.99
        ),
        "Perceptron, frozen": lambda: jaxrs.phase_diagram(
            FROZEN_NET, alpha=(0.5, 3), temperature=(0, 1), gamma=0.999
        ).plot(ax=new_axes()),
        r"Perceptron, frozen, with $\varepsilon_{\rm opt}$ at the right": lambda: learning_curves(
            FROZEN_NET,
            "gamma",
            [1, 0.9999, 0.999, 0.997, 0.9952],
            floors=True,
            alpha=(0.05, 2.5),
            **frozen,
        ),
        "Tree committee, high temperature": lambda: cusp_line(hot_cusps),
        "Tree committee, frozen": lambda: jaxrs.phase_diagram(
            FROZEN_TREE, alpha=(0.5, 6), temperature=(0, 2), gamma=1, delta=0.99
        ).plot(ax=new_axes()),
        "Tree committee, frozen, $T = 0$": lambda: cusp_line(frozen_cusps),
        "Tree committee, frozen, hidden noise": lambda: learning_curves(
            FROZEN_TREE,
            "gamma",
            [1, 0.99, 0.9, 0.5],
            floors=True,
            alpha=(0.3, 30),
            delta=1,
            **frozen,
        ),
        "Tree committee, frozen, input noise": lambda: learning_curves(
            FROZEN_TREE,
            "delta",
            [1, 0.9999, 0.999, 0.99, 0.9],
            floors=True,
            alpha=(0, 4),
            gamma=1,
            **frozen,
        ),
        "Perceptron, RS and frozen": freezing,
    }
    for number, (title, figure) in enumerate(figures.items(), 1):
        with plt.rc_context(STYLE):
            ax = figure()
            ax.set_title(",  ".join(filter(None, [f"{number}. {title}", ax.get_title()])), size=12)
            ax.figure.savefig(folder / f"figure_{number:02}.png", dpi=150)
            plt.close(ax.figure)
