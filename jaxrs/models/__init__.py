"""The built-in models. A constructor takes the structure; `solve` and `sweep` take the numbers."""

from jaxrs.models._compressed_sensing import CompressedSensing
from jaxrs.models._hopfield import Hopfield
from jaxrs.models._linear.student import LinearStudent
from jaxrs.models._logistic_regression import LogisticRegression
from jaxrs.models._network import Network
from jaxrs.models._sk import SK
from jaxrs.models._spherical_perceptron import SphericalPerceptron
from jaxrs.models._sporre import BinaryPerceptron, TreeCommittee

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
