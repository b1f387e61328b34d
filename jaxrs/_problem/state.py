"""The result at one point."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import jax
import numpy as np
from jax import Array

from jaxrs._numerics.staging import is_traced
from jaxrs._problem.evidence import Evidence
from jaxrs._problem.formulas import suggest
from jaxrs._problem.status import Status

_MOST_DIGITS = 10


class Inquiry(Protocol):
    """What can be worked out later of a state that the host has found."""

    @property
    def errors(self) -> dict[str, np.ndarray]: ...

    @property
    def explanation(self) -> str: ...


class State(Mapping[str, Array]):
    """A solution: a mapping from the model's outputs to their values, all NaN unless `ok`.

    It is a pytree, so `jit` and `vmap` can return it.
    """

    _evidence: Evidence | None = None  # It is no leaf, so that a State's tree is its outputs'.
    _deferred: Inquiry | None = None

    def __init__(self, outputs: Mapping[str, Array], status: Array) -> None:
        self._outputs = dict(outputs)
        self._status = status

    @property
    def ok(self) -> Array:
        """True for a converged state with accurate integrals that is stable within its ansatz."""
        return self._status == int(Status.OK)

    @property
    def status(self) -> Status | Array:
        """A `Status`, or an array of its codes under `jit` and `vmap`."""
        single = not is_traced(self._status) and np.ndim(self._status) == 0
        return Status(int(self._status)) if single else self._status

    @property
    def evidence(self) -> Evidence:
        """How `solve` or `states` found it: the residual, steps, nodes and each start's fate."""
        if self._evidence is None:
            raise AttributeError(
                "only a State straight from solve or states has its evidence: under jit or vmap, "
                "read it inside the function and return what you need"
            )
        return self._evidence

    @property
    def errors(self) -> dict[str, np.ndarray]:
        """An estimate of the absolute error of each output, from its integrals and from rounding.

        It is worked out when it is first asked for, by solving again a few times.
        """
        return dict(self._inquiry("errors").errors)

    def explain(self) -> str:
        """Why the state is flagged and what would mend that, with its best iterate. Print it.

        With no stable state it tries the opposite sign and other roles, as `check` does.
        """
        return _Text(self._inquiry("an explanation").explanation)

    def _inquiry(self, wanted: str) -> Inquiry:
        if self._deferred is None:
            raise AttributeError(
                f"only a State straight from solve or states has {wanted}: solve that point again, "
                "outside jit and vmap"
            )
        return self._deferred

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_deferred": None}  # It holds the model, which need not pickle.

    def __getitem__(self, name: str) -> Array:
        if name not in self._outputs:
            raise KeyError(f"no output {name!r}: {suggest(name, self._outputs)}")
        return self._outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def __repr__(self) -> str:
        status = self.status if isinstance(self._status, Array | np.ndarray) else self._status
        verdict = f"{status.name}: {status.message}" if isinstance(status, Status) else status
        errors = None
        if self._deferred and status is Status.OK and not any(map(is_traced, self.values())):
            with contextlib.suppress(LookupError):
                errors = self.errors
        hint = ["  explain() tells more."] * (
            self._deferred is not None and status is not Status.OK
        )
        return "\n".join([f"State ({verdict})", *table(self, errors), *hint])


class _Text(str):
    """A notebook shows it as it would be printed."""

    __slots__ = ()
    __repr__ = str.__str__


def _flatten(state: State) -> tuple[tuple[Any, ...], tuple[str, ...]]:
    return (state._status, *state._outputs.values()), tuple(state._outputs)


def _unflatten(names: tuple[str, ...], leaves: Any) -> State:
    return State(dict(zip(names, leaves[1:], strict=True)), leaves[0])


jax.tree_util.register_pytree_node(State, _flatten, _unflatten)


def table(values: Mapping[str, Any], errors: Mapping[str, Any] | None = None) -> list[str]:
    """An entry for each name and its value, aligned, with no more digits than its error allows."""
    width = max(map(len, values), default=0)
    indent = "\n" + " " * (width + 4)
    shown = {name: _shown(value, (errors or {}).get(name, 0)) for name, value in values.items()}
    return [f"  {name:<{width}}  {indent.join(text.splitlines())}" for name, text in shown.items()]


def _shown(value: Any, error: Any) -> str:
    if is_traced(value) or not hasattr(value, "__array__"):
        return repr(value)
    numbers = np.asarray(value)
    if numbers.dtype.kind != "f":
        return np.array2string(numbers, threshold=12)
    errors = np.broadcast_to(error, numbers.shape)

    def element(index: Any) -> str:
        return _digits(float(numbers.flat[index]), float(errors.flat[index]))

    places = np.arange(numbers.size).reshape(numbers.shape)
    text = np.array2string(places, formatter={"int": element}, threshold=12)
    return text + "  (no digit is significant)" * bool(
        np.all((numbers != 0) & (errors >= abs(numbers)))
    )


def _digits(value: float, error: float) -> str:
    if not (error > 0 and math.isfinite(value)):
        return f"{value:.{_MOST_DIGITS}g}"
    if error >= abs(value):
        return f"0 ± {error + abs(value):.0e}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error))
    if digits >= _MOST_DIGITS:
        return f"{value:.{_MOST_DIGITS}g}"
    return f"{value:#.{max(digits, 1)}g} ± {error:.0e}".replace(".e", "e").replace(". ", " ")
