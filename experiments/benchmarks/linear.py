"""Time the linear student against SciPy, in one run: `python -m experiments.benchmarks.linear`."""

import statistics

import numpy as np
from scipy.optimize import brentq, minimize_scalar

import jaxrs
from experiments.benchmarks.boxes import seconds


def by_hand(alpha, temperature, weight_decay, noise=0.2):
    """The baseline: the noisy error, from one saddle equation derived by hand."""
    c = brentq(lambda c: c + c / (weight_decay + c) - alpha, 0, alpha, xtol=1e-15)
    learned, unlearned = c / (weight_decay + c), weight_decay / (weight_decay + c)
    error = (noise + unlearned**2) * alpha / (c + learned * unlearned)
    return (error + temperature * learned / c) / 2


def tuned_by_hand(alpha, temperature):
    def error(log_decay):
        return by_hand(alpha, temperature, np.exp(log_decay))

    return np.exp(minimize_scalar(error, bounds=(-20, 20), options={"xatol": 1e-7}).x)


def report(name, job, baseline, axes):
    """`job` gives a DataArray over the axes, and `baseline` its value at one point."""
    first, _ = seconds(job)
    times, results = zip(*(seconds(job) for _ in range(3)), strict=True)
    result, time = results[0].transpose(*axes), statistics.median(times)
    points = np.random.default_rng(0).integers(100, size=(500, len(axes)))
    values = [[float(x[k]) for x, k in zip(axes.values(), at, strict=True)] for at in points]
    slow, truth = seconds(lambda: [baseline(*point) for point in values])
    found = result.values[tuple(points.T)]
    difference = np.abs(found / truth - 1)[np.isfinite(found)].max()
    print(
        f"{result.size:,} {name}: {time:.2f} s ({first:.1f} s with compiling), "
        f"{slow / len(points) * result.size / time:.1f} times the baseline's rate; "
        f"{int(result.isnull().sum())} failed, {int(np.isinf(result).sum())} at infinity, "
        f"largest relative difference {difference:.0e}"
    )


if __name__ == "__main__":
    student = jaxrs.models.LinearStudent()
    plane = {"alpha": np.linspace(0.1, 5, 100), "temperature": np.linspace(0, 1, 100)}
    box = plane | {"weight_decay": np.geomspace(1e-4, 100, 100)}

    def sweep():
        return jaxrs.sweep(student, **box, noise=0.2)["gen_error_noisy"]

    def optimize():
        start = {"weight_decay": 1.0}
        best = jaxrs.optimize(student, "gen_error_noisy", over=start, **plane, noise=0.2)
        return best.params["weight_decay"]

    report("points, with all outputs", sweep, by_hand, box)
    report("optimisations", optimize, tuned_by_hand, plane)

    def plane_over(name):
        point = {"weight_decay": 0.1, name: np.geomspace(1e-2, 100, 1000), "noise": 0.2}
        return jaxrs.sweep(student, alpha=np.linspace(0.1, 5, 1000), **point)

    names = "time", "weight_decay"
    (_, (training, result)), (_, (settled, _)) = (
        [seconds(lambda x=x: plane_over(x)) for _ in "12"] for x in names
    )
    print(
        f"{result['ok'].size:,} points in time: {training:.1f} s, or {training / settled:.1f} "
        f"times as long as in weight decay; {int((~result['ok']).sum())} failed"
    )
