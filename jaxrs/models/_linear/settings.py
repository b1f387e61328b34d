"""The covariances and the penalty that the parameters give, for each layout of the weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrs import Parameter
from jaxrs.models._linear.spaces import Dense, Diagonal, Space, spectrum
from jaxrs.parts import formula_of

Known = Mapping[str, Array]
"""Parameters by name, without those that were left out."""

Formula = Callable[..., Any]

INPUT_NOISES = ("teacher_input_noise", "data_input_noise")


class Setting(NamedTuple):
    """Operators on the weights, for a teacher of gain 1. The whole penalty is λ + `penalty`."""

    space: Space
    covariance: Array
    penalty: Array
    unpenalised: Array  # The projector onto the weights whose whole penalty is zero.
    teacher_input_noise: Array | None
    data_input_noise: Array | None

    @property
    def seen(self) -> Array:
        """The covariance of the inputs that the student is trained on."""
        return self.covariance + (0 if self.data_input_noise is None else self.data_input_noise)


class Layout(NamedTuple):
    """A family of settings, with its own parameters. A default of None may be left out."""

    read: Callable[[Known], Setting]
    parameters: dict[str, Parameter]
    defaults: dict[str, Any]
    requires: dict[str, Formula]


def _diagonal(space: Diagonal, covariance: Any, penalty: Any, known: Known) -> Setting:
    unpenalised = space.one * (known.get("weight_decay", 0) + penalty == 0)
    noises = (known[name] * space.one if name in known else None for name in INPUT_NOISES)
    return Setting(space, covariance * space.one, penalty * space.one, unpenalised, *noises)


def _isotropic(known: Known) -> Setting:
    return _diagonal(Diagonal(jnp.ones(()), jnp.ones(())), 1, 0, known)


def _rank_one(known: Known) -> Setting:
    """The direction 1 is a block with none of the weights, and the share ρ of the teacher."""
    (bulk, spike), share = jnp.eye(2), known.get("correlation", 1.0)
    space = Diagonal(bulk, (1 - share) * bulk + share * spike)
    return _diagonal(space, 1, known["coupling"] * spike, known)


def _blocks(known: Known) -> Setting:
    (count,) = _common_shape(known, 1)
    fractions = known.get("fractions", jnp.ones(count))
    fractions = fractions / fractions.sum()
    space = Diagonal(fractions, fractions * known.get("teacher_variance", 1))
    return _diagonal(space, known.get("input_variance", 1), known.get("penalty", 0), known)


def _dense(known: Known) -> Setting:
    """In the penalty's eigenbasis, where its zeros are exact."""
    one = jnp.eye(_common_shape(known, 2)[0])
    given = known.get("penalty_matrix", 0 * one)
    values, basis = spectrum(given)

    def turned(matrix: Array) -> Array:
        return basis.T @ (matrix + matrix.T) @ basis / 2

    return Setting(
        Dense(turned(known.get("teacher_covariance", one))),
        turned(known.get("input_covariance", one)),
        jnp.diag(values) + turned(given - lax.stop_gradient(given)),
        one * (known.get("weight_decay", 0) + values == 0),
        *(turned(known[name]) if name in known else None for name in INPUT_NOISES),
    )


def _common_shape(known: Known, rank: int) -> tuple[int, ...]:
    shapes = {name: value.shape for name, value in known.items() if value.ndim == rank}
    if len(set(shapes.values())) > 1:
        listed = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"the shapes must agree, but {listed}")
    return next(iter(shapes.values()), (1,) * rank)


def _uniform(read: Callable[[Known], Setting], **own: Parameter) -> Layout:
    noises = dict.fromkeys(INPUT_NOISES, Parameter(0))
    return Layout(read, own | noises, dict.fromkeys(noises), {})


def _structured(
    read: Callable[[Known], Setting], kind: Parameter, names: tuple[str, ...], **own: Parameter
) -> Layout:
    """`names` begin with the teacher's covariance and the inputs'."""
    parameters = own | dict.fromkeys([*names, *INPUT_NOISES], kind)

    def has_signal(known: Known) -> Array:
        setting = read(known)
        return setting.space.power(setting.covariance) > 0

    message = f"{names[0]} and {names[1]} must leave the teacher some signal"
    signal = {message: formula_of([*own, *names[:2]], has_signal)}
    return Layout(read, parameters, dict.fromkeys(parameters) | {"weight_decay": 0.0}, signal)


ISOTROPIC = _uniform(_isotropic)
RANK_ONE = _uniform(_rank_one, coupling=Parameter(), correlation=Parameter(0, 1))._replace(
    defaults=dict.fromkeys([*INPUT_NOISES, "correlation"]),
    requires={
        "coupling must be at least -weight_decay": lambda coupling, weight_decay: (
            coupling + weight_decay >= 0
        )
    },
)
BLOCKS = _structured(
    _blocks,
    Parameter(0, rank=1),
    ("teacher_variance", "input_variance", "penalty"),
    fractions=Parameter(structure="simplex"),
)
DENSE = _structured(
    _dense,
    Parameter(structure="semidefinite"),
    ("teacher_covariance", "input_covariance", "penalty_matrix"),
)
