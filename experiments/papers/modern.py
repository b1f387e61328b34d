"""The best-known figure of each model of features, mixtures, kernels, spikes and committees.

Run it as `python -m experiments.papers.modern`. It needs scikit-learn, for the digits.
"""

import argparse
import pathlib

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import jaxrs
from jaxrs import models


def double_descent(ax):
    """Gerace et al. (2020): the error against the number of features, with three examples an
    input."""
    features = xr.DataArray(np.geomspace(0.1, 10, 201), dims="features")
    grid = {"alpha": 1 / features, "ratio": 1 / (3 * features), "noise": 0.25}
    model = models.RandomFeatures("sign", "square")
    swept = jaxrs.sweep(model, **grid, weight_decay=[1e-4, 1e-2])["gen_error"]
    for curve in swept.transpose("weight_decay", ...):
        ax.plot(features, curve, label=rf"$\lambda$ = {curve['weight_decay'].item():g}")
    best = jaxrs.optimize(model, "gen_error", over={"weight_decay": 0.1}, **grid)
    ax.plot(features, best.value, "k", label=r"the best $\lambda$")
    ax.set(xscale="log", yscale="log", xlabel="features / examples", ylabel=r"$\varepsilon_g$")
    ax.set_title("Random features")
    ax.legend(frameon=False)


def mixture(ax):
    """Mignacco et al. (2020): the hinge loss has a cusp where the examples cease to be
    separable."""
    grid = {"alpha": np.linspace(0.1, 10, 100), "weight_decay": [1e-4, 0.1, 1]}
    swept = jaxrs.sweep(models.GaussianMixture("hinge"), **grid, balance=0.5, noise=1)
    jaxrs.plot.sweep(swept, "gen_error", ax=ax)
    ax.set_title("Gaussian mixture, hinge loss")


def digits(sizes=(50, 100, 200, 350, 500), draws=40):
    """For each ridge: the numbers of examples, the predicted errors, and those of scikit-learn.

    The task is even against odd digits, with an RBF kernel at the median distance.
    """
    from scipy.spatial.distance import pdist, squareform
    from sklearn.datasets import load_digits
    from sklearn.kernel_ridge import KernelRidge

    images, numbers = load_digits(return_X_y=True)
    distances, labels = pdist(images), 1.0 - 2 * (numbers % 2)
    kernel = np.exp(-((squareform(distances) / np.median(distances)) ** 2) / 2)
    model, random = models.KernelRidge.from_data(kernel, labels), np.random.default_rng(0)

    def measured(count, ridge):
        rows = random.integers(len(labels), size=count)
        fitted = KernelRidge(alpha=ridge, kernel="precomputed").fit(
            kernel[np.ix_(rows, rows)], labels[rows]
        )
        return np.mean((fitted.predict(kernel[:, rows]) - labels) ** 2)

    return {
        ridge: (
            sizes,
            jaxrs.sweep(model, examples=list(sizes), ridge=ridge)["mse"].values,
            np.array([np.mean([measured(n, ridge) for _ in range(draws)]) for n in sizes]),
        )
        for ridge in (1e-3, 0.1)
    }


def kernel(ax):
    """Canatar, Bordelon and Pehlevan (2021): the learning curve on real data."""
    for ridge, (sizes, predicted, measured) in digits().items():
        print(f"digits, ridge {ridge}: predicted over measured {np.round(predicted / measured, 3)}")
        (line,) = ax.loglog(sizes, predicted, label=rf"$\lambda$ = {ridge:g}")
        ax.plot(sizes, measured, "o", color=line.get_color())
    ax.set_xticks(sizes, sizes)
    ax.set_xticks([], minor=True)
    ax.set(xlabel="examples", ylabel="mse", title="Kernel ridge, beside fits to the digits")
    ax.legend(frameon=False)


def spike(ax):
    """Lesieur, Krzakala and Zdeborová (2017): the error of a sparse spike, with its hard phase."""
    jaxrs.trace(models.SpikedWigner(), density=0.05, noise=(5e-4, 8e-3)).plot("mse", ax=ax)
    ax.set_title(r"Spiked Wigner, $\rho$ = 0.05")


def soft_committee(ax):
    """Biehl, Schlösser and Ahr (1998): two units specialise smoothly, and five with a jump."""
    for units in (2, 5):
        curve = jaxrs.trace(models.SoftCommittee(units), load=(10, 75))
        curve.plot("gen_error", ax=ax, label=f"K = {units}")
    ax.set_title("Soft committee")


def committee(ax):
    """Aubin et al. (2018): the specialisation of two sign units."""
    for prior in ("gaussian", "binary"):
        swept = jaxrs.sweep(models.Committee(2, prior), alpha=np.linspace(0.05, 4, 80))
        ax.plot(swept["alpha"], swept["gen_error"], label=f"{prior} weights")
    ax.set(xlabel=r"$\alpha$", ylabel=r"$\varepsilon_g$", title="Committee of two")
    ax.legend(frameon=False)


def softmax(ax):
    """The learning curve of three classes, beside finite systems."""
    model = models.SoftmaxRegression(3)
    runs = jaxrs.simulate(model, size=100, samples=12, alpha=[0.5, 2, 5], weight_decay=0.1)
    theory = jaxrs.sweep(model, alpha=np.linspace(0.3, 6, 30), weight_decay=0.1)
    jaxrs.plot.simulation(runs, "gen_error", theory=theory, ax=ax)
    ax.set_title("Softmax with three classes")


PANELS = (double_descent, mixture, kernel, spike, soft_committee, committee, softmax)


def main(out):
    figure, axes = plt.subplots(2, 4, figsize=(18, 8), layout="constrained")
    for panel, ax in zip(PANELS, axes.flat, strict=False):
        panel(ax)
    axes[-1, -1].remove()
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=90)
    print(f"The figure is {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("results/modern.png"))
    main(**vars(parser.parse_args()))
