"""The built-in models. A constructor takes the structure; `solve` and `sweep` take the numbers."""

from jaxrs.models._linear.student import LinearStudent
from jaxrs.models._networks import BinaryPerceptron, TreeCommittee

__all__ = ["BinaryPerceptron", "LinearStudent", "TreeCommittee"]
