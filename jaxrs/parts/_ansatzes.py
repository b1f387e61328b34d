"""The built-in ansätze, each written as a user would write one."""

from collections.abc import Mapping, Sequence

from jax import Array

from jaxrs._problem.declarations import Breaking, Order
from jaxrs._problem.formulas import COMPLEMENT
from jaxrs.parts._protocols import Ansatz, Known, Level

_POSITIVE = Order(0, None, "conjugate")


class Annealed(Ansatz):
    """−ln of the mean of Z. It needs one replica, and so no overlap between replicas."""

    def order(self, norm: float | None) -> Mapping[str, Order]:
        return {}

    def levels(self, known: Known) -> Sequence[Level]:
        return []


class Symmetric(Ansatz):
    """Any two replicas have the overlap q.

    Unless Q = 1, the unknown is the variance Q − q, which may be too small to take as a difference.
    """

    complements = ("q",)

    def order(self, norm: float | None) -> Mapping[str, Order]:
        return {"q" if norm == 1 else "variance": Order(0, norm, "max"), "q_hat": _POSITIVE}

    def levels(self, known: Known) -> Sequence[Level]:
        return [Level(known.get("q"), known["q_hat"], variance=_variance(known, "q"))]


class OneStep(Ansatz):
    """Replicas form clusters of size m, with the overlap q₁ within one and q₀ between two."""

    breaking = (Breaking("q1_hat", "m", replicon="replicon"),)

    def __init__(self, complements: Sequence[str]) -> None:
        self.complements = complements

    def order(self, norm: float | None) -> Mapping[str, Order]:
        return {
            "q0": Order(0, norm, "max"),
            "q1" if norm == 1 else "variance": Order(0, norm, "max"),
            "m": Order(0, 1, "max", fixable=True),
            "q0_hat": _POSITIVE,
            "q1_hat": Order(lambda q0_hat: q0_hat, None, "conjugate"),
        }

    def levels(self, known: Known) -> Sequence[Level]:
        return [
            Level(known["q0"], known["q0_hat"], variance=known.get(COMPLEMENT + "q0")),
            Level(known.get("q1"), known["q1_hat"], known["m"], _variance(known, "q1")),
        ]


class Minimum(Ansatz):
    """Replica symmetry as T → 0. The replicas coincide, but the response β(Q − q) stays finite."""

    def order(self, norm: float | None) -> Mapping[str, Order]:
        return {"response": Order(0, None, "max"), "q_hat": _POSITIVE}

    def levels(self, known: Known) -> Sequence[Level]:
        return [Level(None, known["q_hat"], variance=known["response"])]


def _variance(known: Known, overlap: str) -> Array:
    return known[COMPLEMENT + overlap if overlap in known else "variance"]
