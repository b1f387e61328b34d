"""Time Parisi's recursion for glasses and a network: `python -m experiments.benchmarks.glasses`."""

import statistics
from unittest import mock

import numpy as np

import jaxrs
from experiments.benchmarks.boxes import seconds
from jaxrs.models import SK, Network
from jaxrs.parts._parisi import recursion

POINTS = [(0.5, 0.0), (0.3, 0.2), (0.7, 0.1), (0.4, 0.5), (0.85, 0.0)]


def one_point(model):
    """The seconds of the first solve, and the median of those that follow."""
    times = []
    for temperature, field in [POINTS[0], *POINTS]:
        time, state = seconds(
            lambda t=temperature, h=field: jaxrs.solve(model, temperature=t, field=h)
        )
        assert state.ok
        times.append(time)
    return times[0], statistics.median(times[1:])


def one_step_of_a_network():
    """The seconds of the first solve and of the second, and the second's free energy."""
    model = Network("spherical", "sign", "logistic", ansatz="1rsb").replace()
    (first, _), (time, state) = (
        seconds(lambda x=alpha: jaxrs.solve(model, alpha=x, temperature=0.3, flip=0.2))
        for alpha in (2.0, 2.1)
    )
    assert state.ok
    return first, time, float(state["beta_f"])


if __name__ == "__main__":
    on_the_grid = one_step_of_a_network()
    with mock.patch.object(recursion, "must_nest", return_value=True):
        nested = one_step_of_a_network()
    for method, (first, time, beta_f) in {"grid": on_the_grid, "nested": nested}.items():
        print(f"logistic 1rsb, {method}: {time:.1f} s; {first:.0f} s at first; βf = {beta_f:.12f}")
    found = {ansatz: one_point(SK(ansatz)) for ansatz in ("2rsb", "8rsb", "full")}
    for ansatz, (first, time) in found.items():
        ratio = time / found["2rsb"][1]
        print(f"{ansatz}: {time:.2f} s, or {ratio:.1f} times two steps; {first:.0f} s at first")
    plane = {"temperature": np.linspace(0.2, 1.2, 50), "field": np.linspace(0, 1, 50)}
    time, scan = seconds(lambda: jaxrs.sweep(SK("full"), **plane))
    broken = scan.where(scan["steps"] > 0)
    miss = abs(broken["mean_q"] - 1 + scan["temperature"]).sel(field=0).max()
    print(f"a 50 × 50 map: {time:.0f} s, {int((~scan['ok']).sum())} failed")
    print(
        f"at its {int(broken['steps'].count())} broken points the least entropy is "
        f"{broken['entropy'].min():.3f}, and at h = 0 mean_q is 1 − T to {miss:.0e}"
    )
