import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs._numerics import linear
from tests.examples import close


@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_solve_with_rows_of_any_scale(size):
    random = np.random.default_rng(size)
    matrix, answer = random.normal(size=(size, size)), random.normal(size=(size, 2))
    matrix[0, 0] *= size == 1
    matrix *= 10.0 ** random.uniform(-40, 40, (size, 1))
    close(linear.solve(jnp.array(matrix), jnp.array(matrix @ answer)), answer)


@pytest.mark.parametrize("size", [3, 4, 6, 7])
def test_a_determinant_has_its_sign_and_may_vanish(size):
    matrices = np.random.default_rng(size).normal(size=(20, size, size))
    matrices[0, :, 1], matrices[1, 0, 0] = 0, 0
    close(jax.jit(jax.vmap(linear.determinant))(matrices), np.linalg.det(matrices))


@pytest.mark.parametrize("size", [1, 3, 9])
def test_descent_is_newton_when_convex_and_downhill_otherwise(size):
    random = np.random.default_rng(size)
    root, force = random.normal(size=(size, size)), random.normal(size=size)
    convex = root @ root.T + np.eye(size)
    close(linear.descend(convex, force, 1e-15, 1e3).step, np.linalg.solve(convex, force))
    descent = linear.descend(root + root.T, force, 1e-15, 1e9)
    assert descent.step @ force > 0


def test_a_flat_variable_stays_put():
    descent = linear.descend(jnp.diag(jnp.array([0.0, 2.0])), jnp.array([0.0, 1.0]), 1e-15, 9.0)
    assert descent.step.tolist() == [0, 0.5]
    assert descent.flat.tolist() == [True, False]
