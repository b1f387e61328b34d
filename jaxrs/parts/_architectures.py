"""How the overlaps of the weights become those of the Gaussian field that a loss sees."""

import math
from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from jaxrs.parts._overlap import Overlap


class FieldMap(NamedTuple):
    """The maps R → R_e and q → q_e, from the weights to the field (Sporre, 1995).

    Attributes:
        shortfall: R_e at R = 1, less R_e, with no cancellation. It takes what `teacher` takes.
        noise: The parameters that `teacher` takes after R. Each is 1 for a realizable rule.
        perfect_if: The one that must be 1 for ε_g to fall with infinite slope as R → 1.
        smooth_below: A value of that one below every cusp of the phase diagram. With so much noise
            there is a single state.
    """

    teacher: Callable[..., Overlap]
    replicas: Callable[[Overlap], Overlap]
    shortfall: Callable[..., Array]
    noise: tuple[str, ...]
    perfect_if: str
    smooth_below: float


def _perceptron(R: Overlap, gamma: Array) -> Overlap:
    """R_e = γR"""
    return R.scaled(gamma)


def _tree(R: Overlap, gamma: Array, delta: Array) -> Overlap:
    """R_e = (2/π) γ arcsin(δR)"""
    return R.scaled(delta).of_signs().scaled(gamma)


def _perceptrons_shortfall(R: Overlap, gamma: Array) -> Array:
    return gamma * R.complement


def _trees_shortfall(R: Overlap, gamma: Array, delta: Array) -> Array:
    angle = R.scaled(delta).angle_beyond(Overlap(delta, 1 - delta), delta * R.complement)
    return 2 / math.pi * gamma * angle


PERCEPTRON = FieldMap(
    _perceptron, lambda q: q, _perceptrons_shortfall, ("gamma",), "gamma", smooth_below=0.96
)
TREE = FieldMap(
    _tree, Overlap.of_signs, _trees_shortfall, ("gamma", "delta"), "delta", smooth_below=0.91
)
