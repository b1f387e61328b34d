"""A network's free energy and outputs under each ansatz, as the arguments of a `Model`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._problem.declarations import Breaking, Formula
from jaxrs.models._network.assembly import Assembly
from jaxrs.models._network.extremes import divergence, perfect_states
from jaxrs.models._network.overlap import Overlap
from jaxrs.models._network.parts import Known
from jaxrs.models._network.priors import Penalty
from jaxrs.models._network.starts import is_convex, starts
from jaxrs.models._network.teachers import Random
from jaxrs.models._sporre.error_count import inverse


def free_energy(net: Assembly, known: Known) -> Array:
    """α G_r + G_s, which is βf at a temperature and f at a minimum."""
    at = net.geometry(known)
    if net.ansatz == "annealed":
        examples = net.examples.annealed(known, at, inverse(known["temperature"]))
    else:
        examples = net.examples.term(known, at)
    weights = net.weights.term(known, net.overlaps(known), net.conjugates(known))
    return known["alpha"] * examples + weights


def model_parts(net: Assembly) -> dict[str, Any]:
    """The arguments of the `Model`."""
    observables = _overlaps(net) | _errors(net) | _training(net)
    parts: dict[str, Any] = {
        "free_energy": net.formula(lambda known: free_energy(net, known)),
        "order": net.order,
        "parameters": net.parameters,
        "diverges": divergence(net),
        "starts": starts(net),
    }
    parts["unique"] = is_convex(net) and net.ansatz != "1rsb"
    student, potential = net.weights.student, "beta_f"
    if net.ansatz == "minimum":
        parts["ground_state"] = True
    elif isinstance(student, Penalty):
        # The penalty's own mass is divided out afterwards, since it is infinite with no penalty.
        parts["ground_state"], potential = True, "_f"
        observables["beta_f"] = net.formula(
            lambda known: known["_f"] + student.log_mass(known, 1 / known["temperature"]), "_f"
        )
        observables["f"] = lambda beta_f, temperature: temperature * beta_f
    if net.ansatz == "1rsb":
        observables |= _breaking(net)
        parts["breaking"] = [Breaking("q1_hat", "m", replicon="replicon")]
        parts["equilibrium"] = net.formula(
            lambda known: known[potential] - _brokenness(net, known), potential, "collapsed"
        )
    return parts | {"observables": observables, "boundary_states": perfect_states(net, observables)}


def _overlaps(net: Assembly) -> dict[str, Formula]:
    """Those of q, the cosine and the distance from the teacher that are not order parameters."""
    found = {}
    if "variance" in net.order:
        name = "q1" if net.ansatz == "1rsb" else "q"
        found[name] = net.formula(lambda known: net.size(known) - known["variance"])
    if "Q" in net.order and not isinstance(net.examples.teacher, Random):
        found["cosine"] = net.formula(lambda known: net.geometry(known, False).teacher.value)
        found["mse"] = net.formula(
            lambda known: net.weights.distance(known, known["R"], known["Q"], net.conjugates(known))
        )
    return found


def _errors(net: Assembly) -> dict[str, Formula]:
    """On new examples: against the teacher's rule, and against its noisy labels."""
    clean = {x: 0.0 for x in ("noise", "flip") if x in net.examples.teacher.parameters}

    def error(known: Known) -> Array:
        return net.examples.test_error(known, net.geometry(known, guarded=False))

    found = {"gen_error": net.formula(lambda known: error({**known, **clean}))}
    return found | ({"gen_error_noisy": net.formula(error)} if clean else {})


def _training(net: Assembly) -> dict[str, Formula]:
    if net.ansatz == "annealed":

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

    Primes are slopes in q. Under one step of breaking it is that within a cluster.
    """
    hats, examples = net.conjugates(known), known["alpha"] * known["_moments"][1]
    if not net.is_perceptron:
        q, size = net.geometry(known).replicas, net.size(known)
        first, second = slopes(net.examples.architecture.replicas, q, size)
        inner = hats.q + (0 if hats.gap is None else hats.gap)
        examples = first**2 * examples + inner * second / first
    return 1 - examples * net.weights.bend(known, hats)


def slopes(replicas: Any, q: Overlap, size: Array) -> tuple[Array, Array]:
    """q_e′ and q_e″, for an architecture's map of the cosine q."""
    slope = jax.grad(lambda t: replicas(Overlap(q.value + t / size, q.complement - t / size)).value)
    return slope(0.0), jax.grad(slope)(0.0)


def _breaking(net: Assembly) -> dict[str, Formula]:
    def complexity(known: Known) -> Array:
        """Σ = m² ∂(βf)/∂m"""
        slope = jax.jacfwd(lambda m: free_energy(net, {**known, "m": m}))(known["m"])
        return jnp.where(known["collapsed"], 0, known["m"] ** 2 * slope)

    return {
        "collapsed": lambda q0_hat, q1_hat: q1_hat <= q0_hat,
        "complexity": net.formula(complexity, "collapsed"),
    }


def _brokenness(net: Assembly, known: Known) -> Array:
    """More than breaking can add to βf, and 0 with none. States are ranked by βf less this, so a
    broken state comes before the symmetric one that it stems from."""
    gap = net.size(known) - net.spread(known) - known["q0"]
    return jnp.where(
        known["collapsed"], 0, (1 - known["m"]) * gap * (known["q1_hat"] - known["q0_hat"])
    )
