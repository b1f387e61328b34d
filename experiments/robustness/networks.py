"""Solve both networks at random points, and check a sample with more nodes and more starts."""

import argparse
import time

import numpy as np
import xarray as xr

import jaxrs

THOROUGH = jaxrs.Options(nodes=64, starts=40)


def random_points(model, count, seed):
    """α and T log-uniform; each noise parameter uniform, with a fifth of its values above 0.99."""
    random = np.random.default_rng(seed)
    points = {
        "alpha": np.exp(random.uniform(np.log(0.01), np.log(1e3), count)),
        "temperature": np.exp(random.uniform(np.log(0.05), np.log(20), count)),
    }
    for name in sorted(model.parameters.keys() - points.keys()):
        points[name] = random.uniform(np.where(random.random(count) < 0.2, 0.99, 0), 1)
    return {name: xr.DataArray(values, dims="point") for name, values in points.items()}


def disagreement(model, usual, thorough):
    """At each point, the largest change of an output, over the error that it is allowed."""
    floor = 1e-12 * (1 + abs(usual["beta_f"]))
    changes = [abs(usual[x] - thorough[x]) / (1e-8 * abs(usual[x]) + floor) for x in model.outputs]
    return xr.concat(changes, "output").max("output")


def main(count, sample, seed):
    for model in (jaxrs.models.BinaryPerceptron(), jaxrs.models.TreeCommittee()):
        points = random_points(model, count, seed)
        jaxrs.sweep(model, params={name: values[:1] for name, values in points.items()})
        start = time.perf_counter()
        result = jaxrs.sweep(model, params=points)
        rate = (time.perf_counter() - start) / count
        tally = {
            jaxrs.Status(c).name: int(n) for c, n in enumerate(np.bincount(result.status)) if n
        }
        print(f"{model.name}: {tally} at {rate * 1e6:.0f} µs a point")

        some = {name: values[:sample] for name, values in points.items()}
        thorough = jaxrs.sweep(model, params=some, options=THOROUGH)
        ratio = disagreement(model, result.isel(point=slice(sample)), thorough)
        print(
            f"  twice the nodes and {THOROUGH.starts} more starts: {int(ratio.count())} compared, "
            f"{int((ratio > 1).sum())} changed; at most {float(ratio.max()):.2g} of the tolerance"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--sample", type=int, default=5_000)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
