"""The critical points of the built-in networks, against hand-derived equations."""

import json
import pathlib

import numpy as np
import pytest

import jaxrs
from jaxrs import phase_diagram, solve, trace
from jaxrs.models import BinaryPerceptron, TreeCommittee
from tests.examples import close

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

REFERENCE = json.loads((pathlib.Path(__file__).parents[1] / "data/binary.json").read_text())
FROZEN = BinaryPerceptron("frozen")


def digits(actual, expected, places=6):
    close(actual, expected, rtol=0, atol=0.51 * 10.0**-places)


def reference(case):
    marks = [pytest.mark.slow] if case["ansatz"] == "frozen" else []
    return pytest.param(case, id=str(case["inputs"]), marks=marks)


@pytest.mark.parametrize("case", [reference(case) for case in REFERENCE["transitions"]])
def test_reference_transitions(case):
    model, known = getattr(jaxrs.models, case["model"])(case["ansatz"]), case["outputs"]
    curve = trace(model, alpha=(0.1, 30), **case["inputs"])
    spinodals = [value for value in (known["alpha_sp1"], known["alpha_sp2"]) if value]
    assert len(curve.critical("spinodal")) == len(spinodals)
    close(curve.critical("spinodal"), spinodals)
    close(curve.critical("first_order"), [known["alpha_tr"]])
    if "alpha_zero_entropy" in known:
        close(curve.critical("zero_entropy"), [known["alpha_zero_entropy"]])
    assert curve.critical("continuous").size == curve.critical("capacity").size == 0


@pytest.mark.parametrize(
    ("kind", "noise", "spinodals", "transition"),
    [
        (BinaryPerceptron, {"gamma": 1}, [2.082070], 1.695933),
        (BinaryPerceptron, {"gamma": 0.999}, [0.705599, 2.088923], 1.780107),
        (BinaryPerceptron, {"gamma": 0.98}, [2.044827, 2.233235], 2.166674),
        (TreeCommittee, {"gamma": 1, "delta": 1}, [2.674597], 1.478790),
        (TreeCommittee, {"gamma": 0.9, "delta": 1}, [3.085393], 2.177428),
        (TreeCommittee, {"gamma": 1, "delta": 0.99}, [1.146757, 2.749321], 2.189359),
    ],
)
def test_high_temperature(kind, noise, spinodals, transition):
    curve = trace(kind("high_t"), alpha_beta=(0, 5), **noise)
    digits(curve.critical("spinodal"), spinodals)
    digits(curve.critical("first_order"), [transition])


@pytest.mark.parametrize(
    ("gamma", "alpha", "R"),
    [
        (0, 4 / np.pi, 0),
        (0.5, 1.369046, 0.222390),
        (0.9, 1.814731, 0.548001),
        (0.99, 2.250341, 0.753134),
        (1, 2.367498, 0.806691),
    ],
)
def test_capacity(gamma, alpha, R):
    end = trace(BinaryPerceptron(), alpha=(1, 3), temperature=0, gamma=gamma)
    state = end.critical_states("capacity")
    digits([state["alpha"], state["R"], state["q"]], [[alpha], [R], [1]])
    assert (state["q_hat"], state["entropy"], state["one_minus_q"]) == (np.inf, -np.inf, 0)


@pytest.mark.slow
def test_the_line_of_capacities():
    diagram = phase_diagram(BinaryPerceptron(), gamma=(0, 1), alpha=(1.2, 2.5), temperature=0)
    (line,) = diagram.lines("capacity")
    close(line["alpha"][[0, -1]], [4 / np.pi, 2.367498], rtol=1e-6)
    assert (line["entropy"] == -np.inf).all()


def test_storage():
    net = trace(BinaryPerceptron(), alpha=(0, 3), temperature=0, gamma=0)
    close(net.critical("capacity"), [4 / np.pi])
    digits(net.critical("replicon"), [1.014654])
    tree = trace(TreeCommittee(), alpha=(3, 0), temperature=0, gamma=0, delta=1)
    assert tree.critical("capacity").size == 0
    digits(tree.critical("replicon"), [2.034701])
    for curve, alpha, q in [(net, 0.833079, 0.563949), (tree, 0.946952, 0.308769)]:
        state = curve.critical_states("zero_entropy")
        digits([state["alpha"], state["q"]], [[alpha], [q]])


@pytest.mark.parametrize(
    ("model", "noise", "transition", "spinodal"),
    [
        (BinaryPerceptron(), {}, 1.244684, 1.492632),
        (TreeCommittee(), {"delta": 1}, 1.064712, 1.956212),
    ],
)
def test_realizable(model, noise, transition, spinodal):
    curve = trace(model, alpha=(1, 2), temperature=0, gamma=1, **noise)
    digits(curve.critical("first_order"), [transition])
    digits(curve.critical("spinodal"), [spinodal])


@pytest.mark.slow
def test_a_curve_is_what_solve_finds():
    curve = trace(FROZEN, alpha=(0, 3), temperature=0.2, gamma=0.998).to_xarray()
    best = curve.isel(point=curve["stretch_kind"] == "equilibrium")
    jump = curve["alpha"][curve["critical_kind"] == "first_order"][0]
    assert best["alpha"][[0, -1]].values.tolist() == [0, 3]
    for k in np.flatnonzero(abs(best["alpha"] - jump) > 1e-6):
        state = solve(FROZEN, alpha=best["alpha"][k].item(), temperature=0.2, gamma=0.998)
        for name in ("R", "q", "f", "entropy", "train_error", "replicon"):
            close(best[name][k], state[name], rtol=1e-7, atol=1e-8)


@pytest.mark.slow
def test_the_diagram_agrees_with_its_slices():
    diagram = phase_diagram(FROZEN, alpha=(0.1, 4), temperature=(0, 1), gamma=0.999)
    assert diagram.cusps == []
    (transition,), spinodals = diagram.lines("first_order"), diagram.lines("spinodal")
    close([line["alpha"][0] for line in spinodals], [1.19088413, 1.693512785])
    close(transition["alpha"][0], 1.523664052)
    close(spinodals[1]["alpha"][-1], 2.858828083, rtol=2e-6)  # Unfrozen, so as in RS.
    states = [line.attrs["state"] for line in diagram.lines("zero_entropy")]
    assert sorted(states) == ["equilibrium", "metastable", "metastable"]
    for kind in ("spinodal", "first_order", "zero_entropy"):
        for line in diagram.lines(kind):
            point = line.isel(
                point=abs(line["temperature"] - line["temperature"][[0, -1]].mean()).argmin("point")
            )
            curve = trace(
                FROZEN, alpha=(1, 3), temperature=point["temperature"].item(), gamma=0.999
            )
            assert abs(curve.critical(kind) - point["alpha"].item()).min() < 1e-7
    phases = diagram.to_xarray()
    names = phases["phase_name"].values[phases["phase"].values]
    assert {*names.ravel()} == {"entropy > 0", "low R, frozen", "high R, frozen"}


@pytest.mark.slow
def test_a_first_order_line_reaches_a_cold_cusp():
    net = BinaryPerceptron()
    diagram = phase_diagram(net, alpha=(0.2, 4.5), temperature=(0.063, 0.7), gamma=0.99623)
    (line,), (cusp,) = diagram.lines("first_order"), diagram.cusps
    close([line["alpha"][0], line["temperature"][0]], [cusp["alpha"], cusp["temperature"]])


@pytest.mark.slow
def test_a_first_order_line_between_the_slices_is_found_from_its_cusp():
    net, cold = BinaryPerceptron(), 0.0819
    diagram = phase_diagram(net, gamma=(0.942, 1), alpha=(0.43, 3.98), temperature=cold)
    line = min(diagram.lines("first_order"), key=lambda line: line["gamma"].min().item())
    point = line.isel(point=line.sizes["point"] // 2)
    curve = trace(net, alpha=(1, 2), temperature=cold, gamma=point["gamma"].item())
    assert line["gamma"].min() < 0.999
    close(curve.critical("first_order"), [point["alpha"]])


@pytest.mark.slow
def test_a_cusp_is_not_claimed_by_the_end_of_another_line():
    diagram = phase_diagram(FROZEN, alpha=(0.86, 2.69), gamma=(0.945, 1), temperature=0.37235)
    gamma = np.concatenate([line["gamma"] for line in diagram.lines("first_order")])
    digits(gamma.min(), 0.995171)  # The frozen states are those of T = 0, and so is their cusp.


@pytest.mark.slow
def test_a_first_order_line_that_runs_into_the_perfect_state():
    ranges = {"alpha": (0.4121871378385441, 3.5994686346080575), "gamma": (0.8873971573108771, 1)}
    (line,) = phase_diagram(FROZEN, temperature=0, **ranges).lines("first_order")
    digits(line["alpha"][-1], 1.245, places=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("temperature", "ranges"),
    [
        (0.8065, {"alpha": (0.2, 4.53), "gamma": (0.96215, 0.99936)}),
        (0.6346, {"gamma": (0.0096, 1), "alpha": (0.8155, 4.9096)}),
    ],
)
def test_the_freezing_line_is_drawn_once(temperature, ranges):
    lines = phase_diagram(FROZEN, temperature=temperature, **ranges).lines("zero_entropy")
    assert sorted(line.attrs["state"] for line in lines) == ["equilibrium", "metastable"]
    for line in lines:
        steps = np.diff(line["gamma"])
        assert (steps > -1e-9).all() or (steps < 1e-9).all()


@pytest.mark.slow
def test_cusps_at_high_temperature():
    (cusp,) = phase_diagram(BinaryPerceptron("high_t"), alpha_beta=(0, 4), gamma=(0.9, 1)).cusps
    digits([cusp["alpha_beta"], cusp["gamma"]], [2.381494, 0.965011])
    tree = phase_diagram(TreeCommittee("high_t"), alpha_beta=(0, 5), delta=(0.9, 1), gamma=1)
    gammas = [1, 0.9, 0.5, 1e-4]
    digits(
        tree.cusp_line(gamma=gammas)["delta"].sel(gamma=gammas),
        [0.923778, 0.935889, 0.959279, 0.965011],
    )


@pytest.mark.slow
def test_the_frozen_cusp_of_the_tree():
    tree = TreeCommittee("frozen")
    diagram = phase_diagram(tree, alpha=(2.5, 4), delta=(0.98, 0.99), gamma=1, temperature=0)
    gammas = [1, 0.9, 0.5, 0.05]
    digits(
        diagram.cusp_line(gamma=gammas)["delta"].sel(gamma=gammas),
        [0.984682, 0.992954, 0.999303, 0.999564],
    )
