"""Hide small islands of a second state in random grids, and count those that a sweep misses.

Each island is an ellipsoid just wider than the limit that the manual states. Outside it the model
has one state, which gives no sign of the other.
"""

import argparse
import tempfile

import jax.numpy as jnp
import numpy as np

import jaxrs


def hidden_well(x, a, b, c, centre, radii):
    inside = jnp.sum(((jnp.stack([a, b, c]) - centre) / radii) ** 2) < 1
    return (x + 0.5 + 0.1 * jnp.sin(a + b - c)) ** 2 - 3 * inside * jnp.exp(-25 * (x - 0.7) ** 2)


VECTOR = jaxrs.Parameter(rank=1)
MODEL = jaxrs.Model(
    hidden_well, {"x": jaxrs.Order(-1, 1, "min")}, parameters={"centre": VECTOR, "radii": VECTOR}
)
LONGEST = {1: 3000, 2: 260, 3: 150}


def trial(random, dimensions, longest=None, stored=False):
    """The points of a random island that a sweep gets wrong, and all its points."""
    sizes = np.exp(random.uniform(np.log(20), np.log(longest or LONGEST[dimensions]), dimensions))
    axes, centre, radii = dict.fromkeys("abc", 0.5), np.full(3, 0.5), np.ones(3)
    for k, size in enumerate(sizes.astype(int)):
        values = np.linspace(0, 1, size)
        axes["abc"[k]] = (values, values[::-1], random.permutation(values))[random.integers(3)]
        radii[k] = 1.02 * min(8 / (size - 1), 1 / 16) / 2
        centre[k] = random.uniform(radii[k], 1 - radii[k])
    axes = {name: axes[name] for name in random.permutation([*axes]).tolist()}
    options = jaxrs.Options(chunk_size=int(sizes.prod() / 5), progress=False)
    with tempfile.TemporaryDirectory() as folder:
        call = {"centre": centre, "radii": radii, "store": folder if stored else None}
        result = jaxrs.sweep(MODEL, **axes, **call, options=options).load()
    inside = sum(((result[x] - centre[k]) / radii[k]) ** 2 for k, x in enumerate("abc")) < 1
    return int((((result["x"] > 0) != inside) | ~result["ok"]).sum()), int(inside.sum())


def main(count, seed):
    random = np.random.default_rng(seed)
    for dimensions in LONGEST:
        found = [trial(random, dimensions, stored=k % 4 == 0) for k in range(count)]
        wrong, points = np.transpose(found)
        print(
            f"{dimensions} axes: {np.count_nonzero(wrong)} of {count} islands have a wrong point; "
            f"they hold {points.sum():,} points",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
