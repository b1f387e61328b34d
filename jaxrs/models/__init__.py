"""The built-in models. A constructor takes the structure; `solve` and `sweep` take the numbers."""

from jaxrs.models._linear.student import LinearStudent
from jaxrs.models._network.network import Network
from jaxrs.models._ready import (
    BinaryPerceptron,
    CompressedSensing,
    LogisticRegression,
    SphericalPerceptron,
    TreeCommittee,
)
from jaxrs.models._spin_glasses import SK, Hopfield

__all__ = [
    "SK",
    "BinaryPerceptron",
    "CompressedSensing",
    "Hopfield",
    "LinearStudent",
    "LogisticRegression",
    "Network",
    "SphericalPerceptron",
    "TreeCommittee",
]
