"""The settings of a search, a sweep, an optimisation and a simulation."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any


def check_count(name: str, value: object, least: int, why: str = "") -> None:
    """Raise unless the value is a large enough integer."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer, at least {least}{why}, not {value!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Settings for every call that solves or simulates a model. The defaults need no tuning.

    Args:
        state: Which stable state to give: 0 is the equilibrium, 1 the best metastable state, and so
            on. Where there are not that many, the status is `NO_SOLUTION`.
        starts: How many starting points to spread over the domain, besides the model's own. The
            default grows with the number of order parameters, and is 0 for the equilibrium of a
            model that has starts of its own. Giving it makes a sweep search every point in full.
        nodes: The fewest quadrature nodes that the search begins with. Every answer is refined from
            there until two rules agree.
        outputs: The outputs to compute. The default is all.
        progress: Whether to show a bar. The default is to show one, in a terminal or a notebook,
            once the work has run for a second.
        batch_size: Points or samples that are computed together. The default suits the device.
        threads: Batches that run at once. The default keeps every core busy.
        chunk_size: The most points that a sweep stores, or sends to a worker, at a time. The
            default gives 8 chunks or more to a large grid. An existing store keeps its own.
        client: A `dask.distributed.Client`, whose workers are to solve the chunks of a sweep.
            `optimize` and `simulate` refuse one.
        optimizer: The optax optimiser of `optimize`. The default is L-BFGS with a line search.
        steps: The most steps that it may take, 2000 by default; or the steps of a simulation.
        bounds: A pair (lower, upper) for each tuned parameter that is to stay in a part of its
            domain. Either may be None.
        method: How `simulate` samples a built-in model: "exact", "langevin", "enumeration",
            "tempering", "newton" or "amp". The default suits the model and the size.
        evidence: Whether a sweep tells how it found each point, and where its time went.
        errors: Whether a sweep estimates the error of each output x, as the variable `error_of_x`.
        tolerance: The relative error that `ok` allows, from 1e-11 to 0.1. A looser one is for
            integrals in many dimensions, where the default is out of reach.
    """

    state: int = 0
    starts: int | None = None
    nodes: int = 32
    outputs: Sequence[str] | None = None
    progress: bool | None = None
    batch_size: int | None = None
    threads: int | None = None
    chunk_size: int | None = None
    client: Any = None
    optimizer: Any = None
    steps: int | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    method: str | None = None
    evidence: bool = False
    errors: bool = False
    tolerance: float = 1e-8

    def __post_init__(self) -> None:
        least = {"state": 0, "starts": 0}
        least |= dict.fromkeys(["nodes", "batch_size", "threads", "chunk_size", "steps"], 1)
        for name, smallest in least.items():
            value = getattr(self, name)
            if value is not None or name in ("state", "nodes"):
                check_count(name, value, smallest)
        for name in ("evidence", "errors"):
            if not isinstance(getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if not (isinstance(self.tolerance, numbers.Real) and 1e-11 <= self.tolerance <= 0.1):
            raise ValueError(f"tolerance must be from 1e-11 to 0.1, not {self.tolerance!r}")
        if self.nodes > 2**16:
            raise ValueError(f"nodes must be at most {2**16}, not {self.nodes}")
        if self.client is not None and not hasattr(self.client, "nthreads"):
            raise TypeError(f"client must be a dask.distributed.Client, not {self.client!r}")
        if self.optimizer is not None and not hasattr(self.optimizer, "update"):
            raise TypeError(f"optimizer must be like optax.adam(0.1), not {self.optimizer!r}")
        if self.bounds is not None and not (
            isinstance(self.bounds, Mapping)
            and all(isinstance(x, tuple | list) and len(x) == 2 for x in self.bounds.values())
        ):
            raise TypeError(f"bounds must map names to pairs (lower, upper), not {self.bounds!r}")
        if self.outputs is not None:
            names = (self.outputs,) if isinstance(self.outputs, str) else tuple(self.outputs)
            if not names:
                raise ValueError("outputs is empty: name at least one, or leave it out for all")
            object.__setattr__(self, "outputs", tuple(dict.fromkeys(names)))
