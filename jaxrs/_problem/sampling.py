"""What a model must bring in order to be simulated at a finite size."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrs._numerics import internals
from jaxrs._problem.declarations import Formula, Parameter
from jaxrs._problem.formulas import arguments, evaluate, title
from jaxrs._problem.options import Options

Point = Mapping[str, Any]
"""The value of each parameter."""

Program = Callable[[Array, Any], Mapping[str, Any]]
"""Makes one sample from a key and some values. Programs that compare equal share compiled code."""

_OWN = ("key", "size")


class Plan(NamedTuple):
    """How a `Sampler` simulates one point at one size.

    Attributes:
        method: A name for the result's coordinate `method`.
        program: `program(key, values)` draws one system in `jax.numpy`, and returns a dict of its
            outputs. Plans whose programs compare equal share their compiled code.
        values: A tree of arrays, for the program.
        used: The parameters that had to be rounded, as they really are.
        numbers: How many numbers one sample holds in memory at once.
        steps: The length of its chain, if it runs one to equilibrium.
    """

    method: str
    program: Program
    values: Any
    used: Mapping[str, Any]
    numbers: int
    steps: int | None = None


class Sampler:
    """The finite systems of a model, for `Model(sampler=...)`. A subclass defines `plan`.

    A plain function is enough for most models. A sampler can also choose among methods, round a
    parameter and say so, refuse a size, and follow training in time.

    Attributes:
        parameters: Those that a finite system has, and the theory lacks.
        defaults: Theirs.
        timed: Whether it takes `time`, and then gives each output along it.
    """

    parameters: Mapping[str, Parameter] = {}
    defaults: Mapping[str, Any] = {}
    timed = False

    def check(self) -> None:
        """Raise if nothing can be simulated, whatever the parameters."""

    def plan(self, size: int, point: Point, options: Options, time: np.ndarray | None) -> Plan:
        """The plan for the parameters in `point`. It raises if the size or the method is out of
        reach."""
        raise NotImplementedError


class FunctionSampler(Sampler):
    """A user's function of `key`, `size` and parameters."""

    def __init__(self, function: Formula, known: Mapping[str, Parameter]) -> None:
        if not callable(function) or not set(_OWN) <= inspect.signature(function).parameters.keys():
            raise TypeError(
                f"a sampler is a function of key, size and parameters, unlike {title(function)}"
            )
        self.function = function
        own = {k: v for k, v in arguments(function).items() if k not in (*_OWN, *known)}
        self.parameters = dict.fromkeys(own, Parameter())
        self.defaults = {k: v.default for k, v in own.items() if v.default is not v.empty}

    def plan(self, size: int, point: Point, options: Options, time: np.ndarray | None) -> Plan:
        for name in ("method", "steps"):
            if getattr(options, name) is not None:
                raise ValueError(
                    f"Options({name}=...) is for the built-in samplers: give "
                    f"{title(self.function)} an argument, and pass that as a parameter"
                )
        values = {k: v for k, v in point.items() if k in arguments(self.function)}
        program = _Call(self.function, size)
        try:
            traced = _traced(program, values)
        except TypeError:  # Perhaps a parameter sets a shape, as α sets the number of examples.
            scalars = {k: self._plain(k, float(v)) for k, v in values.items() if not np.ndim(v)}
            values = {k: v for k, v in values.items() if k not in scalars}
            program = _Call(self.function, size, tuple(scalars.items()))
            try:
                traced = _traced(program, values)
            except jax.errors.JAXTypeError as error:
                raise TypeError(
                    f"the sampler {title(self.function)} cannot be traced by JAX: write it with "
                    "jax.numpy and jax.random, and jnp.where in place of if"
                ) from error
        sizes = [
            getattr(x.aval, "size", 1)
            for eqn in internals.unclosed(traced).eqns
            for x in eqn.outvars
        ]
        return Plan(title(self.function), program, values, {}, 3 * max(sizes, default=1))

    def _plain(self, name: str, value: float) -> float:
        """An argument whose default is an integer, such as a number of sweeps, stays one."""
        counts = isinstance(self.defaults.get(name), int) and value.is_integer()
        return int(value) if counts else value


def _traced(program: "_Call", values: Point) -> Any:
    shapes = {name: jax.ShapeDtypeStruct(np.shape(x), float) for name, x in values.items()}
    return _checked_trace(program, tuple(shapes.items()))


@functools.lru_cache(maxsize=256)
def _checked_trace(program: "_Call", shapes: tuple[tuple[str, Any], ...]) -> Any:
    """Two traces differ if the function draws numbers that would be compiled in."""
    first, second = (
        jax.make_jaxpr(lambda *given: program(*given))(jax.random.key(0), dict(shapes))
        for _ in range(2)
    )
    if _contents(first) != _contents(second):
        raise ValueError(
            f"the sampler {title(program.function)} has randomness that does not come from its "
            "key, so all its samples would share it: draw with jax.random, and not numpy.random"
        )
    return first


def _contents(traced: Any) -> list[bytes | str]:
    literals = [
        x.val for eqn in internals.unclosed(traced).eqns for x in eqn.invars if hasattr(x, "val")
    ]
    literals += [x.val for x in internals.unclosed(traced).outvars if hasattr(x, "val")]
    arrays = [x for x in (*traced.consts, *literals) if "key" not in str(getattr(x, "dtype", ""))]
    return [np.asarray(x).tobytes() for x in arrays]


@dataclasses.dataclass(frozen=True)
class _Call:
    function: Formula
    size: int
    fixed: tuple[tuple[str, float], ...] = ()

    def __call__(self, key: Array, values: Point) -> Mapping[str, Any]:
        known = {**values, **dict(self.fixed), "key": key, "size": self.size}
        result = evaluate(self.function, known)
        if not isinstance(result, Mapping) or not result:
            raise ValueError(
                f"the sampler {title(self.function)} must return a dict of outputs by name, not "
                f"{result!r:.60}"
            )
        return dict(result)
