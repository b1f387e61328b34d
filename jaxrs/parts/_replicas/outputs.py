"""The `Model` of a network under an ansatz, with its outputs."""

from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._problem.declarations import Formula
from jaxrs._problem.model import Model
from jaxrs.parts._global_envelope import UNBOUNDED
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._penalties import Penalty
from jaxrs.parts._priors import Finite
from jaxrs.parts._protocols import Known
from jaxrs.parts._replicas.assembly import Assembly
from jaxrs.parts._replicas.equilibrium import shortfall
from jaxrs.parts._replicas.error_count import inverse
from jaxrs.parts._replicas.extremes import divergence, perfect_states
from jaxrs.parts._replicas.starts import is_convex
from jaxrs.parts._teachers import Random


def network_model(
    net: Assembly,
    starts: Sequence[Mapping[str, Formula | float]] = (),
    *,
    first: Mapping[str, Formula] | None = None,
    last: Mapping[str, Formula] | None = None,
    freezes: bool = False,
) -> Model:
    """The model, with the ansatz's own outputs `first` and `last` among the observables.

    If it `freezes`, its perfect state is declared down to T = 0, where it will be the frozen one.
    """
    observables = {**(first or {}), **_distances(net), **_errors(net), **_training(net)}
    student, potential = net.weights.student, "beta_f"
    if isinstance(student, Penalty) and not net.weights.ground:
        # The penalty's own mass is divided out afterwards, since it is infinite with no penalty.
        potential = "_f"
        observables["beta_f"] = net.formula(
            lambda known: known["_f"] + student.log_mass(known, 1 / known["temperature"]), "_f"
        )
        observables["f"] = lambda beta_f, temperature: temperature * beta_f
    observables |= last or {}
    ranking = valid = None
    if net.depth > 1:
        ranking = net.formula(lambda known: known[potential] + shortfall(net, known), potential)
        if isinstance(student, Finite):
            valid = net.formula(lambda known: net.weights.is_unfrozen(known, net.conjugates(known)))
    return Model(
        net.formula(net.free_energy),
        net.order,
        parameters=net.parameters,
        diverges=divergence(net),
        ground_state=net.weights.ground or potential == "_f",
        observables=observables,
        boundary_states=perfect_states(net, observables, freezes),
        equilibrium=ranking,
        starts=starts,
        unique=is_convex(net) and net.depth <= 1,
        breaking=net.ansatz.breaking,
        valid=valid,
    )


def _distances(net: Assembly) -> dict[str, Formula]:
    """The cosine and the distance from the teacher, where they do not follow from R alone."""
    if "Q" not in net.order or isinstance(net.examples.teacher, Random):
        return {}

    def mse(known: Known) -> Array:
        return net.weights.distance(known, known["R"], known["Q"], net.conjugates(known))

    cosine = net.formula(lambda known: net.geometry(known, guarded=False).teacher.value)
    return {"cosine": cosine, "mse": net.formula(mse)}


def _errors(net: Assembly) -> dict[str, Formula]:
    """On new examples: against the teacher's rule, and against its noisy labels."""
    clean = {x: 0.0 for x in ("noise", "flip") if x in net.examples.teacher.parameters}

    def error(known: Known) -> Array:
        return net.examples.test_error(known, net.geometry(known, guarded=False))

    found = {"gen_error": net.formula(lambda known: error({**known, **clean}))}
    return found | ({"gen_error_noisy": net.formula(error)} if clean else {})


def _training(net: Assembly) -> dict[str, Formula]:
    if not net.depth:

        def train_error(known: Known) -> Array:
            at, beta = net.geometry(known), inverse(known["temperature"])
            return jax.jacfwd(lambda beta: net.examples.annealed(known, at, beta))(beta)

        return {"train_error": net.formula(train_error)}
    return {
        "_moments": net.formula(lambda known: net.examples.moments(known, net.geometry(known))),
        "train_error": lambda _moments: _moments[0],
        "replicon": net.formula(lambda known: _replicon(net, known), "_moments"),
    }


def _replicon(net: Assembly, known: Known) -> Array:
    """1 − Γ_s [α q_e′² Γ_r + q̂ q_e″/q_e′], where each Γ is the mean square of a site's curvature.

    Primes are slopes in q. With symmetry breaking it is that within the innermost cluster.
    """
    examples = known["alpha"] * known["_moments"][1]
    if net.weights.ground and not net.examples.loss.convex:
        examples = jnp.where(examples > UNBOUNDED**0.5, jnp.inf, examples)
    if not net.is_perceptron:
        q, size = net.geometry(known).replicas, net.size(known)
        first, second = slopes(net.examples.architecture.replicas, q, size)
        examples = first**2 * examples + net.levels(known)[-1].conjugate * second / first
    return 1 - examples * net.weights.replicon_factor(known, net.conjugates(known))


def slopes(replicas: Callable[[Overlap], Overlap], q: Overlap, size: Array) -> tuple[Array, Array]:
    """q_e′ and q_e″, for an architecture's map of the cosine q."""
    slope = jax.grad(lambda t: replicas(Overlap(q.value + t / size, q.complement - t / size)).value)
    return slope(0.0), jax.grad(slope)(0.0)
