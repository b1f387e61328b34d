"""Networks that have names of their own."""

from jaxrs.models._network.network import Network


class BinaryPerceptron(Network):
    """A perceptron with weights ±1 that sees a fraction γ² of its teacher's inputs.

    R_e = γR and q_e = q. The parameters are `alpha`, `temperature` and `gamma`.

    Args:
        ansatz: "rs" for replica symmetry; "frozen" for the one-step breaking that sets in where
            the entropy reaches zero; "1rsb" for one step with q₁ < 1, where giving `m` fixes it;
            "annealed"; or "high_t" for the limit α, T → ∞, in which `alpha_beta` takes the place
            of `alpha` and `temperature`.
    """

    def __init__(self, ansatz: str = "rs") -> None:
        super().__init__("binary", "larger", "error_count", ansatz=ansatz)
        self._rename(ansatz)


class TreeCommittee(Network):
    """A tree committee machine with weights ±1 and many hidden units, smaller than its teacher.

    R_e = (2/π) γ arcsin(δR) and q_e = (2/π) arcsin q. The parameters are `alpha`, `temperature`,
    `gamma` (γ² is the fraction of the teacher's hidden units that it has) and `delta` (δ² is the
    fraction of each unit's inputs that it sees).

    Args:
        ansatz: As for `BinaryPerceptron`.
    """

    def __init__(self, ansatz: str = "rs") -> None:
        super().__init__("binary", "larger", "error_count", ansatz=ansatz, architecture="tree")
        self._rename(ansatz)


class SphericalPerceptron(Network):
    """A perceptron with Σ w² = N that counts an example as an error unless y·h ≥ κ.

    The parameters are `alpha`, `temperature`, `margin` (κ) and `gamma`, the correlation of the
    teacher's field with the part that the student can see. γ = 0 is the storage problem of
    Gardner (1988).

    Args:
        ansatz: "rs", "1rsb" (give `m` to fix it) or "annealed".
    """

    def __init__(self, ansatz: str = "rs") -> None:
        super().__init__("spherical", "larger", "margin", ansatz=ansatz)
        self._rename(ansatz)


class CompressedSensing(Network):
    """Bayes-optimal recovery of a sparse signal from αN noisy linear measurements.

    A fraction `density` of the weights is standard normal, and the rest are 0. Each measurement has
    Gaussian noise of variance `noise`. The output `mse` is the squared error of one component.
    """

    def __init__(self) -> None:
        super().__init__("gauss_bernoulli", "linear", setting="bayes")
        self._rename()


class LogisticRegression(Network):
    """The minimum of Σ ln(1 + e^(−y·h)) + λ|w|²/2, for the labels of a sign teacher.

    The parameters are `alpha` and `weight_decay` (λ). The teacher may have `noise` on its field and
    `flip` its labels. The inputs may have blocks, with an `input_variance` and `fractions`.
    """

    def __init__(self) -> None:
        super().__init__("gaussian", "sign", "logistic", setting="minimum")
        self._rename()
