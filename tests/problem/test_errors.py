import functools
import os
import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrs
from jaxrs import BoundaryState, Model, Options, Order, Parameter, Status, solve
from tests.examples import MAGNET, close

X = {"x": Order(0, 1, "min")}
NET = jaxrs.models.BinaryPerceptron()
POINT = {"alpha": 1, "temperature": 1, "gamma": 0.5}


def parabola(x, a):
    return (x - a) ** 2


@pytest.mark.parametrize("call", [solve, jaxrs.states, jaxrs.sweep])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (POINT | {"gamma": 1.5}, ValueError, r"gamma must be in \[0, 1\], not 1.5"),
        (POINT | {"alpha": np.nan}, ValueError, "alpha must be in .* not nan"),
        (POINT | {"alpha": np.inf}, ValueError, "alpha must be in .* not inf"),
        (POINT | {"alpha": "2"}, TypeError, "alpha must be real"),
        (POINT | {"alpha": 1j}, TypeError, "alpha must be real"),
        (POINT | {"alpha": None}, TypeError, "alpha must be real"),
        (POINT | {"alpha": [[1], [1, 2]]}, ValueError, "alpha must be a number"),
        (POINT | {"alpha": np.ones((2, 2))}, ValueError, r"alpha must be a scalar.*\(2, 2\)"),
        (POINT | {"gama": 1}, TypeError, "did you mean 'gamma'. Choose from alpha, "),
        ({"alpha": 1, "gamma": 1}, TypeError, "needs a value for temperature"),
        (POINT | {"q": 0.5}, TypeError, "q is solved for"),
        (POINT | {"progress": False}, TypeError, r"Options\(progress="),
        (POINT | {"params": {"alpha": 2}}, TypeError, "alpha is given twice"),
        (POINT | {"options": {"starts": 2}}, TypeError, "jaxrs.Options"),
        (POINT | {"options": Options(outputs=["r"])}, ValueError, "no output 'r'"),
    ],
)
def test_bad_calls(call, arguments, error, message):
    with pytest.raises(error, match=message):
        call(NET, **arguments)


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ({"n": 0}, "init names 'n'"),
        ({}, "none of"),
        ({"m": 2}, "at most 1"),
        ({"m": [0, 0]}, "shape"),
    ],
)
def test_bad_init(init, message):
    with pytest.raises(ValueError, match=message):
        solve(MAGNET, temperature=1, init=init)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Order(0, 1, "minimum"), "role"),
        (lambda: Order(1, 0, "min"), "lower < upper"),
        (lambda: Order(np.nan, 1, "min"), "finite"),
        (lambda: Parameter(1, 0), "lower <= upper"),
        (lambda: Options(starts=-1), "starts must be"),
        (lambda: Model(parabola, {"y": X["x"]}), "no argument 'y'"),
        (lambda: Model(parabola, {"x": (0, 1)}), "jaxrs.Order"),
        (lambda: Model(parabola, {"x": Order(0, 1, "conjugate")}), "at least one"),
        (lambda: Model(lambda *x: 0, X), "name each argument"),
        (lambda: Model(parabola, X, parameters={"b": Parameter()}), "nothing takes .* 'b'"),
        (lambda: Model(parabola, X, temperature="T"), "names no parameter"),
        (lambda: Model(parabola, X, observables={"a": lambda x: x}), "'a' names two things"),
        (lambda: Model(parabola, X, observables={"o": lambda z: z}), "unknown argument 'z'"),
        (lambda: Model(parabola, {"x": Order(lambda a: a, 1, "min"), "a": X["x"]}), "first"),
        (lambda: Model(parabola, X, boundary_states=[BoundaryState(0, {})]), "no value for x"),
        (lambda: jaxrs.models.TreeCommittee("hight"), "did you mean 'high_t'"),
        (lambda: solve(jaxrs.models.TreeCommittee), "build it first"),
        (lambda: solve(Model(lambda x: x * jnp.ones(3), X)), r"scalar.*\(3,\)"),
        (lambda: solve(Model(lambda x: None, X)), "one real number"),
        (lambda: solve(Model(lambda x: np.exp(x), X)), "jax.numpy"),
        (lambda: solve(Model(lambda x: x if x > 0 else 0, X)), "jnp.where"),
    ],
)
def test_bad_models(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_parameter_with_a_reserved_name_goes_in_params():
    model = Model(lambda x, size, model: (x - size * model) ** 2, X)
    close(solve(model, params={"size": 0.5}, model=0.5)["x"], 0.25)
    with pytest.raises(TypeError, match="reserved"):
        solve(model, size=0.5, model=0.5)


def test_only_numeric_defaults_are_parameters():
    def beta_f(x, scale, a=0.5, shape=jnp.cosh):
        return scale * shape(x - a)

    model = Model(functools.partial(beta_f, scale=2), X)
    assert list(model.parameters) == ["a"]
    close([solve(model)["x"], solve(model)["beta_f"]], [0.5, 2])


def test_a_state_explains_itself():
    state = solve(MAGNET, temperature=2)
    assert "OK" in repr(state)
    assert "0.6931471806" in repr(state)
    with pytest.raises(KeyError, match="did you mean 'entropy'"):
        state["entorpy"]


def test_status_codes_are_fixed_and_have_messages():
    names = "OK NOT_COMPUTED OUT_OF_DOMAIN NO_SOLUTION NOT_CONVERGED UNSTABLE INACCURATE DEGENERATE"
    names += " NOT_FINITE DIVERGES AT_BOUND AT_INFINITY AT_JUMP BLOCKED NOT_UNIQUE"
    assert [Status(code).name for code in range(15)] == names.split()
    assert len({status.message for status in Status}) == len(Status)


def test_float32_is_refused():
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="float64"):
        solve(MAGNET, temperature=2)


@pytest.mark.parametrize("imports", ["import jaxrs, jax", "import jax, jaxrs"])
@pytest.mark.parametrize(
    ("setting", "dtype"), [({}, "float64"), ({"JAX_ENABLE_X64": "0"}, "float32")]
)
def test_import_turns_on_float64_unless_told_not_to(imports, setting, dtype):
    env = {key: value for key, value in os.environ.items() if key != "JAX_ENABLE_X64"} | setting
    code = f"{imports}; print(jax.numpy.ones(1).dtype)"
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip() == dtype
    )


def test_work_meant_for_a_cluster_is_not_done_here():
    options = Options(client=types.SimpleNamespace(nthreads=dict))
    with pytest.raises(ValueError, match="only sweep takes"):
        jaxrs.optimize(MAGNET, "m", over={"field": 1}, temperature=2, options=options)
    with pytest.raises(ValueError, match="only sweep takes"):
        jaxrs.simulate(NET, size=9, **POINT, options=options)
