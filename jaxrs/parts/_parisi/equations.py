"""The conditions for a hierarchy to be stationary, and for it to be the equilibrium.

The free energy is stationary in a level if Γ vanishes there, and in the m of a step if ∫Γ dq̂
vanishes over it. Over a step of width w these are of order w³ and w⁴, so rounding would hide them
wherever levels merge. Integrated by parts, they become means of the replicon ρ and of its slope:

    the mean of ρ over each slot is 0,
    a weighted mean of ρ′ over each step is 0, and ρ′ is 0 all along a ramp.

These hold their digits as w goes to 0. On a ramp they are the marginality of Sommers and Dupont
(1984).

The hierarchy is the equilibrium if no further level would raise the free energy. That gain is
∫Γ dq̂, from the nearest level to the new one (Auffinger and Chen 2015; Jagannath and Tobasco 2017).
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs.parts._parisi import nodes
from jaxrs.parts._parisi.glass import Glass, Path, Profile
from jaxrs.parts._parisi.hierarchy import Hierarchy
from jaxrs.parts._protocols import Known

_PLACES = np.linspace(0, 1, 257)  # At which the gain of a new level is sampled, in each interval.
_EMPTY = 1e-100  # Added to a weight that may be 0. Its derivatives divide by its square and cube.
NO_CANDIDATE = -1  # The `Verdict.gain` where Γ keeps its sign, so that no level could be added.
_CUBIC_STEPS = 6  # Of Newton's method, which then has every digit.
_NO_GAIN = 1e-18  # Where the free energy is flat, gains this small are rounding.
_TURNED = 1e-3  # Γ has changed sign if this share of ∫|Γ| dq̂ is a gain.
_HIDDEN = 1e-5  # A replicon this small may be what is left of Newton's last step.
_ORDER = 1e-7  # Rounding may make x fall by this much.
_WEIGHTLESS = 1e-10  # Newton cannot tell a first step this low from none.
_UNDERSHOOT = 1e-3  # A ramp from x = 0 may begin this share of its height lower, on a coarse grid.


class Verdict(NamedTuple):
    """What a stationary hierarchy is worth."""

    is_ordered: Array  # x rises from 0 to 1, so it is the distribution of the overlap.
    replicons: Array  # At each level. Those beyond the last repeat it.
    gain: Array  # Of the best new level that is not near another, over ∫|Γ| dq̂. From −1 to 1.
    gain_interval: Array  # Where that level lies,
    gain_time: Array  # and at which τ.
    is_open_ended: Array  # The gain still rises at the end of the path.
    slack: Array  # The least width of a slot, or jump of x after one.
    tail: Array  # How badly the nodes resolve ρ and x, relative to their sizes.


class _Ends(NamedTuple):
    """For each interval: the weighted mean of ρ′, and ρ at each end less its mean."""

    bend: Array
    first: Array
    last: Array


def residuals(glass: Glass, known: Known, at: Hierarchy, path: Path, profile: Profile) -> Array:
    """One equation for each of the hierarchy's `numbers`.

        the least level       Γ = 0 there
        the first width       the mean of ρ over the last slot is 0
        each further width    two neighbouring slots have the same mean of ρ
        the x of a step       the weighted mean of ρ′ over it is 0
        the x of the ramp     ρ′ = 0 at each node
        one not in use        it is 0

    Each is scaled to a replicon, or to the slope of that in the depth. Otherwise it would grow
    exponentially with the depth, and mislead Newton's method.
    """
    ends, slots = _ends(at, path, profile), slice(1, -1)
    means, per_depth = nodes.total(profile.replicon * path.share), profile.unit * path.room
    middle = nodes.COUNT // 2

    # ρ is continuous, so the means of two neighbours differ by (ρ − mean) at the end of the first
    # less that at the start of the second. For a step of length ℓ each is of order ℓ², and for a
    # ramp it is 0. So the difference has a factor ℓ₁ + ℓ₂, or ℓ² beside a ramp. It is taken out.
    lengths = jnp.where(at.is_ramp, 0, path.lengths[slots])
    pairs, room = lengths[:-1] + lengths[1:], path.room[2:-1, 0]
    pairs *= jnp.where(at.is_ramp[:-1] | at.is_ramp[1:], pairs / room, 1)
    links = (ends.last[1:-2] - ends.first[2:-1]) / pairs * per_depth[2:-1, 0]
    marginal = jnp.where(
        at.ramp == at.used - 1,
        (profile.replicon * profile.unit)[-1, 0],
        (means * profile.unit[:, middle])[at.used],
    )
    # Γ at the last level is then 0 too, as the integral of ρ. In the cold it fixes that level far
    # better, since the level lies within a tiny distance of the size. Given the other equations it
    # is minus that mean times a length, so the two terms have one sign and cannot cancel.
    marginal -= profile.last / path.room[-1, 0]
    of_widths = jnp.where(at.in_use, jnp.append(marginal, links), at.widths)
    of_steps = jnp.where(
        at.in_use & ~at.is_ramp, (ends.bend * per_depth[:, middle])[slots], at.step_x
    )
    on_the_ramp = (profile.bend * per_depth)[at.ramp + 1, : at.rise.size]
    of_ramp = jnp.where(at.is_ramp.any(), on_the_ramp, at.rise)

    first = profile.unit[0, -1] * profile.origin
    if glass.from_floor:
        mean = jnp.where(at.used > 0, ends.first[1] - ends.last[0], means[0])
        first = jnp.where(
            at.ramp == 0,
            _below_a_ramp(path, profile, glass.least_of_a_ramp(known)),
            _below_a_step(path.lengths[0], profile.unit[0, -1] * mean, first),
        )
    return jnp.hstack([first, of_widths, of_steps, of_ramp, profile.own_residuals])


def _below_a_step(q0: Array, mean: Array, origin: Array) -> Array:
    """Γ(q₀) = 0 says that q₀ L = Γ(0), where L is the mean of ρ below q₀.

    Only the root at which neither factor is negative is wanted, and a + b − √((a − b)² + 4c) = 0
    says that ab = c with a, b ≥ 0.
    """
    return q0 + mean - jnp.sqrt((q0 - mean) ** 2 + 4 * origin + 1e-300)


def _below_a_ramp(path: Path, profile: Profile, exact: Array) -> Array:
    """ρ vanishes where a ramp begins, so L = q₀ b, where b is a mean of −ρ′. Then q₀² b = Γ(0).

    In the SK model b is of order q₀, and Γ(0) of order h². In a weak field that is all but a triple
    root, at which Newton's method would stop too soon. So q₀ is compared with the positive root u
    of u² (u + b − q₀) = Γ(0). The two agree just where the equation holds, and q₀ − u has a slope
    of order 1 in any field. Where the glass knows q₀ in closed form, that `exact` value is taken.
    """
    q0, unit, share = path.lengths[0], profile.unit[0, -1], path.share[0]
    shift = -unit * nodes.total(nodes.from_start(share) * profile.bend[0] * share) - q0
    origin = jnp.maximum(unit * profile.origin, _EMPTY)
    # The cubic is convex, and this bound on its root is within a factor of 2.
    u = jnp.maximum(-shift, 0) + jnp.sqrt(origin / jnp.maximum(shift, jnp.cbrt(origin)))
    for _ in range(_CUBIC_STEPS):
        u = (u**2 * (2 * u + shift) + origin) / (u * (3 * u + 2 * shift))
    return q0 - jnp.where(jnp.isnan(exact), u, exact)


def diagonal(at: Hierarchy, path: Path, profile: Profile) -> Array:
    """The slope of each equation of the ramp in the number at its own node, with φ held."""
    scaled = profile.bend_per_x * profile.unit * path.room * path.x[-1, 0]
    each = scaled[at.ramp + 1] * at._replace(rise=jnp.ones(nodes.COUNT)).x[at.ramp]
    return jnp.where(at.is_ramp.any(), each, 1)


def judged(at: Hierarchy, path: Path, profile: Profile, least_of_a_ramp: Any = np.nan) -> Verdict:
    """The verdict on a hierarchy whose equations hold.

    The search gives the `Glass.least_of_a_ramp`, which settles the sign of a tiny replicon.
    Locating a transition does not, since it needs a replicon that is smooth.
    """
    ends = _ends(at, path, profile)
    levels = jnp.minimum(jnp.arange(len(at.depths)), at.used)
    broken = jnp.append(ends.first[1], ends.last[1:-1])[levels]
    # The replicon is 0 where a ramp begins. The step before it says so only to Newton's tolerance.
    broken = jnp.where(levels == at.ramp, 0, broken)
    at_levels = jnp.where(at.used > 0, broken, profile.replicon[-1, 0])

    x = jnp.pad(at.x, ((0, 1), (0, 0)), constant_values=1)
    jumps = jnp.where(at.in_use, x[1:, 0] - x[:-1, -1], np.inf)
    is_ordered = (jnp.diff(x.ravel()) >= -_ORDER).all() & (x <= 1).all()
    is_ordered &= x[0, 0] >= jnp.where(at.ramp == 0, -_UNDERSHOOT * x[0, -1] - _ORDER, _WEIGHTLESS)
    slack = jnp.minimum(jumps, jnp.where(at.in_use, at.widths, np.inf)).min()

    integrand = profile.replicon * profile.unit * path.share
    tails = nodes.tail(integrand)[:-1] * path.lengths[:-1] / (1 + jnp.abs(integrand[:-1]).max())
    tail = jnp.maximum(tails.max(), nodes.tail(at.rise) if at.rise.size else 0)
    gains = _best_new_level(at, path, profile, jnp.maximum(at_levels, 0))
    # With a high order, the first level's replicon can be lost in rounding although a wide ramp
    # is missing below it. Its sign is that of the room left below where such a ramp would begin.
    replicons, room = at_levels * profile.unit[1:, 0], least_of_a_ramp - path.q[1, 0]
    is_hidden = (levels == 0) & (at.ramp != 0) & (at.rise.size > 0) & (room != 0)
    is_hidden &= (jnp.abs(replicons) < _HIDDEN) & ~jnp.isnan(room)
    replicons = jnp.where(is_hidden, room.clip(-_HIDDEN, _HIDDEN), replicons)
    return Verdict(*[is_ordered, replicons, *gains, slack, tail])


def _ends(at: Hierarchy, path: Path, profile: Profile) -> _Ends:
    """Over a step from a to b, with Γ = 0 at both ends and u = (q − a)/(b − a),

    ∫Γ dq̂ ∝ ∫K ρ′ dq, where K(q) = ∫ₐ^q (mean q̂ − q̂) dq,      ρ(b) − mean ρ = ∫u ρ′ dq.
    """
    share = path.share
    conjugate = nodes.from_start(profile.measure * share)
    kernel = nodes.from_start((nodes.total(conjugate * share)[:, None] - conjugate) * share) * share
    bend = nodes.total(kernel * profile.bend) / (nodes.total(kernel) + _EMPTY)

    # What the other equations will remove is taken out now, or it would swamp the ends.
    left = profile.bend - (jnp.pad(at.in_use, 1) * bend)[:, None]
    left = jnp.where(jnp.pad(at.is_ramp, 1)[:, None], 0, left) * path.rate
    passed = nodes.from_start(share)
    return _Ends(bend, -nodes.total((1 - passed) * left), nodes.total(passed * left))


def _best_new_level(at: Hierarchy, path: Path, profile: Profile, at_levels: Array) -> Any:
    """The fields of a `Verdict` that concern the gain.

    Γ and the gain are 0 at each level, and are integrated from there: forwards over every interval
    but the first, and backwards over every one but the last. Each place counts for the end from
    which ∫|Γ| dq̂ is less, and only if Γ has changed its sign on the way.
    """
    change, weight = profile.bend * path.rate, profile.measure * path.rate
    ahead = at_levels[:, None] + nodes.from_start(change[1:])
    ahead = ahead.at[-1].set(at_levels[-1] + profile.replicon[-1] - profile.replicon[-1, 0])
    behind = at_levels[:, None] - nodes.to_end(change[:-1])
    gain_rates = (
        -nodes.from_start(ahead * path.rate[1:]) * weight[1:],
        -nodes.to_end(behind * path.rate[:-1]) * weight[:-1],
    )
    sampling = nodes.basis(jnp.asarray(_PLACES)).T

    def from_an_end(gain_rate: Array, pad: tuple[int, int]) -> tuple[Array, Array, Array]:
        gain, sampled = nodes.from_start(gain_rate) @ sampling, gain_rate @ sampling * _PLACES[1]
        variation, uphill = (
            jnp.cumsum(x, axis=1) for x in (jnp.abs(sampled), jnp.maximum(sampled, 0))
        )
        has_changed_sign = uphill > _TURNED * variation + _NO_GAIN
        rows = (pad, (0, 0))
        return (
            jnp.pad(gain, rows),
            jnp.pad(variation, rows, constant_values=np.inf),
            jnp.pad(has_changed_sign, rows),
        )

    forwards = from_an_end(gain_rates[0], (1, 0))
    backwards = [x[:, ::-1] for x in from_an_end(gain_rates[1][:, ::-1], (0, 1))]
    nearer = forwards[1] < backwards[1]
    gain, variation, has_changed_sign = (
        jnp.where(nearer, a, b) for a, b in zip(forwards, backwards, strict=True)
    )
    relative = jnp.where(
        has_changed_sign & ~jnp.pad(at.is_ramp, 1)[:, None], gain / variation, NO_CANDIDATE
    )
    interval, k = jnp.unravel_index(jnp.argmax(relative), relative.shape)

    peak = _peak(gain[interval], k) / variation[interval, k]
    best = jnp.where(relative[interval, k] > NO_CANDIDATE, peak, NO_CANDIDATE)
    return best, interval, k * _PLACES[1], gain_rates[0][-1, -1] > _NO_GAIN


def least_mean_replicon(path: Path, profile: Profile) -> Array:
    """The least of −Γ(q)/(q − q_max) above the last level. Where that is negative, Γ has another
    zero: there are clusters that trap the dynamics, though they may not yet dominate."""
    replicon, share = profile.replicon[-1] * profile.unit[-1, 0], path.share[-1]
    means = nodes.from_start(replicon * share)[1:] / nodes.from_start(share)[1:]
    falls = -nodes.basis(jnp.asarray(_PLACES)) @ jnp.append(replicon[0], means)
    return -_peak(falls, jnp.argmax(falls))


def _peak(samples: Array, k: Array) -> Array:
    """The top of the parabola through a sample and its neighbours, if both are lower."""
    before, middle, after = samples[jnp.clip(k + np.arange(-1, 2), 0, len(samples) - 1)]
    lift = (after - before) ** 2 / (8 * (2 * middle - before - after))
    return middle + jnp.where((middle > before) & (middle > after), lift, 0)
