"""The mixed p-spin glass (Derrida 1980; Gross and Mézard 1984; Crisanti and Sommers 1992).

Its energy is −Σ J s₁ ⋯ s_p − h Σ s, with independent Gaussian couplings of each order p. The part
with the couplings has the covariance N ξ(q) between two configurations, where ξ(q) = Σ c_p q^p/2.
"""

from typing import Any

import numpy as np

from jaxrs import Model
from jaxrs.models._finite.glasses import GlassSampler
from jaxrs.models._spins import LABELS
from jaxrs.parts import Family, spin_glass


def _build(terms: frozenset[tuple[int, float]], ansatz: str, spins: str) -> Model:
    mixture = dict(terms)
    model = spin_glass(mixture, ansatz, spins=spins)
    return model.replace(labels=LABELS, sampler=GlassSampler(mixture) if spins == "ising" else None)


class PSpin(Family):
    """A spin glass with couplings among p spins, or with a mixture of such orders.

    The parameters are `temperature` and `field`. The outputs are those of `SK` with several steps.

    Args:
        mixture: Each order p, from 2 to 32, with its weight: {2: 1} is `SK`, and {3: 1} the 3-spin
            glass. One order alone may be given as a number, and several as pairs.
        ansatz: "rs", "1rsb", "2rsb" and so on up to "16rsb", or "full".
        spins: "ising" for ±1, or "spherical" for Σ s² = N.
    """

    def __init__(self, mixture: Any, ansatz: str = "rs", *, spins: str = "ising") -> None:
        if isinstance(mixture, int | float | np.integer):
            mixture = {mixture: 1}
        elif isinstance(mixture, list | tuple) and all(np.shape(x) == (2,) for x in mixture):
            mixture = dict(mixture)
        spin_glass(mixture, "rs")  # It refuses what is no mixture.
        terms = sorted((int(order), float(weight)) for order, weight in mixture.items() if weight)
        shown = ", ".join(f"{order}: {weight!r}".removesuffix(".0") for order, weight in terms)
        name = type(self).__name__ + "({{" + shown + "}}, ansatz={ansatz}, spins={spins})"
        structure = {"terms": frozenset(terms), "ansatz": ansatz, "spins": spins}
        super().__init__(_build, structure, name=name)
