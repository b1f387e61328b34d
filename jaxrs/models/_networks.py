"""The binary perceptron and the binary tree committee machine of Sporre (1995)."""

from typing import Any, ClassVar

from jaxrs._problem.formulas import suggest
from jaxrs._problem.model import Model
from jaxrs.models._ansatzes import ANSATZES
from jaxrs.models._architectures import PERCEPTRON, TREE, Architecture
from jaxrs.models._freezing import frozen

_LABELS = {
    "alpha": r"$\alpha$",
    "alpha_beta": r"$\alpha\beta$",
    "gamma": r"$\gamma$",
    "delta": r"$\delta$",
    "R": "$R$",
    "q": "$q$",
    "one_minus_R": "$1-R$",
    "one_minus_q": "$1-q$",
    "R_hat": r"$\hat R$",
    "q_hat": r"$\hat q$",
    "gen_error": r"$\varepsilon_g$",
    "train_error": r"$\varepsilon_t$",
}


class _Network(Model):
    _architecture: ClassVar[Architecture]

    def __init__(self, ansatz: str = "rs") -> None:
        if ansatz not in ANSATZES:
            raise ValueError(f"unknown ansatz {ansatz!r}: {suggest(ansatz, ANSATZES)}")
        parts = ANSATZES[ansatz](self._architecture)
        parts["labels"] = parts.get("labels", {}) | _LABELS
        super().__init__(**parts, name=f"{type(self).__name__}({ansatz!r})")
        self.ansatz = ansatz
        self._identity = (type(self).__module__, type(self).__qualname__, ansatz)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ansatz,)


@frozen.register
def _(model: _Network) -> Model:
    if model.ansatz != "rs":
        raise ValueError(f"only a replica-symmetric model can be frozen, and not {model.name}")
    return type(model)("frozen")


class BinaryPerceptron(_Network):
    """A perceptron with weights ±1 that sees a fraction γ² of its teacher's inputs.

    R_e = γR and q_e = q. The parameters are `alpha`, `temperature` and `gamma`.

    Args:
        ansatz: "rs" for replica symmetry; "frozen" for the one-step breaking that sets in where
            the entropy reaches zero; or "high_t" for the limit α, T → ∞, in which `alpha_beta`
            takes the place of `alpha` and `temperature`.
    """

    _architecture = PERCEPTRON


class TreeCommittee(_Network):
    """A tree committee machine with weights ±1 and many hidden units, smaller than its teacher.

    R_e = (2/π) γ arcsin(δR) and q_e = (2/π) arcsin q. The parameters are `alpha`, `temperature`,
    `gamma` (γ² is the fraction of the teacher's hidden units that it has) and `delta` (δ² is the
    fraction of each unit's inputs that it sees).

    Args:
        ansatz: As for `BinaryPerceptron`.
    """

    _architecture = TREE
