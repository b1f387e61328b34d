"""The parts of JAX's interpreters that its version 0.12 is to change. Nothing else touches them."""

from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, Primitive
from jax.interpreters import batching


def closed(jaxpr: Jaxpr, constants: Sequence[Any]) -> ClosedJaxpr:
    """A program with the values of its constants."""
    return ClosedJaxpr(jaxpr, constants)


def unclosed(program: ClosedJaxpr) -> Jaxpr:
    """The same without them."""
    return program.jaxpr


def define_batching(primitive: Primitive, rule: Callable[..., Any]) -> None:
    """Tell `vmap` what a primitive does to a batch."""
    batching.primitive_batchers[primitive] = rule
