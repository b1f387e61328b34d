"""What two independent chains say of each other. Their records have the shape (times, 2, N)."""

import jax.numpy as jnp
from jax import Array


def overlap(records: Array) -> Array:
    """q: that of the two chains' mean weights."""
    first, second = records.mean(axis=0)
    return jnp.mean(first * second)


def disagreement(records: Array, teacher: Array, floor: float) -> Array:
    """Relative differences that average to zero in equilibrium.

    The chains are compared in their overlap with the teacher, their size and their distance from
    the teacher, of which anything below `floor` is ignored. Then that distance must not drift. Last
    comes the test of Bhatt and Young (1988): a chain is no more like its own past than like the
    other.
    """
    size = jnp.mean(records**2, axis=(0, 2))
    scale = jnp.maximum(size.mean(), jnp.mean(teacher**2)) + 1e-300
    distance = jnp.mean((records - teacher) ** 2, axis=(0, 2))
    quarter = len(records) // 4
    early, late = (jnp.mean((x - teacher) ** 2) for x in (records[:quarter], records[-quarter:]))
    past, present = records[:quarter].mean(axis=0), records[-quarter:].mean(axis=0)
    return jnp.stack(
        [
            jnp.mean((records[:, 0] - records[:, 1]) * teacher) / scale,
            (size[0] - size[1]) / scale / 2,
            (distance[0] - distance[1]) / (distance.sum() + floor * scale),
            (late - early) / (late + early + floor * scale),
            jnp.mean((past[0] - past[1]) * (present[0] - present[1])) / scale / 2,
        ]
    )
