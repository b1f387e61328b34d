"""Solve some points with Tree-AMP or GCMProject, for `peers.py`.

This runs in the peer's own environment. It reads a problem and its points as JSON, and writes the
value and the seconds of each.
"""

import json
import logging
import sys
import time

import numpy as np


def tree_amp(tolerance, alpha, **model):
    from tramp.algos import CustomInit, EarlyStopping, StateEvolution
    from tramp.models import glm_state_evolution

    evolution = StateEvolution(glm_state_evolution(alpha=alpha, **model))
    uninformed = CustomInit(a_init=[("x", "bwd", 0.1)])
    evolution.iterate(max_iter=5000, callback=EarlyStopping(tol=tolerance), initializer=uninformed)
    return evolution.get_variable_data(id="x")["v"]


def perceptron(tolerance, alpha):
    return tree_amp(tolerance, alpha, prior_type="binary", output_type="sgn", prior_p_pos=0.5)


def sensing(tolerance, alpha, density, noise):
    return tree_amp(
        tolerance,
        alpha,
        prior_type="gauss_bernoulli",
        output_type="gaussian",
        prior_rho=density,
        output_var=noise,
    )


def logistic(tolerance, alpha, weight_decay):
    from state_evolution.algorithms.state_evolution import StateEvolution
    from state_evolution.data_models.custom import CustomSpectra
    from state_evolution.models.logistic_regression import LogisticRegression

    data = CustomSpectra(rho=1.0, spec_Omega=np.ones(1), diagonal_term=np.ones(1), gamma=1.0)
    model = LogisticRegression(
        sample_complexity=alpha, regularisation=weight_decay, data_model=data
    )
    evolution = StateEvolution(model=model, tolerance=tolerance)
    evolution.iterate()
    return evolution.test_error


def main():
    logging.disable(logging.WARNING)
    request = json.load(sys.stdin)
    solve = {"perceptron": perceptron, "sensing": sensing, "logistic": logistic}[request["problem"]]
    solve(1e-2, **request["points"][0])  # Its imports are not timed.
    results = []
    for point in request["points"]:
        start = time.perf_counter()
        value = float(solve(request["tolerance"], **point))
        results.append([value, time.perf_counter() - start])
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
