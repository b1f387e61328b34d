"""Ising spin glasses of a finite size, by parallel tempering (Hukushima and Nemoto 1996).

Two independent ladders of chains run in each sample, and the overlap is that of their coldest
chains. The couplings of the order p join distinct spins, with the variance c p!/(2 N^(p−1)).
"""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

from jaxrs import Options
from jaxrs.models._finite import sizes
from jaxrs.models._finite.tempering import exchange
from jaxrs.parts import Plan, Sampler

_SWEEPS = 1024
_HOTTEST = 1.4  # The top of a ladder, over √Σ c. Every mixture is a paramagnet there.
_MOST_COUPLINGS = 2**24
_BINS = 21


class GlassSampler(Sampler):
    """Gives the `energy`, `mean_q`, and the distribution of the overlap."""

    def __init__(self, mixture: Mapping[int, float]) -> None:
        self._mixture = tuple((int(p), float(c)) for p, c in sorted(mixture.items()) if c)

    def plan(self, size: int, point: Mapping[str, Any], options: Options, time: Any) -> Plan:
        order = self._mixture[-1][0]
        if not order <= size <= (most := math.floor(_MOST_COUPLINGS ** (1 / order) + 1e-9)):
            raise ValueError(
                f"couplings among {order} spins can be simulated at the sizes from {order} to "
                f"{most}, and not at {size}, since all Nᵖ of them are held"
            )
        method, sweeps = sizes.method(options, ["tempering"], time), options.steps or _SWEEPS
        values = {name: point[name] for name in ("temperature", "field")} | {"sweeps": sweeps}
        return Plan(method, _Glass(self._mixture, size), values, {}, 4 * size**order, sweeps)


@dataclasses.dataclass(frozen=True)
class _Glass:
    mixture: tuple[tuple[int, float], ...]
    size: int

    def __call__(self, key: Array, values: Mapping[str, Array]) -> dict[str, Array]:
        size, field, sweeps = self.size, values["field"], values["sweeps"].astype(int)
        starting, running, *drawing = random.split(key, 2 + len(self.mixture))
        couplings = [
            _couplings(k, size, *term) for k, term in zip(drawing, self.mixture, strict=True)
        ]
        hottest = _HOTTEST * math.sqrt(sum(weight for _, weight in self.mixture))
        rungs = 4 + round(math.sqrt(size))  # The energies of neighbours must overlap.
        ladder = jnp.geomspace(
            jnp.maximum(hottest, values["temperature"]), values["temperature"], rungs
        )
        betas = jnp.tile(1 / ladder, 2)

        def energies(spins: Array) -> Array:
            bonds = sum(_contracted(J, spins) / J.ndim for J in couplings)
            return -(bonds + field * spins.sum(axis=0))

        def sweep(step: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
            flipping, swapping = random.split(random.fold_in(running, step))
            noise = random.logistic(flipping, carry[0].shape, jnp.float32) / (2 * betas)

            def heat_bath(site: Array, spins: Array) -> Array:
                pull = field + sum(_contracted(J[site], spins) for J in couplings)
                return spins.at[site].set(jnp.where(pull > noise[site], 1, -1).astype(spins.dtype))

            spins = lax.fori_loop(0, size, heat_bath, carry[0])
            each = energies(spins)
            cold = slice(rungs - 1, None, rungs)
            overlap = spins[:, cold].prod(axis=1).mean(dtype=float)
            seen = each[cold] / size, overlap, jnp.abs(overlap), _histogram(overlap, size)
            counted = (step >= sweeps // 2) / (sweeps - sweeps // 2)
            sums = jax.tree.map(lambda total, new: total + counted * new, carry[1], seen)
            return spins[:, exchange(each, betas, step, swapping)], sums

        start = random.rademacher(starting, (size, 2 * rungs), jnp.float32)
        zeros = jnp.zeros(2), jnp.zeros(()), jnp.zeros(()), jnp.zeros(_BINS)
        energy, signed, absolute, density = lax.fori_loop(0, sweeps, sweep, (start, zeros))[1]
        # With even orders and no field each state has a mirror image, which the theory leaves out.
        is_even = all(order % 2 == 0 for order, _ in self.mixture) & (field == 0)
        return {
            "energy": energy.mean(),
            "mean_q": jnp.where(is_even, absolute, signed),
            "overlap": np.linspace(-1, 1, 2 * _BINS + 1)[1::2],
            "overlap_density": density,
            "disagreement": (energy[0] - energy[1]) / hottest,
        }


def _couplings(key: Array, size: int, order: int, weight: float) -> Array:
    """A symmetric array J, such that the field on a spin i is Σ J[i, j, …] s_j ⋯."""
    indices = jnp.indices((size,) * order)
    is_rising = (jnp.diff(indices, axis=0) > 0).all(axis=0)
    spread = math.sqrt(weight * math.factorial(order) / (2 * size ** (order - 1)))
    drawn = is_rising * random.normal(key, (size,) * order, jnp.float32)
    # Each set of spins then appears (p − 1)! times in a field.
    whole = sum(drawn.transpose(axes) for axes in itertools.permutations(range(order)))
    return jnp.asarray(whole * np.float32(spread / math.factorial(order - 1)))


def _contracted(couplings: Array, spins: Array) -> Array:
    """Σ J[i, j, …] s_i s_j ⋯, for the chain in each column of the spins."""
    total = couplings @ spins
    for _ in range(couplings.ndim - 1):
        total = (total * spins).sum(axis=-2)
    return total


def _histogram(overlap: Array, size: int) -> Array:
    """An overlap takes steps of 2/N. It is spread over its step, or the bins would alias it."""
    low, high = jnp.clip(overlap + np.array([-1, 1]) / size, -1, 1)
    below = jnp.clip((np.linspace(-1, 1, _BINS + 1) - low) / (high - low), 0, 1)
    return jnp.diff(below) * _BINS / 2
