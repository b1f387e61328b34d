"""The prior or the teacher that an argument of a network stands for."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrs._problem.formulas import choose
from jaxrs.parts._architectures import FieldMap
from jaxrs.parts._channels import UserChannel
from jaxrs.parts._penalties import L1, Gaussian, Written
from jaxrs.parts._priors import Finite, GaussBernoulli, Measure, Spherical, UserPrior
from jaxrs.parts._protocols import Channel, Prior
from jaxrs.parts._teachers import Activation, Larger, Random, Sign, Teacher, identity

_NAMED = {
    "binary": lambda: Finite(np.array([-1.0, 1.0]), np.ones(2)),
    "spherical": Spherical,
    "gaussian": Gaussian,
    "gauss_bernoulli": GaussBernoulli,
    "l1": L1,
}


def prior_of(given: Any, role: str) -> Measure:
    """The prior that a name, some values, their probabilities or a penalty stands for."""
    if isinstance(given, Prior):
        return UserPrior(given)
    if callable(given):
        return Written(given)
    if not isinstance(given, Mapping | list | tuple | set | frozenset | np.ndarray | jax.Array):
        return choose(role, given, _NAMED, ", some values, a function of w, or a Prior")()
    try:
        values = np.array(list(given), float)
        measure = np.array(
            [*given.values()] if isinstance(given, Mapping) else values * 0 + 1, float
        )
    except (TypeError, ValueError):
        raise TypeError(f"the values of the {role} must be numbers, not {given!r}") from None
    if values.ndim != 1 or not np.isfinite(values).all() or len(set(values)) < max(len(values), 2):
        raise ValueError(f"the {role} needs two or more different finite values, not {given!r}")
    if isinstance(given, Mapping) and not ((measure > 0).all() and abs(measure.sum() - 1) < 1e-10):
        raise ValueError(
            f"the probabilities of the {role} must be positive and sum to 1: {given!r}"
        )
    return Finite(values, measure)


def teacher_of(given: Any, architecture: FieldMap) -> Teacher:
    """The teacher with this name or this activation."""
    if isinstance(given, Channel):
        return UserChannel(given)
    if callable(given):
        teacher = Activation(given)
        return Sign() if teacher.is_sign else teacher
    named = {
        "sign": Sign,
        "larger": lambda: Larger(architecture),
        "random": Random,
        "linear": lambda: Activation(identity),
        "tanh": lambda: Activation(jnp.tanh),
    }
    return choose("teacher", given, named, ", a function of z, or a Channel")()
