"""Derivatives of the RS networks through `solve`, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrs
from tests.examples import close, quickly_compiled

NET = jaxrs.models.BinaryPerceptron()
NAMES = ("R", "one_minus_q", "q_hat", "beta_f", "entropy", "gen_error", "train_error", "replicon")


def outputs(point):
    state = jaxrs.solve(NET, alpha=point[0], temperature=point[1], gamma=point[2])
    return jnp.array([state[name] for name in NAMES])


slopes = quickly_compiled(jax.jacfwd(outputs))


def differences(function, point, step):
    """Central, to fourth order."""
    columns = []
    for h in np.diag(step * np.minimum(point, [np.inf, np.inf, 1 - point[2]])):
        near, far = (function(point + k * h) - function(point - k * h) for k in (1, 2))
        columns.append((8 * near - far) / (12 * h.sum()))
    return np.stack(columns, axis=-1)


@pytest.mark.parametrize("point", [(1.3, 0.4, 0.8), (2.2, 0.6, 0.998), (300.0, 1.0, 0.7)])
@pytest.mark.slow
def test_first_derivatives(point):
    point = np.array(point)
    close(slopes(point), differences(outputs, point, 2e-3), rtol=1e-6, atol=1e-9)


@pytest.mark.slow
def test_second_derivatives():
    def error(point):
        chosen = jaxrs.Options(outputs=["gen_error"])
        state = jaxrs.solve(
            NET, alpha=point[0], temperature=point[1], gamma=point[2], options=chosen
        )
        return state["gen_error"]

    def gradient(point):
        return slopes(point)[NAMES.index("gen_error")]

    hessian = quickly_compiled(jax.hessian(error))
    for point in np.array([(1.3, 0.4, 0.8), (40.0, 1.0, 0.9)]):
        close(hessian(point), differences(gradient, point, 2e-3), rtol=1e-6, atol=1e-10)


@pytest.mark.slow
def test_at_the_edges():
    gain = 2 * np.tanh(1 / 2)
    first = dict(zip(NAMES, slopes(np.array([0.0, 1.0, 0.8])), strict=True))
    close(first["R"], [0.8 * gain / np.pi, 0, 0], 1e-6, 1e-7)
    close(first["q_hat"], [gain**2 / (2 * np.pi), 0, 0], 1e-6, 1e-7)

    cold = np.array([0.7, 0.0, 0.8])
    h = np.array([1e-4, 0, 0])
    close(slopes(cold)[:, 0], (outputs(cold + h) - outputs(cold - h)) / 2e-4, 1e-6, 1e-9)
    assert (slopes(cold)[:, 1] == 0).all()

    # The perfect state does not depend on α or T, and is gone as soon as γ moves.
    perfect = slopes(np.array([3.0, 0.5, 1.0]))[NAMES.index("gen_error")]
    np.testing.assert_array_equal(perfect, [0, 0, np.nan])
    assert np.isnan(slopes(np.array([3.0, 0.0, 0.5]))).all()
