"""Logistic regression in high dimensions, after Aubin, Krzakala, Lu and Zdeborová (2020).

With χ the response and M Moreau's envelope of ln(1 + e^−h), the least energy of one weight is

    f = 2α ∫Du H(−a u) M(√Q u; χ) + λQ/2 − (Q − R²)/(2χ),

where a = R/√(Q − R²), for a teacher with no noise. It is a minimum in R and Q, and a maximum in χ.
"""

from jaxrs.models._network import Network


class LogisticRegression(Network):
    """The minimum of Σ ln(1 + e^(−y·h)) + λ|w|²/2, for the labels of a sign teacher.

    The parameters are `alpha` and `weight_decay` (λ). The teacher may have `noise` on its field and
    `flip` its labels. The inputs may have blocks, with an `input_variance` and `fractions`.
    """

    _NAMED_BY = ""

    def __init__(self) -> None:
        super().__init__("gaussian", "sign", "logistic", setting="minimum")
