"""Time sweeps on whichever device JAX finds: `python experiments/benchmark.py`."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import baseline
import numpy as np

import jaxrs

FIRST_SOLVE = """
import time
start = time.perf_counter()
import jaxrs
jaxrs.solve(jaxrs.models.BinaryPerceptron(), alpha=2, temperature=0.5, gamma=0.9).status
print(time.perf_counter() - start)
"""


def seconds(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def box(*sides):
    ranges = {"alpha": (0.1, 8), "temperature": (0.25, 2), "gamma": (0.5, 0.95)}
    return {
        name: np.linspace(*ends, n) for (name, ends), n in zip(ranges.items(), sides, strict=True)
    }


def timed_sweep(model, grid, **call):
    """The seconds to compile and to sweep, and the result. Both use the same batches."""
    from jaxrs._problem.arguments import gather
    from jaxrs._sweep.grid import Grid
    from jaxrs._sweep.work import Work

    whole = Grid(model, gather(model, None, grid))
    size = Work(model, whole, jaxrs.Options(), whole.count).size
    options = jaxrs.Options(batch_size=size, progress=False)
    few = {name: np.ravel(values)[0] for name, values in grid.items()}
    few["alpha"] = np.full(size * len(jax_devices()), few["alpha"])
    compiling, _ = seconds(lambda: jaxrs.sweep(model, **few, options=options))
    return compiling, *seconds(lambda: jaxrs.sweep(model, **grid, options=options, **call))


def jax_devices():
    import jax

    return jax.local_devices()


def evaluation(net, grid):
    """Seconds for one free energy at a solution, by a 96-node rule, in the sweep's batches."""
    import jax

    from jaxrs._numerics import compiler
    from jaxrs._solve.solver import solver_for
    from jaxrs._sweep import batches, device

    solver = solver_for(net, dict.fromkeys(net.parameters, ()), jaxrs.Options())
    landscape, size = solver.landscape, device.batch_size(solver, grid["ok"].size)
    table = grid.to_dataframe().reset_index().sample(size, random_state=0, replace=True)
    inputs = [{name: table[name].to_numpy() for name in part} for part in landscape.examples[:2]]
    energy = jax.vmap(landscape.free_energy, (0, 0, None))
    energy = jax.jit(energy, compiler_options=compiler.settings("batch"))

    def job(numbers, level):
        energy(*inputs, level).block_until_ready()
        return numbers[:0]

    def run():
        batches.run_batches(job, 2000, 1, [2], device.thread_count(), int)

    run()
    return seconds(run)[0] / 2000 / size


def listed(values):
    return ", ".join(f"{value:.1f}" for value in values)


def perceptron(side):
    net, grid = jaxrs.models.BinaryPerceptron(), box(side, side, side)
    baselines, compilings, sweeps = [baseline.seconds_per_point()], [], []
    for _ in range(3):  # In turns, since the machine's speed drifts.
        compiling, sweeping, result = timed_sweep(net, grid)
        baselines.append(baseline.seconds_per_point())
        compilings.append(compiling)
        sweeps.append(sweeping)
    random, differences, solves = np.random.default_rng(0), [], []
    for _ in range(50):
        state = result.isel({name: random.integers(side) for name in grid})
        point = {name: float(state[name]) for name in grid}
        differences.append(np.subtract(baseline.solve(**point), [state["R"], state["q"]]))
        solves.append(seconds(lambda point=point: jaxrs.solve(net, **point).status)[0])
    each, slow = statistics.median(sweeps) / result["ok"].size, statistics.median(baselines)
    return slow, {
        "points ok": f"{int(result['ok'].sum()):,} of {side**3:,}, {len(net.outputs)} outputs each",
        "sweep": f"{each * 1e6:.2f} µs a point: the median of {listed(sweeps)} s",
        "baseline": f"the median of {listed(np.multiply(baselines, 1e3))} ms a point",
        "rate against baseline": f"{slow / each:,.0f} times",
        "cost of a point": f"{each / evaluation(net, result):.1f} free energies",
        "largest difference": f"{np.abs(differences).max():.1e} in R and q, at 50 points",
        "compiling the sweep": f"{compilings[0]:.1f} s",
        "later solves": f"{statistics.median(solves) * 1e3:.2f} ms (median)",
    }


def transitions(slow):
    """Boxes that hold first-order lines, spinodals and, for the first, the freezing line."""
    alpha, models = np.linspace(0.1, 4, 100), jaxrs.models
    cold = {"temperature": np.linspace(0, 1, 50), "gamma": np.linspace(0.95, 0.9999, 20)}
    warm = {"temperature": np.linspace(0.25, 2, 50), "gamma": 1, "delta": np.linspace(0.9, 1, 20)}
    rows = {}
    for title, model, grid in (
        ("frozen perceptron", models.BinaryPerceptron("frozen"), cold),
        ("RS tree", models.TreeCommittee(), warm),
    ):
        _, sweeping, result = timed_sweep(model, {"alpha": alpha} | grid)
        each, ok = sweeping / result["ok"].size, int(result["ok"].sum())
        rows[title] = f"{each * 1e6:.0f} µs a point, {slow / each:.0f} times; {ok:,} of 100,000 ok"
    return rows


def to_a_store(length):
    """Runs in a process of its own, so that the peak memory is this sweep's."""
    with tempfile.TemporaryDirectory() as folder:
        grid = box(length, 100, 100)
        _, sweeping, result = timed_sweep(jaxrs.models.BinaryPerceptron(), grid, store=folder)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert result["ok"].all()
    print(json.dumps([sweeping, peak * (1 if sys.platform == "darwin" else 1024)]))


def stores():
    (small, low), (large, high) = (
        json.loads(subprocess.check_output([sys.executable, __file__, "--store", length]))
        for length in ("100", "1000")
    )
    return {
        "10⁶ points to a store": f"{small:.1f} s, {low / 1e9:.2f} GB at the peak",
        "10⁷ points to a store": f"{large:.1f} s, {high / 1e9:.2f} GB: {large / small:.1f} times "
        f"as long, and {high / low - 1:+.0%}",
    }


def show(rows):
    for name, value in rows.items():
        print(f"{name:<24}{value}", flush=True)


def main(side, quick):
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    # These come first, since a process that has used a GPU keeps most of its memory.
    subprocess.run([sys.executable, "-m", "jaxrs", "info"], check=True)
    first = float(subprocess.check_output([sys.executable, "-c", FIRST_SOLVE]))
    show({"first solve": f"{first:.1f} s in a new process, with its imports and no cache"})
    show({} if quick else stores())
    slow, rows = perceptron(side)
    show(rows)
    show({} if quick else transitions(slow))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=100, help="values along each axis of the box")
    parser.add_argument("--quick", action="store_true", help="time that box alone")
    parser.add_argument("--store", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    to_a_store(given.store) if given.store else main(given.side, given.quick)
