"""Time the simulators against plain NumPy: `python -m experiments.benchmarks.simulation`."""

import time

import numpy as np

import jaxrs
from jaxrs.models._finite import tempering

POINT = {"alpha": 2.0, "temperature": 0.5, "gamma": 0.9}


def numpy_sweep(size, sweeps=200):
    """Seconds for one Metropolis sweep of one chain, which updates its fields and draws in bulk."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(size, round(POINT["alpha"] * size)))
    inputs *= np.sign(inputs.sum(axis=0))
    weights = random.choice([-1.0, 1.0], size)
    margins = weights @ inputs
    errors = np.count_nonzero(margins < 0)
    start = time.perf_counter()
    for _ in range(sweeps):
        allowed = POINT["temperature"] * random.exponential(size=size)
        for i in range(size):
            trial = margins - 2 * weights[i] * inputs[i]
            count = np.count_nonzero(trial < 0)
            if count - errors < allowed[i]:
                margins, errors, weights[i] = trial, count, -weights[i]
    return (time.perf_counter() - start) / sweeps


def seconds_a_sample(size, method, samples):
    """With the data and the measurements, and without compiling."""
    call = {"size": size, "options": jaxrs.Options(method=method, progress=False), **POINT}
    net = jaxrs.models.BinaryPerceptron()
    jaxrs.simulate(net, samples=2, **call)
    start = time.perf_counter()
    assert jaxrs.simulate(net, samples=samples, **call)["ok"]
    return (time.perf_counter() - start) / samples


def main():
    for size, samples in ((20, 96), (40, 48), (100, 16)):
        before = numpy_sweep(size)
        sweeps = tempering.SWEEPS * 2 * tempering.rungs(2 * size)
        ours = seconds_a_sample(size, "tempering", samples) / sweeps
        plain = (before + numpy_sweep(size)) / 2
        print(
            f"a sweep of one chain at N = {size}: {ours * 1e6:.2f} µs, against NumPy's "
            f"{plain * 1e6:.0f} µs: {plain / ours:.0f} times"
        )
    print(f"enumeration at N = 24: {seconds_a_sample(24, 'enumeration', 8):.2f} s a sample")


if __name__ == "__main__":
    main()
