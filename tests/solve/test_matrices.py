"""Order parameters with a structure, declared symmetries, and a looser tolerance."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import ndtr

import jaxrs
from jaxrs import Model, Options, Order, Parameter, Status, gaussian_mean, solve
from jaxrs.parts import logdet, sqrtm
from tests.examples import DZ, MAGNET, Z, close

A = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 1.5]])
MATRIX = {"A": Parameter(rank=2)}


def square(role="min", lower=None, upper=None, size=3, **how):
    return Order(lower, upper, role, shape=(size, size), **{"structure": "semidefinite"} | how)


COVARIANCE = Model(
    lambda Q, A, scale: scale * jnp.trace(A @ Q) - logdet(Q),
    {"Q": Order(None, None, "min", shape=lambda A: A.shape, structure="semidefinite")},
    parameters=MATRIX,
)


def test_a_semidefinite_matrix_is_solved_for_and_started_from():
    state = solve(COVARIANCE, A=A, scale=2)
    assert list(state) == ["Q", "beta_f"]
    close(state["Q"], np.linalg.inv(A) / 2)
    assert state.errors["Q"].max() < 1e-12
    for init in (state, {"Q": 0.5}):
        close(solve(COVARIANCE, A=A, scale=3, init=init)["Q"], np.linalg.inv(A) / 3)


@pytest.mark.slow
def test_a_matrix_is_differentiated_swept_and_tuned():
    inverse = np.linalg.inv(A)
    close(jax.jacfwd(lambda s: solve(COVARIANCE, A=A, scale=s)["Q"])(2.0), -inverse / 4)
    scales = np.geomspace(0.1, 10, 300)
    swept = jaxrs.sweep(COVARIANCE, A=A, scale=scales)
    close(swept["Q"], inverse / scales[:, None, None])
    again = jaxrs.sweep(COVARIANCE, A=A, scale=scales[:3], init=swept.isel(scale=slice(3)))
    close(again["Q"], swept["Q"][:3])
    best = jaxrs.optimize(COVARIANCE, lambda Q: (Q[0, 0] - 1) ** 2, over={"scale": 1.0}, A=A)
    close(best.params["scale"], inverse[0, 0], rtol=1e-6)


def test_a_fixed_diagonal_and_the_nearest_symmetric_matrix():
    order = {"Q": square(lower=-1, upper=1, structure="symmetric", diagonal=[1, 2, 3])}
    model = Model(lambda Q, A: jnp.sum((Q - A) ** 2), order, parameters=MATRIX)
    close(solve(model, A=np.triu(A))["Q"], (A - np.diag(np.diag(A))) / 2 + np.diag([1, 2, 3]))


def test_an_extremum_rests_on_a_singular_matrix_only_if_that_is_included():
    """The nearest semidefinite matrix has the negative eigenvalues set to 0."""
    target, (values, vectors) = A - 1.7 * np.eye(3), np.linalg.eigh(A - 1.7 * np.eye(3))
    model = Model(
        lambda Q, A: jnp.sum((Q - A) ** 2), {"Q": square(include="lower")}, parameters=MATRIX
    )
    (state,) = jaxrs.states(model, A=target)
    close(state["Q"], vectors * np.maximum(values, 0) @ vectors.T)


@pytest.mark.slow
def test_an_extremum_outside_the_bounds_of_a_matrix_is_no_state():
    order = {"Q": square(upper=2, size=2)}
    model = Model(lambda Q, A: jnp.sum((Q - A) ** 2), order, parameters=MATRIX)
    close(solve(model, A=A[1:, 1:])["Q"], A[1:, 1:])
    assert not solve(model, A=[[1.5, 1], [1, 1.5]]).ok
    assert not solve(model, A=[[0.5, 1], [1, 0.5]]).ok


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.2, 3])
def test_a_matrix_with_its_conjugate(alpha):
    """Bayes-optimal regression with two outputs whose noises are correlated. In the eigenvectors
    of the noise it is two scalar problems."""
    noise, one = A[:2, :2], np.eye(2)

    def beta_f(q, q_hat, alpha):
        weights = jnp.trace(q @ q_hat) - jnp.trace(q_hat) + logdet(one + q_hat)
        return (weights + alpha * logdet(noise + one - q)) / 2

    model = Model(beta_f, {"q": square(upper=1, size=2), "q_hat": square("conjugate", size=2)})
    values, vectors = np.linalg.eigh(noise)
    each = [brentq(lambda q, d=d: q / (1 - q) - alpha / (d + 1 - q), 0, 0.999) for d in values]
    close(solve(model, alpha=alpha)["q"], vectors * each @ vectors.T)
    wrong = model.replace(order={"q": square("max", upper=1, size=2)})
    assert alpha < 1 or 'declare q with the role "min"' in " ".join(
        jaxrs.check(wrong, alpha=alpha).text.split()
    )


@pytest.mark.slow
def test_an_overlap_with_a_zero_eigenvalue():
    """Two spins see fields along their sum and their difference, with two strengths. Only the
    sum is strong enough to order. The square root and the integral are typed as in a paper."""

    def beta_f(q, q_hat, strength):
        coupling = (
            jnp.array([[strength + 0.5, strength - 0.5], [strength - 0.5, strength + 0.5]]) / 2
        )
        prior = jnp.trace(q_hat) - logdet(np.eye(2) + q_hat)
        prior += gaussian_mean(lambda z: jnp.sum((sqrtm(q_hat) @ z) ** 2), shape=2) - jnp.trace(
            q_hat
        )
        return (jnp.trace(q @ q_hat) - prior) / 2 - jnp.trace(coupling @ q @ q) / 4

    model = Model(beta_f, {"q": square(size=2), "q_hat": square("conjugate", size=2)})
    close(solve(model, strength=2.5)["q"], np.full((2, 2), (1 - 1 / 2.5) / 2), atol=1e-9)


def test_an_ordered_vector():
    """Charges in a parabolic well rest at the zeros of a Hermite polynomial (Stieltjes)."""

    def energy(x):
        i, j = np.triu_indices(4, 1)
        return x @ x / 2 - jnp.log(x[j] - x[i]).sum()

    model = Model(energy, {"x": Order(None, None, "min", shape=4, structure="ordered")})
    close(solve(model)["x"], np.polynomial.hermite.hermgauss(4)[0])
    with pytest.raises(ValueError, match="init: x must rise"):
        solve(model, init={"x": [0, 2, 1, 3]})


def test_copies_count_as_one_unless_a_parameter_breaks_their_symmetry():
    model = MAGNET.replace(symmetry={"m": "sign"})
    (state,) = jaxrs.states(model, temperature=0.5, field=0)
    assert state["m"] > 0
    first, second = jaxrs.states(model, temperature=0.5, field=-1e-7)
    assert first["m"] < 0 < second["m"]
    curve = jaxrs.trace(model, temperature=(0.5, 1.5), field=0)
    close(curve.critical("continuous"), [1])
    assert curve.to_xarray()["m"].min() > -1e-4
    assert curve.to_xarray()["stretch"].max() == 2


@pytest.mark.slow
def test_a_kink_in_three_variables_needs_a_looser_tolerance(tmp_path):
    def beta_f(m, height):
        loss = gaussian_mean(lambda z: jnp.maximum(z.sum() / 3**0.5 - m, 0) ** 2, shape=3)
        return loss + height * m**2

    def slope(m):
        return m - (np.exp(-m * m / 2) / np.sqrt(2 * np.pi) - m * ndtr(-m))

    model = Model(beta_f, {"m": Order(None, None, "min")}, starts=[{"m": 0}])
    loose, exact = Options(tolerance=1e-3), brentq(slope, 0, 1)
    strict = solve(model, height=1)
    assert strict.status == Status.INACCURATE or abs(strict["m"] - exact) < 1e-8
    close(solve(model, height=1, options=loose)["m"], exact, rtol=1e-3)
    store = tmp_path / "scan.zarr"
    close(jaxrs.sweep(model, height=[1, 2], options=loose, store=store)["m"][0], exact, rtol=1e-3)
    with pytest.raises(ValueError, match=r"Options\(tolerance=0.001\)"):
        jaxrs.sweep(model, height=[1, 2], store=store)


def test_a_step_that_moves_among_three_variables_is_flagged():
    def beta_f(m):
        return m**2 + gaussian_mean(lambda z: jnp.where(z.sum() > m, 1.0, 0.0), shape=3)

    model = Model(beta_f, {"m": Order(None, None, "min")}, starts=[{"m": 0}])
    assert not solve(model, options=Options(tolerance=0.1)).ok


@pytest.mark.slow
def test_a_curve_with_a_looser_tolerance():
    def beta_f(m, gain):
        return (
            m**2 / 2 - gaussian_mean(lambda z: jaxrs.log2cosh(gain * m + z.mean()), shape=3) / gain
        )

    model, loose = Model(beta_f, {"m": Order(-2, 2, "min")}), Options(tolerance=1e-4)
    critical = 1 / (DZ @ np.cosh(Z / 3**0.5) ** -2)
    close(jaxrs.trace(model, gain=(1, 2), options=loose).critical("continuous"), [critical], 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: square(structure="diagonal"), "'symmetric', 'semidefinite' or 'ordered'"),
        (lambda: square(lower=-1, upper=1), "bounds on each element"),
        (lambda: square(diagonal=0), "positive diagonal"),
        (lambda: square(upper=1, include="upper"), "only its lower bound"),
        (lambda: Order(0, 1, "min", diagonal=1), "needs structure"),
        (lambda: Model(lambda Q: 0, {"Q": square(size=13)}), "limit .* is 12"),
        (lambda: Model(lambda Q: 0, {"Q": square(diagonal=[1, 1])}), "or 3 of them"),
        (lambda: Model(lambda Q: 0, {"Q": square()}, starts=[{"Q": -A}]), "positive semi"),
        (lambda: Model(lambda Q: 0, {"Q": square(diagonal=1)}, starts=[{"Q": A}]), "diagonal 1"),
        (lambda: MAGNET.replace(symmetry={"m": "signs"}), "did you mean 'sign'"),
        (lambda: solve(COVARIANCE, A=A[:2], scale=1), "must be a square matrix"),
        (lambda: solve(COVARIANCE, A=A, scale=1, init={"Q": np.triu(A)}), "Q must be symmetric"),
        (lambda: solve(COVARIANCE, A=A, scale=1, init={"Q": np.eye(2)}), r"shape \(3, 3\)"),
        (lambda: Options(tolerance=0), "from 1e-11 to 0.1"),
    ],
)
def test_bad_structures_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
