"""Trace the networks over random ranges, and check each curve against `solve` and `states`."""

import argparse
import collections
import itertools
import warnings

import numpy as np

import jaxrs

RANGES = {"alpha": (0.02, 30), "alpha_beta": (0.02, 30), "temperature": (0.05, 5)}


def random_call(model, random):
    """One parameter as a range. Noise is often slight or absent, and a third of T is 0."""

    def draw(name):
        if name in RANGES:
            return np.exp(random.uniform(*np.log(RANGES[name]))).item()
        return random.choice(
            [random.random(), 1 - 10 ** random.uniform(-4, -1), 1], p=[0.3, 0.6, 0.1]
        )

    call = {name: draw(name) for name in model.parameters}
    load = next(iter(call.keys() & {"alpha", "alpha_beta"}))
    call[load] = random.uniform(0.8, 4)
    if "temperature" in call and random.random() < 1 / 3:
        call["temperature"] = 0
    varied = random.choice([load, *call])
    ends = sorted(draw(varied) for _ in range(4))
    return call | {varied: (ends[0] * (random.random() < 0.8 or varied == "temperature"), ends[-1])}


def faults(model, call, random):
    """How a curve differs from what a thorough search finds at random points of its range."""
    with warnings.catch_warnings(action="ignore"):
        curve = jaxrs.trace(model, **call)
    if curve.lost:
        yield "lost", curve.lost[0]
        return
    data = curve.to_xarray()
    name, (low, high) = data.attrs["parameter"], data.attrs["range"]
    stable = data.isel(point=data["stretch_kind"].isin(["equilibrium", "metastable"]))
    stretches = [part for _, part in stable.groupby("stretch")] if stable.sizes["point"] else []
    critical = np.sort([low, high, *data[name].values[data["critical_kind"] != ""]])
    for start, stop in itertools.pairwise(critical):
        if stop - start < 1e-6 * abs(stop):
            continue
        value = random.uniform(start, stop)
        states = [x for x in jaxrs.states(model, **call | {name: value}) if x.ok]
        here = [x for x in stretches if x[name][0] < value < x[name][-1]]
        found = [np.interp(value, x[name], x["R"]) for x in here]
        for k, state in enumerate(states):
            nearest = np.argmin(np.abs(np.subtract(found, state["R"]))) if found else None
            if nearest is None or abs(found[nearest] - state["R"]) > 0.01:
                yield "a state missed", f"{name} = {value}"
            elif k == 0 and here[nearest]["stretch_kind"][0] != "equilibrium":
                yield "another equilibrium", f"{name} = {value}"
        if len(here) > len(states):
            yield "a state that the search misses", f"{name} = {value}"
    jumps = curve.critical_states("first_order")
    for value, sides in zip(jumps[name].values, jumps["R"].values, strict=True):
        for side, R in zip((-1e-6, 1e-6), sides, strict=True):
            near = min(value * (1 + side), high)
            found = jaxrs.solve(model, **call | {name: near})["R"]
            if not abs(found - R) < abs(sides[1] - sides[0]) / 2:
                yield "solve jumps elsewhere", f"{name} = {near}"


def main(count, seed):
    for kind in (jaxrs.models.BinaryPerceptron, jaxrs.models.TreeCommittee):
        for ansatz in ("high_t", "rs", "frozen"):
            model, random, tally = kind(ansatz), np.random.default_rng(seed), collections.Counter()
            for _ in range(count):
                call = random_call(model, random)
                found = dict(faults(model, call, random))
                tally.update(list(found) or ["agree"])
                for fault, where in found.items():
                    print(f"  {fault}: {call}: {where}")
            print(f"{model.name}: {dict(tally)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
