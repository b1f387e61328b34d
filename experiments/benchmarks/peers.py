"""Time jaxrs beside Tree-AMP and GCMProject, on the same points and on one core.

Give it a Python in which both can be imported (Tree-AMP needs 3.8 and networkx 1.11):

    PYTHONPATH=their/folders python -m experiments.benchmarks.peers their/bin/python
"""

import argparse
import json
import os
import pathlib
import subprocess
import time

import numpy as np

import jaxrs

ACCURACY = 1e-7
"""Each peer stops at the loosest tolerance at which it agrees with jaxrs to this, or at 1e-10."""


def problems(side):
    models, line = jaxrs.models, np.linspace
    yield (
        "perceptron",
        models.Network("binary", "sign", setting="bayes"),
        "mse",
        {"alpha": line(0.1, 1.2, side**2)},
    )
    yield (
        "sensing",
        models.CompressedSensing(),
        "mse",
        {"alpha": line(0.1, 1, side), "density": line(0.1, 0.5, side), "noise": [0.01]},
    )
    yield (
        "logistic",
        models.LogisticRegression(),
        "gen_error",
        {"alpha": line(0.5, 5, side), "weight_decay": np.geomspace(0.01, 1, side)},
    )


def peer(python, problem, points, tolerance):
    script = pathlib.Path(__file__).with_name("peer_driver.py")
    request = json.dumps({"problem": problem, "points": points, "tolerance": tolerance})
    reply = subprocess.run([python, script], input=request, text=True, stdout=subprocess.PIPE)
    reply.check_returncode()
    return np.transpose(json.loads(reply.stdout))


def main(python, side, count):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    random = np.random.default_rng(0)
    print(f"{'':12}{'ok':>16}{'jaxrs':>10}{'peer':>10}{'ratio':>8}{'tolerance':>11}  difference")
    for name, model, output, box in problems(side):
        jaxrs.sweep(model, **{key: values[:2] for key, values in box.items()})
        start = time.perf_counter()
        grid = jaxrs.sweep(model, **box)
        ours = (time.perf_counter() - start) / grid["ok"].size
        states = [
            grid.isel({key: random.integers(len(box[key])) for key in box}) for _ in range(count)
        ]
        points = [{key: float(state[key]) for key in box} for state in states]
        for tolerance in (1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10):
            values, seconds = peer(python, name, points, tolerance)
            difference = np.abs(values - [float(state[output]) for state in states]).max()
            if difference <= ACCURACY:
                break
        solved = f"{int(grid['ok'].sum()):,}/{grid['ok'].size:,}"
        print(
            f"{name:12}{solved:>16}{ours * 1e6:7.1f} µs{seconds.mean() * 1e3:7.0f} ms"
            f"{seconds.mean() / ours:8.0f}{tolerance:11.0e}  {difference:.1e} in {output}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("python", help="the interpreter of the peers")
    parser.add_argument("--side", type=int, default=200, help="the square root of a sweep's points")
    parser.add_argument("--count", type=int, default=20, help="points that a peer solves")
    main(**vars(parser.parse_args()))
