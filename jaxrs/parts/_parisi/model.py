"""The `Model` of a glass under the ansatz "<k>rsb" or "full", with its outputs."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._problem.declarations import Formula, Order
from jaxrs._problem.formulas import formula_of
from jaxrs._problem.inner import Inner
from jaxrs._problem.model import Model, definition_of, model_of
from jaxrs.parts._parisi import equations, grid, newton, nodes, search
from jaxrs.parts._parisi.equations import Verdict
from jaxrs.parts._parisi.glass import Glass, Path
from jaxrs.parts._parisi.hierarchy import NO_RAMP, Hierarchy
from jaxrs.parts._protocols import Known

MOST_STEPS = 16
FULL = math.inf

_MEMORY, _STATE = "_hierarchy", "_state"
_SLOTS = 4  # Of "full", for a glass whose symmetry may break in several pieces.
_ACCURACY, _DRAWN = 1e-8, 1e-4  # Two grids agree so well on a number, and on a curve.
_SHOWN_AS_ZERO = 1e-6  # A ramp's replicon.
_CURVES = ("x", "q_of_x", "p_of_q")
_TRANSITIONS = ("_onset", "_gardner")

_ADVICE = (
    "No hierarchy of overlaps was found that could be vouched for. If the symmetry breaks in more "
    "pieces than the search tries, a few steps such as '3rsb' still give a close bound. If the "
    "point is too cold for the finest grid of fields, try Options(tolerance=1e-6)."
)


def steps_of(ansatz: Any) -> float | None:
    """The steps that a name such as "3rsb" or "full" stands for, or None for any other name."""
    if not isinstance(ansatz, str) or not (match := re.fullmatch(r"([0-9]+)rsb|full", ansatz)):
        return None
    if not match[1]:
        return FULL
    if not 1 <= int(match[1]) <= MOST_STEPS:
        raise ValueError(
            f"the ansatz {ansatz!r} must have from 1 to {MOST_STEPS} steps: no step is 'rs', and "
            "the limit of many is 'full'"
        )
    return int(match[1])


class Declared(NamedTuple):
    """What a glass's model has besides its hierarchy, as for a `Model`."""

    parameters: Mapping[str, Any]
    defaults: Mapping[str, Any]
    order: Mapping[str, Order] = {}
    starts: Sequence[Mapping[str, Any]] = ({},)
    observables: Mapping[str, Formula] = {}
    ground_state: bool = False


def model_for(glass: Glass, steps: float, declared: Declared) -> Model:
    """With `steps` slots for steps or, if that is `FULL`, with a ramp among its slots."""
    is_full = steps == FULL
    slots = (1 if glass.continuous else _SLOTS) if is_full else max(int(steps), 1)
    # The memory, in units, is [kept_to, used + 1, ramp, *numbers], and all 0 for a new search.
    # kept_to is 1 to keep to replica symmetry, 2 to one step, and otherwise 0: see `Inner`.
    size = 3 + 1 + 2 * slots + nodes.COUNT * is_full + glass.own_count
    given = [*declared.order, *declared.parameters]

    def recalled(known: Known) -> Hierarchy:
        return _unpacked(Hierarchy.blank(glass, slots, is_full), known[_MEMORY][1:] / Inner.UNIT)

    def formula(function: Callable[[Known, Hierarchy], Any]) -> Formula:
        return formula_of([_MEMORY, *given], lambda x: function(x, recalled(x)), declared.defaults)

    def free_energy(known: Known, at: Hierarchy) -> Array:
        return glass.profile(known, at.path(glass, known), at.own, grid.in_force()).potential

    def solved(known: Known, remembered: Hierarchy) -> tuple[Array, Mapping[str, Array], Array]:
        is_new = ~(jnp.abs(known[_MEMORY]).sum() > 0)
        live = {name: jnp.asarray(known[name], float) for name in given if name in known}
        fixed, remembered = lax.stop_gradient((live, remembered))
        system = newton.System.of(glass, fixed, grid.in_force().level, remembered)
        kept_to = jnp.round(lax.stop_gradient(known[_MEMORY][0]) / Inner.UNIT)
        most = jnp.where((kept_to == 1) | (kept_to == 2), kept_to - 1, FULL)
        best = search.found(system, steps, most, remembered, is_new)
        at = best.hierarchy
        numbers = newton.attached(system, at, live) + jnp.where(best.exists, 0, np.nan)
        slopes = dict(zip(glass.slopes, at.with_numbers(numbers).own, strict=False))
        memory = jnp.hstack([jnp.where(most < FULL, kept_to, 0), at.used + 1, at.ramp, numbers])
        return Inner.UNIT * memory, slopes, best.potential

    names = ["q_min", "q_max", "mean_q", "replicon", "steps", "q", "weight"]
    names += [
        *["m"] * (0 < steps < FULL),
        *["dynamic_margin"] * (glass.from_floor and not glass.is_ground_state),
    ]
    curves = [
        *_CURVES[: 2 if glass.is_ground_state else 3],
        *glass.curves,
    ]  # At T = 0 all of P(q) is at 1.
    names += [*curves, *_TRANSITIONS]
    shown = {x: "beta_" + x if glass.is_ground_state and x in ("m", "x") else x for x in names}
    observables: dict[str, Formula] = {_STATE: formula(lambda x, at: _outputs(glass, x, at))}
    observables |= {shown[x]: formula_of([_STATE], lambda k, x=x: k[_STATE][x]) for x in names}  # type: ignore[misc]
    if steps == 1 and not glass.is_ground_state:  # The names that `SK("1rsb")` has.
        observables |= {
            "q0": lambda q: q[0],
            "q1": lambda q: q[1],
            "m": lambda _state: _state["m"][0],
        }
    drawn = [shown[x] for x in curves]
    # Gardner's transition needs room for two slots. At T = 0 the symmetry is always broken.
    transitions = _TRANSITIONS[: 0 if glass.is_ground_state else int(min(steps, slots))]
    looser = dict.fromkeys(drawn, _DRAWN) | {"entropy": 10 * _ACCURACY}  # It is β times an energy.
    model = Model(  # The memory's bounds and its role have no meaning, but every order needs them.
        formula(free_energy),
        {**declared.order, _MEMORY: Order(-1, 1, "min", shape=size)},
        parameters=declared.parameters,
        ground_state=declared.ground_state,
        observables=observables | dict(declared.observables),
        starts=[{**start, _MEMORY: 0.0} for start in declared.starts],
        unique=not declared.order,
        labels={"q_of_x": "$q$", "x": "$x$", "beta_x": r"$\beta x$", "p_of_q": "$P(q)$"},
    )
    inner = Inner(
        _MEMORY, formula(solved), _STATE, _ACCURACY, looser, transitions, "steps", _ADVICE
    )
    return model_of(definition_of(model).changed(inner=inner))


def symmetric_outputs(steps: float) -> Callable[[Any], dict[str, Array]]:
    """Those of a hierarchy with room for so many steps, as a function of its only overlap."""
    slots, ramps = (_SLOTS, True) if steps == FULL else (int(steps), False)
    corners = 2 + slots * (nodes.COUNT if ramps else 2)

    def outputs(q: Any) -> dict[str, Array]:
        found = {**dict.fromkeys(["q_min", "q_max", "mean_q"], q), "steps": 0.0}
        found |= {"q": jnp.full(slots + 1, q), "weight": np.eye(slots + 1)[0]}
        found |= {} if ramps else {"m": np.full(slots, np.nan)}
        found |= {"x": np.minimum(np.arange(corners), 1), "q_of_x": jnp.full(corners, q)}
        return {
            k: jnp.asarray(x, float) for k, x in (found | {"p_of_q": np.zeros(corners)}).items()
        }

    return outputs


def _unpacked(like: Hierarchy, memory: Array) -> Hierarchy:
    """A sweep interpolates between neighbours, so the slots are rounded and kept open."""
    count, ramp = jnp.round(lax.stop_gradient(jnp.nan_to_num(memory[:2]))).astype(int)
    count = jnp.clip(count - 1, 0, len(like.widths))
    ramp = jnp.where((ramp >= 0) & (ramp < count) & (like.rise.size > 0), ramp, NO_RAMP)
    at = like._replace(used=count, ramp=ramp).with_numbers(memory[2:])
    widths = jnp.where(at.widths > 0, at.widths, 0.01) * at.in_use
    return at._replace(first=jnp.where(at.first < 0, 0, at.first), widths=widths)


def _outputs(glass: Glass, known: Known, at: Hierarchy) -> dict[str, Array]:
    path, fineness = at.path(glass, known), grid.in_force()
    profile = glass.profile(known, path, at.own, fineness)
    verdict = equations.judged(at, path, profile)
    q, x, last_x = path.q[1:, 0], path.x[1:-1], path.x[-1, 0]
    # The weight of a level is the jump of x there. Those beyond the last have none.
    weight = jnp.maximum(path.x[1:, 0] - path.x[:-1, -1], 0) / last_x
    # The equations of a ramp make its replicon vanish, so what is left of that is the grid's error.
    replicon = profile.replicon[-1, 0] * profile.unit[-1, 0]
    is_marginal = (at.used > 0) & (at.ramp == at.used - 1) & (jnp.abs(replicon) < _SHOWN_AS_ZERO)
    found: dict[str, Any] = {
        "potential": profile.potential,
        "mse": profile.mse,
        "q_min": q[0],
        "q_max": q[-1],
        "mean_q": q[-1] - nodes.total(x * path.rate[1:-1]).sum() / last_x,
        "replicon": jnp.where(is_marginal, 0, replicon),
        "steps": jnp.where(at.ramp == NO_RAMP, at.used, np.inf),
        "q": q,
        "weight": weight,
        "m": jnp.where(at.in_use, x[:, 0], np.nan),
        "dynamic_margin": jnp.where(
            at.used == 0, equations.least_mean_replicon(path, profile), np.nan
        ),
        **_curves(at, path),
        **_transitions(at, verdict),
        **glass.densities(known, path, profile),
    }
    return glass.finished(found, path)


def _curves(at: Hierarchy, path: Path) -> dict[str, Array]:
    """The corners of the graph of q(x), and the density of the overlap apart from its levels."""
    slots = (slice(1, -1), slice(None) if at.rise.size else slice(None, None, nodes.COUNT - 1))
    root = jnp.sqrt(path.room)  # x is smoother with this factor.
    density = nodes.slope(path.x * root) / (root * path.rate) + path.x / (2 * path.room)
    density = jnp.where(at.is_ramp[:, None], density[1:-1], 0)
    return {
        "x": jnp.hstack([0, path.x[slots].ravel(), path.x[-1, 0]]),
        "q_of_x": jnp.hstack([path.q[1, 0], path.q[slots].ravel(), path.q[-1, 0]]),
        "p_of_q": jnp.pad(density[:, slots[1]].ravel(), 1),
    }


def _transitions(at: Hierarchy, verdict: Verdict) -> dict[str, Array]:
    """Two numbers that pass through 0: where the symmetry breaks, and where one step ceases to do.

    On one side each is the margin by which the simpler hierarchy is stable. On the other it is
    minus the size of what has been added, which grows from nothing.
    """
    margin = jnp.minimum(verdict.replicons.min(), -verdict.gain)
    # A step is born with no width or, at a discontinuous onset, with m = 1.
    onset = jnp.where(at.used == 0, margin, -jnp.minimum(at.widths.sum(), 1 - at.x[0, 0]))
    is_one_step = (at.used == 1) & (at.ramp == NO_RAMP)
    gardner = jnp.where(is_one_step, margin, jnp.where(at.used > 1, -verdict.slack, np.nan))
    return {"_onset": onset, "_gardner": gardner}
