"""`spin_glass`: the model of any mixed p-spin glass, with any number of steps of breaking."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from jaxrs._problem.declarations import Parameter
from jaxrs._problem.formulas import choose
from jaxrs._problem.model import Model
from jaxrs.parts._parisi.model import Declared, model_for, steps_of
from jaxrs.parts._parisi.spins import ColdIsing, Ising, Sphere

_HIGHEST_ORDER = 32  # The nodes of a hierarchy resolve no higher power of q.


def spin_glass(
    mixture: Mapping[int, float], ansatz: str, *, spins: str = "ising", setting: str = "gibbs"
) -> Model:
    """Spins whose energy has the covariance N Σ c qᵖ/2, at a `temperature` and in a `field`.

    `models.PSpin` and `models.SK` are this with a name and a sampler, and describe the outputs.

    Args:
        mixture: Each order p, from 2 to 32, with its weight c.
        ansatz: "rs", "1rsb", "2rsb" and so on up to "16rsb", or "full".
        spins: "ising" or "spherical".
        setting: "gibbs", or "minimum" for T = 0. That is for Ising spins with the order 2 alone,
            and two steps or more.
    """
    weights, steps = _checked(mixture), 0 if ansatz == "rs" else steps_of(ansatz)
    if steps is None:
        choose("ansatz", ansatz, dict.fromkeys(["rs", "1rsb", "full"]), ", or more steps, as 2rsb")
    kind = choose("spins", spins, {"ising": Ising, "spherical": Sphere})
    is_sk = kind is Ising and [*weights] == [2]
    assert steps is not None

    field, defaults = {"field": Parameter()}, {"field": 0.0}
    if choose("setting", setting, {"gibbs": False, "minimum": True}):
        if not is_sk or steps < 2:
            raise ValueError(
                "setting='minimum' is for Ising spins with the order 2 alone, and two steps or "
                "more: take a low temperature, or models.SK for fewer steps"
            )
        glass = ColdIsing(weights[2] ** 0.5, math.isinf(steps))
        return model_for(glass, steps - 1, Declared(field, defaults, ground_state=True))
    parameters = {"temperature": Parameter(0, exclude="lower"), **field}
    return model_for(kind(weights), steps, Declared(parameters, defaults))


def _checked(mixture: Any) -> dict[int, float]:
    """The orders that have any weight, the lowest first."""
    if not isinstance(mixture, Mapping):
        raise TypeError(f"a mixture maps each order to its weight, as {{3: 1}}, not {mixture!r}")
    for order, weight in mixture.items():
        is_whole = isinstance(order, numbers.Real) and float(order).is_integer()
        if not (is_whole and 2 <= order <= _HIGHEST_ORDER):
            raise ValueError(
                f"an order of a mixture is a whole number from 2 to {_HIGHEST_ORDER}, not {order!r}"
            )
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf):
            raise ValueError(
                f"the weight of the order {order} is a variance, so it must be a finite number "
                f"that is not negative, not {weight!r}"
            )
    weights = {int(order): float(weight) for order, weight in sorted(mixture.items()) if weight}
    if not weights:
        raise ValueError("the mixture is empty: give some order a positive weight, as in {3: 1}")
    return weights
