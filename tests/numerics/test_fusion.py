import jax
import jax.numpy as jnp
import mpmath
import numpy as np

from jaxrs import gaussian_mean
from jaxrs._numerics.exponential import exp
from jaxrs._numerics.fusion import fused
from jaxrs._numerics.gaussian import at_level
from tests.examples import close


def test_independent_integrals_share_a_loop_and_others_wait():
    def moments(scale, level, other):
        with at_level(level):
            second = gaussian_mean(lambda z: (scale * z) ** 2)
            wave = gaussian_mean(lambda z: jnp.cos(scale * z), width=1.0)
            later = gaussian_mean(lambda z: second * z**4)
        with at_level(other):
            return second, wave, later, gaussian_mean(lambda z: jax.nn.relu(z**2))

    loops = [str(jax.make_jaxpr(f)(2.0, 3, 4)).count("while[") for f in (moments, fused(moments))]
    assert loops == [4, 3]
    close(jax.jit(fused(moments))(2.0, 3, 4), [4, np.exp(-2), 12, 1])


def test_a_function_with_its_own_gradient_rule_keeps_its_value():
    double = jax.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (2 * x, None), lambda _, slope: (2 * slope,))
    assert jax.jit(fused(lambda x: double(x) + double(x + 1)))(1.0) == 6


def test_a_root_found_by_jax_keeps_its_value():
    def halves(y):
        return jax.lax.custom_root(lambda x: 2 * x - y, 0.0, lambda *_: y / 2, lambda _, b: b / 2)

    close(jax.jit(fused(jax.vmap(halves)))(np.arange(3.0)), [0, 0.5, 1])


def test_the_quick_exponential():
    x = np.append(np.random.default_rng(0).uniform(-1, 1, 2000) ** 5 * 708, [0, 709])
    close(jax.jit(exp)(x), [float(mpmath.exp(value)) for value in x], rtol=5e-16, atol=0)
    ends = jax.jit(exp)(np.array([-np.inf, -1e300, -746, 0, 710, 1e300, np.inf, np.nan]))
    np.testing.assert_array_equal(ends, [0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan])
    # A GPU keeps the numbers below 2e-308, which a CPU may round to 0.
    assert 0 <= jax.jit(exp)(-709.0) <= 1.001 * float(mpmath.exp(-709))
    close(jax.jit(jax.hessian(exp))(0.3), np.exp(0.3))
