"""Time the RS perceptron against the baseline, in one run: `python experiments/benchmark.py`."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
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


def main(side):
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    first = float(subprocess.check_output([sys.executable, "-c", FIRST_SOLVE]))

    import jax

    net = jaxrs.models.BinaryPerceptron()
    box = {
        "alpha": np.linspace(0.1, 8, side),
        "temperature": np.linspace(0.25, 2, side),
        "gamma": np.linspace(0.5, 0.95, side),
    }
    compiling, _ = seconds(lambda: jaxrs.sweep(net, alpha=1, temperature=1, gamma=0.5))
    before = baseline.seconds_per_point()
    sweeping, grid = seconds(lambda: jaxrs.sweep(net, **box))
    after = baseline.seconds_per_point()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )

    random = np.random.default_rng(0)
    differences, solves = [], []
    for _ in range(50):
        state = grid.isel({name: random.integers(side) for name in box})
        point = {name: float(state[name]) for name in box}
        differences.append(np.subtract(baseline.solve(**point), [state["R"], state["q"]]))
        solves.append(seconds(lambda point=point: jaxrs.solve(net, **point).status)[0])

    count, slow = grid["ok"].size, (before + after) / 2
    rows = {
        "device": f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, jax {jax.__version__}",
        "points ok": f"{int(grid['ok'].sum()):,} of {count:,}, {len(net.outputs)} outputs each",
        "sweep": f"{sweeping:.1f} s, {sweeping / count * 1e6:.1f} µs a point",
        "baseline": f"{before * 1e3:.1f} ms a point before the sweep, {after * 1e3:.1f} after",
        "rate against baseline": f"{slow * count / sweeping:.0f} times",
        "largest difference": f"{np.abs(differences).max():.1e} in R and q, at 50 points",
        "compiling the sweep": f"{compiling:.1f} s",
        "peak memory": f"{peak / 1e9:.2f} GB",
        "first solve": f"{first:.1f} s in a new process, with its imports and no cache",
        "later solves": f"{statistics.median(solves) * 1e3:.2f} ms (median)",
    }
    for name, value in rows.items():
        print(f"{name:<24}{value}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=100, help="values along each axis")
    main(parser.parse_args().side)
