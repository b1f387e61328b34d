"""The model that each named ansatz makes of a network: its own starts, outputs and conditions."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._problem.declarations import Formula
from jaxrs._problem.freezing import EFFECTIVE, frozen
from jaxrs._problem.model import Model
from jaxrs.parts._ansatzes import Annealed, Minimum, OneStep, Symmetric
from jaxrs.parts._protocols import Ansatz, Known
from jaxrs.parts._replicas import binary_limits
from jaxrs.parts._replicas.assembly import Assembly, Terms
from jaxrs.parts._replicas.examples import Mistakes
from jaxrs.parts._replicas.hidden_units import HiddenUnits
from jaxrs.parts._replicas.hierarchical import hierarchical
from jaxrs.parts._replicas.outputs import network_model
from jaxrs.parts._replicas.starts import starts
from jaxrs.parts._replicas.weights import Spins
from jaxrs.parts._teachers import Larger


def assembled(terms: Terms, ansatz: Ansatz) -> Assembly:
    """The network under an ansatz, unless that would take too many nested integrals."""
    net = Assembly(terms, ansatz)
    if net.depth > 1 and isinstance(terms.examples, HiddenUnits):
        raise ValueError(
            "symmetry breaking would double the nested integrals of hidden units: use the ansatz "
            "'rs', 'annealed' or 'frozen'"
        )
    return net


def minimum(terms: Terms) -> Model:
    """The student of least energy."""
    net = assembled(terms, Minimum())
    return network_model(net, starts(net))


def annealed(terms: Terms) -> Model:
    """The annealed average, a lower bound on βf."""
    net = assembled(terms, Annealed())
    return network_model(net, starts(net))


def symmetric(terms: Terms) -> Model:
    """Replica symmetry."""
    net = assembled(terms, Symmetric())
    if not _is_sporres(terms):
        return network_model(net, starts(net), first=_overlap(net, "q"))
    maps = terms.examples.architecture
    model = network_model(net, binary_limits.symmetric_starts(maps))
    return model.replace(unique=binary_limits.smooth(maps))


def one_step(terms: Terms) -> Model:
    """One step of symmetry breaking."""
    net = assembled(terms, OneStep(["q0", "q1"] if isinstance(terms.weights, Spins) else ["q1"]))

    def complexity(known: Known) -> Array:
        """Σ = m² ∂(βf)/∂m"""
        slope = jax.jacfwd(lambda m: net.free_energy({**known, "m": m}))(known["m"])
        return jnp.where(known["collapsed"], 0, known["m"] ** 2 * slope)

    last: dict[str, Formula] = {
        "collapsed": lambda q0_hat, q1_hat: q1_hat <= q0_hat,
        "complexity": net.formula(complexity, "collapsed"),
    }
    return network_model(net, starts(net), first=_overlap(net, "q1"), last=last)


def many_steps(terms: Terms, steps: float) -> Model:
    """Two or more, or infinitely many."""
    return hierarchical(assembled(terms, Symmetric()), symmetric(terms), steps)


def frozen_step(terms: Terms) -> Model:
    """One step with q₁ = Q. Each state is sought both near the temperature and well above it."""
    if not terms.weights.student.is_discrete:
        raise ValueError(
            "the ansatz 'frozen' sets in where an entropy of discrete weights reaches zero, and "
            "these are continuous: use '1rsb'"
        )
    if terms.weights.student.values is None:
        raise ValueError("the ansatz 'frozen' counts states, so list the values of the prior")
    net = assembled(terms, Symmetric())
    unfrozen = network_model(net, first=_overlap(net, "q"), freezes=True)
    if _is_sporres(terms):
        return binary_limits.frozen_limit(terms.examples.architecture, unfrozen)
    temperatures = [
        lambda temperature: 1.05 * temperature + 0.05,
        lambda alpha, temperature: temperature + 0.05 + alpha**0.5 / 2,
    ]
    both = [start | {EFFECTIVE: effective} for start in starts(net) for effective in temperatures]
    return frozen(unfrozen).replace(starts=both)


def high_temperature(terms: Terms) -> Model:
    """The limit α, T → ∞."""
    if not _is_sporres(terms):
        raise ValueError(
            "the ansatz 'high_t' is for binary weights, a 'larger' teacher and the error count. "
            "For other networks 'annealed' has the same limit"
        )
    return binary_limits.high_temperature(terms.examples.architecture)


GIBBS = {
    "rs": symmetric,
    "1rsb": one_step,
    "annealed": annealed,
    "frozen": frozen_step,
    "high_t": high_temperature,
}


def with_excess_error(terms: Terms, model: Model) -> Model:
    """The networks of Sporre (1995) get ε_opt and ε_g − ε_opt as outputs."""
    if not _is_sporres(terms):
        return model
    return model.replace(observables=binary_limits.excess_errors(terms.examples.architecture))


def with_range_of_overlaps(model: Model) -> Model:
    """One step gets the outputs by which it is compared with more steps."""
    ends = {"q_min": lambda q0: q0, "q_max": lambda q1: q1}
    mean = {"mean_q": lambda q0, q1, m, collapsed: q1 - jnp.where(collapsed, 0, m * (q1 - q0))}
    return model.replace(observables=ends | mean)


def _is_sporres(terms: Terms) -> bool:
    """Whether it is one of the two networks of Sporre (1995), whose states are all known."""
    counted = isinstance(terms.examples, Mistakes) and isinstance(terms.examples.teacher, Larger)
    return counted and isinstance(terms.weights, Spins)


def _overlap(net: Assembly, name: str) -> dict[str, Formula]:
    """The innermost overlap as an output, where the variance is solved for in its place."""
    if name in net.order:
        return {}
    return {name: net.formula(lambda known: net.size(known) - known["variance"])}
