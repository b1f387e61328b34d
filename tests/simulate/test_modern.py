"""Finite systems agree with each theory, and disagree with that theory at a wrong parameter."""

import numpy as np
import pytest

from jaxrs import models, simulate, solve

MODES = np.arange(1.0, 401)
FEATURES = {"alpha": 2, "ratio": 0.5, "weight_decay": 0.1, "noise": 0.25}
MIXTURE = {"alpha": 2, "balance": 0.3, "noise": 1, "weight_decay": 0.1}
KERNEL = {
    "examples": 60,
    "ridge": 0.01,
    "noise": 0.1,
    "eigenvalues": MODES**-1.5,
    "power": MODES**-2,
}


def rows_of_data():
    inputs = np.random.default_rng(0).normal(size=(300, 30)) / 30**0.5
    return models.KernelRidge.from_data(np.exp(inputs @ inputs.T), np.sign(inputs[:, 0]))


# The model, its point, the size, the outputs that are compared, and the parameter that is spoilt.
CASES = {
    "features": (lambda: models.RandomFeatures("relu"), FEATURES, 240, "gen_error f", "alpha"),
    "features, hinge": (
        lambda: models.RandomFeatures("tanh", "hinge"),
        FEATURES,
        120,
        "gen_error f",
        "alpha",
    ),
    "mixture": (
        lambda: models.GaussianMixture("logistic"),
        MIXTURE,
        200,
        "gen_error bias f",
        "noise",
    ),
    "kernel": (models.KernelRidge, KERNEL, 1, "mse f", "examples"),
    "kernel from data": (
        rows_of_data,
        {"examples": 100, "ridge": 0.01, "noise": 0.1},
        1,
        "mse f",
        "examples",
    ),
    "spike": (models.SpikedWigner, {"density": 0.5, "noise": 0.08}, 600, "mse overlap", "noise"),
    "binary spike": (
        lambda: models.SpikedWigner("sparse_binary"),
        {"density": 0.5, "noise": 0.12},
        600,
        "mse",
        "noise",
    ),
    "soft committee": (models.SoftCommittee, {"load": 40}, 60, "gen_error specialisation", "load"),
    "committee": (models.Committee, {"alpha": 3.5}, 200, "gen_error q", "alpha"),
    "softmax": (
        models.SoftmaxRegression,
        {"alpha": 2, "weight_decay": 0.1},
        200,
        "gen_error f Q",
        "alpha",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_agreement(case):
    build, point, size, outputs, spoilt = CASES[case]
    runs = simulate(model := build(), size=size, samples=12, **point)

    def misses(theory):
        each = (
            abs(runs[x].values - theory[x])
            / (3 * runs[x + "_stderr"].values + 0.02 * abs(theory[x]))
            for x in outputs.split()
        )
        return np.max([np.max(miss) for miss in each])

    assert runs["ok"]
    assert misses(solve(model, **point)) < 1
    assert misses(solve(model, **point | {spoilt: 1.5 * point[spoilt]})) > 1
