"""Named arrays laid end to end in one vector."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Layout:
    """The places of the named arrays, in the order of `names`."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], names: Iterable[str]) -> None:
        self.shapes = {name: shapes[name] for name in names}
        self.size = sum(map(math.prod, self.shapes.values()))

    def pack(self, values: Mapping[str, Any]) -> Array:
        """One vector of the values, each broadcast to its shape."""
        parts = [jnp.broadcast_to(values[k], shape).ravel() for k, shape in self.shapes.items()]
        return jnp.concatenate(parts) if parts else jnp.zeros(0)

    def unpack(self, vector: Any) -> dict[str, Any]:
        """The inverse of `pack`, along the last axis."""
        values, start = {}, 0
        for name, shape in self.shapes.items():
            stop = start + math.prod(shape)
            values[name] = vector[..., start:stop].reshape(vector.shape[:-1] + shape)
            start = stop
        return values

    def each(self, attribute: Callable[[str], Any]) -> Any:
        """A NumPy vector that holds, for each element, something known of its name."""
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        return np.repeat([attribute(name) for name in self.shapes], sizes)


def ravel(tree: Any) -> Array:
    """A tree of arrays as one vector of floats."""
    return jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in jax.tree.leaves(tree)])


def unravel(like: Any, vector: Any) -> Any:
    """The inverse of `ravel`, along the last axis, given a tree with the shapes and types."""
    leaves, structure = jax.tree.flatten(like)
    shapes = {str(k): leaf.shape for k, leaf in enumerate(leaves)}
    parts = zip(Layout(shapes, shapes).unpack(vector).values(), leaves, strict=True)
    return jax.tree.unflatten(
        structure, [part.astype(leaf.dtype, copy=False) for part, leaf in parts]
    )
