"""How the overlaps of the weights become those of the Gaussian field that a loss sees."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from jaxrs.parts._overlap import Overlap


class FieldMap(NamedTuple):
    """The maps R → R_e and q → q_e, from the weights to the field (Sporre, 1995).

    Attributes:
        noise: The parameters that `teacher` takes after R. Each is 1 for a realizable rule.
        perfect_if: The one that must be 1 for ε_g to fall with infinite slope as R → 1.
        smooth_below: A value of that one below every cusp of the phase diagram. With so much noise
            there is a single state.
    """

    teacher: Callable[..., Overlap]
    replicas: Callable[[Overlap], Overlap]
    noise: tuple[str, ...]
    perfect_if: str
    smooth_below: float


def _perceptron(R: Overlap, gamma: Array) -> Overlap:
    """R_e = γR"""
    return R.scaled(gamma)


def _tree(R: Overlap, gamma: Array, delta: Array) -> Overlap:
    """R_e = (2/π) γ arcsin(δR)"""
    return R.scaled(delta).of_signs().scaled(gamma)


PERCEPTRON = FieldMap(_perceptron, lambda q: q, ("gamma",), "gamma", smooth_below=0.96)
TREE = FieldMap(_tree, Overlap.of_signs, ("gamma", "delta"), "delta", smooth_below=0.91)
