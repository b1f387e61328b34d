"""Each formula that is rearranged to keep its digits, against the plain one beside it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs import log2cosh
from jaxrs._numerics.gaussian import at_level
from jaxrs.models import _sk, _spins
from jaxrs.models._linear import settings
from jaxrs.models._linear.gaussian_prior import GaussianPrior
from jaxrs.models._linear.teachers import LINEAR
from jaxrs.parts import Potential
from jaxrs.parts._architectures import TREE
from jaxrs.parts._lookup import prior_of
from jaxrs.parts._losses import ErrorCount
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._replicas.examples import Examples, Geometry, Mistakes
from jaxrs.parts._replicas.weights import Conjugates, Overlaps, Spins, Weights
from jaxrs.parts._teachers import Sign
from tests.examples import close, quickly_compiled


def agree(pair, low, high):
    def both(numbers):
        with at_level(4):
            return pair(*numbers)

    points = np.random.default_rng(0).uniform(low, high, (20, len(low)))
    close(*quickly_compiled(jax.vmap(both))(points))


def overlap(x):
    return Overlap(x, 1 - x)


@pytest.mark.parametrize("levels", [0, 1, 2])
def test_the_term_of_binary_weights(levels):
    binary = prior_of("binary", "prior")

    def pair(R, V, R_hat, q_hat, gap, m):
        at = Overlaps(overlap(R), jnp.ones(()), V, (overlap(0.4 - V),) * (levels == 2))
        hats = Conjugates(R_hat, 0.0, q_hat if levels else None, ((gap, m),) * (levels == 2))
        return [kind(binary, binary, False).term({}, at, hats) for kind in (Spins, Weights)]

    agree(pair, [0, 0, 0, 0.1, 0.1, 0.1], [1, 0.4, 3, 4, 3, 1])


def test_the_term_of_counted_errors():
    def pair(R, q, temperature, flip):
        known = {"temperature": temperature, "flip": flip}
        at = Geometry(overlap(R), overlap(q), jnp.ones(()), jnp.ones(()))
        kinds = (kind(TREE, Sign(), ErrorCount(), ErrorCount()) for kind in (Mistakes, Examples))
        return [jnp.stack([x.term(known, at), *x.moments(known, at)]) for x in kinds]

    agree(pair, [0, 0.5, 0.2, 0], [0.7, 0.95, 2, 0.3])


def test_a_cluster_of_spins():
    def pair(field, m, gap):
        site, read = Potential(lambda h: -log2cosh(h)), Potential(_spins.sech4)
        plain = -site.clustered(gap, m).value(field), site.clustered(gap, m, read).value(field)
        return _sk._tilted(_spins.sech4, field, m, gap), plain

    agree(pair, [-3, 0.05, 0.01], [3, 1, 4])


def test_the_linear_students_potential():
    def pair(alpha, decay, log_response):
        known = {"alpha": alpha, "weight_decay": decay, "penalty": jnp.array([0.0, 0.7])}
        known |= {"input_variance": jnp.array([0.4, 1.9]), "fractions": jnp.array([0.3, 0.7])}
        student = GaussianPrior(settings.BLOCKS.read(known), LINEAR, known)
        return student.potential(log_response), student.plain_potential(log_response) + 1

    agree(pair, [0.1, 0.01, 0], [5, 2, 3])
