"""What tells one model from another in a later process, perhaps under other versions.

Two things are compared. The digest of the user's own code notices any edit, but only under one
version of Python. The values at some fixed places notice what that cannot see, such as a change in
another module, and do not mind how they were computed.
"""

import dis
import functools
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._compile.kernel import Kernel
from jaxrs._problem.fingerprint import as_numbers, is_part, members, reachable
from jaxrs._problem.formulas import evaluate
from jaxrs._problem.landscape import Landscape, Values

PROBES = 8

_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
# How these are laid out depends on what else was compiled with the function, as in a notebook.
_INCIDENTAL = ("NOP", "PUSH_NULL", "EXTENDED_ARG", "RESUME", "PRECALL", "NOT_TAKEN")


def identity(landscape: Landscape, points: Sequence[Mapping[str, np.ndarray]]) -> dict[str, Any]:
    """Plain data. `points` are `PROBES` values of the parameters."""
    model = landscape.declared
    roles = [(name, order.role, order.include) for name, order in model.order.items()]
    found: dict[str, Any] = {"name": model.name, "order": [name for name, *_ in roles]}
    if model.built_in:  # Its name says all.
        return found
    formulas = [getattr(x, "calls", x) if _is_foreign(x) else x for x in model.formulas()]
    formulas = [x for x in formulas if not _is_foreign(x)] + [*model.origins]
    formulas += [(step.overlap, step.size) for step in model.breaking or ()]
    structured = (x for x in model.order.values() if x.structure)
    formulas += [(order.structure, np.asarray(order.diagonal, float)) for order in structured]
    code = hashlib.sha256("\n".join(_words([roles, formulas], set())).encode()).hexdigest()
    python = "{}.{}".format(*sys.version_info)
    return found | {"python": python, "code": code, "values": _probed(landscape, points)}


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """In words, if there is one."""
    if old["name"] != new["name"]:
        return f"its model is {old['name']}, and not {new['name']}"
    edited = old["order"] != new["order"] or ("code" in old) != ("code" in new)
    if not edited and "code" in old:
        edited = old["python"] == new["python"] and old["code"] != new["code"]
        for name in old["values"].keys() & new["values"].keys():
            before, now = (np.array(side["values"][name], float) for side in (old, new))
            edited |= not np.allclose(before, now, rtol=1e-7, atol=1e-9, equal_nan=True)
    return f"the model {old['name']} has been edited, or a value that it reads" if edited else None


def _is_foreign(value: object) -> bool:
    if not isinstance(value, types.FunctionType):
        return False
    own = str(value.__module__).partition(".")[0] == "jaxrs"
    return own or value.__code__.co_filename.startswith(_INSTALLED)


def _words(value: object, seen: set[int]) -> Iterator[str]:
    """All that a value can reach by name, short of installed code."""
    if isinstance(value, int | float | complex | str | np.number | None):
        yield repr(value.item() if isinstance(value, np.number) else value)
    elif (numbers := as_numbers(value)) is not None:
        yield f"{numbers.shape} {hashlib.sha256(numbers.tobytes()).hexdigest()}"
    elif isinstance(value, frozenset | set):
        yield from sorted(map(repr, value))
    elif isinstance(value, types.CodeType):
        yield from _instructions(value, seen)
    elif id(value) not in seen:
        seen = seen | {id(value)}
        for part in _parts(value):
            yield from _words(part, seen)


def _parts(value: object) -> Sequence[object]:
    if isinstance(value, dict):
        return [*value.items()]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if is_part(value):
        return members(value)
    if callable(value) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, types.MethodType):
        return [value.__func__]
    if isinstance(value, types.FunctionType) and not _is_foreign(value):
        return [value.__code__, *reachable(value)]
    return []


def _instructions(code: types.CodeType, seen: set[int]) -> Iterator[str]:
    """Comments, docstrings, layout and the function's own name are not among them."""
    for step in dis.get_instructions(code):
        if step.opname not in _INCIDENTAL:
            yield step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
            if step.opcode in dis.hasconst:  # Python 3.11 gives no value for a call's keywords.
                yield from _words(code.co_consts[step.arg or 0], seen)
            elif step.opcode not in dis.hasjrel:
                yield from _words(step.argval, seen)


def _probed(landscape: Landscape, points: Sequence[Mapping[str, np.ndarray]]) -> dict[str, Any]:
    """Each output, summed over its elements, at places spread over the order parameters' domain.

    The places and the rule are part of the stores' format. The rule need not be accurate, so a
    better one would give other values, and no earlier store would be recognised.
    """
    landscape = landscape.unfitted()
    # The library's own starts and its own ranking may change from one release to the next.
    rule = landscape.model.equilibrium
    ignored = landscape.SCORE if _is_foreign(getattr(rule, "calls", rule)) else None
    own_starts = [x for x in landscape.model.starts if not any(map(_is_foreign, x.values()))]

    def outputs(params: Values, phase: Array) -> Values:
        point: Values = {}
        for k, name in enumerate(landscape.model.order):
            shape, interval = landscape.shapes[name], landscape.interval(name, point, params)
            turns = phase * (k + 1) + jnp.arange(np.prod(shape)).reshape(shape)
            point |= landscape.entries(name, interval, interval.place(jnp.sin(turns) + 0.3))
        if inner := landscape.model.inner:  # Most values of its variables stand for nothing.
            point[inner.name] *= 0
        level = jnp.asarray(max(6 - 2 * landscape.depth, 0))
        found = landscape.outputs.unpack(landscape.observe(point, params, level))
        for k, state in enumerate(landscape.model.boundary_states):
            found[f"boundary state {k}"] = jnp.nan_to_num(
                landscape.boundary(state, params), posinf=1, neginf=-1
            )
            found[f"boundary state {k} exists"] = landscape.exists(state, params)
        for k, start in enumerate(own_starts):
            found |= {f"start {k} {x}": jnp.asarray(evaluate(y, params)) for x, y in start.items()}
        found |= {"admission": landscape.admission(params)}
        return {name: value.sum() for name, value in found.items() if name != ignored}

    probe = Kernel(outputs)
    found = [probe(dict(point), np.asarray(1.0 + k)) for k, point in enumerate(points)]
    return {name: [repr(float(one[name])) for one in found] for name in found[0]}
