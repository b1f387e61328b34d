"""The result at one point."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrs._numerics.staging import is_traced
from jaxrs._problem.evidence import Evidence
from jaxrs._problem.formulas import suggest
from jaxrs._problem.status import Status


class State(Mapping[str, Array]):
    """A solution: a mapping from the model's outputs to their values, all NaN unless `ok`.

    It is a pytree, so `jit` and `vmap` can return it.
    """

    _evidence: Evidence | None = None  # It is no leaf, so that a State's tree is its outputs'.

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
        return "\n".join([f"State ({verdict})", *table(self)])


def _flatten(state: State) -> tuple[tuple[Any, ...], tuple[str, ...]]:
    return (state._status, *state._outputs.values()), tuple(state._outputs)


def _unflatten(names: tuple[str, ...], leaves: Any) -> State:
    return State(dict(zip(names, leaves[1:], strict=True)), leaves[0])


jax.tree_util.register_pytree_node(State, _flatten, _unflatten)


def table(values: Mapping[str, Any]) -> list[str]:
    """An entry for each name and its value, aligned."""
    width = max(map(len, values), default=0)
    indent = "\n" + " " * (width + 4)
    return [f"  {k:<{width}}  {indent.join(_shown(v).splitlines())}" for k, v in values.items()]


def _shown(value: Any) -> str:
    if is_traced(value) or not hasattr(value, "__array__"):
        return repr(value)
    return np.array2string(np.asarray(value), formatter={"float": "{:.10g}".format}, threshold=12)
