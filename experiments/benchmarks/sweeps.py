"""Time sweeps on whichever device JAX finds: `python -m experiments.benchmarks.sweeps`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np

import jaxrs
from experiments.benchmarks import baseline, boxes
from experiments.benchmarks.boxes import seconds

NET = jaxrs.models.BinaryPerceptron()


def single_points():
    random, differences, solves = np.random.default_rng(0), [], []
    for _ in range(50):
        point = {name: float(random.choice(values)) for name, values in boxes.WARM.items()}
        state = jaxrs.solve(NET, **point)
        differences.append(np.subtract(baseline.solve(**point), [state["R"], state["q"]]))
        solves.append(seconds(lambda point=point: int(jaxrs.solve(NET, **point).status))[0])
    return {
        "later solves": f"{statistics.median(solves) * 1e3:.2f} ms (median)",
        "against the baseline": f"{np.abs(differences).max():.1e} in R and q, at 50 points",
    }


def to_a_store(length):
    """Runs in a process of its own, so that the peak memory is this sweep's."""
    grid = boxes.WARM | boxes.axes(length, alpha=(0.1, 8))
    options = jaxrs.Options(progress=False)
    jaxrs.sweep(NET, **{name: values[::4] for name, values in boxes.WARM.items()}, options=options)
    with tempfile.TemporaryDirectory() as folder:
        sweeping, result = seconds(lambda: jaxrs.sweep(NET, **grid, store=folder, options=options))
        peak = boxes.peak_bytes()
        assert result["ok"].all()
    print(json.dumps([sweeping, peak]))


def stores():
    (small, low), (large, high) = (
        json.loads(
            subprocess.check_output([sys.executable, "-m", __spec__.name, "--store", length])
        )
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


def box(title, *flags, checkout="."):
    # With -m, this checkout's jaxrs would come before the one that is asked for.
    command = [sys.executable, boxes.__file__, title, *flags]
    path = os.pathsep.join([checkout, "."])
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": path})


def main(quick, check, against):
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    # Other processes come first, since one that has used a GPU keeps most of its memory.
    subprocess.run([sys.executable, "-m", "jaxrs", "info"], check=True)
    if against:
        print(f"In {against}:", end=" ", flush=True)
        box("built-in perceptron", checkout=against)
    for title in [*boxes.BOXES][: 2 if quick else None]:
        box(title, f"--check={check}")
    show({} if quick else stores())
    show(single_points())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="time the perceptron's box alone")
    parser.add_argument("--check", type=int, default=0, help="points to compare with full searches")
    parser.add_argument("--against", help="a checkout of another version, to time side by side")
    parser.add_argument("--store", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    to_a_store(given.store) if given.store else main(given.quick, given.check, given.against)
