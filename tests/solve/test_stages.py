"""Each stage of the search by itself, and the evidence that they leave."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs import Breaking, Model, Options, Order, Status, solve, sweep
from jaxrs._problem.arguments import posed
from jaxrs._solve import ranking, traced, track, verify
from jaxrs._solve.candidate import DUPLICATE, PENDING, REPEATED, unstarted
from jaxrs._solve.solver import solver_for
from tests.examples import MAGNET, SK, close, magnetisation, quickly_compiled, sk_overlap

SOLVER = solver_for(posed(MAGNET), {"temperature": (), "field": ()}, Options())
CHART, LADDER = SOLVER.chart, SOLVER.ladder(from_init=False)
PARAMS = {"temperature": jnp.asarray(0.5), "field": jnp.asarray(0.1)}
UP = magnetisation(0.5, 0.1)

step = quickly_compiled(lambda one: track.step(SOLVER.system, LADDER, one, PARAMS, one.rule))
conclude = quickly_compiled(lambda one: verify.conclude(CHART, LADDER, one, PARAMS, one.rule))
search = quickly_compiled(lambda starts: traced.search(SOLVER.system, LADDER, starts, PARAMS))


def position(m):
    return 2 * jnp.arctanh(jnp.asarray(m, float))[..., None]


def test_the_saddle_system_is_the_slope_of_the_free_energy_and_its_derivatives():
    m, level = 0.3, jnp.asarray(0)
    local = SOLVER.system.linearise(position(m), PARAMS, level, varied=["field"])
    scale = local.geometry.scale[0]
    close(local.residual, scale * (np.arctanh(m) - (m + 0.1) / 0.5))
    close(local.jacobian, scale * (1 / (1 - m**2) - 2) * (1 - m**2) / 2)
    close(local.parameter_slopes, -scale / 0.5)


def test_tracking_converges_quadratically_and_classifies_the_root():
    one, errors = unstarted(CHART, position(UP - 0.005), 0)._replace(rounds=jnp.asarray(2)), []
    while one.walk.going:
        one = step(one)
        errors.append(abs(np.tanh(one.position[0] / 2) - UP))
    assert len(errors) <= 5
    assert errors[1] < 50 * errors[0] ** 2
    assert one.root.stable
    assert not step(unstarted(CHART, position(-0.2), 0)).root.stable


def test_a_root_is_verified_only_when_two_rounds_after_the_first_agree():
    one, verdicts = unstarted(CHART, position(0.5), 0), []
    while one.status == PENDING:
        while one.walk.going:
            one = step(one)
        one = conclude(one)
        verdicts.append(int(one.status))
    assert verdicts == [PENDING, PENDING, Status.OK]
    close(CHART.landscape.outputs.unpack(one.outputs)["m"], UP)


def test_a_guess_with_no_integrals_needs_one_round_only_if_it_was_right():
    end = quickly_compiled(lambda x: verify.conclude_in_a_sweep(CHART, LADDER, x, PARAMS, x.rule))
    for error, verdict in [(1e-10, Status.OK), (1e-7, PENDING)]:
        guess = unstarted(CHART, position(UP) + error, 1)
        one = end(step(guess._replace(guessed=np.True_, rounds=jnp.asarray(1))))
        assert one.status == verdict
        close(CHART.landscape.outputs.unpack(one.outputs)["m"], UP, 1e-13, 0)


def test_locating_leaves_one_candidate_for_each_root():
    found = search(position([0.5, -0.9, 0.99, 0.5]))
    assert found.status.tolist() == [Status.OK, Status.OK, DUPLICATE, REPEATED]
    close(found.root.point[0], UP)


def test_ranking_is_the_same_in_numpy_and_withholds_an_answer_that_a_failure_beats():
    found = search(position([-0.9, 0.5, 0.99, 0.5]))
    declared = ranking.boundaries(CHART.landscape, PARAMS)
    for convert in (jnp.asarray, np.asarray):
        candidates, boundaries = jax.tree.map(convert, (found, declared))
        ranked = ranking.rank(CHART, candidates, boundaries, 0, 3)
        assert ranked.source[:2].tolist() == [1, 0]
        assert ranked.present.tolist() == [True, True, False]
        failed = candidates._replace(status=convert(found.status.at[1].set(Status.NOT_CONVERGED)))
        assert ranking.rank(CHART, failed, boundaries, 0, 1).status == Status.NOT_CONVERGED


def test_the_short_way_to_rank_a_lone_state_agrees_with_the_long_one():
    point = search(position([-0.9, 0.5, 0.99, 0.5])), ranking.boundaries(CHART.landscape, PARAMS)
    found, declared = jax.tree.map(lambda leaf: np.asarray(leaf)[None], point)
    fates = [Status.OK, Status.NOT_CONVERGED, Status.UNSTABLE, DUPLICATE, REPEATED]
    for first, second in itertools.product(fates, fates):
        candidates = found._replace(status=np.array([[first, second, DUPLICATE, REPEATED]]))
        short, long = (ranking.rank(CHART, candidates, declared, 0, count) for count in (1, 2))
        for one, other in zip(short, long, strict=True):
            np.testing.assert_array_equal(one[0], other[0])


def test_a_state_tells_the_fate_of_each_start():
    state = solve(MAGNET, temperature=0.5, field=0.1)
    starts = state.evidence.starts
    assert set(starts["fate"]) == {"OK", "DUPLICATE"}
    stable = starts[starts["fate"] == "OK"].sort_values("beta_f")
    close(stable["m"], np.tanh((stable["m"] + 0.1) / 0.5))
    assert np.sign(stable["m"]).tolist() == [1, -1]
    assert state.evidence.steps == stable["steps"].iloc[0] > 2
    assert state.evidence.residual < 1e-10
    assert state.evidence.nodes == 0
    assert "DUPLICATE" in repr(state.evidence)


def test_evidence_under_jit_and_in_a_sweep():
    nodes = jax.jit(lambda t: solve(SK, temperature=t, field=0.1).evidence.nodes)(0.5)
    assert nodes == solve(SK, temperature=0.5, field=0.1).evidence.nodes >= 32
    found = sweep(
        SK, temperature=np.linspace(0.3, 2, 200), field=0.1, options=Options(evidence=True)
    )
    close(found["q"][::40], [sk_overlap(t, 0.1) for t in found["temperature"].values[::40]])
    tracked = found.where(found["evidence_searched"] == 0, drop=True)
    assert tracked["q"].size > 120
    assert tracked["evidence_steps"].mean() < 3.5
    assert found["evidence_residual"].max() < 1e-7
    for part in ("compiling", "anchors", "tracking", "auditing"):
        assert part in found.attrs["evidence"]


def test_a_fixable_variable_beside_a_moving_bound_is_no_step_of_breaking():
    def beta_f(R, q, m, b):
        return (R - 0.5) ** 2 + (q - R**2 - b) ** 2 + (m - 0.2) ** 2

    order = {
        "R": Order(-1, 1, "min"),
        "q": Order(lambda R: R**2, 1, "min"),
        "m": Order(0, 1, "min", fixable=True),
    }
    close(solve(Model(beta_f, order), b=0)["m"], 0.2)


def toy_step(q0, q1, m, pull):
    """Its step has the gap `pull` and m = 0.4 if that is positive, and is collapsed otherwise."""
    gap = q1 - q0
    return -((q0 - 0.3) ** 2) + gap**2 * (pull / 2 - gap / 3 - (m - 0.4) ** 2)


STEP = {
    "q0": Order(0, 1, "max"),
    "q1": Order(lambda q0: q0, 1, "max"),
    "m": Order(0, 1, "max", fixable=True),
}


@pytest.mark.parametrize("declared", [{"breaking": [Breaking("q1", "m")]}, {}])
def test_a_collapsed_step_has_no_size_whether_declared_or_confirmed(declared):
    model = Model(toy_step, STEP, equilibrium=lambda beta_f: -beta_f, **declared)
    broken, collapsed = solve(model, pull=0.2), solve(model, pull=-0.2)
    close([broken["q0"], broken["q1"], broken["m"]], [0.3, 0.5, 0.4])
    close([collapsed["q0"], collapsed["q1"]], 0.3)
    assert np.isnan(collapsed["m"])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Breaking("q2", "m"), "q2"),
        (Breaking("q1", "x"), "x"),
        (Breaking("q0", "m"), "q0"),
        (Breaking("q1", "m", replicon="lambda"), "lambda"),
    ],
)
def test_a_step_that_does_not_fit_the_model_is_refused(step, message):
    with pytest.raises(ValueError, match=message):
        Model(toy_step, STEP, breaking=[step])


def test_an_output_means_nothing_by_its_name():
    model = Model(MAGNET.free_energy, MAGNET.order, observables={"replicon": lambda m: -(m**2)})
    close(solve(model, temperature=0.5, field=0.1)["m"], UP)
