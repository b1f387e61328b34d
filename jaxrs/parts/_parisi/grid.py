"""Parisi's equation on a grid of fields.

While the variance v of a field h grows from its first value to its last, a site's term φ obeys

    −∂φ/∂v = ½ (φ″ + x φ′²),        φ = the site's own term at the last v.

Where x is a constant m, this is one step φ ↦ (1/m) ln ∫Dz exp mφ(h + √Δv z) of Parisi's recursion.
Unlike that integral, it is analytic in Δv at 0, where levels merge. The distribution of the field
runs the other way, by the adjoint equation, with the drift x φ′.

The range of v is a row of intervals, each with its own time τ in [0, 1]. The nodes lie at
h = c + σ sinh s, for equally spaced s, where c and σ are the centre and the width of the turn of φ:
the region in which φ″ is concentrated, such as |h| < 1.5 for ln cosh. So the grid follows the turn
as it moves and broadens, and the work grows only as the logarithm of the ratio of the widths. With
y = sinh s, a step backwards by dv is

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
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxrs._numerics import internals, rules
from jaxrs._numerics.gaussian import level_for
from jaxrs._numerics.scalar import Function
from jaxrs.parts._parisi import nodes

_SIZES = np.array([(56, 40), (80, 272), (112, 768), (184, 2304)])
"""The nodes of each grid, and the steps that its intervals share. Each is compiled by itself."""

_LEVELS = np.array([(0, 1), (1, 1.15), (1, 1), (2, 1.15), (2, 1), (3, 1.25), (3, 1)])
"""For each level of quadrature: its grid, and by how much it coarsens the spacing of that."""

NESTING = 2
"""The ladder of levels is as long as that of integrals which nest this deep."""

FINE, FINEST = 4, len(_LEVELS) - 1
"""The level that serves outside a search, where no other is given, and the last."""

# With wider spacings than these, Newton's method fails on the first two grids, and takes the next.
# The limit is lower for the second because it serves colder points, where errors count for more.
_WIDEST = np.array([0.38, 0.21])
# A sweep checks a rule by its twin. Here that is a coarser grid, with some three times the error.
_TWIN_COARSENING = 1.08
_MOST_NODES = int(_SIZES[-1, 0])
_ARM = 12  # A difference takes this many nodes on each side, so it is of order 24.
_INNER = slice(_ARM, -_ARM)  # The nodes that have so many neighbours. The others are the edges.
_WINDOW = 8  # A mean is interpolated in τ through this many steps. Each interval has as many.
_STABLE = 1.35  # The steps are stable if the spacing in s is this many times √(Δv/σ²).
_DAMPING = 2.0  # The rate at which a sawtooth decays, in units of the rate at which cells pass.
_BLUR = 3.0  # The width, in cells, of the Gaussian that cuts off the interpolating sinc.


# Under `vmap`, a choice that differs between lanes would run every grid for all of them. So all
# lanes take the finest that any needs.
_largest_in_a_batch = Primitive("largest_in_a_batch")
_largest_in_a_batch.def_impl(lambda x: x)
_largest_in_a_batch.def_abstract_eval(lambda x: x)
mlir.register_lowering(_largest_in_a_batch, lambda _, x: [x])
internals.define_batching(
    _largest_in_a_batch, lambda x, _: (_largest_in_a_batch.bind(x[0].max()), None)
)


class Fineness(NamedTuple):
    """The level of the quadrature, and whether a rough grid will do, as it does for a Jacobian."""

    level: Array
    rough: bool = False


class Turn(NamedTuple):
    """Where a site's term turns, how widely, and which share of a variance broadens the turn.

    The centre and that share may vary along the intervals. The width is that at the last variance.
    """

    center: Any
    width: Any
    broadening: Any = 1.0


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


class Grid(NamedTuple):
    """Where the nodes lie. No derivative moves them, since the solution does not depend on them."""

    which: Array  # Among `_SIZES`.
    steps: Array  # Of each interval.
    crowding: Array  # The steps of each lie evenly in `nodes.crowded` of this.
    spacing: Array
    center: Array  # c, for each interval and each of its nodes.
    log_scale: Array  # ln σ, likewise.

    def tabulated(self, site: Function) -> Array:
        """A function of the field, on the nodes at the last variance."""
        fields = self.center[-1, -1] + jnp.exp(self.log_scale[-1, -1]) * jnp.sinh(self._places())
        return jax.vmap(site)(fields)

    def first_weights(self, field: Array) -> Array:
        """The weights of the nodes in the value at a field, at the first variance."""
        return self._weights(field - self.center[0, 0], self.log_scale[0, 0])

    def last_density(self, weights: Array, field: Array) -> Array:
        """The density at a field of the distribution that has these weights, at the last one."""
        distance, log_scale = field - self.center[-1, -1], self.log_scale[-1, -1]
        stretch = self.spacing * jnp.hypot(jnp.exp(log_scale), distance)
        return self._weights(distance, log_scale) @ weights / stretch

    def _places(self) -> Array:
        """s at each node. Those that a small grid lacks repeat its ends."""
        last = (jnp.asarray(_SIZES[:, 0])[self.which] - 1) / 2
        return self.spacing * jnp.clip(_cells(_MOST_NODES), -last, last)

    def _weights(self, distance: Array, log_scale: Array) -> Array:
        place = jnp.arcsinh(distance * jnp.exp(-log_scale)) / self.spacing
        distances = place - _cells(_MOST_NODES)
        return jnp.sinc(distances) * jnp.exp(-((distances / _BLUR) ** 2) / 2)


def in_force() -> Fineness:
    """That of the model which is being evaluated."""
    level = level_for(NESTING)
    return Fineness(jnp.asarray(FINE) if level is None else level)


def laid_out(fineness: Fineness, rate: Array, turn: Turn, mean: Any, variance: Any) -> Grid:
    """The grid of a level.

    Args:
        fineness: Which grid.
        rate: dv/dτ, for each interval and each of its nodes.
        turn: That of the site's term.
        mean: About where the field lies at the first variance.
        variance: About how far it is spread there.
    """
    rate, (center, width, broadening), mean, variance = lax.stop_gradient(
        (rate, turn, mean, variance)
    )
    # Beyond the last level the last two take turns, so that no grid is ever compared with itself.
    rung = fineness.level % rules.TWIN
    rung = jnp.minimum(rung, FINEST - (rung - FINEST) % 2)

    # The grid must resolve the distribution of the field too, if that is narrow or far away.
    spread = jnp.sqrt(variance + jnp.abs(nodes.total(rate)).sum() + 1e-6 * width**2)
    reach = (7 + rung) * spread  # It grows with the level, so that two levels check it too.
    center = jnp.clip(jnp.broadcast_to(center, rate.shape), mean - reach, mean + reach)
    squares = jnp.minimum(width, 2 * spread) ** 2 + jnp.maximum(nodes.to_last(broadening * rate), 0)
    span = jnp.arcsinh(((jnp.abs(mean - center) + reach) / jnp.sqrt(squares)).max())

    # The steps must be shortest where dv/σ² is largest. They crowd to make up most of that change
    # along each interval, and are shared out in proportion to what is left.
    along = jnp.abs(rate) / squares + 1e-100
    crowding = jnp.clip(0.8 * jnp.log(along[:, 0] / along[:, -1]), 1e-3, 3)
    stiffness = (along / nodes.crowded(crowding)[1]).max(axis=1)
    counts, steps = _SIZES.T
    stable = _STABLE * jnp.sqrt(stiffness.sum() / steps)
    spacings = jnp.maximum(2 * span / (counts - 2 * _ARM), stable)

    which, coarsening = jnp.asarray(_LEVELS)[rung]
    coarsening *= jnp.where(fineness.level >= rules.TWIN, _TWIN_COARSENING, 1)
    least = jnp.cumprod(spacings[:2] > _WIDEST).sum()  # The first grid that is not too wide.
    if fineness.rough:  # The first grid serves a Jacobian, but the finest needs the second's.
        which, coarsening = jnp.where(which == len(_SIZES) - 1, 1, 0), jnp.ones(())
    which = _largest_in_a_batch.bind(jnp.maximum(which, least).astype(int))
    shared = jnp.asarray(steps)[which] / coarsening**2
    each = _WINDOW + jnp.floor(shared * stiffness / stiffness.sum()).astype(int)
    return Grid(which, each, crowding, coarsening * spacings[which], center, jnp.log(squares) / 2)


def shares(gap: Array, after: Array) -> Array:
    """dv/dτ over the gap, for a jump of v in which ln σ falls evenly to ½ ln `after`."""
    ratio = lax.stop_gradient(1 + jnp.maximum(gap, 0) / after)
    falling = ratio[..., None] ** -nodes.NODES
    return falling / nodes.total(falling)[..., None]


@functools.partial(jax.jit, static_argnames="rough")
def solved(grid: Grid, site: Array, weights: Array, rate: Array, x: Array, rough: bool) -> Solution:
    """Both equations, from the `tabulated` site and the weights of the first field.

    If `rough`, the finest grid is not compiled. Derivatives should be taken forwards.
    """
    sizes = _SIZES[:-1] if rough else _SIZES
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
    margin = (_MOST_NODES - count) // 2
    site, weights = site[margin : margin + count], weights[margin : margin + count]
    times = starts, middles, ends = _times(grid, steps + _WINDOW * len(rate), rate, x)
    y = jnp.sinh(grid.spacing * _cells(count))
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


def _cells(count: int) -> np.ndarray:
    return np.arange(count) - (count - 1) / 2


def _with_edges(inner: Array) -> Array:
    """Values on the inner nodes, with 0 on the others."""
    return jnp.pad(inner, [(0, 0)] * (inner.ndim - 1) + [(_ARM, _ARM)])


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
    offsets = np.arange(-_ARM, _ARM + 1)
    binomials = np.array([(-1.0) ** k * math.comb(2 * _ARM, _ARM + k) for k in offsets])
    ratios = -binomials / binomials[_ARM] / np.where(offsets == 0, np.inf, offsets)
    squares = 2 * ratios / np.where(offsets == 0, np.inf, offsets)
    squares[_ARM] = -squares.sum()

    def banded(stencil: np.ndarray) -> np.ndarray:
        return np.stack([np.convolve(node, stencil) for node in np.eye(count - 2 * _ARM)], axis=1)

    s = spacing * _cells(count)[_INNER]
    first = banded(ratios) / (spacing * jnp.cosh(s))
    second = (banded(squares) / spacing**2 - jnp.sinh(s) * first) / jnp.cosh(s) ** 2
    return first, second, _DAMPING / spacing * jnp.tanh(s) ** 8 * banded(binomials / 4**_ARM)


def _beyond_the_edges(
    site: Array, y: Array, last_scale: Array
) -> Callable[[_Times], tuple[Array, Array]]:
    """φ′ and φ″ in units of σ, on the nodes that have no differences, at a moment.

    There φ is a parabola plus a multiple of ln |h|, as the tail of ln H is. Both are fitted to four
    of the site's last nodes. A parabola stays one: its slope and its curvature c are divided by
    1 − c ∫x dv. The logarithm keeps its weight.
    """
    cells, ends = _cells(len(y)), np.array([[0, -1], [2, -3], [4, -5], [6, -7]])
    sides = np.stack([cells < _ARM - len(y) / 2, cells > len(y) / 2 - _ARM]).astype(float)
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
    places, window = grid.steps[:, None] * nodes.crowded(grid.crowding)[0], np.arange(_WINDOW)
    first = jnp.clip(places.astype(int) - _WINDOW // 2 + 1, 0, grid.steps[:, None] - _WINDOW + 1)
    distances = (places - first)[..., None] - window
    signs = np.array([(-1.0) ** k * math.comb(_WINDOW - 1, k) for k in window])
    shares = signs / jnp.where(distances == 0, 1e-100, distances)
    index = (first + (jnp.cumsum(grid.steps) - grid.steps)[:, None])[..., None] + window
    return (series[:, index] * shares).sum(axis=-1) / shares.sum(axis=-1)
