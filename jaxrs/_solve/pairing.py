"""Eliminating the overlaps that conjugates enforce.

A replica free energy usually meets its conjugates x̂ in a term x̂ᵀ C x alone. Then ∂f/∂x̂ = 0 gives
the overlaps x outright, and ∂f/∂x = 0 gives new conjugates from them. Newton's method on that map
has half the unknowns, and converges from far away. The structure is read off the traced program.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import linear
from jaxrs._numerics.staging import Staged, once
from jaxrs._problem.formulas import COMPLEMENT
from jaxrs._problem.landscape import Landscape, Values, shift


class Pairing:
    """The conjugates and the overlaps that they determine.

    Attributes:
        found: Whether the free energy has this structure.
        total: Whether every direct variable is such an overlap.
    """

    def __init__(self, landscape: Landscape) -> None:
        self._landscape = landscape
        order = landscape.model.order
        self.conjugates = landscape.layout(x for x in order if order[x].role == "conjugate")
        self.overlaps = landscape.layout(())
        self.found = self.total = False
        if not self.conjugates.size:
            return
        self._slopes = self._staged(lambda *at: landscape.slopes(self.conjugates.shapes, *at)[1])
        direct = [x for x in order if order[x].role != "conjugate"]
        coupled = self._reads(self._slopes, [x for x in direct if not order[x].include])
        columns = {x: self._staged(functools.partial(self._column, x)) for x in coupled}
        paired = [x for x in coupled if not self._reads(columns[x], [x, *self.conjugates.shapes])]
        others = [x for x in order if x not in paired]
        self.found = (
            landscape.layout(paired).size == self.conjugates.size
            and not any(self._reads(columns[x], paired) for x in paired)
            and not any(landscape.bounded_by(x) & set(paired) for x in others)
        )
        if self.found:
            self.overlaps = landscape.layout(paired)
            self.total = paired == direct
            self._columns = [columns[x] for x in paired]

    def partners(self, conjugate: str) -> list[str]:
        """The overlaps that a conjugate is coupled to."""
        slope = self._staged(lambda *at: self._slopes(*at)[conjugate])
        return self._reads(slope, list(self.overlaps.shapes))

    def complete(self, point: Values, params: Values, level: Array) -> Values:
        """Add the overlaps to a point that holds everything else."""
        base = dict(point)
        for name, shape in self.overlaps.shapes.items():
            # Measured from 1, an overlap's complement comes out to full relative precision.
            if name in self._landscape.model.complements:
                base |= {name: jnp.ones(shape), COMPLEMENT + name: jnp.zeros(shape)}
            else:
                base[name] = jnp.zeros(shape)
        slopes = self.conjugates.pack(self._slopes(base, params, level))
        _, inverse = self._coupling(base, params, level)
        return shift(base, self.overlaps.unpack(_product(-inverse, slopes)))

    def implied(
        self, f_and_slopes: Staged, point: Values, params: Values, level: Array
    ) -> tuple[Values, Array, Values]:
        """The conjugates at which the overlaps' slopes would vanish, f, and all direct slopes.

        If the pairing is total, f is not that of the point.
        """
        coupling, inverse = self._coupling(point, params, level)
        conjugates = self.conjugates.pack(point)
        # Slopes taken at x̂ = 0 give the answer with no cancellation, but serve only the overlaps.
        base = jnp.zeros_like(conjugates) if self.total else conjugates
        f, slopes = f_and_slopes(point | self.conjugates.unpack(base), params, level)
        at_base = self.overlaps.pack(slopes)
        implied = base - _product(inverse.T, at_base)
        if self.total:
            slopes = self.overlaps.unpack(at_base + linear.product(coupling.T, conjugates))
        return self.conjugates.unpack(implied), f, slopes

    def _coupling(self, point: Values, params: Values, level: Array) -> tuple[Array, Array]:
        """C and its inverse. Usually both are constants, which the compiler works out."""
        coupling = jnp.hstack([column(point, params, level) for column in self._columns])
        return coupling, linear.solve(coupling, jnp.eye(len(coupling)))

    def _column(self, name: str, point: Values, params: Values, level: Array) -> Array:
        def slopes(amount: Array) -> Array:
            return self.conjugates.pack(self._slopes(shift(point, {name: amount}), params, level))

        column: Array = jax.jacfwd(slopes)(jnp.zeros(self._landscape.shapes[name]))
        return column.reshape(self.conjugates.size, -1)

    def _staged(self, function: Callable[..., object]) -> Staged:
        return Staged(function, *self._landscape.examples)

    @staticmethod
    def _reads(staged: Staged, names: list[str]) -> list[str]:
        read = staged.reads[0]
        return [name for name in names if read[name] or read.get(COMPLEMENT + name)]


def _product(matrix: Array, vector: Array) -> Array:
    """Each element of the result reads the whole vector. Unless both are computed `once`, XLA
    repeats the free energy's formula for each, and a sweep with three conjugates is 5 times slower.
    """
    return once(linear.product(matrix, once(vector)))  # type: ignore[no-any-return]
