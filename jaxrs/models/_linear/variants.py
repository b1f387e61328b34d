"""Training in time, a finite size and a noisy teacher: where each holds, and what it changes."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs import Parameter
from jaxrs.models._linear import corrections, training
from jaxrs.models._linear.settings import INPUT_NOISES, Known
from jaxrs.models._linear.teachers import own_parameters

PARAMETERS = {"time": Parameter(0), "weights": Parameter(1), "teacher_weight_noise": Parameter(0)}

_NEEDS = {
    "time": "each mode relaxes by itself",
    "weights": "the spectrum is that of Gaussian inputs alone",
    "teacher_weight_noise": "the student learns the noise as it learns the teacher",
}
_NOT_LINEAR = {
    "weights": "the term in 1/N depends on the higher moments of any other",
    "teacher_weight_noise": "it would change the effective gain and noise of any other",
}


def schedule_parameters(schedule: Any, taken: Collection[str]) -> dict[str, bool]:
    """Its arguments after the time, and whether each must be given."""
    if schedule is None:
        return {}
    if not callable(schedule) or not inspect.signature(schedule).parameters:
        raise TypeError(
            f"a schedule is the temperature as a function of the time, not {schedule!r}"
        )
    return own_parameters(schedule, {*taken} - {"temperature"})


@dataclasses.dataclass(frozen=True)
class Variants:
    """What a student's structure says of them. `takes` are the parameters of its `cooling`."""

    prior: str
    is_linear: bool
    inputs: str
    cooling: Callable[..., Any] | None
    takes: tuple[str, ...]

    @property
    def schedule(self) -> Callable[[Known, Array], Array] | None:
        """The temperature at a time, given the parameters."""
        return self._temperature if self.cooling else None

    def at_equilibrium(self, known: Known) -> Known:
        """The parameters of the state that the solver finds. It raises if no formula holds.

        Training needs no such state, so it is given one that always exists.
        """
        self._check(known)
        if "time" in known:
            return {**known, "weight_decay": jnp.ones(())}
        if "teacher_weight_noise" in known:
            return corrections.with_the_noisy_teacher(known)
        return known

    def outputs(self, student: Any, log_response: Array, known: Known) -> dict[str, Array]:
        """Those that the variant defines, from the student at those parameters."""
        if "time" in known:
            schedule = (lambda time: self._temperature(known, time)) if self.cooling else None
            return training.outputs(student.task(), known, schedule)
        plain = student.outputs(log_response)
        if "teacher_weight_noise" in known:
            return corrections.against_the_clean_teacher(plain, known)
        if "weights" in known:
            found = corrections.at_a_finite_size(plain, known)
            holds = corrections.is_small(plain, known)
            return found | {"gen_error": jnp.where(holds, found["gen_error"], np.nan)}
        return plain  # type: ignore[no-any-return]

    def _temperature(self, known: Known, time: Array) -> Array:
        assert self.cooling
        return jnp.asarray(
            self.cooling(time, **{x: known[x] for x in self.takes if x in known}), float
        )

    def _check(self, known: Known) -> None:
        given = [name for name in PARAMETERS if name in known]
        if self.cooling and "time" not in given:
            raise ValueError("a student with a schedule has no equilibrium: give it a time")
        if len(given) > 1:
            raise ValueError(f"no formula has {' and '.join(given)} together: use simulate")
        for name in given:
            others = [x for x in (*INPUT_NOISES, "scaled_decay") if x in known]
            others += [f"the prior {self.prior!r}"] * (self.prior != "gaussian")
            others += ["binary inputs"] * (name == "weights" and self.inputs != "gaussian")
            if others:
                raise ValueError(
                    f"the formula for {name} holds under plain weight decay, where {_NEEDS[name]}, "
                    f"and not with {others[0]}: use simulate"
                )
            if name in _NOT_LINEAR and not self.is_linear:
                raise ValueError(
                    f"the formula for {name} holds for the teacher 'linear', since "
                    f"{_NOT_LINEAR[name]}: use simulate"
                )
