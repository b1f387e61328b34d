"""A model that finds some of its variables by a method of its own."""

import jax.numpy as jnp

import jaxrs
from jaxrs import Order
from jaxrs._problem.inner import Inner
from jaxrs._problem.model import definition_of, model_of
from tests.examples import close


def test_the_other_order_parameters_may_bound_each_other():
    """As Q bounds R in a network. The least of this f lies at Q = 2 and R = u = target."""

    def free_energy(Q, R, _u, target):
        u = _u[0] / Inner.UNIT
        return (Q - 2) ** 2 + (R - u) ** 2 + (u - target) ** 2

    def solved(Q, R, target):
        u = (R + target) / 2
        memory = Inner.UNIT * jnp.array([u])
        return memory, {"Q": 2 * (Q - 2), "R": 2 * (R - u)}, free_energy(Q, R, memory, target)

    def state(Q, R, _u, target):
        return {"potential": free_energy(Q, R, _u, target)}

    order = {
        "Q": Order(0, None, "min"),
        "R": Order(lambda Q: -Q, lambda Q: Q, "min"),
        "_u": Order(-1, 1, "min", shape=1),
    }
    observables = {"_state": state, "u": lambda _u: _u[0] / Inner.UNIT}
    plain = jaxrs.Model(
        free_energy, order, observables=observables, starts=[{"Q": 1, "R": 0, "_u": 0}]
    )
    inner = Inner("_u", solved, "_state", 1e-8, {}, (), "u", "")
    found = jaxrs.solve(model_of(definition_of(plain).changed(inner=inner)), target=0.7)
    close([found["Q"], found["R"], found["u"]], [2, 0.7, 0.7])
