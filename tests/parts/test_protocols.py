"""A user's priors, channels, losses, architectures and ansätze, against what is known otherwise."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrs
from jaxrs import H, Order, Parameter, parts, solve
from jaxrs._numerics.gaussian import at_level
from jaxrs.models import Network
from jaxrs.parts import Level
from tests.examples import close, quickly_compiled


class Sparse(parts.Prior):
    """The built-in "gauss_bernoulli", typed again."""

    parameters = {"density": Parameter(0, 1)}  # noqa: RUF012

    def site(self, known, field, precision):
        slab = field**2 / (2 + 2 * precision) - jnp.log1p(precision) / 2
        return -jnp.logaddexp(jnp.log1p(-known["density"]), jnp.log(known["density"]) + slab)

    def mean(self, known, f):
        return (1 - known["density"]) * f(0.0) + known["density"] * jaxrs.gaussian_mean(f)

    def draw(self, known, key, shape):
        chances, values = jax.random.uniform(key, shape), jax.random.fold_in(key, 1)
        return (chances < known["density"]) * jax.random.normal(values, shape)


class Coin(parts.Prior):
    def site(self, known, field, precision):
        return precision / 2 - jaxrs.log2cosh(field) + np.log(2)

    def mean(self, known, f):
        return (f(1.0) + f(-1.0)) / 2


class Probit(parts.Channel):
    """The sign teacher with noise=blur² and flip=0.1."""

    parameters = {"blur": Parameter(0)}  # noqa: RUF012

    def probability(self, known, label, field):
        return 0.1 + 0.8 * H(-label * field / known["blur"])


class Flipped(parts.Channel):
    def probability(self, known, label, field):
        return jnp.where(label * field > 0, 0.9, 0.1)


class Squares(parts.Loss):
    def potential(self, known, label):
        class Parabola(parts.Potential):
            def smoothed(self, variance, beta):
                scale = 1 + beta * variance
                return parts.Potential(lambda x: beta * self.value(x) / scale + jnp.log(scale) / 2)

        return Parabola(lambda h: (label - h) ** 2 / 2)


class Machine(parts.Architecture):
    def __init__(self, units, output=jnp.prod):
        self.units, self.output = units, output


class Steps(parts.Ansatz):
    def __init__(self, steps):
        self.names = [f"p{k}" for k in range(steps + 1)]

    def order(self, norm):
        order = {name: Order(0, norm, "max") for name in self.names}
        order |= {f"m_{name}": Order(0, 1, "max", fixable=True) for name in self.names[1:]}
        return order | {f"{name}_hat": Order(0, None, "conjugate") for name in self.names}

    def levels(self, known):
        return [Level(known[x], known[f"{x}_hat"], known.get(f"m_{x}", 1.0)) for x in self.names]


POINT = {"R": 0.45, "Q": 0.9, "R_hat": 0.7, "Q_hat": 1.1, "q_hat": 0.8, "variance": 0.3, "q": 0.6}
POINT |= {"response": 0.6, "alpha": 1.7, "temperature": 0.6, "weight_decay": 0.4, "density": 0.3}
POINT |= {"one_minus_q": 0.4, "one_minus_R": 0.55, "blur": 0.5}


def evaluated(model, name=None, **more):
    """The free energy, or an observable, at a point that need not be stationary."""
    definition = model._definition
    given = {k: v for k, v in (definition.defaults | POINT | more).items() if v is not None}
    given = {k: float(given[k]) for k in (*definition.unknowns, *model.parameters) if k in given}

    def value(known):
        with at_level(3):
            for key, formula in definition.observables.items():
                if name and key in (name, "_moments"):
                    known = known | {key: jaxrs._problem.formulas.evaluate(formula, known)}
            return known[name] if name else model.free_energy(**known)

    return quickly_compiled(value)(given)


def alike(first, second, names=(None,), **more):
    for name in names:
        close(evaluated(first, name, **more), evaluated(second, name, **more), 1e-7)


@pytest.mark.slow
def test_a_prior_is_the_built_in_one():
    for words in ({"loss": "square"}, {"setting": "bayes"}):
        own, built_in = (Network(x, "linear", **words) for x in (Sparse(), "gauss_bernoulli"))
        alike(own, built_in, (None, "replicon"), noise=0.1)
    point = {"alpha": 0.45, "density": 0.2, "noise": 1e-3}
    close(solve(own, **point)["mse"], theory := solve(built_in, **point)["mse"], 1e-7)
    finite = jaxrs.simulate(own, size=600, samples=12, **point)
    close(finite["mse"], theory, 0.25)


@pytest.mark.slow
@pytest.mark.parametrize(("channel", "noise"), [(Probit(), 0.25), (Flipped(), 0.0)])
def test_a_channel_is_the_sign_teacher(channel, noise):
    for words in ({"loss": "hinge", "setting": "minimum"}, {"setting": "bayes"}):
        own, built_in = (Network("gaussian", x, **words) for x in (channel, "sign"))
        alike(own, built_in, (None, "replicon"), noise=noise, flip=0.1)


@pytest.mark.slow
def test_a_channel_agrees_with_its_simulation():
    model = Network("gaussian", Probit(), "square", setting="minimum")
    point = {"alpha": 2, "weight_decay": 0.3, "blur": 0.5}
    theory, finite = solve(model, **point), jaxrs.simulate(model, size=200, samples=40, **point)
    close(*([side[x] for x in ("R", "Q", "gen_error")] for side in (finite, theory)), 0.04)


def test_a_loss_with_a_closed_form():
    alike(*(Network("gaussian", "sign", x) for x in (Squares(), "square")))


@pytest.mark.parametrize("ansatz", ["rs", "annealed"])
def test_one_hidden_unit_is_a_perceptron(ansatz):
    own, built_in = (
        Network("spherical", "sign", "error_count", architecture=x, ansatz=ansatz)
        for x in (Machine(1), "perceptron")
    )
    names = (None, "gen_error_noisy", "train_error", *["replicon"] * (ansatz == "rs"))
    alike(own, built_in, names, flip=0.1)


@pytest.mark.slow
def test_the_parity_machine_begins_to_learn_at_its_known_load():
    """π²/8, from Hansel, Mato and Meunier (1992). Below it the replicon is 1 − 8α/π²."""
    parity = Network("spherical", "sign", "error_count", architecture=Machine(2))
    blind, seeing = (solve(parity, alpha=x * np.pi**2 / 8, temperature=0) for x in (0.9, 1.1))
    close([blind["gen_error"], blind["replicon"]], [0.5, 0.1], 1e-6)
    close(blind["entropy"], -0.9 * np.pi**2 / 8 * np.log(2))
    assert seeing["gen_error"] < 0.499
    close(seeing["q"], seeing["R"])  # The teacher is one more student, as Nishimori showed.


@pytest.mark.slow
def test_the_binary_parity_machine_jumps_to_its_teacher_at_one_bit_a_weight():
    parity = Network("binary", "sign", "error_count", architecture=Machine(2))
    errors = [solve(parity, alpha=x, temperature=0)["gen_error"] for x in (0.99, 1.01)]
    close(errors, [0.5, 0], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        {"teacher": "sign", "loss": "error_count", "architecture": Machine(2)},
        {"teacher": jnp.square, "loss": "square", "activation": jnp.square},
    ],
)
def test_a_student_that_has_learnt_is_its_teacher_and_not_a_mean_of_mirror_images(words):
    finite = jaxrs.simulate(
        Network("binary", **words), size=10, samples=4, alpha=30, temperature=0.01
    )
    close([finite[name] for name in ("R", "q", "entropy")], [1, 1, np.log(2) / 10])


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["spherical", "binary", "gaussian"])
def test_steps_of_breaking_that_merge(prior):
    def network(ansatz):
        return Network(prior, "sign", "square", ansatz=ansatz)

    inner = 0.6 if prior == "gaussian" else 0.7
    one = {"q0": 0.4, "q1": inner, "q0_hat": 0.5, "q1_hat": 0.9, "m": 0.35}
    one |= {"one_minus_q0": 0.6, "one_minus_q1": 0.3}
    expected = evaluated(network("1rsb"), **one)
    # With equal sizes, the middle level may lie anywhere between the other two.
    two = {"p0": 0.4, "p1": 0.52, "p2": inner, "p0_hat": 0.5, "p1_hat": 0.6, "p2_hat": 0.9}
    close(evaluated(network(Steps(2)), **two, m_p1=0.35, m_p2=0.35), expected, 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "named"),
    [
        (("spherical", "sign", lambda y, h: jnp.maximum(0, 1 - y * h)), {"loss": "hinge"}),
        ((lambda w: 0.4 * jnp.abs(w), "sign", "square"), {"prior": "l1"}),
    ],
    ids=["loss", "penalty"],
)
def test_one_step_on_the_grid_is_that_of_a_closed_form(typed, named):
    words = dict(zip(("prior", "teacher", "loss"), typed, strict=True))
    words |= {"ansatz": "1rsb", "teacher_prior": "gaussian"}
    one = {"q0": 0.4, "q1": 0.7, "one_minus_q1": 0.3, "q0_hat": 0.5, "q1_hat": 0.9, "m": 0.35}
    alike(Network(**words), Network(**words | named), (None, "replicon"), **one, l1_penalty=0.4)


@pytest.mark.slow
def test_an_ansatz_is_solved_with_no_starts():
    point = {"alpha": 1.1, "temperature": 0.2, "flip": 0.05}
    own, built_in = (
        solve(Network("binary", "sign", "error_count", ansatz=x), **point) for x in (Steps(0), "rs")
    )
    close([own["p0"], own["replicon"]], [built_in["q"], built_in["replicon"]])


@pytest.mark.slow
def test_a_part_that_changes_is_noticed():
    machine = Machine(1)
    channel = type("Tilted", (Probit,), {"probability": lambda s, k, y, z: H(-y * z * s.slope)})()
    channel.slope, channel.parameters = 1.0, {}
    model = Network("spherical", channel, "error_count", ansatz="annealed", architecture=machine)
    first = solve(model, alpha=2, temperature=0.5)["R"]
    channel.slope = 3.0
    assert solve(model, alpha=2, temperature=0.5)["R"] > first + 0.01


def test_a_network_of_parts_is_named_and_pickled():
    model = Network("spherical", Flipped(), "error_count", architecture=Machine(2))
    assert model.name == "Network('spherical', Flipped, 'error_count', architecture=Machine)"
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)


class Unnormalised(Coin):
    def site(self, known, field, precision):
        return precision / 2 - jaxrs.log2cosh(field)


class Greedy(parts.Channel):
    def probability(self, known, label, field):
        return H(-field)


class Clashing(Flipped):
    parameters = {"alpha": Parameter()}  # noqa: RUF012


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prior": Unnormalised()}, "check its sign and its constant"),
        ({"prior": Coin()}, "give it as a dict"),
        ({"prior": Coin(), "loss": None, "setting": "bayes"}, "give it as a dict"),
        ({"prior": "binary", "teacher": Flipped()}, "not known for a Channel"),
        ({"teacher": Greedy()}, "must sum to 1"),
        ({"teacher": Clashing()}, "'alpha' is taken"),
        ({"architecture": Machine(4)}, "the limit is 3"),
        ({"architecture": Machine(2, jnp.sum)}, "a tie"),
        ({"architecture": Machine(2, lambda signs: signs[0])}, "order of its units"),
        ({"architecture": Machine(2), "teacher": "larger"}, "'sign', 'random' or a Channel"),
        ({"architecture": Machine(2), "ansatz": "1rsb"}, "double the nested integrals"),
        ({"architecture": Machine(2), "loss": None, "setting": "bayes"}, "in the Gibbs setting"),
        ({"prior": "l1", "loss": "hinge", "setting": "minimum", "ansatz": Steps(1)}, "no ansatz"),
    ],
)
def test_parts_that_cannot_work_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        Network(**{"prior": "spherical", "teacher": "sign", "loss": "error_count"} | changes)


def test_a_class_or_an_unfinished_part_is_refused():
    with pytest.raises(TypeError, match=r"give an instance, Coin\(\)"):
        Network(Coin, "linear", "square")
    with pytest.raises(NotImplementedError, match="must define probability"):
        Network("gaussian", parts.Channel(), "square")
