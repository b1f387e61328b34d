"""Predict ridge regression on two of scikit-learn's data sets, and compare with real fits.

The digits are even against odd. Scaling each pixel apart turns those at the edge, which are nearly
always blank, into columns with very heavy tails.

`python -m experiments.papers.real_data [FOLDER]` prints the comparison and draws it.
"""

import argparse
import pathlib

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import jaxrs
from experiments.papers.sporre_figures import STYLE

LOADS, DECAYS = [0.5, 0.7, 1, 1.5, 2, 3, 4, 6, 8], [0.1, 1]


def data_sets():
    digits, diabetes = load_digits(), load_diabetes()
    pixels, parity = scale(digits.data, with_std=False), scale(1.0 * (digits.target % 2))
    return {
        "digits, scaled as a whole": (pixels / pixels.std(), parity),
        "digits, scaled by pixel": (scale(pixels), parity),
        "diabetes": (scale(diabetes.data), scale(diabetes.target)),
    }


def fitted(X, y, rows, decay, repeats, random):
    """The mean and the standard error of the test error, for rows drawn with replacement."""
    ridge, errors = Ridge(alpha=decay * X.shape[1], fit_intercept=False), []
    for chosen in random.integers(len(X), size=(repeats, rows)):
        errors.append(np.mean((X @ ridge.fit(X[chosen], y[chosen]).coef_ - y) ** 2))
    return np.mean(errors), np.std(errors) / np.sqrt(repeats)


def compare(ax, name, X, y, repeats, random):
    model, columns = jaxrs.models.LinearStudent.from_data(X, y), X.shape[1]
    rows = np.round(np.multiply(LOADS, columns)).astype(int)
    smooth = np.geomspace(0.4, 9, 200)
    for colour, decay in zip(("C0", "C1"), DECAYS, strict=True):
        real, doubt = np.transpose([fitted(X, y, n, decay, repeats, random) for n in rows])
        theory = jaxrs.sweep(model, alpha=rows / columns, weight_decay=decay)["test_mse"].values
        excess = " ".join(f"{100 * x:+5.1f}" for x in theory / real - 1)
        print(f"{name:<26}{decay:<5}{excess}   ±{100 * (doubt / real).max():.1f}")
        curve = jaxrs.sweep(model, alpha=smooth, weight_decay=decay)["test_mse"]
        ax.plot(smooth, curve, color=colour, label=rf"predicted, $\lambda = {decay}$")
        ax.errorbar(
            rows / columns, real, doubt, fmt="o", color=colour, markersize=4, label="fitted"
        )
    best = jaxrs.optimize(model, "test_mse", over={"weight_decay": 1.0}, alpha=smooth)
    ax.plot(smooth, best.value, "k:", label=r"predicted, best $\lambda$")
    ax.set(xlabel=r"$\alpha$, rows for each column", ylabel="test mean squared error", xscale="log")
    ax.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
    ax.set_title(name, fontsize="medium")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=pathlib.Path, default="results")
    parser.add_argument("--repeats", type=int, default=4000, help="fits at each point")
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    mpl.use("agg")
    print("Predicted over fitted error, less 1, in percent; then the largest standard error\n")
    print(f"{'':<26}{'λ':<5}{' '.join(f'{load:>5}' for load in LOADS)}   = α")
    with plt.rc_context(STYLE):
        figure, axes = plt.subplots(1, 3, figsize=(13, 3.9), layout="constrained")
        for ax, (name, (X, y)) in zip(axes, data_sets().items(), strict=True):
            compare(ax, name, X, y, arguments.repeats, random)
        axes[-1].legend(frameon=False, fontsize="small")
        figure.savefig(arguments.folder / "real_data.png", dpi=150)
