"""What suits the machine: the size of a batch, the number of threads, the free memory."""

import jax
import psutil

from jaxrs._compile.limits import core_count, memory_limit
from jaxrs._numerics.rules import BLOCK
from jaxrs._solve.solver import Solver

# A CPU is fastest when a batch's nodes stay in its cache; an accelerator, when it has many.
_NODES_IN_CACHE = 2**12
_NODES_OF_ALGEBRA = 8  # A lane with no integral takes about as much room as this many nodes.
_NODES_ON_A_CARD, _FEWEST_LANES = 2**21, 2**10
_SPARED = 0.5  # Of an accelerator's free memory, since its allocator cannot use every gap.
_SAMPLED_AT_ONCE = 2**18
_MOST_SOLVES, _MOST_VARIED_SOLVES = 256, 32


def is_accelerator() -> bool:
    """Whether JAX computes on something other than the CPU."""
    return jax.default_backend() != "cpu"


def batch_size(solver: Solver, count: int) -> int:
    """Lanes to compute together, in a sweep of `count` points."""
    if is_accelerator():
        return accelerator_batch(solver, count)
    return max(_NODES_IN_CACHE // max(_nodes(solver), _NODES_OF_ALGEBRA), 1)


def accelerator_batch(solver: Solver, count: int) -> int:
    """A power of 2 that gives each device a share of the points. Once that is compiled,
    `batch_share` says whether it fits."""
    # The searches and the later steps of a sweep have far fewer lanes than it has points.
    share = max(count // (16 * jax.local_device_count()), _FEWEST_LANES)
    return 1 << max(min(_NODES_ON_A_CARD // max(_nodes(solver), BLOCK), share).bit_length() - 1, 0)


def share_of_a_chunk(points: int) -> int:
    """The largest batch, a power of 2, of which a chunk fills one for each device."""
    return 1 << max((points // jax.local_device_count()).bit_length() - 1, 0)


def _nodes(solver: Solver) -> int:
    """The room that one lane takes. It is more if the integrals nest or a parameter is large."""
    landscape = solver.landscape
    largest = max((example.size for example in landscape.examples[1].values()), default=1)
    return max(BLOCK**landscape.depth, largest)


def batch_share(threads: int | None, taken: int) -> float:
    """How many times over a batch that takes so many bytes would fit, with others in flight."""
    in_flight = -(-(threads or thread_count()) // jax.local_device_count())
    return (1 - _SPARED) * free_device_memory() / (in_flight * max(taken, 1))


def solves_at_once(solver: Solver) -> int:
    """Whole searches to run together under `vmap`, where each waits for the slowest."""
    varied = solver.landscape.depth and not solver.is_guided and not is_accelerator()
    return min(2 * batch_size(solver, 1), _MOST_VARIED_SOLVES if varied else _MOST_SOLVES)


def batches_in_a_call(batch: int) -> int:
    """Enough that the cost of a call does not count."""
    return min(max(4096 // batch, 1), 8)


def lanes_in_a_block(call: int, numbers: int) -> int:
    """Those that a thread has in hand, if each holds so many numbers."""
    return max(min(16 * call, 2**21 // numbers), call)


def samples_at_once(numbers: int) -> int:
    """Simulations to run together, if each holds so many numbers. One fills a CPU's cache."""
    if not is_accelerator():
        return max(_SAMPLED_AT_ONCE // numbers, 1)
    return max(free_device_memory() // (64 * numbers), 1)


def thread_count() -> int:
    """Batches in flight: enough for every core or accelerator, while the host prepares more."""
    return max(core_count(), jax.local_device_count()) + 1


def free_device_memory() -> int:
    """The bytes that an array may still take where JAX computes."""
    held = jax.local_devices()[0].memory_stats() or {}
    return held["bytes_limit"] - held["bytes_in_use"] if "bytes_limit" in held else free_memory()


def free_memory() -> int:
    """The bytes that this process can still take, within its container's or its job's limit."""
    left = memory_limit() - psutil.Process().memory_info().rss
    return int(min(psutil.virtual_memory().available, left))
