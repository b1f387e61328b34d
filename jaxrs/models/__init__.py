"""The built-in models. A constructor takes the structure; `solve` and `sweep` take the numbers."""

from jaxrs.models._committee import Committee
from jaxrs.models._compressed_sensing import CompressedSensing
from jaxrs.models._gaussian_mixture import GaussianMixture
from jaxrs.models._hopfield import Hopfield
from jaxrs.models._kernel_ridge import KernelRidge
from jaxrs.models._linear.student import LinearStudent
from jaxrs.models._logistic_regression import LogisticRegression
from jaxrs.models._network import Network
from jaxrs.models._p_spin import PSpin
from jaxrs.models._random_features import RandomFeatures
from jaxrs.models._sk import SK
from jaxrs.models._soft_committee import SoftCommittee
from jaxrs.models._softmax_regression import SoftmaxRegression
from jaxrs.models._spherical_perceptron import SphericalPerceptron
from jaxrs.models._spiked_wigner import SpikedWigner
from jaxrs.models._sporre import BinaryPerceptron, TreeCommittee

__all__ = [
    "SK",
    "BinaryPerceptron",
    "Committee",
    "CompressedSensing",
    "GaussianMixture",
    "Hopfield",
    "KernelRidge",
    "LinearStudent",
    "LogisticRegression",
    "Network",
    "PSpin",
    "RandomFeatures",
    "SoftCommittee",
    "SoftmaxRegression",
    "SphericalPerceptron",
    "SpikedWigner",
    "TreeCommittee",
]
