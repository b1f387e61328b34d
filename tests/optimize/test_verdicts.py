"""Optima that are not smooth interior minima, in small models with exact answers."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import minimize_scalar

import jaxrs
from jaxrs import Model, Options, Order, Parameter, Status
from tests.examples import MAGNET, close, magnetisation


def spring(x, a, b, shares, case):
    """x = a, except that nothing is finite past a = 3."""
    return (x - a) ** 2 + 0 * jnp.sqrt(3 - a) + 0 * (b + shares[0] + case)


SPRING = Model(
    spring,
    {"x": Order(None, None, "min")},
    parameters={"b": Parameter(0), "shares": Parameter(structure="simplex")},
    requires={"a + b must be at most 5": lambda a, b: a + b <= 5},
    starts=[{"x": 0}],
)

SHARES, NAN = np.array([0.2, 0.3, 0.5]), np.nan
# The objective, the status, and the best a and b, which are NaN where any will do.
CASES = {
    "beside a failure": (lambda x, b: jnp.hypot(1, x - 2.99) + (b - 1) ** 2, Status.OK, 2.99, 1),
    "from a summit": (lambda x, b: ((x - 0.5) ** 2 - 1) ** 2 + (b - 1) ** 2, Status.OK, NAN, 1),
    "at a kink": (lambda x, b: abs(x + b - 2) + (b - 1.2) ** 2, Status.OK, 0.8, 1.2),
    "into a failure": (lambda x, b: -x + (b - 1) ** 2, Status.BLOCKED, 3, 1),
    "on a bound": (lambda x, b: (x - 2 - b) ** 2 + b, Status.AT_BOUND, 2, 0),
    "on a requirement": (lambda x, b: (x - 2) ** 2 + (b - 5) ** 2, Status.AT_BOUND, 1, 4),
    "for ever": (lambda x, b: (x - 2) ** 2 + jnp.log(b), Status.AT_BOUND, 2, 0),
    "down a valley": (
        lambda x, b: (jnp.arcsinh(x) - jnp.log(b)) ** 2 + 1 + b,
        Status.AT_INFINITY,
        -np.inf,
        0,
    ),
    "of no effect": (lambda x, b: (x - 2) ** 2 + 1, Status.NOT_UNIQUE, 2, NAN),
    "in a valley": (lambda x, b: (x - b) ** 2 + 1, Status.NOT_UNIQUE, NAN, NAN),
}
VALUES = {"from a summit": 0, "for ever": -np.inf, "down a valley": 1}


def chosen(x, b, case):
    """Every case in one function, so that it compiles once."""
    values = jnp.array([objective(x, b) for objective, *_ in CASES.values()])
    return values[case.astype(int)]


# With a batch size the search is compiled whole. Without, the host leads it, at more cost a step.
@pytest.mark.parametrize("batch_size", [2, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x == "on a requirement")) for x in CASES]
)
def test_verdicts(name, batch_size):
    _, status, *expected = CASES[name]
    fixed = {"case": list(CASES).index(name), "shares": SHARES}
    options = Options(batch_size=batch_size)
    best = jaxrs.optimize(SPRING, chosen, over={"a": 0.5, "b": 1.0}, options=options, **fixed)
    assert best.status is status
    assert best.state.ok
    for found, value in zip(best.params.values(), expected, strict=True):
        close(found, found if np.isnan(value) else value, rtol=1e-5)
    if name in VALUES:
        close(best.value, VALUES[name])


def test_a_start_that_fails_gives_its_status():
    best = jaxrs.optimize(SPRING, chosen, over={"a": 3.5, "b": 1.0}, case=0, shares=SHARES)
    assert best.status is best.state.status is Status.NOT_FINITE
    with pytest.raises(ValueError, match=r"at most 5, but a = 2, b = 4"):
        jaxrs.optimize(SPRING, chosen, over={"a": 2, "b": 4}, case=0, shares=SHARES)


def distance(x, shares, case, b):
    target = SHARES + case * jnp.array([-1, 0.5, 0.5])
    return jnp.sum((shares - target) ** 2) + (b - 2 * case) ** 2 + (x - 2) ** 2


@pytest.mark.parametrize(
    ("case", "shares", "b", "status"),
    [(0.1, [0.1, 0.35, 0.55], 0.2, Status.OK), (0.4, [0, 0.4, 0.6], 0.5, Status.AT_BOUND)],
)
def test_fractions_and_narrowed_bounds(case, shares, b, status):
    start = {"shares": [1, 0, 0], "b": 0.3, "a": 1}
    narrow = Options(bounds={"b": (None, 0.5), "a": (-1e15, None)})
    best = jaxrs.optimize(SPRING, distance, over=start, case=case, options=narrow)
    close(best.params["a"], 2)
    assert best.status is status
    close(best.params["shares"], shares, rtol=1e-6, atol=0)
    close(best.params["b"], b)


@pytest.mark.slow
def test_the_best_point_along_a_jump():
    def objective(state, field, temperature):
        return -state["m"] + field + field**2 + 4 * (temperature - 0.6) ** 2

    best = jaxrs.optimize(MAGNET, objective, over={"field": 0.4, "temperature": 0.3})
    along = minimize_scalar(
        lambda T: objective({"m": magnetisation(T, 0)}, 0, T),
        bounds=(0.2, 0.8),
        options={"xatol": 1e-8},
    )
    assert best.status is Status.AT_JUMP
    assert 0 < best.params["field"] < 1e-7
    close(best.params["temperature"], along.x, rtol=1e-5)
    close(best.value, along.fun, rtol=1e-7)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "optimizer",
    [
        optax.lookahead(optax.adam(0.1), 5, 0.5),
        optax.contrib.sophia(0.1),
        optax.contrib.sam(optax.adam(0.1), optax.sgd(0.01), opaque_mode=True),
    ],
)
def test_an_optimiser_that_needs_more_than_the_gradient_is_refused(optimizer):
    with pytest.raises(TypeError, match="needs more than an array of parameters"):
        jaxrs.optimize(
            MAGNET, "m", over={"field": 0.5}, temperature=2, options=Options(optimizer=optimizer)
        )
