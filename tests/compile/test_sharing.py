"""Each thing is compiled once, and goes when its model does."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.interpreters.partial_eval import trace_to_jaxpr

from jaxrs import Model, Options, Order, optimize, solve, states, sweep, trace
from jaxrs._compile.kernel import Kernel, point_device
from jaxrs._numerics import gaussian
from jaxrs._solve.tasks import Tasks
from tests.examples import MAGNET, close, magnet_beta_f, magnetisation

POINT = {"temperature": 0.5, "field": 0.05}


def test_other_searches_compile_nothing_after_one_solve(compiled):
    solve(MAGNET, **POINT)
    compiled.clear()
    both = [magnetisation(**POINT), solve(MAGNET, **POINT, init={"m": -0.9})["m"]]
    close([state["m"] for state in states(MAGNET, **POINT)], both)
    close(solve(MAGNET, **POINT, options=Options(state=1))["m"], both[1])
    for options in (Options(starts=77), Options(outputs="m"), Options(nodes=200)):
        close(solve(MAGNET, **POINT, options=options)["m"], both[0])
    close(sweep(MAGNET, temperature=0.5, field=np.linspace(0.05, 1, 100))["m"][0], both[0])
    assert not compiled


def test_one_search_serves_every_call_and_goes_with_its_model(monkeypatch):
    monkeypatch.setenv("JAXRS_CACHE", "off")
    traced, work = [], Tasks._work
    monkeypatch.setattr(Tasks, "_work", lambda *given: traced.append(0) or work(*given))
    model = Model(magnet_beta_f, {"m": Order(-1, 1, "min")})
    solve(model, **POINT)
    trace(model, temperature=0.5, field=(0.5, 1))
    jax.grad(lambda field, own=model: solve(own, temperature=0.5, field=field)["m"])(0.05)
    best = optimize(model, lambda m: (m - 0.5) ** 2, over={"field": 0.5}, temperature=2)
    close(best.params["field"], 2 * np.arctanh(0.5) - 0.5, rtol=1e-6)
    assert len(traced) == 1

    kept = weakref.ref(model._definition.kept)
    del model, best
    gc.collect()
    assert kept() is None


def test_jax_does_not_keep_the_traces_of_every_model(monkeypatch):
    monkeypatch.setattr(gaussian, "_MOST_REMEMBERED", 1)

    def traced(level):
        with gaussian.at_level(level):
            jnp.sin(1.0 * level)

    sizes = []
    for _ in range(3):
        jax.make_jaxpr(lambda level: traced(level))(0)
        sizes.append(trace_to_jaxpr.cache_info().currsize)
    assert sizes[0] == sizes[2]


def test_a_single_point_is_worked_on_by_the_cpu_unless_the_user_chooses(monkeypatch):
    devices = {None: ["the card"], "gpu": ["the card"], "cpu": ["the processor"]}
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: devices[backend])
    assert point_device() == "the processor"
    with jax.default_device("gpu"):
        assert point_device() == "the card"


def test_a_kernel_can_be_stepped_through_without_jit(compiled):
    seen = []
    with jax.disable_jit():
        close(Kernel(lambda x: seen.append(float(x)) or 2 * x, packed=True)(np.array(3.0)), 6)
    assert (seen, compiled) == ([3.0], [])
