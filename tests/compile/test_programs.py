"""Naming a traced program, and making it smaller."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import Primitive, jaxpr_as_fun

import jaxrs
from jaxrs._compile import blas
from jaxrs._compile.digest import digest
from jaxrs._compile.simplify import simplified

X = np.array([0.3, -1.2, 2.0])
LONG = np.zeros(5000)  # NumPy prints only the ends of this.
KEYS = [jax.random.key(0), jax.random.key(1)]


def name(function):
    return digest(jax.make_jaxpr(lambda x: function(x))(X))


def looped(factor):
    return lambda x: lax.fori_loop(0, 3, lambda _, y: factor * y, x)


def test_programs_that_differ_have_different_digests_and_equal_ones_the_same():
    functions = [
        lambda x: x * x,
        lambda x: x * lax.stop_gradient(x),
        lambda x: x * 0.0,
        lambda x: x * -0.0,
        lambda x: x * 0.1,
        lambda x: x * np.nextafter(0.1, 1),
        lambda x: x - jnp.sin(x),
        lambda x: jnp.sin(x) - x,
        lambda x: x**2,
        lambda x: x**3,
        lambda x: x[0] * LONG,
        lambda x: x[0] * (LONG + (np.arange(5000) == 2500)),
        lambda x: jax.jit(lambda y: y[0] * LONG)(x),
        lambda x: jax.jit(lambda y: y[0] * (LONG + (np.arange(5000) == 2500)))(x),
        lambda x: x * jax.random.normal(KEYS[0]),
        lambda x: x * jax.random.normal(KEYS[1]),
        looped(2.0),
        looped(3.0),
        jaxrs.log_H,
        jax.nn.softplus,
    ]
    names = [*map(name, functions)]
    assert len({*names} - {None}) == len(functions)
    assert [*map(name, functions)] == names


def own_forward_rule(x):
    function = jax.custom_jvp(jnp.sin)
    function.defjvps(lambda dx, _, x: dx)
    return function(x)


def own_reverse_rule(x):
    function = jax.custom_vjp(jnp.sin)
    function.defvjp(lambda x: (jnp.sin(x), None), lambda _, slope: (slope,))
    return function(x)


def own_primitive(x):
    primitive = Primitive("sin")
    primitive.def_abstract_eval(lambda x: x)
    return primitive.bind(x)


def callback(x):
    return jax.pure_callback(np.sin, x, x)


@pytest.mark.parametrize("function", [own_forward_rule, own_reverse_rule, own_primitive, callback])
def test_a_program_that_hides_python_has_no_digest(function):
    assert name(function) is name(jax.jit(function)) is None


def test_a_simplified_program_gives_the_same_bits_with_fewer_equations():
    def function(x):
        inner = lax.fori_loop(0, 2, lambda _, y: jnp.sin(y) + jnp.sin(y), x)
        curvature = jax.hessian(lambda y: jaxrs.log_H(y).sum())(x)
        return inner, curvature, 1 / (x * 0.0), 1 / (x * -0.0), x, 2.0

    program = jax.make_jaxpr(function)(X)
    smaller = simplified(program)
    for old, new in zip(*(jaxpr_as_fun(each)(X) for each in (program, smaller)), strict=True):
        assert np.asarray(old).tobytes() == np.asarray(new).tobytes()
    assert str(program).count("= sin ") == 2 * str(smaller).count("= sin ") == 2
    assert len(str(smaller)) < len(str(program))


def test_a_batched_call_of_lapack_is_recognised():
    """Two such calls at once, on two cores, would wait for each other for ever."""
    for function in (jnp.linalg.eigh, jnp.linalg.inv, jnp.linalg.cholesky):
        alone, batched = (
            jax.jit(function).lower(x).as_text() for x in (np.eye(3), np.ones((4, 3, 3)))
        )
        assert blas.shares_out_a_batch(batched)
        assert not blas.shares_out_a_batch(alone)
