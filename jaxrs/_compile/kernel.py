"""A function that is compiled once for each shape of its arguments, and kept on disk."""

import contextlib
import pathlib
import pickle
import threading
import uuid
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import serialize_executable
from jax.extend.core import jaxpr_as_fun

from jaxrs._compile import blas, cache, compiler
from jaxrs._compile.digest import digest
from jaxrs._compile.simplify import simplified
from jaxrs._compile.waiting import waiting
from jaxrs._numerics.layout import ravel

_COMPILING = "compiling for the first use"


def point_device() -> Any:
    """Where a single point is worked on: the CPU, unless the user has chosen a device.

    That work is a long chain of tiny operations, each of which would wait for a GPU to begin.
    """
    if (chosen := jax.config.values["jax_default_device"]) is not None:
        return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen
    with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may leave the CPU out.
        return jax.local_devices(backend="cpu")[0]
    return jax.local_devices()[0]


class Kernel:
    """A function of NumPy arrays. It gives numbers even under a caller's `jit` or `grad`.

    Args:
        function: What to compile.
        job: "point" or "batch", for the compiler's settings and the usual device.
        packed: Whether the results come back as NumPy arrays, cut from one vector. Each array that
            a call returns costs microseconds, which counts if it is small and has many.
        name: Gives a digest that determines the function, or None. With one, a later process finds
            the kernel without tracing it. It is told whether to look at the formulas again.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        job: str = "point",
        packed: bool = False,
        name: Callable[[bool], Hashable | None] = lambda afresh: None,
    ) -> None:
        self.function, self._job, self._packed, self._name = function, job, packed, name
        self._compiled: dict[Hashable, Future[Callable[..., Any]]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, device: Any = None) -> Any:
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            result = self.function(*jax.tree.map(jnp.asarray, arguments))
            return jax.tree.map(np.asarray, result) if self._packed else result
        return finished(self.prepare(*arguments, device=device))(*arguments)

    def prepare(self, *arguments: Any, device: Any = None) -> Future[Callable[..., Any]]:
        """Begin to compile for such arguments. XLA takes one core, so the caller may go on."""
        leaves, structure = jax.tree.flatten(arguments)
        key = structure, tuple([(leaf.shape, leaf.dtype) for leaf in leaves]), device
        with self._lock:
            known = self._compiled.get(key)
            if known is None or (known.done() and known.exception()):
                if device is None:
                    device = point_device() if self._job == "point" else jax.local_devices()[0]
                with waiting(_COMPILING), compiler.collector_paused():
                    self._compiled[key] = self._begin(_shapes(arguments), device)
            return self._compiled[key]

    def lower(self, *arguments: Any, device: Any) -> Any:
        """The program for a device, which need not be present."""
        shapes = _shapes(arguments)
        return self._lowered(*self._traced(shapes), shapes, device, "kernel")

    def _begin(self, shapes: Any, device: Any) -> Future[Callable[..., Any]]:
        def path_of(name: Hashable | None) -> pathlib.Path | None:
            how = compiler.SETTINGS[self._job], self._packed
            return None if name is None else cache.path_of(device, name, how, shapes)

        name = cache.folder() and self._name(False)
        if loaded := self._loaded(path := path_of(name), device):
            return loaded
        program, results = self._traced(shapes)
        # A formula may have read another value by now than when the name was taken.
        if cache.folder() and (name is None or name != self._name(True)):
            path = path_of(digest(program, results))
            if loaded := self._loaded(path, device):
                return loaded
        # What JAX finds in its own cache cannot be saved again: the copy lacks the machine code,
        # and fails when it is called. JAX finds nothing under a title that it has never seen.
        title = f"kernel_{uuid.uuid4().hex}" if path else "kernel"
        lowered = self._lowered(program, results, shapes, device, title)
        settings = compiler.settings(self._job, device.platform)

        def finish() -> Callable[..., Any]:
            executable, text = lowered.compile(settings), lowered.as_text()
            shares_out = blas.shares_out_a_batch(text)
            if path:
                # Not every backend can save what it compiles, and none can save a call to Python.
                with contextlib.suppress(
                    jax.errors.JaxRuntimeError, ValueError, AttributeError, pickle.PicklingError
                ):
                    code = serialize_executable.serialize(executable)
                    cache.write(path, (code, results, "custom_call" in text, shares_out))
            compiler.release_memory()
            return self._callable(executable, results, shares_out)

        pool = ThreadPoolExecutor(1)
        future = pool.submit(finish)
        pool.shutdown(wait=False)
        return future

    def _traced(self, shapes: Any) -> tuple[Any, Any]:
        """The program, and the shapes of the function's own results."""
        results = []

        def function(*arguments: Any) -> Any:
            result = jax.tree.map(jnp.asarray, self.function(*arguments))
            results.append(_shapes(result))
            return ravel(result) if self._packed else result

        return simplified(jax.make_jaxpr(function)(*shapes)), results[0]

    def _lowered(self, program: Any, results: Any, shapes: Any, device: Any, title: str) -> Any:
        def kernel(*arguments: Any) -> Any:
            flat = jaxpr_as_fun(program)(*jax.tree.leaves(arguments))
            return (
                flat[0] if self._packed else jax.tree.unflatten(jax.tree.structure(results), flat)
            )

        kernel.__name__ = title
        there = jax.sharding.SingleDeviceSharding(device)
        return jax.jit(kernel, in_shardings=there, out_shardings=there).lower(*shapes)

    def _loaded(self, path: pathlib.Path | None, device: Any) -> Future[Callable[..., Any]] | None:
        if path is None or (entry := cache.read(path)) is None:
            return None
        (code, in_tree, out_tree), results, calls_a_library, shares_out = entry
        if calls_a_library:
            compiler.bind_lapack(device)
        try:
            executable = serialize_executable.deserialize_and_load(
                code, in_tree, out_tree, backend=device.client, execution_devices=[device]
            )
        except jax.errors.JaxRuntimeError:  # XLA checks the processor and the driver itself.
            return None
        future: Future[Callable[..., Any]] = Future()
        future.set_result(self._callable(executable, results, shares_out))
        return future

    def _callable(self, executable: Any, results: Any, shares_out: bool) -> Callable[..., Any]:
        executable = blas.leaving_a_core_free(executable) if shares_out else executable
        if not self._packed:
            return executable
        likes, structure = jax.tree.flatten(results)
        stops = np.cumsum([like.size for like in likes]).tolist()
        fields = [
            (np.arange(stop - like.size, stop).reshape(like.shape)[()], like.dtype)
            for stop, like in zip(stops, likes, strict=True)
        ]
        kinds = {like.dtype for like in likes}

        def call(*arguments: Any) -> Any:
            vector = np.asarray(executable(*arguments))
            with np.errstate(invalid="ignore"):  # A NaN is no integer, but is not read as one.
                typed = {kind: vector.astype(kind, copy=False) for kind in kinds}
            return jax.tree.unflatten(structure, [typed[kind][at] for at, kind in fields])

        return call


class Kernels:
    """Those of one model, each made when it is first asked for.

    Args:
        describe: Gives the digest of all that they take from the model, or None.
    """

    def __init__(self, describe: Callable[[], str | None]) -> None:
        self._describe = describe
        self._digest: list[str | None] = []
        self._made: dict[Hashable, Kernel] = {}

    def get(
        self, key: Hashable, function: Callable[..., Any], job: str = "point", packed: bool = False
    ) -> Kernel:
        """The kernel of a function, which the model and the plain data in `key` determine."""
        if key not in self._made:

            def name(afresh: bool) -> Hashable | None:
                self._digest = self._digest or [self._describe()]
                model = self._describe() if afresh else self._digest[0]
                return model and (model, key)

            self._made.setdefault(key, Kernel(function, job, packed, name))
        return self._made[key]


def finished(future: Future[Any]) -> Any:
    """What `Kernel.prepare` has begun to compile."""
    if not future.done():
        with waiting(_COMPILING):
            return future.result()
    return future.result()


def bytes_taken(executable: Any) -> int:
    """Those of the arguments, the results and the temporaries of one call."""
    sizes = executable.memory_analysis()
    return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes


def _shapes(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)
