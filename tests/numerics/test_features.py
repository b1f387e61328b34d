"""`gaussian_mean` finds the turns, dips and kinks of an integrand with no hint."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import logsumexp, ndtr
from scipy.integrate import quad
from scipy.stats import norm

from jaxrs import H, Model, Options, Order, gaussian_mean, log2cosh, sweep
from jaxrs._numerics import rules
from jaxrs._numerics.features import features
from jaxrs._numerics.gaussian import at_level
from jaxrs._numerics.staging import opened
from tests.examples import close, quickly_compiled


def found(f):
    function, constants = opened(f)
    return features(function.jaxpr, constants)


def adaptive(f, places, width):
    """SciPy's integral, on pieces that shrink geometrically towards each place."""
    steps = np.outer([-1, 1], np.append(0, np.geomspace(width, 4, 12)))
    cuts = np.unique(np.append(np.add.outer(places, steps), [-13, 13]).clip(-13, 13))
    pieces = itertools.pairwise(cuts)
    weighted = jax.jit(lambda z: f(z) * jnp.exp(-z * z / 2) / np.sqrt(2 * np.pi))
    return sum(quad(weighted, *ends, epsabs=1e-15, epsrel=1e-11)[0] for ends in pieces)


def test_a_turn_lies_at_the_pole_of_its_function():
    centers, widths, kinks = found(lambda z: z * jnp.tanh((4 * z - 2) / 0.1))
    close([*centers, *widths, kinks], [0.5, np.pi / 80, 0])


def test_a_dip_lies_where_a_logarithm_is_singular():
    root = np.sqrt((5 + 1j * np.pi) / 100)
    centers, widths, _ = found(lambda z: jnp.logaddexp(5.0, (10 * z) ** 2))
    close([*centers, *widths], [-root.real, root.real, root.imag, root.imag])


def test_kinks_are_found_through_an_absolute_value():
    centers, _, kinks = found(lambda z: jnp.where(abs(2 * z - 1) < 3, z, 0))
    close(sorted(centers[:kinks]), [-1, 0.5, 2])


@pytest.mark.parametrize("smooth", [H, log2cosh, ndtr, jax.nn.softplus, jax.scipy.stats.norm.logsf])
def test_the_branches_inside_a_smooth_function_are_no_kinks(smooth):
    centers, _, kinks = found(lambda z: smooth(2 * z + 1))
    close([*centers, kinks], [-0.5, 0])


def test_polynomials_and_waves_have_no_features():
    assert found(lambda z: z**3 + jnp.cos(5 * z) + jnp.exp(z)) is None


def sparse_prior(a, b, z):
    return jnp.log(0.99 + 0.01 * jnp.exp(-20.0) * jnp.cosh(jnp.clip(a * z + b, -200, 200)))


def ternary(a, b, z):
    weights = jnp.array([-1.0, 0.0, 1.0])
    return logsumexp(weights * (a * z + b) - a * weights**2 / 2)


INTEGRANDS = {  # Each with the values of a z + b at which it turns.
    "turn": (lambda a, b, z: log2cosh(a * z + b), lambda a: [0]),
    "peak": (lambda a, b, z: 1 + a * jnp.exp(-((a * z + b) ** 2)), lambda a: [0]),
    "lorentzian": (lambda a, b, z: a / (1 + (a * z + b) ** 2), lambda a: [0]),
    "dip": (lambda a, b, z: jnp.logaddexp(6.0, (a * z + b) ** 2) - (a * z + b) ** 2, lambda a: [0]),
    "window": (lambda a, b, z: H(a * z + b - a) - H(a * z + b + a), lambda a: [-a, a]),
    "logistic": (lambda a, b, z: 1 / (1 + jnp.exp(a * z + b)), lambda a: [0]),
    "sparse": (sparse_prior, lambda a: [-200, -25, 25, 200]),
    "ternary": (ternary, lambda a: [-a / 2, a / 2]),
    "ramp": (lambda a, b, z: jax.nn.relu(a * z + b) * jnp.tanh(z), lambda a: [0]),
    "root": (lambda a, b, z: jnp.sqrt(abs(a * z + b)), lambda a: [0]),
    "band": (lambda a, b, z: (a * z + b) ** 2 < a**2 / 4, lambda a: [-a / 2, a / 2]),
}


@pytest.mark.parametrize("name", INTEGRANDS)
def test_any_sharpness_at_any_place(name):
    f, turns = INTEGRANDS[name]
    mean = quickly_compiled(lambda a, b: gaussian_mean(lambda z: f(a, b, z)))
    random = np.random.default_rng(0)
    for a in 10 ** random.uniform([-1, 0, 1, 2, 4], [0, 1, 2, 4, 6]):
        b = a * random.normal()
        truth = adaptive(lambda z, a=a, b=b: f(a, b, z), (np.array(turns(a)) - b) / a, 0.1 / a)
        close(mean(a, b), truth)


def test_the_first_rule_that_is_trusted_sees_every_narrow_peak():
    """So two rules cannot agree because both missed one."""

    @quickly_compiled
    def mass(centers, widths):
        with at_level(1):
            return gaussian_mean(lambda z: jnp.exp(-(((z - centers) / widths) ** 2) / 2) / widths)

    random = np.random.default_rng(0)
    for _ in range(30):
        centers, widths = random.normal(0, 2, 3), 10 ** random.uniform(-6, 0, 3)
        truth = np.sqrt(2 * np.pi) * norm.pdf(centers, scale=np.hypot(1, widths))
        close(mass(centers, widths), truth, rtol=0.01)


def test_a_rule_and_its_twin_err_in_opposite_directions():
    @quickly_compiled
    def error(level):
        with at_level(level):
            return gaussian_mean(lambda z: H(300 * z + 100)) - H(100 / np.hypot(1, 300))

    assert abs(error(1) + error(1 + rules.TWIN)) < 0.01 * abs(error(1))


@pytest.mark.slow
def test_steps_and_kinks_have_their_derivatives():
    def clipped(low, high, spread):
        return gaussian_mean(lambda z: jnp.clip(spread * z, low, high) + (spread * z > high))

    def truth(low, high, spread):
        x, y, pdf = low / spread, high / spread, jax.scipy.stats.norm.pdf
        return low * H(-x) + (high + 1) * H(y) + spread * (pdf(x) - pdf(y))

    both = quickly_compiled(
        lambda x: [jax.hessian(lambda x, f=f: f(*x))(x) for f in (clipped, truth)]
    )
    for point in ([-0.3, 0.8, 1.0], [1.0, 1.001, 0.7], [-1, 60, 2.0], [-50, 60, 1.0], [0, 3, 40.0]):
        close(*both(np.array(point)))


def test_a_kink_moves_by_the_exact_derivative_of_a_special_function():
    def beyond(x):
        return gaussian_mean(lambda z: z > log2cosh(x))

    close(jax.grad(beyond)(0.4), -norm.pdf(log2cosh(0.4)) * np.tanh(0.4))


def test_an_outer_integral_turns_where_its_inner_one_does():
    @quickly_compiled
    def nested(a):
        with at_level(4):
            return gaussian_mean(lambda x: gaussian_mean(lambda y: H(a * (x - 0.7) + 2 * y)))

    close(nested(1e4), H(-0.7e4 / np.sqrt(1e8 + 5)))


def test_a_long_vector_of_features_shares_one_rule():
    fields = np.linspace(-2, 2, 50)
    close(gaussian_mean(lambda z: H(3 * z + fields)), H(fields / np.sqrt(10)))


def test_rules_that_converge_slowly_do_not_agree_by_chance():
    def model(is_told):
        def beta_f(x, a):
            hint = {"center": jnp.arctanh(a) - x, "width": 0} if is_told else {}
            hidden = gaussian_mean(lambda z: jnp.maximum(jnp.tanh(z + x) - a, 0) ** 2, **hint)
            return (x - 1) ** 2 / 2 + 3 * hidden

        return Model(beta_f, {"x": Order(-3, 3, "min")}, starts=[{"x": 0.2}])

    every = {"a": np.linspace(-0.8, 0.8, 100), "options": Options(starts=0)}
    found, truth = (sweep(model(is_told), **every) for is_told in (False, True))
    assert truth["ok"].all()
    assert not (abs(found["x"] / truth["x"] - 1) > 1e-8).any()
