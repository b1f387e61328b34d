"""A network as a glass. Its examples make the field on its weights, and the weights answer.

An example's field has the variance v(q), which is q in a perceptron. Parisi's equation for it, from
the logarithm of the smoothed Boltzmann factor, gives the examples' term −α⟨φ⟩ and the conjugate

    q̂(q) = α v′(q) ⟨φ′²⟩.

The weights have a second such equation, in the variance q̂, unless they lie on a sphere. Then

    βf = −α⟨φ⟩ − ⟨φ_weights⟩ + R R̂ − Q Q̂/2 + (Q − q) q̂/2 + ½ ∫x d(q q̂),

with (Q − q) q̂ taken at the end of the path. The hierarchy is found at fixed R and Q.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.scalar import derivative
from jaxrs._numerics.special import density
from jaxrs.parts._functions import moves_with_its_label
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._parisi import flow, grid, nodes, turns
from jaxrs.parts._parisi.glass import Glass, Path, Profile, Scale
from jaxrs.parts._parisi.grid import Fineness
from jaxrs.parts._parisi.spins import on_a_sphere
from jaxrs.parts._priors import Spherical
from jaxrs.parts._protocols import Known
from jaxrs.parts._replicas.assembly import Terms
from jaxrs.parts._replicas.error_count import inverse
from jaxrs.parts._replicas.examples import Geometry
from jaxrs.parts._replicas.weights import for_teacher, over_inputs
from jaxrs.parts._teachers import Fields

_DEEP, _DEEPEST = 2.5, 25.0
# A further cluster is looked for up to this much deeper than the last level. Those of discrete
# weights are far tighter.
_BEYOND, _BEYOND_DISCRETE = 2.0, 5.0
# Stabilities, in units of the student's field. They are shifted off the jump of a loss at 0.
_DRAWN_AT = np.linspace(-3, 5, 81)[:, None] + 1e-9
_ORIGINS = np.linspace(-12, 12, 97)  # Standard variables for the last smoothing of a field.


class _Problem(NamedTuple):
    """The arguments of `flow.solved`."""

    laid: grid.Grid
    site: Array
    weights: Array
    rate: Array
    x: Array


class _Examples(NamedTuple):
    """What the examples give."""

    potential: Array
    slopes: Array  # Of that, in the network's other order parameters.
    conjugate: Array  # q̂
    dq_hat: Array  # dq̂/dq
    d2q_hat: Array  # d²q̂/dq²
    bend_per_x: Array  # Minus the slope of that in x(q).
    density: Callable[[Array], Array] | None  # As for a `Profile`, if one serves all labels.


class _Block(NamedTuple):
    """What some weights give."""

    term: Array
    means: flow.Means
    R: Array
    Q: Array
    excess: Array  # The mean of w² − 2ww*, in which the inputs' variances do not count.


class Network(Glass):
    """Its own unknowns are the slopes of βf in R, and in Q if the prior leaves that free.

    It has no `rivals`: each trial is so costly that the first maximum which is found is taken.
    """

    from_floor, crowding = False, 0.5

    def __init__(self, terms: Terms) -> None:
        self._weights, self._examples, _ = terms
        self._student, loss = self._weights.student, self._examples.loss
        reach = _BEYOND_DISCRETE if self._student.is_discrete else _BEYOND
        self._beyond = 0.0 if terms.only_freezes else reach
        self.slopes = ("R", "Q") if self._student.norm is None else ("R",)
        self.own_count = len(self.slopes)
        self.curves = ("stability", "stability_density") * loss.of_margin
        # A loss of y·h or of y − h needs one recursion for all labels.
        self._labels = np.array(
            [1.0] if loss.of_margin else [0.0] if loss.of_residual else [-1.0, 1.0]
        )

    def scale(self, known: Known) -> Scale:
        floor = known["R"] ** 2 / self._weights.power(known)
        return Scale(floor, self.size(known), 0.0, _DEEP, _DEEPEST)

    def beyond(self, known: Known, depth: Array) -> Array:
        return jnp.asarray(self._beyond)

    def size(self, known: Known) -> Any:
        """Q"""
        return known["Q"] if self._student.norm is None else self._student.norm

    def geometry(self, known: Known) -> Geometry:
        """That of one student and its teacher."""
        size, power = jnp.asarray(self.size(known)), self._weights.power(known)
        cosine, same = known["R"] / jnp.sqrt(size * power), Overlap(jnp.ones(()), jnp.zeros(()))
        return Geometry(Overlap(cosine, 1 - cosine), same, size, power)

    def profile(self, known: Known, path: Path, own: Array, fineness: Fineness) -> Profile:
        examples = self._of_examples(known, path, fineness)
        if isinstance(self._student, Spherical):
            floor, first = self.scale(known).floor, examples.conjugate[0, 0]
            found = on_a_sphere(path, first, examples.dq_hat, examples.d2q_hat, floor)
            # The entropy depends on R through the floor R²/ρ, and √unit is the response χ there.
            of_entropy = known["R"] / (self._weights.power(known) * jnp.sqrt(found.unit[0, 0]))
            found = found._replace(
                bend_per_x=found.bend_per_x + examples.bend_per_x,
                own_residuals=own - examples.slopes - of_entropy,
                own_unit=np.inf,  # Nothing depends on that slope, so no step of it is too long.
            )
        else:
            found = self._of_weights(known, path, own, examples, fineness)
        potential = found.potential + examples.potential
        return found._replace(potential=potential, density=examples.density)

    def densities(self, known: Known, path: Path, profile: Profile) -> Mapping[str, Array]:
        """Of y·h over the examples. Each field at the end of the path spreads by the last variance,
        with the Boltzmann factor for a weight."""
        if not (self.curves and (at_the_end := profile.density)):
            return {}
        last = self._variances(known, path.q[-1, -1], path.distance[-1, -1])[1]
        loss, beta = self._examples.loss.potential(known, 1.0), inverse(known["temperature"])
        site, spread = loss.smoothed(last, beta), jnp.sqrt(last)
        stabilities = jnp.sqrt(self._fields(known).size) * _DRAWN_AT

        def share(stability: Array, z: Array) -> Array:
            origin = stability + spread * z
            weight = jnp.exp(site.value(origin) - beta * loss.value(stability) - z * z / 2)
            return weight * at_the_end(origin)

        shares = jnp.vectorize(share)(stabilities, _ORIGINS)
        found = shares.sum(axis=1) * np.diff(_ORIGINS)[0] * density(jnp.zeros(()))
        return {"stability": stabilities[:, 0], "stability_density": found}

    def _fields(self, known: Known) -> Fields:
        return self._examples.fields(known, self.geometry(known))

    def _variances(self, known: Known, q: Array, distance: Array) -> tuple[Array, Array]:
        """v(q), and what is left of the whole variance of an example's field."""
        size = self.size(known)
        shared = self._examples.architecture.replicas(Overlap(q / size, distance / size))
        return tuple(self._fields(known).size * part for part in shared)  # type: ignore[return-value]

    def _slope(self, known: Known, path: Path, order: int) -> Array:
        """A derivative of v(q), all along the path."""

        def at(q: Array, distance: Array) -> Array:
            def shifted(t: Any) -> Any:
                return self._variances(known, q + t, distance - t)[0]

            function: Callable[[Any], Any] = shifted
            for _ in range(order):
                function = derivative(function)
            return function(jnp.zeros(()))  # type: ignore[no-any-return]

        return jnp.vectorize(at)(path.q, path.distance)  # type: ignore[no-any-return]

    def _problem(
        self, known: Known, path: Path, fineness: Fineness, label: Any, laid: Any = None
    ) -> _Problem:
        """That of the examples with a label.

        The field begins as the part that the teacher's field explains. The first interval has no
        length in q, and serves to give it the rest of the variance v(q₀). Under a loss of y − h the
        field is measured from the label, so that one recursion serves all labels.
        """
        teacher, loss, fields = self._examples.teacher, self._examples.loss, self._fields(known)
        pull = jnp.sqrt(fields.size) * teacher.correlation(known, fields).value
        shared, left = self._variances(known, path.q[0, 0], path.distance[0, 0])
        rate = self._slope(known, path, 1) * path.rate
        rate = rate.at[0].set((shared - pull**2) * grid.shares(shared - pull**2, left))

        last = self._variances(known, path.q[-1, -1], path.distance[-1, -1])[1]
        site, turn = turns.of_an_example(
            loss.potential(known, label),
            inverse(known["temperature"]),
            last + nodes.to_last(path.x * rate),
            path.x,
            fields.size,
        )

        def start(y: Array, x: Array) -> Array:
            return pull * x * y if loss.of_margin else pull * x - y * loss.of_residual

        if laid is None:
            variance = teacher.over_labels(known, fields, lambda y, x: start(y, x) ** 2)
            laid = grid.laid_out(fineness, rate, turn, 0.0, variance)

        def weights(y: Array, x: Array) -> Array:
            return ((len(self._labels) == 1) | (y == label)) * laid.first_weights(start(y, x))

        table = laid.tabulated(lambda h: -site.value(h))
        if loss.of_residual:  # That was judged at other parameters, and may be false at these.
            holds = moves_with_its_label(lambda y: loss.potential(known, y).value)
            table *= jnp.where(holds, 1, np.nan)
        return _Problem(laid, table, teacher.over_labels(known, fields, weights), rate, path.x)

    def _of_examples(self, known: Known, path: Path, fineness: Fineness) -> _Examples:
        def of_a_label(label: Any) -> Any:
            problem = self._problem(known, path, fineness, label)
            found = flow.solved(*problem, rough=fineness.rough)

            def moved(changes: Array) -> Array:
                """The term to first order in R and Q, with every overlap q held."""
                shifted = {
                    x: known[x] + change for x, change in zip(self.slopes, changes, strict=True)
                }
                held = path._replace(distance=path.distance + changes[1:].sum())
                new = self._problem({**known, **shifted}, held, fineness, label, problem.laid)
                return flow.change(found, problem.rate, path.x, *new[1:4], jnp.zeros(()))

            slopes = jax.jacfwd(moved)(jnp.zeros(len(self.slopes)))
            at_the_end = functools.partial(problem.laid.last_density, found.last_weights)
            return (found.term, slopes, found.means), at_the_end

        if len(self._labels) == 1:
            summed, at_the_end = of_a_label(self._labels[0])
        else:
            each, at_the_end = lax.map(lambda y: of_a_label(y)[0], self._labels), None
            summed = jax.tree.map(lambda x: x.sum(axis=0), each)
        term, slopes, means = jax.tree.map(lambda x: known["alpha"] * x, summed)
        _, slope2, curvature2, curvature2_slope, curvature3 = _at_the_least_level(means)
        dv, d2v, d3v = (self._slope(known, path, order) for order in (1, 2, 3))
        q_hat, dq_hat = slope2 * dv, curvature2 * dv**2 + slope2 * d2v
        d2q_hat = curvature2_slope * dv**3 + 3 * curvature2 * dv * d2v + slope2 * d3v
        return _Examples(-term, -slopes, q_hat, dq_hat, d2q_hat, 2 * curvature3 * dv**3, at_the_end)

    def _of_weights(
        self, known: Known, path: Path, own: Array, examples: _Examples, fineness: Fineness
    ) -> Profile:
        """With G for the examples' term, R̂ = ∂βf/∂R − ∂G/∂R and Q̂ = q̂(end) + 2 (∂G/∂Q − ∂βf/∂Q).

        The two slopes of βf are unknowns, fixed by R = ∂⟨φ⟩/∂R̂ and Q = ⟨φ″ + φ′²⟩.
        """
        size, first, rate = self.size(known), examples.conjugate[0, 0], examples.dq_hat * path.rate
        conjugate = first + nodes.to_last(rate)[0, 0] - nodes.to_last(rate)
        R_hat, last = own[0] - examples.slopes[0], conjugate[-1, -1]
        is_free = self._student.norm is None
        Q_hat = last + 2 * (examples.slopes[1] - own[1]) if is_free else jnp.zeros(())

        def of_a_block(variance: Any) -> _Block:
            """Of the weights whose inputs have this variance s. It is solved for √s w, which feels
            a field of the same variance in every block."""
            site, root = self._student.site(known, variance * Q_hat), jnp.sqrt(variance)
            width, drive = turns.width_for_a_weight(site) / root, root * known.get("gain", 1.0)
            whole = rate.at[0].set(first * grid.shares(first, width**2 + last - first))
            spread = R_hat**2 * variance * self._weights.teacher_size(known)
            laid = grid.laid_out(fineness, whole, grid.Turn(0.0, width), 0.0, spread)
            start, in_R_hat = jax.jvp(
                lambda R_hat: self._of_the_teacher(known, laid, drive * R_hat),
                (R_hat,),
                (jnp.ones(()),),
            )
            table = laid.tabulated(lambda field: -site.value(root * field))
            found = flow.solved(laid, table, start, whole, path.x, rough=fineness.rough)
            means = _at_the_least_level(found.means)
            # ⟨φ″ + φ′²⟩ keeps its value beyond the last level, where the field may leave the grid.
            R, Q = in_R_hat @ found.first, (means.response + means.slope2)[-1, 0]
            return _Block(found.term, means, R, Q, (Q - 2 * R) / variance)

        found: _Block = over_inputs(known, of_a_block)
        _, slope2, curvature2, curvature2_slope, curvature3 = found.means
        couplings = known["R"] * R_hat + (path.distance[-1, -1] * last - size * Q_hat) / 2
        couplings += nodes.total(path.x * (conjugate * path.rate + path.q * rate)).sum() / 2
        return Profile(
            potential=couplings - found.term,
            origin=slope2[0, 0] - path.q[0, 0],
            last=slope2[-1, 0] - path.q[-1, 0],
            replicon=1 - curvature2 * examples.dq_hat,
            bend=-(curvature2_slope * examples.dq_hat**2 + curvature2 * examples.d2q_hat),
            bend_per_x=2 * curvature3 * examples.dq_hat**2 + curvature2 * examples.bend_per_x,
            measure=examples.dq_hat,
            unit=jnp.ones_like(slope2),
            own_residuals=jnp.stack([found.R - known["R"], *[found.Q - size] * is_free]),
            own_unit=jnp.sqrt(1 + conjugate[-1, 0]),  # That is the spread of a weight's field.
            mse=found.excess + self._weights.teacher_size(known),
        )

    def _of_the_teacher(self, known: Known, laid: grid.Grid, drive: Array) -> Array:
        """The first weights of a field that is the teacher's weight times the drive."""

        def given(mean: Any, spread: Any) -> Array:
            if isinstance(spread, float) and not spread:
                return laid.first_weights(drive * mean)
            return gaussian_mean(lambda z: laid.first_weights(drive * (mean + spread * z)))  # type: ignore[no-any-return]

        return self._weights.teacher.mean(for_teacher(known), given)


def _at_the_least_level(means: flow.Means) -> flow.Means:
    """The first interval only builds up the variance of that level, so its end holds throughout."""
    return flow.Means(*(x.at[0].set(x[0, -1]) for x in means))
