"""Branches and critical points of small models, against closed forms."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import jaxrs
from jaxrs import BoundaryState, Model, Order, Parameter, trace
from tests.examples import (
    DZ,
    GARDNER,
    MAGNET,
    SK,
    Z,
    close,
    magnet_spinodal,
    magnetisation,
    sk_overlap,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FREE = Order(None, None, "min")
KINDS = ("spinodal", "first_order", "continuous", "capacity")
LANDAU = Model(
    lambda x, a, b, c: a * x**2 / 2 + c * x**3 / 3 + b * x**4 / 4 + x**6 / 6, {"x": FREE}
)


def only(curve, **expected):
    for kind in KINDS:
        assert curve.critical(kind).shape == (len(expected.get(kind, [])),), repr(curve)
        close(curve.critical(kind), expected.get(kind, []), atol=1e-9)


def stretches(curve, kind):
    data = curve.to_xarray()
    own = data.isel(point=data["stretch_kind"] == kind)
    return [part for _, part in own.groupby("stretch")] if own.sizes["point"] else []


@pytest.mark.parametrize("span", [(0.3, 2), (2, 0.3), (0.999, 1.001), (0.5, 1), (1, 1.5)])
def test_the_spin_glass_transition(span):
    only(trace(SK, temperature=span, field=0), continuous=[1])


def test_the_spin_glass_branches():
    curve = trace(SK, temperature=(0.2, 2), field=0)
    for part in stretches(curve, "equilibrium"):
        close(part["q"], [sk_overlap(T, 0) for T in part["temperature"].values], atol=3e-8)
    (paramagnet,) = stretches(curve, "unstable")
    close(paramagnet["temperature"][[0, -1]], [0.2, 1], atol=1e-7)
    assert (paramagnet["q"] == 0).all()

    def entropy(T):
        q = sk_overlap(T, 0)
        site = DZ @ np.logaddexp(np.sqrt(q) * Z / T, -np.sqrt(q) * Z / T)
        return site - (1 - q) * (1 + 3 * q) / (4 * T**2)

    close(curve.critical("zero_entropy"), [brentq(entropy, 0.2, 0.9, xtol=1e-14)])
    close(curve.critical("entropy"), curve.critical("zero_entropy"))


@pytest.mark.parametrize("call", [{"temperature": 2, "field": (-1, 1)}, {"field": 1e-5}])
def test_a_field_leaves_the_glass_no_transition(call):
    only(trace(SK, params={"temperature": (0.5, 2)} | call))


@settings(max_examples=12)
@given(st.floats(0.1, 0.9999))
def test_the_magnet_in_a_field(temperature):
    curve, edge = (
        trace(MAGNET, temperature=temperature, field=(-1, 1.3)),
        magnet_spinodal(temperature),
    )
    only(curve, spinodal=[-edge, edge], first_order=[0])
    m = magnetisation(temperature, 0)
    close(curve.critical_states("first_order")["m"].sel(side=["below", "above"]), [[-m, m]], 1e-6)
    counts = [len(stretches(curve, kind)) for kind in ("equilibrium", "metastable", "unstable")]
    assert counts == [2, 2, 1]


def test_a_pitchfork():
    curve = trace(MAGNET, temperature=(2, 0.01))
    only(curve, continuous=[1])
    ordered = [x for x in stretches(curve, "equilibrium") if x["temperature"][0] < 0.5]
    assert sorted(x["m"][0].item() for x in ordered if x["temperature"][0] == 0.01) == [-1, 1]
    assert not stretches(curve, "metastable")


@pytest.mark.parametrize("field", [1e-3, 1e-7])
def test_an_imperfect_pitchfork_is_a_disjoint_branch(field):
    fold = brentq(lambda T: magnet_spinodal(T) - field, 0.5, 1, xtol=1e-14)
    only(trace(MAGNET, temperature=(0.3, 2), field=field), spinodal=[fold])


def test_a_subcritical_pitchfork_is_a_spinodal():
    only(trace(LANDAU, a=(-1, 1), b=-1, c=0), spinodal=[0, 1 / 4], first_order=[3 / 16])


def test_a_transcritical_crossing():
    curve = trace(LANDAU, a=(-0.5, 0.5), b=1, c=0.6)
    close(curve.critical("continuous"), [0], atol=1e-9)
    assert curve.critical("spinodal").size == curve.critical("first_order").size == 1


def test_two_directions_that_soften_together():
    model = Model(
        lambda x, a: a * (x @ x) / 2 + (x**4).sum() / 4 + (x[0] * x[1]) ** 2 / 8,
        {"x": Order(None, None, "min", shape=2)},
    )
    only(trace(model, a=(-1, 1)), continuous=[0])


def test_a_closed_loop():
    model = Model(lambda x, a: x**3 / 3 + ((a - 2) ** 2 - 1) * x, {"x": Order(-3, 3, "min")})
    curve = trace(model, a=(0, 4))
    only(curve, spinodal=[1, 3])
    data = curve.to_xarray()
    close(data["x"] ** 2 + (data["a"] - 2) ** 2, 1)


def test_a_phase_that_leads_only_for_a_while():
    model = Model(lambda x, a: (x**2 - 1) ** 2 + ((a - 1) ** 2 - 0.01) * x / 9, {"x": FREE})
    only(trace(model, a=(0, 2)), first_order=[0.9, 1.1])


def test_a_range_that_starts_on_a_fold():
    edge = magnet_spinodal(0.5)
    only(trace(MAGNET, temperature=0.5, field=(-edge, 1)), spinodal=[-edge, edge], first_order=[0])
    only(trace(MAGNET, temperature=0.5, field=(edge, 1)), spinodal=[edge])


def test_the_unstable_branch_between_folds_outside_the_range():
    curve = trace(MAGNET, temperature=0.5, field=(0.22, 0.25))
    only(curve)
    assert len(stretches(curve, "unstable")) == len(stretches(curve, "metastable")) == 1


def test_a_capacity():
    for margin, capacity in [(0, 2), (0.5, 0.9612050528)]:
        only(trace(GARDNER, alpha=(0, 3), margin=margin), capacity=[capacity])


def test_an_included_bound():
    model = Model(lambda x, a: (x - a) ** 2, {"x": Order(0, 1, "min", include="both")})
    assert [jaxrs.solve(model, a=a)["x"] for a in (-1, 2)] == [0, 1]
    slope = jax.grad(lambda a: jaxrs.solve(model, a=a)["x"])
    close([slope(-1.0), slope(0.5)], [0, 1])
    only(trace(model, a=(-1, 2)), continuous=[0, 1])


def test_the_end_of_a_boundary_state():
    state = BoundaryState(lambda a: 2 - a, {"x": 1}, exists=lambda a: a > 1.5)
    model = Model(
        lambda x, a: (x - a / 9) ** 2, {"x": Order(-1, 1, "min")}, boundary_states=[state]
    )
    curve = trace(model, a=(0, 3))
    only(curve, spinodal=[1.5], first_order=[2])


def test_zeros_of_an_observable():
    observables = {
        "near": lambda x: (x - 1) ** 2 - 1e-6,
        "pole": lambda x: 1 / (x - 0.7),
        "nothing": lambda: 0.0,
    }
    curve = trace(Model(lambda x, a: (x - a) ** 2, {"x": FREE}, observables=observables), a=(0, 3))
    close(curve.critical("near"), [0.999, 1.001])
    assert curve.critical("pole").size == curve.critical("nothing").size == 0


@pytest.mark.slow
def test_derivatives_of_critical_points():
    def spinodal(temperature):
        return trace(MAGNET, temperature=temperature, field=(0, 1)).critical("spinodal")[0]

    close(jax.grad(spinodal)(0.6), -np.arctanh(np.sqrt(0.4)))
    close(jax.hessian(spinodal)(0.6), 1 / (1.2 * np.sqrt(0.4)))

    def points(b):
        curve = trace(LANDAU, a=(-1, 1), b=b, c=0)
        return jnp.concatenate([curve.critical("spinodal"), curve.critical("first_order")])

    close(jax.jacfwd(points)(-1.0), [0, -1 / 2, -3 / 8], atol=1e-8)


@pytest.mark.slow
def test_derivatives_at_a_bound_and_of_a_zero():
    glass = Model(
        lambda q, temperature, coupling: SK.free_energy(q, temperature / coupling, 0),
        SK.order,
        observables={"excess": lambda q: q - 0.1},
    )

    def points(coupling):
        curve = trace(glass, temperature=(1, 3), coupling=coupling)
        return jnp.concatenate([curve.critical("continuous"), curve.critical("excess")])

    close(jax.jacrev(points)(2.0), points(2.0) / 2, rtol=1e-6)


def test_a_lost_branch_is_reported_and_kept():
    model = Model(lambda x, a: (x - a) ** 2 + 0 * jnp.sqrt(2 - a), {"x": FREE})
    broken = Model(lambda x, a: (x - a) ** 2 + x * jnp.where(a > 2, jnp.nan, 0), {"x": FREE})
    with pytest.warns(RuntimeWarning, match=r"lost at a = (2|1\.99999).*not finite"):
        curve = trace(broken, a=(0, 3))
    data = curve.to_xarray()
    close(data["x"], data["a"])
    close(data["a"].max(), 2, atol=1e-6)
    assert len(curve.lost) == 1
    with pytest.warns(RuntimeWarning, match="no state was found"):
        assert trace(model, a=(3, 4)).critical("spinodal").size == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ({"temperature": 1, "field": 0}, ValueError, "needs one range"),
        ({"temperature": (1, 2), "field": (0, 1)}, ValueError, "use phase_diagram"),
        ({"temperature": np.linspace(1, 2, 9)}, ValueError, "chooses its own steps"),
        ({"temperature": (1, 1)}, ValueError, "too narrow"),
        ({"temperature": (0, 1)}, ValueError, r"temperature must be in \(0"),
        ({"temperature": (1, np.inf)}, ValueError, "temperature must be in"),
        ({"temperatur": (1, 2)}, TypeError, "did you mean 'temperature'"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        trace(MAGNET, **call)


def test_bad_questions():
    curve = trace(MAGNET, temperature=(2, 3))
    with pytest.raises(ValueError, match="did you mean 'spinodal'"):
        curve.critical("spinodals")
    with pytest.raises(ValueError, match="needs the output 'replicon'"):
        curve.critical("replicon")
    with pytest.raises(TypeError, match="jit or vmap"):
        jax.jit(lambda h: trace(MAGNET, temperature=(2, 3), field=h).critical("spinodal"))(0.1)


def test_a_vector_parameter_of_two_elements_is_no_range():
    model = Model(
        lambda x, a, pull: ((x - a * pull) ** 2).sum(),
        {"x": Order(None, None, "min", shape=2)},
        parameters={"pull": Parameter(rank=1)},
    )
    data = trace(model, a=(0, 1), pull=(1, 2)).to_xarray()
    close(data["x"], np.outer(data["a"], [1, 2]))


@pytest.mark.slow
def test_hopfield_retrieval():
    """Past its fold the reduced Hessian has a pole, which must not make the branch stable."""

    def f(m, response, r, alpha):
        spread = jnp.sqrt(alpha * r)
        field = m * (1 - 2 * jaxrs.H(m / spread))
        field += spread * jnp.sqrt(2 / jnp.pi) * jnp.exp(-((m / spread) ** 2) / 2)
        return m**2 / 2 + alpha / 2 * (r * response - response / (1 - response)) - field

    order = {"m": Order(-1, 1, "min"), "response": Order(0, 1, "max")}
    model = Model(f, order | {"r": Order(0, None, "conjugate")}, ground_state=True)
    end = trace(model, alpha=(0.01, 0.2)).critical_states("spinodal")
    close(end["alpha"], [0.1379055665], atol=1e-10)
    close(end["m"], [0.967417], atol=1e-6)


@pytest.mark.slow
def test_a_pitchfork_that_lifts_an_overlap_off_its_bound():
    def beta_f(m, q, temperature):
        return 0.6 * m**2 / temperature + SK.free_energy(q, temperature, 1.2 * m)

    model = Model(beta_f, {"m": Order(-1, 1, "min"), "q": Order(0, 1, "max")})
    only(trace(model, temperature=(0.5, 2)), continuous=[1.2])


LANDAU_MAGNET = Model(
    lambda m, temperature, field: (
        m**2 / (2 * temperature) - jaxrs.log2cosh((m + field) / temperature)
    ),
    {"m": Order(-1, 1, "min")},
)


def test_a_range_from_zero_temperature_and_a_jump_on_its_end():
    curve = trace(LANDAU_MAGNET, temperature=(0, 2), field=0)
    only(curve, continuous=[1])
    assert curve.critical("zero_entropy").size == 0
    curve = trace(LANDAU_MAGNET, temperature=0.6, field=(0, 1))
    only(curve, spinodal=[magnet_spinodal(0.6)], first_order=[0])


def test_an_entropy_that_tends_to_zero_does_not_freeze():
    curve = trace(jaxrs.frozen(LANDAU_MAGNET), temperature=0.05, field=(-2, 2))
    only(curve, spinodal=[-magnet_spinodal(0.05), magnet_spinodal(0.05)], first_order=[0])
    assert curve.critical("zero_entropy").size == 0


@pytest.mark.slow
def test_the_weak_jump_of_the_potts_model():
    def beta_f(m, temperature, q):
        one, other = (1 + (q - 1) * m) / q, (1 - m) / q
        energy = -(one**2 + (q - 1) * other**2) / 2
        return energy / temperature + one * jnp.log(one) + (q - 1) * other * jnp.log(other)

    model = Model(beta_f, {"m": Order(0, 1, "min")})
    for q in (2.01, 2.02, 5):
        jump = trace(model, temperature=(0.1, 0.8), q=q).critical("first_order")
        close(jump, [(q - 2) / (2 * (q - 1) * np.log(q - 1))])


@pytest.mark.slow
def test_three_directions_that_soften_together():
    patterns = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
    model = Model(
        lambda m, T: m @ m / (2 * T) - jaxrs.log2cosh(patterns @ m / T).mean(),
        {"m": Order(-1, 1, "min", shape=3)},
    )
    only(trace(model, T=(0.5, 1.5)), continuous=[1])


def test_an_overlap_that_underflows_stays_stable():
    model = Model(
        lambda m, h, T: m * h - m**2 / (2 * T) - jaxrs.log2cosh(h),
        {"m": Order(-1, 1, "min"), "h": Order(None, None, "conjugate")},
    )
    only(trace(model, T=(0.001, 3)), continuous=[1])


def test_too_fine_a_scale_is_reported():
    model = Model(lambda x, a: jnp.cos(1e3 * (x - 1)) + (1e3 * (x - 1) - a) ** 2 / 4, {"x": FREE})
    with pytest.warns(RuntimeWarning):
        assert "x varies on so fine a scale" in str(trace(model, a=(-1, 1)).lost)
