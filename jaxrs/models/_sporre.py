"""The two networks with weights ±1 of Sporre (1995), which learn from a larger teacher.

The energy counts the errors. Under replica symmetry

    βf = (1 − q) q̂/2 + R R̂ − ∫Du ln 2cosh(R̂ + √q̂ u) − 2α ∫Du H(a u) ln[e^−β + (1 − e^−β) H(b u)],

with a = R_e/√(q_e − R_e²) and b = √(q_e/(1 − q_e)). The networks differ only in R_e and q_e, the
correlations of the fields at the output unit.
"""

from jaxrs.models._network import Network


class BinaryPerceptron(Network):
    """A perceptron with weights ±1 that sees a fraction γ² of its teacher's inputs.

    R_e = γR and q_e = q. The parameters are `alpha`, `temperature` and `gamma`.

    Args:
        ansatz: "rs" for replica symmetry; "frozen" for the one-step breaking that sets in where
            the entropy reaches zero; "1rsb" for one step with q₁ < 1, where giving `m` fixes it;
            "annealed"; or "high_t" for the limit α, T → ∞, in which `alpha_beta` takes the place
            of `alpha` and `temperature`.
    """

    _NAMED_BY = "{ansatz}"

    def __init__(self, ansatz: str = "rs") -> None:
        super().__init__("binary", "larger", "error_count", ansatz=ansatz)


class TreeCommittee(Network):
    """A tree committee machine with weights ±1 and many hidden units, smaller than its teacher.

    R_e = (2/π) γ arcsin(δR) and q_e = (2/π) arcsin q. The parameters are `alpha`, `temperature`,
    `gamma` (γ² is the fraction of the teacher's hidden units that it has) and `delta` (δ² is the
    fraction of each unit's inputs that it sees).

    Args:
        ansatz: As for `BinaryPerceptron`.
    """

    _NAMED_BY = "{ansatz}"

    def __init__(self, ansatz: str = "rs") -> None:
        super().__init__("binary", "larger", "error_count", ansatz=ansatz, architecture="tree")
