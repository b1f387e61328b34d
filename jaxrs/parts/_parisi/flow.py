"""Parisi's equation on a grid of fields.

While the variance v of a field h grows from its first value to its last, a site's term φ obeys

    −∂φ/∂v = ½ (φ″ + x φ′²),        φ = the site's own term at the last v.

Where x is a constant m, this is one step φ ↦ (1/m) ln ∫Dz exp mφ(h + √Δv z) of Parisi's recursion.
Unlike that integral, it is analytic in Δv at 0, where levels merge. The distribution of the field
runs the other way, by the adjoint equation, with the drift x φ′.

The nodes of a `Grid` lie at h = c + σy, with y = sinh s. There a step backwards by dv is

    dφ = (dv/2σ²) (φ_yy + x φ_y²) + (dc + y dσ) φ_y/σ.

Slopes are central differences, and the steps are those of Runge and Kutta.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs.parts._parisi import nodes
from jaxrs.parts._parisi.grid import ARM, MOST_NODES, SIZES, WINDOW, Grid, cells

_INNER = slice(ARM, -ARM)  # The nodes with room for a difference. The others are the edges.
_DAMPING = 2.0  # The rate at which a sawtooth decays, in units of the rate at which cells pass.


class Means(NamedTuple):
    """Means of the slopes of φ over the field, for each interval and each of its nodes."""

    response: Array  # ⟨φ″⟩
    slope2: Array  # ⟨φ′²⟩
    curvature2: Array  # ⟨φ″²⟩, which is also d⟨φ′²⟩/dv.
    curvature2_slope: Array  # d⟨φ″²⟩/dv = ⟨φ‴² − 2x φ″³⟩
    curvature3: Array  # ⟨φ″³⟩


class Solution(NamedTuple):
    """All that the two equations give. The last three are over the nodes of the grid."""

    term: Array  # ⟨φ⟩ at the first variance.
    means: Means
    first: Array  # φ there.
    first_slope: Array  # φ′ there.
    last_weights: Array  # The distribution of the field at the last variance.


@functools.partial(jax.jit, static_argnames="rough")
def solved(grid: Grid, site: Array, weights: Array, rate: Array, x: Array, rough: bool) -> Solution:
    """Both equations, from the `tabulated` site and the weights of the first field.

    If `rough`, the finest grid is not compiled. Derivatives should be taken forwards.
    """
    sizes = SIZES[:-1] if rough else SIZES
    branches = [functools.partial(_both_ways, *size) for size in sizes.tolist()]
    return lax.switch(grid.which, branches, grid, site, weights, rate, x)


@jax.custom_jvp
def term(grid: Grid, site: Array, weights: Array, rate: Array, x: Array) -> Array:
    """`Solution.term`, whose gradient is known from the adjoint equation."""
    return solved(grid, site, weights, rate, x, rough=False).term


@term.defjvp
def _term_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    found = solved(*primals, rough=False)
    return found.term, change(found, *primals[3:], *tangents[1:])


@jax.custom_jvp
def term_of(found: Solution, site: Array, weights: Array, rate: Array, x: Array) -> Array:
    """The same, for a caller that has `solved` the equations for their other results."""
    return found.term


@term_of.defjvp
def _term_of_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return term_of(*primals), change(primals[0], *primals[3:], *tangents[1:])


def change(found: Solution, rate: Array, x: Array, *changes: Array) -> Array:
    """That of the term, to first order in those of the site, the weights, the rate and x."""
    (d_site, d_weights, d_rate, d_x), (response, slope2, *_) = changes, found.means
    along = nodes.total((response + x * slope2) * d_rate + slope2 * rate * d_x).sum() / 2
    return along + found.last_weights @ d_site + found.first @ d_weights


class _Times(NamedTuple):
    """The coefficients at one moment of each step, in units of that step."""

    diffusion: Array  # Δv/(2σ²)
    motion: Array  # −Δ ln σ
    shift: Array  # −Δc/σ
    x: Array
    scale: Array  # σ
    tilt: Array  # ∫x dv, from there to the last variance.
    offset: Array  # c, less the last.


def _both_ways(
    count: int, steps: int, grid: Grid, site: Array, weights: Array, rate: Array, x: Array
) -> Solution:
    """Solve for φ backwards and for the law of the field forwards, and take the means.

    The arrays over all steps are never stacked, since XLA does not vectorise any arithmetic that it
    fuses into a concatenation.
    """
    margin = (MOST_NODES - count) // 2
    site, weights = site[margin : margin + count], weights[margin : margin + count]
    times = starts, middles, ends = _times(grid, steps + WINDOW * len(rate), rate, x)
    y = jnp.sinh(grid.spacing * cells(count))
    first, second, damping = _differences(count, grid.spacing)
    damped = second - damping
    both, adjoint_first, adjoint_second = jnp.hstack([first, damped]), first.T, damped.T
    beyond = _beyond_the_edges(site, y, jnp.exp(grid.log_scale[-1, -1]))

    def backwards(phi: Array, at: _Times) -> Array:
        slope, curvature = map(_with_edges, jnp.split(phi @ both, 2))
        outer_slope, outer_curvature = beyond(at)
        slope, curvature = slope + outer_slope, curvature + outer_curvature
        return at.diffusion * (curvature + at.x * slope**2) + (at.shift + at.motion * y) * slope

    phi, halfway = _runge_kutta(backwards, site, times[::-1], reverse=True)
    joints = _Times(*(jnp.append(a, b[-1]) for a, b in zip(starts, ends, strict=True)))
    outer_slope, outer_curvature = jax.vmap(beyond)(joints)
    slope = _with_edges(phi @ first) + outer_slope
    curvature = _with_edges(phi @ second) + outer_curvature
    middle_slope = _with_edges(halfway @ first) + jax.vmap(beyond)(middles)[0]

    def forwards(weights: Array, given: tuple[_Times, Array]) -> Array:
        at, slope = given
        drift = 2 * at.diffusion * at.x * slope + at.shift + at.motion * y
        carried = (drift * weights)[_INNER] @ adjoint_first
        return carried + at.diffusion * (weights[_INNER] @ adjoint_second)

    slopes = slope[:-1], middle_slope, slope[1:]
    law, _ = _runge_kutta(forwards, weights, [*zip(times, slopes, strict=True)], reverse=False)

    scale = joints.scale[:, None]
    slope, curvature = slope / scale, curvature / scale**2
    third = _with_edges(curvature @ first) / scale
    read = curvature, slope**2, curvature**2, third**2, curvature**3
    *means, third2, curvature3 = _at_the_nodes(grid, jnp.stack([(f * law).sum(1) for f in read]))
    tables = (jnp.pad(table, margin) for table in (phi[0], slope[0], law[-1]))
    means += [third2 - 2 * x * curvature3, curvature3]
    return Solution(weights @ phi[0], Means(*means), *tables)


def _with_edges(inner: Array) -> Array:
    """Values on the inner nodes, with 0 on the others."""
    return jnp.pad(inner, [(0, 0)] * (inner.ndim - 1) + [(ARM, ARM)])


def _times(grid: Grid, steps: int, rate: Array, x: Array) -> list[_Times]:
    """At the start, the middle and the end of each step. The steps that are left over come last,
    and have no length."""
    ends, index = jnp.cumsum(grid.steps), jnp.arange(steps)
    interval = (index[:, None] >= ends[:-1]).sum(axis=1)
    count = grid.steps[interval]
    passed = index - ends[interval] + count + np.array([[0], [0.5], [1]])
    time, pace = nodes.uncrowded(grid.crowding[interval], jnp.minimum(passed / count, 1))
    length = (index < ends[-1]) * pace / count
    # In the cold, the rate and x each span decades. These products stay of order 1, so that the
    # error of interpolating them at one end of an interval does not swamp the other.
    scale = jnp.exp(grid.log_scale)
    level = rate / (2 * scale**2), x * scale, nodes.to_last(x * rate) / scale
    places = jnp.stack([grid.log_scale, grid.center - grid.center[-1, -1]])
    curves = jnp.stack([*level, *places, *-nodes.slope(places)])
    in_each = jnp.einsum("cin,msn->cims", curves, nodes.basis(time))
    is_within = (interval == np.arange(len(rate))[:, None])[:, None]
    diffusion, x, tilt, log_scale, offset, motion, shift = jnp.where(is_within, in_each, 0).sum(1)
    scale = jnp.exp(log_scale)
    changes = length * diffusion, length * motion, length * shift / scale
    columns = *changes, x / scale, scale, tilt * scale, offset
    return [_Times(*moment) for moment in zip(*columns, strict=True)]


def _runge_kutta(
    rate: Callable[[Array, Any], Array], start: Array, given: Sequence[Any], reverse: bool
) -> tuple[Array, Array]:
    """The solution where the steps meet and at both ends, and then at the middle of each step.

    `given` has the second argument of `rate` where each step sets out, halfway, and where it
    arrives. If `reverse`, the last step is taken first.
    """

    def step(value: Array, given: Sequence[Any]) -> tuple[Array, Any]:
        first, middle, last = given
        a = rate(value, first)
        b = rate(value + a / 2, middle)
        c = rate(value + b / 2, middle)
        d = rate(value + c, last)
        halfway = value + (5 * a + 4 * (b + c) - d) / 24  # The method's own interpolant.
        return value + (a + 2 * (b + c) + d) / 6, (value, halfway)

    end, (values, halfway) = lax.scan(step, start, given, reverse=reverse)
    return jnp.vstack([end, values] if reverse else [values, end]), halfway


def _differences(count: int, spacing: Array) -> tuple[Array, Array, Array]:
    """d/dy and d²/dy² for y = sinh s, and the damping, as matrices that multiply from the right.

    They have a column for each inner node. The damping is a difference of the highest order. Far
    out, where cells are too wide for diffusion to smooth anything, it removes the sawtooth that
    central differences leave behind.
    """
    offsets = np.arange(-ARM, ARM + 1)
    binomials = np.array([(-1.0) ** k * math.comb(2 * ARM, ARM + k) for k in offsets])
    ratios = -binomials / binomials[ARM] / np.where(offsets == 0, np.inf, offsets)
    squares = 2 * ratios / np.where(offsets == 0, np.inf, offsets)
    squares[ARM] = -squares.sum()

    def banded(stencil: np.ndarray) -> np.ndarray:
        return np.stack([np.convolve(node, stencil) for node in np.eye(count - 2 * ARM)], axis=1)

    s = spacing * cells(count)[_INNER]
    first = banded(ratios) / (spacing * jnp.cosh(s))
    second = (banded(squares) / spacing**2 - jnp.sinh(s) * first) / jnp.cosh(s) ** 2
    return first, second, _DAMPING / spacing * jnp.tanh(s) ** 8 * banded(binomials / 4**ARM)


def _beyond_the_edges(
    site: Array, y: Array, last_scale: Array
) -> Callable[[_Times], tuple[Array, Array]]:
    """φ′ and φ″ in units of σ, on the nodes that have no differences, at a moment.

    There φ is a parabola plus a multiple of ln |h|, as the tail of ln H is. Both are fitted to four
    of the site's last nodes. A parabola stays one: its slope and its curvature c are divided by
    1 − c ∫x dv. The logarithm keeps its weight.
    """
    places, ends = cells(len(y)), np.array([[0, -1], [2, -3], [4, -5], [6, -7]])
    sides = np.stack([places < ARM - len(y) / 2, places > len(y) / 2 - ARM]).astype(float)
    h = last_scale * y[ends]

    def cubic(values: Array) -> Array:
        """The slope at 0 and the h² term of a parabola, and the third divided difference."""
        table = [values]
        for order in (1, 2, 3):
            table.append(jnp.diff(table[-1], axis=0) / (h[order:] - h[:-order]))
        first, second, third = (column[0] for column in table[1:])
        return jnp.stack([first - second * (h[0] + h[1]), second, third])

    of_site, of_log = cubic(site[ends]), cubic(jnp.log(jnp.abs(h)))
    weight = of_site[2] / of_log[2]
    at_center, half_curvature = (of_site - weight * of_log)[:2] @ sides
    curvature, log_slope = 2 * half_curvature, weight @ sides / y

    def slopes(at: _Times) -> tuple[Array, Array]:
        gain = at.scale / jnp.maximum(1 - curvature * at.tilt, 1e-3)
        slope = gain * (at_center + curvature * (at.offset + at.scale * y)) + log_slope
        return slope, gain * curvature * at.scale - log_slope / y

    return slopes


def _at_the_nodes(grid: Grid, series: Array) -> Array:
    """Some rows of values between the steps, interpolated to the nodes of each interval."""
    places, window = grid.steps[:, None] * nodes.crowded(grid.crowding)[0], np.arange(WINDOW)
    first = jnp.clip(places.astype(int) - WINDOW // 2 + 1, 0, grid.steps[:, None] - WINDOW + 1)
    distances = (places - first)[..., None] - window
    signs = np.array([(-1.0) ** k * math.comb(WINDOW - 1, k) for k in window])
    shares = signs / jnp.where(distances == 0, 1e-100, distances)
    index = (first + (jnp.cumsum(grid.steps) - grid.steps)[:, None])[..., None] + window
    return (series[:, index] * shares).sum(axis=-1) / shares.sum(axis=-1)
