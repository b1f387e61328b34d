"""The parts of a network that a user can write, each as a class with one or two methods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jax import Array

from jaxrs._problem.declarations import Breaking, Order, Parameter
from jaxrs.parts._potential import Potential

Known = Mapping[str, Any]
"""Parameters and order parameters by name."""


class Part:
    """Something with parameters of its own. Its methods find their values in `known`."""

    parameters: Mapping[str, Parameter] = {}
    defaults: Mapping[str, Any] = {}


class Prior(Part):
    """The distribution P of one weight, for a student or a teacher.

    A subclass defines `site` and `mean`, and `draw` if it is to be simulated. The first two are
    checked against each other when a network is built.

    Attributes:
        parameters: Its own, each with its domain. Each method finds their values in `known`.
        defaults: Values for some of them.
    """

    def site(self, known: Known, field: Array, precision: Array) -> Array:
        """The free energy of one weight: −ln ∫dP(w) exp(field · w − precision · w²/2)."""
        raise NotImplementedError(f"the prior {type(self).__name__} must define site")

    def mean(self, known: Known, f: Callable[[Any], Array]) -> Array:
        """∫dP(w) f(w), as a sum or with `gaussian_mean`. f takes one number."""
        raise NotImplementedError(f"the prior {type(self).__name__} must define mean")

    def draw(self, known: Known, key: Array, shape: tuple[int, ...]) -> Array:
        """Independent weights, from `jax.random`."""
        raise NotImplementedError(f"to be simulated, {type(self).__name__} must define draw")


class Channel(Part):
    """A teacher that draws one of a few labels, with probabilities that depend on its field.

    Attributes:
        labels: The values that a label can take.
        parameters: Its own, as for a `Prior`.
        defaults: Values for some of them.
    """

    labels: Sequence[float] = (-1.0, 1.0)

    def probability(self, known: Known, label: Array, field: Array) -> Array:
        """P(label | z), where z is the teacher's field. Kinks and steps in z are found."""
        raise NotImplementedError(f"the channel {type(self).__name__} must define probability")


class Loss(Part):
    """A loss whose potential has closed forms. Otherwise a function of y and h will do.

    Attributes:
        parameters: Its own, as for a `Prior`.
        defaults: Values for some of them.
    """

    def potential(self, known: Known, label: Array | float) -> Potential:
        """The loss of an example with this label, as a function of the student's field."""
        raise NotImplementedError(f"the loss {type(self).__name__} must define potential")


class Architecture(Part):
    """A machine with a few hidden units, each the sign of a field on inputs of its own.

    The teacher has the same form. All units share one set of order parameters, so the output must
    not depend on the order of the units.

    Attributes:
        units: How many there are: 1, 2 or 3. Each adds one nested integral.
    """

    units: int = 1

    def output(self, signs: Array) -> Array:
        """The field at the output, from a vector of the units' signs. It must never be 0."""
        raise NotImplementedError(f"the architecture {type(self).__name__} must define output")


class Level(NamedTuple):
    """One level of Parisi's hierarchy of replicas.

    Attributes:
        overlap: That of two replicas which first meet at this level. It may be None at the last
            level, if `variance` is given.
        conjugate: Its conjugate.
        m: The size of the blocks in which replicas have at least this overlap. The first level has
            none, since it holds all replicas.
        variance: Q − overlap, if it is known to more digits than that difference would have.
    """

    overlap: Array | None
    conjugate: Array
    m: Array | None = None
    variance: Array | None = None


class Ansatz(Part):
    """The form of the overlaps between replicas, for a network at a temperature.

    One level is replica symmetry, k + 1 levels are k steps of breaking, and none is the annealed
    average. The network adds R and R̂, and Q and Q̂ if its prior leaves them free.

    Attributes:
        complements: The order parameters x for which `known` should also hold `one_minus_x`.
        breaking: As for a `Model`.
        parameters: Its own, as for a `Prior`.
        defaults: Values for some of them.
    """

    complements: Sequence[str] = ()
    breaking: Sequence[Breaking] | None = None

    def order(self, norm: float | None) -> Mapping[str, Order]:
        """Its order parameters and their conjugates. `norm` is Q, if the prior fixes that."""
        raise NotImplementedError(f"the ansatz {type(self).__name__} must define order")

    def levels(self, known: Known) -> Sequence[Level]:
        """The hierarchy at these order parameters, the smallest overlap first."""
        raise NotImplementedError(f"the ansatz {type(self).__name__} must define levels")
