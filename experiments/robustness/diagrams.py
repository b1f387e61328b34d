"""Draw the networks' diagrams over random ranges, and check each against a `trace` across it."""

import argparse
import collections
import warnings

import numpy as np

import jaxrs

KINDS = ("spinodal", "first_order", "continuous", "capacity", "zero_entropy")


def random_call(model, random):
    """The load and one other parameter as ranges, in either order. Half of the fixed T are 0."""
    load, *others = model.parameters
    call = {name: 1 - 10 ** random.uniform(-4, -0.5) for name in others}
    if "temperature" in call:
        call["temperature"] = random.choice([0, random.uniform(0.05, 1)])
    other = str(random.choice(others))
    if other == "temperature":
        span = random.choice([0, random.uniform(0.05, 0.3)]), random.uniform(0.5, 1.5)
    else:
        span = (
            1 - 10 ** random.uniform(-1.5, 0),
            random.choice([1, 1 - 10 ** random.uniform(-4, -2)]),
        )
    ranges = [(load, (random.uniform(0.1, 1.2), random.uniform(2.5, 6))), (other, span)]
    del call[other]
    return dict(ranges[:: random.choice([1, -1])]) | call, load, other


def crossings(lines, along, across, value):
    """Where the lines cross a slice, by linear interpolation."""
    found = []
    for line in lines:
        x, offset = line[along].values, line[across].values - value
        for k in np.flatnonzero(offset[:-1] * offset[1:] < 0):
            found.append(x[k] + (x[k + 1] - x[k]) * offset[k] / (offset[k] - offset[k + 1]))
    return np.sort(found)


def faults(model, call, load, other, random):
    """How a diagram differs from the curves along two random slices of it."""
    diagram = jaxrs.phase_diagram(model, **call)
    lines = {kind: diagram.lines(kind) for kind in KINDS}
    if diagram.lost:
        yield "lost", diagram.lost[0]
    (low, high), line_width = call[other], 0.003 * np.ptp(call[load])
    for value in (random.uniform(low, high), high - (high - low) * 10 ** random.uniform(-2, -1)):
        curve = jaxrs.trace(model, **call | {other: value})
        for kind in KINDS:
            drawn, traced = crossings(lines[kind], load, other, value), curve.critical(kind)
            if len(drawn) != len(traced) or not np.allclose(drawn, traced, 0, line_width):
                yield f"another {kind}", f"{other} = {value}: {drawn}, but {traced}"


def main(count, seed):
    warnings.simplefilter("ignore", RuntimeWarning)  # They repeat `.lost`.
    for kind in (jaxrs.models.BinaryPerceptron, jaxrs.models.TreeCommittee):
        for ansatz in ("high_t", "rs", "frozen"):
            model, random, tally = kind(ansatz), np.random.default_rng(seed), collections.Counter()
            for _ in range(count):
                call, load, other = random_call(model, random)
                found = dict(faults(model, call, load, other, random))
                tally.update(list(found) or ["agree"])
                for fault, where in found.items():
                    print(f"  {fault}: {call}: {where}")
            print(f"{model.name}: {dict(tally)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
