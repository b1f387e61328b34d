"""Time one large sweep against the baseline, and check it against full searches.

`sweeps.py` runs this for each box, in a process of its own so that the peak memory is that
box's. The timing uses only the public interface, so `PYTHONPATH` can point it at another version.
"""

import argparse
import resource
import statistics
import sys
import time

import numpy as np
import xarray as xr

import jaxrs
from experiments import typed
from experiments.benchmarks import baseline
from jaxrs import models


def axes(count, **ranges):
    return {name: np.linspace(*ends, count) for name, ends in ranges.items()}


WARM = axes(100, alpha=(0.1, 8), temperature=(0.25, 2), gamma=(0.5, 0.95))
BOXES = {
    "built-in perceptron": (models.BinaryPerceptron(), WARM),
    "typed perceptron": (typed.perceptron, WARM),
    "typed spike": (typed.spike, axes(500, density=(0.02, 0.4), scaled_noise=(0.5, 3))),
    "typed features": (
        typed.features,
        axes(300, alpha=(0.2, 5))
        | {"weight_decay": np.geomspace(1e-4, 1, 300), "ratio": 0.3, "noise": 0.25},
    ),
    "frozen perceptron": (
        models.BinaryPerceptron("frozen"),
        axes(100, alpha=(0.1, 4), temperature=(0, 1), gamma=(0.95, 0.9999)),
    ),
    "RS tree": (
        models.TreeCommittee(),
        axes(100, alpha=(0.1, 4), temperature=(0.25, 2), delta=(0.9, 1)) | {"gamma": 1},
    ),
}


def seconds(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def peak_bytes():
    scale = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale


def timed(model, grid, turns):
    """The sweep and the baseline take turns, since a machine's speed drifts."""

    def run():
        return jaxrs.sweep(model, **grid, options=jaxrs.Options(progress=False))

    first, result = seconds(run)
    baselines, sweeps = [baseline.seconds_per_point()], []
    for _ in range(turns):
        del result
        sweeping, result = seconds(run)
        sweeps.append(sweeping)
        baselines.append(baseline.seconds_per_point())
    sweeping, slow, count = (
        statistics.median(sweeps),
        statistics.median(baselines),
        result["ok"].size,
    )
    print(
        f"  {slow * count / sweeping:,.0f} times the baseline's {slow * 1e3:.1f} ms a point; "
        f"{sweeping:.1f} s, or {first:.1f} s with the compiling; {peak_bytes() / 1e9:.2f} GB; "
        f"{int(result['ok'].sum()):,} of {count:,} ok",
        flush=True,
    )
    return result


def beside_transitions(model, result, count, random):
    """Some of the points at which an order parameter bends most sharply along an axis."""
    bend = np.zeros(result["ok"].shape)
    for name in model.order:
        values = np.nan_to_num(np.arcsinh(result[name].values), posinf=50, neginf=-50)
        for axis in range(bend.ndim):
            ends = [(k == axis,) * 2 for k in range(bend.ndim)]
            second = np.abs(np.diff(values, 2, axis)) / (np.ptp(values) + 1e-300)
            bend = np.maximum(bend, np.pad(second, np.array(ends, int)))
    sharpest = np.argsort(bend, axis=None)[-max(bend.size // 50, count) :]
    return random.choice(sharpest, count, replace=False)


def checked(model, grid, result, count):
    random = np.random.default_rng(0)
    samples = {
        "random points": random.choice(result["ok"].size, count, replace=False),
        "points beside the transitions": beside_transitions(model, result, count, random),
    }
    for title, flat in samples.items():
        indices = zip(result["ok"].dims, np.unravel_index(flat, result["ok"].shape), strict=True)
        own = result.isel({name: xr.DataArray(index, dims="point") for name, index in indices})
        points = {name: own[name].reset_coords(drop=True) for name in grid}
        full = jaxrs.sweep(model, **points, options=jaxrs.Options(starts=100, progress=False))
        new, old = (x[list(model.outputs)].to_dataarray().values for x in (own, full))
        equal = np.isclose(new, old, rtol=1e-8, atol=1e-11, equal_nan=True).all(axis=0)
        print(f"  {equal.sum():,} of {count:,} {title} equal a search with 100 starts", flush=True)
        for k in np.flatnonzero(~equal)[:5]:
            print("   ", {name: float(own.isel(point=k)[name]) for name in grid}, flush=True)


def main(title, turns, check):
    model, grid = BOXES[title]
    print(title, flush=True)
    result = timed(model, grid, turns)
    if check:
        checked(model, grid, result, check)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("title", choices=BOXES)
    parser.add_argument("--turns", type=int, default=3, help="timed sweeps after the first")
    parser.add_argument("--check", type=int, default=0, help="points in each sample")
    main(**vars(parser.parse_args()))
