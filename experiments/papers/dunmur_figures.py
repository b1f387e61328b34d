"""The figures of Dunmur (1994). `dunmur.py` draws them.

Most are learning curves, and are described by a table. A pair of penalties is (λ₁, λ₂), with the
fraction k of the weights under λ₁.
"""

import itertools

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import jaxrs
from experiments.papers.sporre_figures import STYLE
from jaxrs.models import LinearStudent, Network

LINEAR, TANH = LinearStudent(), LinearStudent("tanh")
BLOCKS, TANH_BLOCKS = (LinearStudent(teacher, prior="blocks") for teacher in ("linear", "tanh"))
RANK_ONE = LinearStudent(prior="rank_one")

NEAR_POLES = np.add.outer([0.5, 1], np.outer([-1, 1], np.geomspace(1e-5, 1e-2, 10)))
ALPHAS = np.union1d(np.linspace(0, 4, 801), NEAR_POLES)
SYMBOLS = {
    "alpha": r"\alpha",
    "weight_decay": r"\lambda",
    "noise": "v",
    "gain": r"\Omega",
    "k": "k",
    "first": r"\lambda_1",
    "second": r"\lambda_2",
    "coupling": r"\lambda_2",
    "penalty": r"(\lambda_1, \lambda_2)",
    "teacher_variance": "t",
}

DECAYS, SHARES, GAINS = [0, 0.02, 0.2, 0.5, 1], [0, 0.25, 0.5, 0.75, 1], [0.5, 1, 2]
HALF_FREE = {"k": 0.5, "first": 0, "second": [0.05, 0.2, 0.5, 1]}
MIXED = {"penalty": (1, 0.1), "k": SHARES}
UNEQUAL = {"teacher_variance": (1.9, 0.1), "k": 0.5}
COUPLED = {"weight_decay": 0.2, "coupling": [k / 20 for k in range(-4, 5)]}
MATCHED = [(0.2, 0.2), (0.2 / 1.9, 2), (2, 0.2 / 1.9)]

# Figure: model; outputs, each with the top of its axis; parameters, of which the one list gives
# the curves; and the noises, which give a panel each.
CURVES = {
    "4.1": (LINEAR, {"cosine": 1.02}, {"weight_decay": 0, "noise": [0, 0.05, 0.2, 1]}, [None]),
    "4.2": (LINEAR, {"train_error": None, "gen_error": 1}, {"weight_decay": DECAYS}, [0.2]),
    "4.3": (LINEAR, {"cost": None}, {"weight_decay": DECAYS}, [0.2]),
    "4.4": (LINEAR, {"gen_error": 2, "cosine": 1}, {"weight_decay": DECAYS}, [1]),
    "4.6": (LINEAR, {"q0": 5}, {"weight_decay": DECAYS}, [1]),
    "4.8": (LINEAR, {"gen_error": None, "train_error": None}, {"weight_decay": DECAYS}, [0]),
    "4.9": (TANH, {"cosine": 1}, {"weight_decay": 0, "gain": GAINS}, [0, 0.2]),
    "4.10": (TANH, {"gen_error": 0.8}, {"weight_decay": 0, "gain": GAINS}, [0, 0.2]),
    "4.11": (TANH, {"gen_error": 0.4}, {"gain": 1, "weight_decay": DECAYS}, [0, 0.2]),
    "4.12": (TANH, {"train_error": None}, {"gain": 1, "weight_decay": DECAYS}, [0, 0.2]),
    "5.1": (BLOCKS, {"gen_error": 1.5, "cosine": 1.02}, HALF_FREE, [0]),
    "5.2": (BLOCKS, {"train_error": None}, HALF_FREE | {"second": [0.2, 0.5, 1]}, [0, 0.2]),
    "5.3": (BLOCKS, {"gen_error": 1.5, "cosine": 1}, HALF_FREE, [0.2]),
    "5.3b": (
        BLOCKS,
        {"gen_error": 1.5, "cosine": 1},
        {"k": SHARES, "first": 0, "second": 0.2},
        [0.2],
    ),
    "5.4": (BLOCKS, {"gen_error": None}, MIXED, [0]),
    "5.5": (BLOCKS, {"cosine": 1.02, "q0": 1}, MIXED, [0]),
    "5.6": (BLOCKS, {"train_error": None}, MIXED, [0, 0.2]),
    "5.7": (BLOCKS, {"gen_error": None, "cosine": 1}, MIXED, [0.2]),
    "5.8": (BLOCKS, {"gen_error": None}, MIXED, [1, 10]),
    "5.9": (BLOCKS, {"gen_error": None}, MIXED | {"penalty": (5, 0.1)}, [1]),
    "5.10": (TANH_BLOCKS, {"gen_error": 1.5}, {"gain": 10} | HALF_FREE, [0]),
    "5.11": (TANH_BLOCKS, {"gen_error": 0.6}, {"gain": 1} | HALF_FREE, [0.5]),
    "5.12": (TANH_BLOCKS, {"gen_error": None}, {"gain": 1} | MIXED, [0, 0.5]),
    "6.1": (BLOCKS, {"gen_error": None}, UNEQUAL | {"penalty": MATCHED}, [0, 0.2]),
    "6.2": (RANK_ONE, {"gen_error": None}, COUPLED, [0, 0.2]),
    "6.3": (RANK_ONE, {"train_error": None}, COUPLED, [0, 0.2]),
}


def new_panels(count):
    figure = plt.figure(figsize=(4.3 * count + 1.4, 3.7), layout="constrained")
    return np.ravel(figure.subplots(1, count))


def equations(values):
    def shown(value):
        return f"({', '.join(map(shown, value))})" if isinstance(value, tuple) else f"{value:.3g}"

    return ",  ".join(f"${SYMBOLS[name]} = {shown(value)}$" for name, value in values.items())


def family(ax, curve, values, top=None):
    """Draw curve(**values) for each element of the one list among the values."""
    (varied,) = (name for name, value in values.items() if isinstance(value, list))
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.88, len(values[varied])))
    for value, colour in zip(values[varied], colours, strict=True):
        line = curve(**values | {varied: value})
        line.plot(ax=ax, color=colour, label=equations({varied: value}))
    fixed = {name: value for name, value in values.items() if name != varied}
    ax.set(xmargin=0, ylim=(0, top))
    ax.set_title(equations(fixed), fontsize="medium")


def learning(model, output):
    def curve(k=None, first=None, second=None, **params):
        params |= {} if k is None else {"fractions": [k, 1 - k]}
        params |= {} if first is None else {"penalty": [first, second]}
        return jaxrs.sweep(model, alpha=ALPHAS, **params)[output]

    return curve


def tabulated(model, outputs, values, noises):
    panels = list(itertools.product(outputs, noises))
    axes, teacher = new_panels(len(panels)), "tanh" if model in (TANH, TANH_BLOCKS) else "linear"
    for ax, (output, noise) in zip(axes, panels, strict=True):
        own = values if noise is None else values | {"noise": noise}
        family(ax, learning(model, output), own, outputs[output])
        ax.set_title(f"{teacher} teacher,  {ax.get_title()}", fontsize="medium")
    return axes


def best_decay():
    def curve(alpha, noise):
        point = {"alpha": alpha, "noise": noise, "temperature": np.linspace(0, 4, 401)}
        best = jaxrs.optimize(LINEAR, "gen_error_noisy", over={"weight_decay": 1.0}, **point)
        return best.params["weight_decay"].where(best.ok)

    axes = new_panels(2)
    for ax, noise in zip(axes, (0.2, 0.8), strict=True):
        family(ax, curve, {"alpha": [0.5, 1, 2], "noise": noise})
        ax.set(ylabel=r"$\lambda_\mathrm{opt}$", ylim=(0.1, 100), yscale="log")
    return axes


def depth(state):
    return -state["gen_error"]


def peaks():
    def curve(noise):
        point = {"noise": noise, "weight_decay": np.geomspace(1e-3, 5, 400)}
        errors = jaxrs.sweep(LINEAR, alpha=np.linspace(0, 3, 301), **point)["gen_error"]
        crest = (errors > errors.shift(alpha=1)) & (errors > errors.shift(alpha=-1))
        start = crest.idxmax("alpha").where(crest.any("alpha"), 1)
        best = jaxrs.optimize(LINEAR, depth, over={"alpha": start}, **point)
        return best.params["alpha"].where(best.ok & crest.any("alpha"))

    (ax,) = axes = new_panels(1)
    family(ax, curve, {"noise": [0.2, 1, 2, 5, 10]}, 2)
    ax.set(ylabel=r"$\alpha$ at the peak of $\varepsilon_g$", xscale="log")
    return axes


def against_decay():
    def curve(**params):
        return jaxrs.sweep(LINEAR, weight_decay=np.linspace(0, 2, 401), **params)["gen_error"]

    (ax,) = axes = new_panels(1)
    family(ax, curve, {"alpha": [0.5, 1, 2, 4], "noise": 0.5}, 0.8)
    ax.axvline(0.5, color="0.7", linewidth=0.8, zorder=0)
    return axes


def tanh_student():
    """The thesis's curves, and beside them a true one, dotted where its replicon is negative.

    The first are those of a student that is fitted to artanh y, which has the order parameters of
    the linear pair. The true student needs some weight decay, or its weights may run away.
    """
    z = xr.DataArray(np.linspace(-7, 7, 281), dims="x")
    weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    x, y = z, z.rename(x="y")

    def curve(gain, **params):
        state = jaxrs.sweep(LINEAR, alpha=np.linspace(0, 4, 201), gain=gain, **params)
        aligned = state["R"] / gain
        field = aligned * y + np.sqrt(np.maximum(state["q0"] - aligned**2, 0)) * x
        squares = (np.tanh(field) - np.tanh(gain * y)) ** 2 / 2
        error = xr.dot(squares, weights, weights.rename(x="y"), dim=["x", "y"])
        return error.assign_attrs(state["gen_error"].attrs)

    pair = Network("gaussian", "tanh", "square", activation="tanh", setting="minimum")
    axes = new_panels(3)
    for ax, noise in zip(axes[:2], (0, 0.2), strict=True):
        family(ax, curve, {"weight_decay": 0, "gain": GAINS, "noise": noise})
        ax.set_title(f"fitted to artanh $y$,  {ax.get_title()}", fontsize="medium")
    fixed, alphas = {"weight_decay": 0.1, "gain": 1, "noise": 0.2}, np.linspace(1, 4, 13)
    true = {alpha: jaxrs.solve(pair, alpha=alpha, **fixed) for alpha in alphas}
    if flagged := [float(alpha) for alpha, state in true.items() if not state.ok]:
        print(f"The true curve of figure 4.13 is drawn across α = {flagged}, which is flagged.")
    rows = [(alpha, x["gen_error"], x["replicon"]) for alpha, x in true.items() if x.ok]
    alphas, errors, replicons = np.transpose(rows)
    axes[2].plot(alphas, np.where(replicons > 0, errors, np.nan), color="black", label="true")
    axes[2].plot(alphas, errors, ":", color="black")
    curve(**fixed).plot(ax=axes[2], color="0.6", label="fitted to artanh $y$")
    axes[2].set(xlim=(1, 4), ylim=(0, 0.12))
    axes[2].set_title(equations(fixed), fontsize="medium")
    axes[1].legend(frameon=False, fontsize="small")
    return axes


def draw(folder):
    others = {"3.1": best_decay, "4.5": peaks, "4.7": against_decay, "4.13": tanh_student}
    with plt.rc_context(STYLE):
        for number in [*CURVES, *others]:
            axes = tabulated(*CURVES[number]) if number in CURVES else others[number]()
            axes[-1].legend(
                frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small"
            )
            axes[0].figure.savefig(folder / f"figure_{number}.png", dpi=150)
            plt.close(axes[0].figure)
