"""Long arithmetic as one equation, so that tracing and `vmap` need not go through it."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from jaxrs._numerics import internals


class Opaque(Primitive):
    """An elementwise function of one array, with `count` results of the same shape and type.

    Its arithmetic is written out only when it is lowered, or if it is ever differentiated.
    """

    multiple_results = True

    def __init__(self, function: Callable[[Array], Any], count: int = 1) -> None:
        super().__init__(f"jaxrs{function.__name__}")
        self._count = count
        own: Primitive = self

        def flat(x: Array) -> list[Array]:
            return jax.tree.leaves(function(x))

        own.def_impl(jax.jit(flat))
        own.def_abstract_eval(lambda x: [x.update(weak_type=False)] * count)
        mlir.register_lowering(own, mlir.lower_fun(flat, multiple_results=True))
        internals.define_batching(own, lambda x, axes: (own.bind(*x), [*axes] * count))
        ad.primitive_jvps[own] = lambda x, dx: jax.jvp(flat, tuple(x), tuple(dx))

    def __call__(self, x: Array) -> Any:
        results = Primitive.bind(self, x)
        return results if self._count > 1 else results[0]
