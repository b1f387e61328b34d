"""The spherical perceptron of Gardner (1988), with the teacher of Györgyi and Tishby (1990).

Under replica symmetry, with a = γR/√(q − γ²R²),

    βf = −½ ln(1 − q) − (q − R²)/(2(1 − q))
         − 2α ∫Du H(−a u) ln[e^−β + (1 − e^−β) H((κ − √q u)/√(1 − q))].
"""

from jaxrs.models._network import Network


class SphericalPerceptron(Network):
    """A perceptron with Σ w² = N that counts an example as an error unless y·h ≥ κ.

    The parameters are `alpha`, `temperature`, `margin` (κ) and `gamma`, the correlation of the
    teacher's field with the part that the student can see. γ = 0 is the storage problem of
    Gardner (1988).

    Args:
        ansatz: "rs", "1rsb" (give `m` to fix it) or "annealed".
    """

    _NAMED_BY = "{ansatz}"

    def __init__(self, ansatz: str = "rs") -> None:
        super().__init__("spherical", "larger", "margin", ansatz=ansatz)
