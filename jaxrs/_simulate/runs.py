"""Drawing the samples of many plans, in batches that share a compiled program."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._compile.kernel import Kernel
from jaxrs._compile.waiting import waiting
from jaxrs._problem.fingerprint import fingerprint
from jaxrs._problem.kept import Kept
from jaxrs._problem.options import Options
from jaxrs._problem.sampling import Plan, Program
from jaxrs._simulate.statistics import VERDICTS
from jaxrs._sweep import device
from jaxrs._sweep.batches import progress_bar, run_batches


class Run(NamedTuple):
    """One point at one size."""

    plan: Plan
    key: np.ndarray
    size: int


def draw(
    runs: Sequence[Run],
    samples: int,
    sources: Sequence[object],
    kept: Kept,
    options: Options,
    check_outputs: Callable[[Sequence[str]], None],
) -> list[dict[str, np.ndarray]]:
    """For each run, what its samples return, stacked. All that is refused is refused first."""
    largest = max(runs, key=lambda run: run.plan.numbers)
    room = _room_for(largest)
    groups = collections.defaultdict(list)
    for index, run in enumerate(runs):
        groups[run.plan.program].append(index)

    mark, batches, devices = fingerprint(sources) or object(), [], jax.local_devices()
    drawn: list[dict[str, np.ndarray]] = [{} for _ in runs]
    for program, members in groups.items():
        first = runs[members[0]]
        width = min(options.batch_size or device.samples_at_once(first.plan.numbers), samples)
        # The mark changes with the globals of a user's functions.
        kernel = kept.get((program, mark), functools.partial(_kernel, program))
        shapes = jax.eval_shape(kernel.function, *_inputs([(first, 0)] * width))
        for index in members:
            drawn[index] = {k: np.empty((samples, *v.shape[1:])) for k, v in shapes.items()}
        tasks = [(index, sample) for index in members for sample in range(samples)]
        batches += [(kernel, width, tasks[k : k + width]) for k in range(0, len(tasks), width)]
    check_outputs([*dict.fromkeys(x for one in drawn for x in one if x not in VERDICTS)])

    def job(numbers: np.ndarray) -> None:
        kernel, width, tasks = batches[numbers[0]]
        padded = [(runs[index], sample) for index, sample in (tasks * width)[:width]]
        # The bar shows once the first batch is done.
        with waiting("simulating", options.progress if numbers[0] == 0 else False):
            results = kernel(*_inputs(padded), device=devices[numbers[0] % len(devices)])
            results = jax.device_get(results)
        for name, values in results.items():
            for (index, sample), value in zip(tasks, values, strict=False):
                drawn[index][name][sample] = value

    threads = min(options.threads or device.thread_count(), room)
    with progress_bar(len(batches), options.progress, unit="batches") as bar:
        run_batches(job, len(batches), 1, threads, bar.update)
    return drawn


def _room_for(run: Run) -> int:
    """How many such samples fit in memory."""
    needed, free = 8 * run.plan.numbers, device.free_device_memory()
    if needed > free:
        limit = float(f"{run.size * (free / needed) ** 0.5 * 0.95:.2g}")
        raise MemoryError(
            f"one sample of size {run.size:,} needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} "
            f"GB are free. At these parameters the limit is a size of about {limit:,.0f}: take "
            "several smaller sizes, and jaxrs.extrapolate them"
        )
    return free // needed


def _inputs(tasks: Sequence[tuple[Run, int]]) -> Any:
    rows = [(run.key, np.uint32(sample), run.plan.values) for run, sample in tasks]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


def _kernel(program: Program) -> Kernel:
    """That of a batch."""

    def one(key: Array, sample: Array, values: Any) -> dict[str, Array]:
        key = jax.random.fold_in(jax.random.wrap_key_data(key, impl="threefry2x32"), sample)
        return {name: jnp.asarray(x, float) for name, x in program(key, values).items()}

    def batch(*inputs: Any) -> dict[str, Array]:
        if len(inputs[0]) > 1:
            return jax.vmap(one)(*inputs)
        return jax.tree.map(lambda x: x[None], one(*jax.tree.map(lambda x: x[0], inputs)))

    return Kernel(jax.jit(batch, inline=True), "batch")
