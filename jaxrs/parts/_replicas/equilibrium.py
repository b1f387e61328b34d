"""Which state of a network is the equilibrium, when its symmetry may break.

Parisi's variational principle takes the greatest βf over the hierarchies at each R and Q, and then
the least over those. So states are ranked by βf, provided that each is the greatest of its branch.
A symmetric state need not be, although it is stable: beyond a discontinuous transition, clusters
that lie far from it give more.

Such clusters first appear with m = 1, where they change nothing else. Near there

    βf = βf_RS − (1 − m) Σ,

where Σ = ∂(βf)/∂m is their complexity (Monasson 1995). If that is negative, the symmetric state is
not the greatest. If βf is concave in the hierarchy, as it is for spins, the greatest is at most
βf_RS − Σ. The symmetric state is ranked by that, which puts it behind the glass of its own branch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs.parts._protocols import Known, Level
from jaxrs.parts._replicas.assembly import Assembly
from jaxrs.parts._replicas.starts import is_convex

# The variance within a cluster, as a share of the symmetric state's: where the iteration begins,
# the least that rounding resolves, and where the cluster has become that state again.
_TIGHT, _TIGHTEST, _DISSOLVED = 1e-3, 1e-12, 0.99
_SETTLED, _MOST_STEPS = 1e-6, 40  # Σ is stationary, so its error is about the square of the first.


class _Cluster(NamedTuple):
    variance: Array  # Q − q₁
    conjugate: Array  # q̂₁
    complexity: Array  # Before the last step.
    steps: Array
    going: Array


class _WithCluster(Assembly):
    """The same network with `known["cluster"]` for its innermost level."""

    def levels(self, known: Known) -> Sequence[Level]:
        return [*super().levels(known)[:-1], known["cluster"]]  # type: ignore[list-item]


def shortfall(net: Assembly, known: Known) -> Array:
    """−Σ where the innermost step has collapsed although Σ < 0, and otherwise 0.

    The equations of q₁ and q̂₁ at m = 1 are iterated from a tight cluster. Each makes the other
    rise, so they settle on the tightest cluster that exists.
    """
    if is_convex(net) or net.terms.only_freezes:
        return jnp.zeros(())
    known, probed = lax.stop_gradient(dict(known)), _WithCluster(net.terms, net.ansatz)
    (gap, _), outer = net.conjugates(known).steps[-1], net.levels(known)[-2].conjugate
    whole = net.variance(known, -2)

    def complexity(variance: Array, conjugate: Array) -> Array:
        # At m = 1 a step only lowers Q̂ by its gap. That is made up, so that Q stays.
        shifted = {"Q_hat": known["Q_hat"] + conjugate - outer} if "Q_hat" in net.order else {}

        def free_energy(m: Array) -> Array:
            cluster = Level(None, conjugate, m, variance)
            return probed.free_energy({**known, **shifted, "cluster": cluster})  # type: ignore[dict-item]

        return jax.jacfwd(free_energy)(jnp.ones(()))  # type: ignore[no-any-return]

    def step(old: _Cluster) -> _Cluster:
        # The two are coupled in Σ by −variance · conjugate/2, so each slope gives the other.
        value, slope = jax.jvp(lambda x: complexity(x, old.conjugate), (old.variance,), (1.0,))
        conjugate = jnp.maximum(old.conjugate + 2 * slope, outer)
        variance = old.variance + 2 * jax.jacfwd(complexity, 1)(old.variance, conjugate)
        variance = jnp.maximum(variance, _TIGHTEST * whole)
        going = jnp.abs(conjugate - old.conjugate) > _SETTLED * conjugate
        going &= (variance < _DISSOLVED * whole) & (old.steps < _MOST_STEPS)
        return _Cluster(variance, conjugate, value, old.steps + 1, going)

    start = _Cluster(_TIGHT * whole, 2 * outer + 1, jnp.zeros(()), jnp.asarray(0), gap <= 0)
    end = lax.while_loop(lambda cluster: cluster.going, step, start)
    return jnp.where(end.variance < _DISSOLVED * whole, jnp.maximum(-end.complexity, 0), 0)
