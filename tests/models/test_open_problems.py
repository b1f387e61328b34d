"""What Dunmur (1994) and Sporre (1995) state and do not solve."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jaxrs
from jaxrs import Options, models
from jaxrs.parts import Potential
from jaxrs.parts._architectures import TREE
from jaxrs.parts._global_envelope import global_envelope
from jaxrs.parts._replicas.binary_limits import excess_errors
from tests.examples import close

STUDENT = models.LinearStudent()
TASK = {"alpha": 2, "weight_decay": 0.1, "noise": 0.5, "temperature": 0.2}


def agree(model, size, samples=64, **point):
    theory, runs = (
        jaxrs.sweep(model, **point),
        jaxrs.simulate(model, size=size, samples=samples, **point),
    )
    for name in ("gen_error", "train_error", "R", "q0"):
        assert (
            abs(runs[name] - theory[name]) <= 3 * runs[f"{name}_stderr"] + 0.02 * theory[name]
        ).all()


def test_training_passes_through_its_values_and_ends_in_equilibrium():
    point = TASK | {"weight_decay": 0.02, "temperature": 0.1}
    path, end = jaxrs.sweep(STUDENT, time=[0.3, 1, 5, 1e4], **point), jaxrs.solve(STUDENT, **point)
    close(path["gen_error"][:3], [0.2409411823, 0.1798330020, 0.2465100216])
    for name in ("gen_error", "train_error", "cost", "R", "q0", "q1"):
        close(path[name][-1], end[name])


@pytest.mark.parametrize(
    ("more", "error"),
    [({"weights": 10}, 0.2855850218), ({"teacher_weight_noise": 0.3}, 0.3974696430)],
)
def test_corrections(more, error):
    close(jaxrs.solve(STUDENT, **TASK, **more)["gen_error"], error)


def test_a_correction_that_is_not_small_is_flagged():
    assert not jaxrs.solve(STUDENT, **TASK | {"alpha": 1, "weight_decay": 1e-3}, weights=10).ok


@pytest.mark.parametrize(
    ("model", "more", "message"),
    [
        (STUDENT, {"time": 1, "weights": 10}, "together"),
        (STUDENT, {"time": 1, "data_input_noise": 0.1}, "plain weight decay"),
        (models.LinearStudent("tanh"), {"weights": 10}, "higher moments"),
    ],
)
def test_a_formula_is_refused_where_it_does_not_hold(model, more, message):
    with pytest.raises(ValueError, match=message):
        jaxrs.solve(model, **TASK, **more)


@pytest.mark.slow
def test_annealing_agrees_with_simulation_for_any_teacher_noise_and_inputs():
    def teacher(x, threshold):
        return jnp.tanh(x - threshold)

    def cooling(time, temperature, rate):
        return temperature * jnp.exp(-rate * time)

    model = models.LinearStudent(teacher, noise_law="laplace", inputs="binary", schedule=cooling)
    agree(model, 100, **TASK, time=[0.5, 2], threshold=0.4, rate=1.5)


@pytest.mark.slow
def test_noisy_and_correlated_teachers_agree_with_simulation():
    agree(STUDENT, 100, **TASK, teacher_weight_noise=0.3)
    agree(models.LinearStudent(prior="rank_one"), 100, **TASK, correlation=0.5, coupling=-0.05)


@pytest.mark.parametrize(
    "loss", [lambda h: (0.7 - jnp.tanh(h)) ** 2 / 2, lambda h: jnp.log1p((3 - h) ** 2)]
)
def test_the_envelope_of_a_loss_that_is_not_convex_is_its_global_minimum(loss):
    fields, xs = np.linspace(-40, 40, 400_001), np.linspace(-20, 20, 21)
    envelope = jax.jit(
        lambda chi: jax.vmap(global_envelope(Potential(loss, ()), chi, False).value)(xs)
    )
    for chi in (0.3, 2.5, 9.0, 100.0):
        least = (np.asarray(loss(fields)) + (fields - xs[:, None]) ** 2 / (2 * chi)).min(axis=1)
        np.testing.assert_allclose(envelope(chi), least, rtol=0, atol=3e-8)


@pytest.mark.slow
def test_a_nonlinear_student_at_its_minimum_is_the_cold_gibbs_student():
    parts, point = ("gaussian", "tanh", "square"), {"noise": 0.2, "weight_decay": 0.1}
    least = jaxrs.sweep(
        models.Network(*parts, activation="tanh", setting="minimum"), alpha=[3, 1], **point
    )
    cold = jaxrs.sweep(
        models.Network(*parts, activation="tanh"), alpha=3, temperature=[1e-5, 2e-5], **point
    )
    for name in ("R", "Q", "gen_error", "train_error", "replicon"):
        close(least[name][0], 2 * cold[name][0] - cold[name][1], rtol=1e-6)
    assert least["replicon"][1] == -np.inf


@pytest.mark.parametrize(("gamma", "delta"), [(0.9, 0.9), (0.9, 1.0), (1.0, 1.0), (0.0, 0.5)])
@pytest.mark.parametrize("gap", [0.0, 1e-30, 1e-9, 0.7])
def test_the_excess_error_keeps_its_digits(gamma, delta, gap):
    def error(R):
        return mpmath.acos(gamma * (2 * mpmath.asin(delta * R) / mpmath.pi)) / mpmath.pi

    found = excess_errors(TREE)["excess_error"](
        R=1 - gap, one_minus_R=gap, gamma=gamma, delta=delta
    )
    with mpmath.workdps(80):
        truth = float(error(1 - mpmath.mpf(gap)) - error(mpmath.mpf(1)))
    np.testing.assert_allclose(found, truth, rtol=1e-13, atol=0)


def test_a_store_from_before_the_new_outputs_resumes(tmp_path, monkeypatch):
    from jaxrs._sweep import manifest

    grid, whole = {"alpha": [1, 2], "weight_decay": 0.1}, manifest.manifest
    with monkeypatch.context() as earlier:  # An earlier release had these outputs, and no others.
        earlier.setattr(manifest, "manifest", lambda work, grid, _: whole(work, grid, False))
        old = jaxrs.sweep(
            STUDENT, **grid, store=tmp_path, options=Options(outputs=["R", "gen_error"])
        ).load()
    (tmp_path / "_ledger/checksums/c/0").unlink()
    assert jaxrs.sweep(STUDENT, **grid, store=tmp_path).equals(old)


def test_what_the_term_in_one_over_n_leaves_falls_as_its_square():
    point, sizes = TASK | {"weight_decay": 0.5}, np.array([4, 8])
    random, left, doubts = np.random.default_rng(0), [], []
    theory = jaxrs.sweep(STUDENT, weights=sizes, **point)["response"].values
    for size, response in zip(sizes, theory, strict=True):
        inputs = random.normal(size=(200_000, size, 2 * size))
        gram = inputs @ inputs.mT / size
        responses = np.trace(np.linalg.inv(gram + 0.5 * np.eye(size)), axis1=1, axis2=2) / size
        # The mean eigenvalue is known to be α, and takes most of the scatter with it.
        excess = np.trace(gram, axis1=1, axis2=2) / size - 2
        responses -= np.polyfit(excess, responses, 1)[0] * excess
        left.append((responses.mean() - response) * size**2)
        doubts.append(3 * responses.std() / len(responses) ** 0.5 * size**2)
    assert abs(left[0]) > 5 * doubts[0]
    assert abs(left[1] - left[0]) < np.hypot(*doubts) < abs(left[0]) / 2


def test_a_small_student_agrees_with_simulation_only_with_that_term():
    runs = jaxrs.simulate(STUDENT, size=12, samples=1000, **TASK)
    allowed = 3 * runs["response_stderr"] + 0.02 * runs["response"]
    finite, infinite = jaxrs.sweep(STUDENT, weights=[12, 1e12], **TASK)["response"].values
    assert abs(runs["response"] - finite) < allowed < abs(runs["response"] - infinite)
