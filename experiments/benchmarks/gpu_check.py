"""Check jaxrs on a GPU, and measure it there: `python -m experiments.benchmarks.gpu_check`.

For each box of `boxes.py` it compares a sweep on the GPU with full searches on the CPU and, where
there are any, with the reference values. It prints the points a second, and then tries other batch
sizes. It runs from a bare checkout, stops within 8 minutes, and fails if an answer is wrong.
"""

import argparse
import json
import os
import pathlib
import sys
import threading
import time

import jax
import numpy as np
import pandas as pd

import jaxrs
from experiments.benchmarks import boxes
from jaxrs._cli.machine import report
from jaxrs._problem.arguments import gather, posed
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.work import Work

BEGUN, ROOT = time.monotonic(), pathlib.Path(__file__).resolve().parents[2]
GOAL = 1e8 / 60  # Points a second, on an H100.
REFERENCE = json.loads((ROOT / "tests/data/binary.json").read_text())["points"]
REFERRED = {
    "built-in perceptron": ("BinaryPerceptron", "rs"),
    "typed perceptron": ("BinaryPerceptron", "rs"),
    "frozen perceptron": ("BinaryPerceptron", "frozen"),
    "RS tree": ("TreeCommittee", "rs"),
}
COMPARED = 24  # Points of each box that the CPU searches in full.
ROW = "{:<21}{:>8}{:>11}{:>11}{:>13}{:>9}{:>9}{:>10}{:>11}"


def swept(model, batch, **grid):
    return jaxrs.sweep(model, **grid, options=jaxrs.Options(batch_size=batch, progress=False))


def agrees(found, expected, rtol, atol):
    return np.isclose(found, expected, rtol=rtol, atol=atol, equal_nan=True).all()


def beside_the_cpu(model, grid, result):
    """Whether each of some random points has the outputs that `solve` gives."""
    random, verdicts = np.random.default_rng(0), []
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        for _ in range(COMPARED):
            own = result.isel(
                {dim: random.integers(size) for dim, size in result["ok"].sizes.items()}
            )
            state = jaxrs.solve(model, **{name: float(own[name]) for name in grid})
            found, expected = ([float(x[name]) for name in model.outputs] for x in (own, state))
            verdicts.append(bool(state.ok) and agrees(found, expected, 2e-8, 1e-11))
    return verdicts


def beside_the_reference(title, model, batch):
    """The same, for the reference points. Their ten digits are good to about 1e-8."""
    points = [x for x in REFERENCE if (x["model"], x["ansatz"]) == REFERRED.get(title)]
    if title.startswith("typed"):  # As it is typed, the formula divides by T.
        points = [x for x in points if x["inputs"]["temperature"] > 0 and x["inputs"]["gamma"] < 1]
    if not points:
        return []
    result = swept(model, batch, params=pd.DataFrame([x["inputs"] for x in points]))
    verdicts = []
    for k, point in enumerate(points):
        expected = {name: x for name, x in point["outputs"].items() if name in model.outputs}
        found = [result[name].values[k] for name in expected]
        verdicts.append(agrees(found, [*expected.values()], 1e-7, 1e-12))
    return verdicts


def measure(title, stride, factor):
    """Print a row of the table, and return whether all was right."""
    model, grid = boxes.BOXES[title]
    grid = {name: x[::stride] if np.ndim(x) else x for name, x in grid.items()}
    whole = Grid(posed(model), gather(posed(model), None, grid))
    batch = max(int(factor * Work(model, whole, jaxrs.Options(), whole.count, False).size), 1)
    first, _ = boxes.seconds(lambda: swept(model, batch, **grid))
    seconds, result = boxes.seconds(lambda: swept(model, batch, **grid))
    checks = beside_the_cpu(model, grid, result), beside_the_reference(title, model, batch)
    rate, flagged = whole.count / seconds, int((~result["ok"]).sum())
    timings = f"{whole.count:,}", f"{first:.0f} s", f"{rate:,.0f}", f"{rate / GOAL:.0%}"
    shares = (f"{sum(verdicts)}/{len(verdicts)}" if verdicts else "-" for verdicts in checks)
    print(ROW.format(title, batch, *timings, flagged, *shares), flush=True)
    return not flagged and all(map(all, checks))


def main(titles, stride, seconds, factors):
    wrong = []

    def out_of_time():
        print("Out of time. Name the boxes that are missing to run them by themselves.", flush=True)
        os._exit(1 if wrong else 2)

    watchdog = threading.Timer(seconds - (time.monotonic() - BEGUN), out_of_time)
    watchdog.daemon = True
    watchdog.start()
    print(report(), flush=True)
    if jax.default_backend() == "cpu":
        print("JAX sees no GPU, so every figure below is the CPU's.")
    heading = (
        "batch",
        "points",
        "first run",
        "points a s",
        "of goal",
        "flagged",
        "as CPU",
        "reference",
    )
    print(ROW.format("", *heading), flush=True)
    titles, longest = titles or [*boxes.BOXES], 0.0
    for title, factor in [*((x, 1) for x in titles), *((titles[0], x) for x in factors)]:
        if factor != 1 and time.monotonic() - BEGUN + longest > seconds:
            print(f"No time is left for a batch {factor:g} times as large.", flush=True)
            continue
        taken, right = boxes.seconds(lambda x=title, k=factor: measure(x, stride, k))
        longest = max(longest, taken) if title == titles[0] else longest
        wrong += [] if right else [title]
    watchdog.cancel()
    print(f"Wrong or flagged answers in: {', '.join(wrong)}" if wrong else "Every answer agrees.")
    return 1 if wrong else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", help=f"some of: {', '.join(boxes.BOXES)}")
    parser.add_argument("--stride", type=int, default=1, help="thin each axis by so much")
    parser.add_argument("--seconds", type=float, default=470, help="the limit on the whole run")
    factors = {"type": float, "nargs": "*", "default": [0.25, 4, 1 / 16]}
    parser.add_argument("--factors", **factors, help="other batches, beside the usual one")
    sys.exit(main(**vars(parser.parse_args())))
