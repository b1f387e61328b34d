import math
import pickle

import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs import Parameter, frozen, solve
from jaxrs.models import CompressedSensing, LogisticRegression, Network, SphericalPerceptron

MINIMUM, BAYES = {"setting": "minimum"}, {"setting": "bayes"}


@pytest.mark.parametrize(
    ("parts", "structure", "message"),
    [
        (("gausian", "sign", "hinge"), {}, "did you mean 'gaussian'"),
        (("gaussian", "sine", "hinge"), {}, "unknown teacher"),
        (("gaussian", "sign", "hinges"), {}, "did you mean 'hinge'"),
        (("gaussian", "sign"), {}, "give the student a loss"),
        (("gaussian", "linear", "logistic"), {}, "needs labels ±1"),
        (("gaussian", "sign", "hinge"), {"activation": "tanh"}, "an activation has no meaning"),
        (("gaussian", "sign", "hinge"), {"ansatz": "frozen"}, "continuous"),
        (("binary", "sign", "hinge"), {"ansatz": "high_t"}, "'annealed' has the same limit"),
        (("gaussian", "sign", "hinge"), {"parameters": {"x": Parameter()}}, "nothing takes"),
        (("binary", "sign", "hinge"), MINIMUM, "convex penalty"),
        (("spherical", "sign", "hinge"), MINIMUM, "convex penalty"),
        ((lambda w: jnp.sqrt(abs(w)), "sign", "hinge"), MINIMUM, "convex penalty"),
        (("gaussian", "sign", "error_count"), MINIMUM, "convex in the student's field"),
        (("gaussian", "sign", lambda y, h: jnp.clip(-y * h, -1, 1)), MINIMUM, "or else smooth"),
        (("gaussian", "tanh", "square"), MINIMUM | {"activation": jnp.abs}, "is neither"),
        (("gaussian", "sign", "hinge"), MINIMUM | {"architecture": "tree"}, "tree is not convex"),
        (("gaussian", "sign", "hinge"), MINIMUM | {"ansatz": "1rsb"}, "always replica symmetric"),
        (("gaussian", "sign", "hinge"), BAYES, "takes no loss"),
        (("gaussian", "sign"), BAYES | {"teacher_prior": "binary"}, "takes no teacher_prior"),
        (("gaussian", lambda z, a: z + a * z**3), BAYES, "no parameters"),
        (("gaussian", lambda z: jnp.sin(9 * z)), BAYES, "at most 12"),
        (((1, 1), "sign", "hinge"), {}, "two or more different"),
        (({0: 0.5, 1: 0.6}, "sign", "hinge"), {}, "sum to 1"),
        (("gaussian", "sign", lambda y, h: jnp.stack([y, h])), {}, "must return a scalar"),
        (("gaussian", "sign", lambda y, h, R=1.0: R * h**2), {}, "'R' is taken"),
    ],
)
def test_what_has_no_meaning_is_refused(parts, structure, message):
    with pytest.raises(ValueError, match=message):
        Network(*parts, **structure)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (("gaussian", "sign", lambda h: h**2), r"must take \(y, h\)"),
        (("gaussian", "sign", lambda y, h: math.exp(-y * h)), "jax.numpy in place of"),
        (("gaussian", lambda z: 1 if z > 0 else -1, "hinge"), "jnp.where in place of if"),
        ((3, "sign", "hinge"), "prior must be one of"),
        ((["a", "b"], "sign", "hinge"), "must be numbers"),
    ],
)
def test_parts_of_the_wrong_kind(parts, message):
    with pytest.raises(TypeError, match=message):
        Network(*parts)


def test_bad_numbers():
    with pytest.raises(ValueError, match=r"noise must be in \(0, inf\)"):
        solve(CompressedSensing(), alpha=1, density=0.3, noise=0)
    with pytest.raises(ValueError, match=r"flip must be in \[0, 0.5\]"):
        solve(LogisticRegression(), alpha=1, weight_decay=1, flip=0.6)
    with pytest.raises(ValueError, match="each block needs one of each"):
        solve(
            LogisticRegression(), alpha=1, weight_decay=1, input_variance=[1], fractions=[0.5, 0.5]
        )
    with pytest.raises(ValueError, match="continuous"):
        frozen(SphericalPerceptron())


def test_each_part_brings_its_parameters():
    def loss(y, h, sharpness=2.0):
        return jnp.exp(-sharpness * y * h)

    model = Network("gauss_bernoulli", "sign", loss, parameters={"sharpness": Parameter(0)})
    assert set(model.parameters) == {
        *("alpha", "temperature", "density", "teacher_density", "input_variance", "fractions"),
        *("noise", "flip", "sharpness"),
    }
    assert model.parameters["sharpness"].lower == 0
    assert model.name == "Network('gauss_bernoulli', 'sign', loss)"


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), Network(np.array([0, 1]), "tanh", "square", ansatz="1rsb")],
    ids=["ready", "composed"],
)
def test_pickling(model):
    copy = pickle.loads(pickle.dumps(model))
    assert (type(copy), repr(copy)) == (type(model), repr(model))
