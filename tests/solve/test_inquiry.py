"""Error estimates, explanations, the check of declarations, and limits."""

import gc
import inspect
import pickle

import jax
import jax.numpy as jnp
import pytest

from experiments import typed
from experiments.robustness import declarations, families
from jaxrs import Model, Options, Order, Status, check, gaussian_mean, models, solve, sweep
from tests.examples import MAGNET, SK, close, magnetisation

FREE = Order(None, None, "min")


def words(text):
    return " ".join(str(text).split())


@pytest.mark.slow
def test_an_output_that_is_all_rounding_says_so():
    point = {"examples": 949, "ridge": 1e-10, "decay": 3, "source": 1}
    state, truth = solve(typed.kernel, **point), float(families.kernel_truth(**point)["mse"][0])
    assert abs(state["mse"] - truth) < state.errors["mse"] < 1e-13
    assert "no digit is significant" in repr(state).splitlines()[-1]


def test_a_state_shows_the_digits_that_it_has():
    observables = {"none": lambda x: x**3 - 2}
    state = solve(Model(lambda x: x**4 / 4 - 2 * x, {"x": FREE}, observables=observables))
    shown = dict(line.split(maxsplit=1) for line in repr(state).splitlines()[1:])
    assert shown["x"] == "1.25992105"
    assert shown["none"].startswith("0 ± ")
    assert state.errors["none"] >= abs(state["none"])


def test_errors_in_a_sweep_and_of_a_boundary_state():
    net = models.BinaryPerceptron("high_t")
    found = sweep(net, alpha_beta=[1.0, 3.0], gamma=1, options=Options(errors=True))
    assert found["R"][1] == 1
    for k, load in enumerate([1.0, 3.0]):
        errors = solve(net, alpha_beta=load, gamma=1).errors
        assert 0 < errors["R"] < 1e-13
        assert 0 < found["error_of_R"][k] < 1e-13


def test_a_state_outlives_its_model_and_can_be_pickled():
    state = solve(Model(MAGNET.free_energy, MAGNET.order), temperature=0.5, field=0.1)
    gc.collect()
    assert abs(state["m"] - magnetisation(0.5, 0.1)) < 1e-12 + state.errors["m"] < 2e-12
    copy = pickle.loads(pickle.dumps(state))
    close(copy["m"], state["m"])
    with pytest.raises(AttributeError, match="solve that point again"):
        _ = copy.errors


def test_a_nan_is_traced_to_its_line():
    def beta_f(x, a):
        harmless = jnp.where(x > 1e300, jnp.sqrt(-1 - x**2), 0.0)
        return jax.lax.stop_gradient(harmless) + gaussian_mean(lambda z: jnp.log(a - x**2 - z**2))

    state = solve(Model(beta_f, {"x": FREE}), a=-1)
    assert state.status is Status.NOT_FINITE
    assert f"line {inspect.getsourcelines(beta_f)[1] + 2}" in state.explain()
    assert "log(-" in state.explain()


@pytest.mark.parametrize(
    ("free_energy", "order", "remedy"),
    [
        (lambda x: -x, Order(0, 1, "min"), 'declare x with include="upper"'),
        (lambda x: jnp.log(x), Order(0, 1, "min"), "declare it as a BoundaryState"),
        (lambda x: jnp.sqrt(1 - x), FREE, "sqrt(-"),
        (lambda x: (x**2 - 1) ** 2 - x**6 / 20, FREE, "give its values as init="),
        (lambda x: (x - 0.3) ** 2, Order(0, 1, "max"), 'declare x with the role "min"'),
    ],
)
def test_the_remedy_fits_the_cause(free_energy, order, remedy):
    state = solve(Model(free_energy, {"x": order}))
    assert remedy in words(state.explain())
    assert ("BoundaryState" in state.explain()) == ("BoundaryState" in remedy)
    assert "best iterate" in state.explain()
    assert state.evidence.best["residual"] == state.evidence.starts["residual"].min()


def test_sound_declarations_pass_the_check():
    for found in (check(MAGNET, temperature=0.5, field=0.1), check(SK, temperature=0.5, field=0.1)):
        assert found.ok
        assert not found.suggestions


@pytest.mark.slow
def test_an_overlap_that_falls_with_its_variance_passes_the_check():
    assert check(models.Hopfield(), alpha=0.05, temperature=0.3).ok


@pytest.mark.parametrize(
    ("title", "mistake"),
    [
        ("spike", "sign"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("perceptron", "sign"),
                ("perceptron", "q as conjugate"),
                ("kernel", "V as min"),
            ]
        ),
    ],
)
def test_the_check_names_the_declaration_that_works(title, mistake):
    model, point = declarations.POINTS[title]
    wrong, remedy = {name: rest for name, *rest in declarations.mistakes(model)}[mistake]
    found = check(wrong, **point)
    assert not found.ok
    assert remedy in words(found)
    first = next(iter(model.order))
    close(solve(found.suggestions[0], **point)[first], solve(model, **point)[first])


@pytest.mark.slow
def test_a_flipped_sign_is_not_stable_for_having_both_curvatures_wrong():
    model, point = declarations.POINTS["perceptron"]
    assert not solve(next(declarations.mistakes(model))[1], **point).ok


def test_input_past_a_limit_is_refused():
    def nested(x, depth):
        return gaussian_mean(lambda z: nested(x + z, depth - 1)) if depth else jnp.tanh(x) ** 2

    with pytest.raises(ValueError, match="nested 5 deep, and the limit is 4"):
        solve(Model(lambda x: nested(x, 5), {"x": FREE}))
    with pytest.raises(ValueError, match="nested 5 deep"):
        nested(0.0, 5)
    with pytest.raises(ValueError, match="2,000 order parameters, and the limit is 1,000"):
        solve(Model(lambda x: x @ x, {"x": Order(None, None, "min", shape=2000)}))
    close(gaussian_mean(jnp.square), 1)


def test_an_order_parameter_with_no_value_is_explained():
    order = {"x": Order(None, None, "min"), "m": Order(0, 1, "max")}
    state = solve(Model(lambda x, m, a: 1 + (x - a) ** 2 + 0 * m, order), a=0.3)
    assert "No value is given for m." in state.explain()


def test_no_role_is_advised_for_a_variable_that_has_no_effect_in_the_state_that_it_gives():
    def threshold(x, m):  # Below m = 0.4 the maximum is at x = 0, whatever m is.
        return x * (jnp.tanh(20 * (m[0] - 0.4)) + m[0] - 0.4) - x**2

    order = {
        "x": Order(0, 2, "max", include="lower"),
        "m": Order(0, 1, "max", shape=1, structure="ordered"),
    }
    text = solve(Model(threshold, order, starts=[{"x": 0.5, "m": [0.5]}])).explain()
    assert "This works" not in text
    assert "The extremum in m rests on its upper bound" in text
    assert "m = [1]" in text
