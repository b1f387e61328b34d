"""Sporre (1995) again: its tables, cusps and powers beside the printed ones, and figures 1 to 11.

`python -m experiments.papers.sporre [FOLDER]` prints the numbers and writes the figures.
"""

import numpy as np

import jaxrs
from experiments.papers import sporre_figures
from experiments.papers.drawing import folder_of_figures
from experiments.papers.sporre_figures import (
    FROZEN_NET,
    FROZEN_TREE,
    HOT_NET,
    HOT_TREE,
    NET,
    TREE,
)

# δ (None for the perceptron), γ, and the printed α_sp1, α_tr and α_sp2.
TABLES = [
    (None, 1, 0.00, 1.24, 1.67),
    (None, 0.9999, 0.53, 1.25, 1.67),
    (None, 0.999, 1.19, 1.29, 1.69),
    (None, 0.997, 1.64, 1.64, 1.75),
    (None, 0.9952, 1.83, 1.83, 1.83),
    (1, 1, 0.00, 1.06, 2.79),
    (1, 0.99, 0.00, 1.53, 2.90),
    (1, 0.9, 0.00, 3.20, 4.16),
    (1, 0.5, 0.00, 21.97, 24.02),
    (0.9999, 1, 0.20, 1.07, 2.79),
    (0.9999, 0.99, 0.36, 1.07, 2.90),
    (0.9999, 0.9, 1.84, 1.84, 4.17),
    (0.9999, 0.5, 20.35, 20.35, 24.10),
    (0.999, 1, 0.83, 1.12, 2.81),
    (0.999, 0.99, 1.03, 1.14, 2.93),
    (0.999, 0.9, 2.96, 2.96, 4.21),
    (0.99, 1, 2.82, 2.82, 3.10),
    (0.99, 0.99, 3.03, 3.03, 3.23),
]

# The case, where the slope is taken, and the printed and the true powers of ε_g − ε_opt and 1 − q.
POWERS = [
    ("perceptron, RS", NET, {"temperature": 1}, 1e5, ("1", "2"), ("1", "2")),
    ("perceptron, frozen", FROZEN_NET, {"temperature": 0}, 2e4, ("2", "2"), ("2", "2")),
    ("tree, RS, δ = 1", TREE, {"temperature": 1, "delta": 1}, 1e3, ("2", "4"), ("1", "4")),
    ("tree, RS, δ = 0.9", TREE, {"temperature": 1, "delta": 0.9}, 1e5, *[("1/3", "4/3")] * 2),
    (
        "tree, frozen, δ = 0.9",
        FROZEN_TREE,
        {"temperature": 0, "delta": 0.9},
        2e4,
        ("2/3", "4/3"),
        ("4/3", "4/3"),
    ),
]


def equal_reduced_free_energy(model, start, stop, noise):
    """A rule that gives the tables: where βf_RS = f/T_f is equal, each state at its own T_f; else
    `start`."""
    low, high = start, stop
    for _ in range(2):  # The second, narrow pass removes the error of interpolation.
        data = jaxrs.trace(model, alpha=(low, high), temperature=0, **noise).to_xarray()
        data = data.isel(point=data["stretch_kind"].isin(["equilibrium", "metastable"]))
        data["reduced"] = (data["f"] / data["freezing_temperature"]).fillna(-data["entropy"])
        stretches = [stretch for _, stretch in data.groupby("stretch")]
        alphas = np.linspace(low, high, 4001)[1:-1]
        R, reduced = (
            np.array([np.interp(alphas, x["alpha"], x[name], np.nan, np.nan) for x in stretches])
            for name in ("R", "reduced")
        )
        poor, good = (
            reduced[pick(R, axis=0), range(len(alphas))] for pick in (np.nanargmin, np.nanargmax)
        )
        if good[0] < poor[0]:
            return start
        found, margin = np.interp(0, poor - good, alphas), (stop - start) / 50
        low, high = max(found - margin, start), min(found + margin, stop)
    return found


def tables():
    print("Tables 1 and 2: frozen, T = 0. Printed, then computed.\n")
    print(f"{'network':<11}{'δ':<8}{'γ':<8}{'α_sp1':<16}{'α_sp2':<16}α_tr   the rule  equal f")
    for delta, gamma, *printed in TABLES:
        model = FROZEN_NET if delta is None else FROZEN_TREE
        noise = {"gamma": gamma} if delta is None else {"gamma": gamma, "delta": delta}
        curve = jaxrs.trace(model, alpha=(0.1, 30), temperature=0, **noise)
        *first, last = curve.critical("spinodal").tolist()
        (jump,) = curve.critical("first_order").tolist()
        # With no first spinodal the good state is the perfect one, and the paper equates f too.
        own = equal_reduced_free_energy(model, *first, last, noise) if first else jump
        print(
            f"{'tree' if delta else 'perceptron':<11}{delta or '':<8}{gamma:<8}"
            f"{printed[0]:5.2f} {sum(first):7.4f}   {printed[2]:5.2f} {last:7.4f}   "
            f"{printed[1]:5.2f}  {own:7.4f}   {jump:7.4f}"
            f"{'  differs' if abs(jump - printed[1]) > 0.005 else ''}"
        )


def cusps():
    """Print the cusps, and return the lines δ₀(γ) at high temperature and at T = 0."""
    print("\nCusps, past which learning is smooth\n")
    planes = {
        "high T": (HOT_NET, {"alpha_beta": (0, 4), "gamma": (0.9, 1)}, "0.965"),
        "frozen, T = 0": (
            FROZEN_NET,
            {"alpha": (1.3, 2.5), "gamma": (0.99, 0.999), "temperature": 0},
            "0.9952",
        ),
    }
    for name, (model, plane, printed) in planes.items():
        (cusp,) = jaxrs.phase_diagram(model, **plane).cusps
        load, gamma = cusp.values()
        print(f"perceptron, {name:<15} γ₀ = {gamma:.6f} at {load:.6f}  (the paper shows {printed})")
    symmetric = jaxrs.phase_diagram(NET, alpha=(1.5, 4), gamma=(0.97, 0.995), temperature=1)
    temperatures = [0, 0.5, 1, 10, 1000]
    heated = symmetric.cusp_line(temperature=temperatures)["gamma"].sel(temperature=temperatures)
    print(f"perceptron, RS, T = {temperatures}: γ₀ = {heated.values.round(6)}  (none printed)")

    gammas = [1, 0.9, 0.5, 0.05]
    hot = jaxrs.phase_diagram(HOT_TREE, alpha_beta=(0, 5), delta=(0.9, 0.99), gamma=1)
    cold = jaxrs.phase_diagram(
        FROZEN_TREE, alpha=(2.5, 4), delta=(0.98, 0.99), gamma=1, temperature=0
    )
    lines = hot.cusp_line(gamma=[*gammas, 1e-4]), cold.cusp_line(gamma=gammas)
    for name, line in zip(planes, lines, strict=True):
        deltas = line["delta"].sel(gamma=gammas).values.round(6)
        print(f"tree, {name}, γ = {gammas}: δ₀ = {deltas}  (printed as a figure)")
    symmetric = jaxrs.phase_diagram(TREE, alpha=(2, 6), delta=(0.93, 0.995), gamma=1, temperature=1)
    temperatures = [0.5, 1, 2, 10, 1000]
    heated = symmetric.cusp_line(temperature=temperatures)["delta"].sel(temperature=temperatures)
    print(f"tree, RS, γ = 1, T = {temperatures}: δ₀ = {heated.values.round(6)}  (none printed)")
    return lines


def single_values():
    print("\nSingle values: printed, then computed\n")
    hot = jaxrs.trace(HOT_NET, alpha_beta=(1, 3), gamma=1)
    print(f"R_sp at high T: 0.83, {hot.critical_states('spinodal')['R'].item():.6f}")
    for name, model, noise, printed in (
        ("perceptron", NET, {}, "0.83 and 0.56"),
        ("tree", TREE, {"delta": 1}, "0.95 and 0.31"),
    ):
        point = {"gamma": 0, "temperature": 0, **noise}
        (alpha,) = jaxrs.trace(model, alpha=(0.5, 1.1), **point).critical("zero_entropy").tolist()
        q = jaxrs.solve(model, alpha=alpha, **point)["q"]
        print(f"{name}, capacity and q: {printed}, {alpha:.6f} and {q:.6f}")


def freezing_law():
    print("\n(B.19): β_f ∝ ln α / α, for the frozen perceptron at γ = 0.9\n")
    for alpha in (2e2, 2e3, 2e4):
        beta = (
            1
            / jaxrs.solve(FROZEN_NET, alpha=alpha, gamma=0.9, temperature=0)["freezing_temperature"]
        )
        print(f"α = {alpha:.0e}: β_f α / ln α = {beta * alpha / np.log(alpha):.4f}")


def powers():
    print("\nPowers k in (ln α / α)^k at γ = 0.9: printed, true, and the local slope\n")
    print(f"{'':<24}{'α':<8}{'ε_g − ε_opt':<22}1 − q")
    for name, model, fixed, alpha, printed, true in POWERS:
        alphas = alpha * np.array([0.99, 1.01])
        states = [jaxrs.solve(model, alpha=a, gamma=0.9, **fixed) for a in alphas]
        logs = np.log([[state["excess_error"], state["one_minus_q"]] for state in states])
        slopes = -np.diff(logs, axis=0)[0] / np.diff(np.log(alphas / np.log(alphas)))
        cells = [f"{a:<5}{b:<5}{c:<12.3f}" for a, b, c in zip(printed, true, slopes, strict=True)]
        print(f"{name:<24}{alpha:<8.0e}{''.join(cells)}")


if __name__ == "__main__":
    with folder_of_figures(__doc__, "results/sporre") as folder:
        tables()
        lines = cusps()
        powers()
        single_values()
        freezing_law()
        sporre_figures.draw(folder, *lines)
