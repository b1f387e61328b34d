"""`Network`: the parts checked against each other, and put together as a `Model`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from jaxrs._numerics.precision import require_float64
from jaxrs._problem.declarations import Parameter
from jaxrs._problem.formulas import arguments, chosen, suggest, taking, title
from jaxrs._problem.model import Model
from jaxrs.models._finite.network import NetworkSampler
from jaxrs.models._freezing import EFFECTIVE, frozen, frozen_parts
from jaxrs.models._network.ansatzes import model_parts
from jaxrs.models._network.architectures import PERCEPTRON, TREE, Architecture
from jaxrs.models._network.assembly import Assembly
from jaxrs.models._network.bayes import Inference
from jaxrs.models._network.examples import Examples, Mistakes
from jaxrs.models._network.losses import ErrorCount, Loss, loss_of
from jaxrs.models._network.priors import Finite, Gaussian, Penalty, Prior, Spherical, prior_of
from jaxrs.models._network.teachers import Activation, Larger, Random, Sign, Teacher, teacher_of
from jaxrs.models._network.weights import Spins, Weights
from jaxrs.models._sporre import limits

Function = Callable[..., Any]
PriorLike = str | Collection[float] | Mapping[float, float] | Function

_ARCHITECTURES = {"perceptron": PERCEPTRON, "tree": TREE}
_SETTINGS = dict.fromkeys(["gibbs", "minimum", "bayes"])
_ANSATZES = dict.fromkeys(["rs", "1rsb", "annealed", "frozen", "high_t"])

_LABELS = {
    "alpha": r"$\alpha$",
    "alpha_beta": r"$\alpha\beta$",
    "gamma": r"$\gamma$",
    "delta": r"$\delta$",
    "margin": r"$\kappa$",
    "weight_decay": r"$\lambda$",
    "R": "$R$",
    "Q": "$Q$",
    "q": "$q$",
    "q0": "$q_0$",
    "q1": "$q_1$",
    "m": "$m$",
    "one_minus_R": "$1-R$",
    "one_minus_q": "$1-q$",
    "R_hat": r"$\hat R$",
    "q_hat": r"$\hat q$",
    "cosine": r"$\cos\theta$",
    "complexity": r"$\Sigma$",
    "gen_error": r"$\varepsilon_g$",
    "gen_error_noisy": r"$\varepsilon_g^\mathrm{noisy}$",
    "train_error": r"$\varepsilon_t$",
}


class Network(Model):
    """A student and its teacher, assembled from a prior, a channel and an architecture.

    The student has N weights w and sees αN examples x, with standard normal elements. Its field is
    h = w·x/√N, and the teacher's is z. The channel is the teacher's rule y = g(z + η) together with
    the student's loss. Each part brings its own parameters, which `print(model)` lists.

    A function is written in `jax.numpy`. Its further arguments become parameters, and the library
    finds its kinks and steps.

    Args:
        prior: "binary", "spherical", "gaussian" (`weight_decay`), "l1" (`l1_penalty`),
            "gauss_bernoulli" (`density`); some values, such as (-1, 0, 1), or a dict of values and
            probabilities; or a penalty, as a function of w.
        teacher: "sign" (`noise`, `flip`), "linear" or "tanh" (`noise`, `gain`), "random" for random
            labels, "larger" for a sign network that the student is part of (`gamma`, and for a
            tree `delta`); or g, as a function of z.
        loss: "error_count", "margin" (an error is y·h < `margin`), "square", "logistic", "hinge";
            or a function of y and h. A Bayes-optimal student has none.
        setting: "gibbs" samples at a `temperature`. "minimum" minimises a convex loss and penalty.
            "bayes" knows the teacher's prior and rule, and averages over the posterior.
        ansatz: For "gibbs": "rs", "1rsb" (give `m` to fix it) or "annealed"; "frozen" for discrete
            weights; "high_t" for the networks of Sporre (1995).
        teacher_prior: As for `prior`. The default is the student's, if that is a distribution
            already, and otherwise "gaussian".
        architecture: "perceptron", or "tree" for a tree committee machine of many sign units.
        activation: The student's output, under the square loss or a function: "linear", "tanh" or
            a function of h.
        parameters: The domains of the parameters of your functions.

    Raises:
        ValueError: The parts do not go together. The message says why.
    """

    def __init__(
        self,
        prior: PriorLike = "gaussian",
        teacher: str | Function = "sign",
        loss: str | Function | None = None,
        *,
        setting: str = "gibbs",
        ansatz: str = "rs",
        teacher_prior: PriorLike | None = None,
        architecture: str = "perceptron",
        activation: str | Function = "linear",
        parameters: Mapping[str, Parameter] | None = None,
    ) -> None:
        structure = {
            "prior": prior,
            "teacher": teacher,
            "loss": loss,
            "setting": setting,
            "ansatz": ansatz,
            "teacher_prior": teacher_prior,
            "architecture": architecture,
            "activation": activation,
            "parameters": parameters,
        }
        shown = [_shown(x) for x in (prior, teacher, loss) if x is not None]
        usual = Network.__init__.__kwdefaults__ or {}
        shown += [
            f"{name}={_shown(structure[name])}"
            for name, default in usual.items()
            if name != "parameters" and _shown(structure[name]) != _shown(default)
        ]
        self._assemble(structure, f"Network({', '.join(shown)})")

    def __getstate__(self) -> dict[str, Any]:
        return {"structure": self._structure, "name": self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._assemble(**state)

    def _assemble(self, structure: dict[str, Any], name: str) -> None:
        require_float64()
        parts, traits = _parts(**structure)
        super().__init__(**parts | {"labels": parts.get("labels", {}) | _LABELS}, name=name)
        self._structure = structure
        self._sampler = NetworkSampler(structure, self.outputs, **traits)
        self._origins = tuple(filter(callable, structure.values()))
        if all(isinstance(part, str | None) for part in structure.values()):
            self._share(__name__, *structure.values())

    def _rename(self, *shown: str) -> None:
        """Give a ready model the name that it was called by."""
        self.name = f"{type(self).__name__}({', '.join(map(repr, shown))})"


@frozen.register
def _(model: Network) -> Model:
    if model._structure["ansatz"] != "rs":
        raise ValueError(f"only a replica-symmetric model can be frozen, and not {model.name}")
    result = Network.__new__(type(model))
    name = model.name.replace("'rs'", "'frozen'")
    result._assemble(
        model._structure | {"ansatz": "frozen"}, f"frozen({name})" if name == model.name else name
    )
    return result


def _shown(part: Any) -> str:
    return title(part) if callable(part) else repr(part)


def _parts(
    prior: Any,
    teacher: Any,
    loss: Any,
    setting: str,
    ansatz: str,
    teacher_prior: Any,
    architecture: str,
    activation: Any,
    parameters: Mapping[str, Parameter] | None,
) -> tuple[dict[str, Any], dict[str, bool]]:
    """The arguments of the `Model`, and what its sampler must know of the parts."""
    chosen("setting", setting, _SETTINGS)
    chosen("ansatz", ansatz, _ANSATZES)
    net = chosen("architecture", architecture, _ARCHITECTURES)
    student, rule = prior_of(prior, "prior"), teacher_of(teacher, net)
    if teacher_prior is not None:
        truth = prior_of(teacher_prior, "teacher_prior")
    else:
        truth = Gaussian() if isinstance(student, Penalty) and setting != "bayes" else student
    unused = isinstance(rule, Random) and setting != "bayes"  # A mean would give it an overlap.
    truth = Gaussian() if isinstance(truth, Spherical) or (unused and not truth.even) else truth
    _refuse(
        setting != "gibbs" and ansatz != "rs",
        f"the setting {setting!r} is always replica symmetric, so it has no ansatz {ansatz!r}",
    )
    if setting == "bayes":
        _check_inference(rule, loss, teacher_prior, activation)
        weights = Weights(truth, truth, ground=False)
        examples = Examples(net, rule, Loss(), Loss())
        inference = Inference(weights, examples, _domains(parameters, weights, examples))
        invertible = isinstance(rule, Activation) and rule.likelihood.invertible
        traits = {"binary": rule.binary, "smooth": False, "invertible": invertible}
        return inference.model_parts(), traits

    _refuse(loss is None, "give the student a loss, or choose setting='bayes', which needs none")
    energy, error = loss_of(loss, activation, rule.binary)
    _refuse(
        energy.of_margin and not rule.binary,
        f"the loss {loss!r} needs labels ±1, and the teacher {_shown(teacher)} gives others",
    )
    if setting == "minimum":
        _check_minimum(student, energy, net, prior, loss)
    spins = all(isinstance(x, Finite) and x.binary for x in (student, truth))
    _refuse(
        net is not PERCEPTRON
        and not spins
        and student.values is not None
        and truth.values is not None,
        "a tree with discrete weights in both networks is supported only for 'binary' ones: a good "
        "student of any other comes nearer to its teacher than floating point can follow",
    )
    spins &= "gain" not in rule.parameters
    counted = type(energy) is ErrorCount and isinstance(rule, Sign)
    weights = (Spins if spins else Weights)(student, truth, ground=setting == "minimum")
    examples = (Mistakes if counted else Examples)(net, rule, energy, error)
    sporre = spins and counted and isinstance(rule, Larger)
    _refuse(
        ansatz == "high_t" and not sporre,
        "the ansatz 'high_t' is for binary weights, a 'larger' teacher and the error count. "
        "For other networks 'annealed' has the same limit",
    )
    _refuse(
        ansatz == "frozen" and student.values is None,
        "the ansatz 'frozen' sets in where an entropy of discrete weights reaches zero, and these "
        "are continuous: use '1rsb'",
    )
    traits = {
        "binary": rule.binary,
        "smooth": energy.smooth and student.smooth,
        "invertible": False,
    }
    if ansatz == "high_t":
        return limits.high_temperature(net), traits
    names = [*weights.parameters, *rule.parameters, *energy.parameters]
    for name in names:
        _refuse(names.count(name) > 1, f"two parts have a parameter {name!r}: rename yours")
    kind = "minimum" if setting == "minimum" else ansatz
    assembly = Assembly(weights, examples, kind, _domains(parameters, weights, examples))
    parts = model_parts(assembly)
    if sporre and ansatz in ("rs", "frozen"):
        parts |= {"starts": limits.symmetric_starts(net), "unique": limits.smooth(net)}
    if ansatz == "frozen":
        parts = limits.frozen(net, parts) if sporre else _frozen(parts)
    return parts, traits


def _frozen(parts: dict[str, Any]) -> dict[str, Any]:
    """Each state is sought both near the temperature and frozen well above it."""
    symmetric = Model(**parts)
    result = frozen_parts(symmetric)
    potential = result["free_energy"]
    heats = [
        lambda temperature: 1.05 * temperature + 0.05,
        lambda alpha, temperature: temperature + 0.05 + alpha**0.5 / 2,
    ]
    return result | {
        "free_energy": taking(arguments(potential), lambda x: potential(**x), symmetric._defaults),
        "starts": [start | {EFFECTIVE: heat} for start in parts["starts"] for heat in heats],
    }


def _refuse(wrong: bool, reason: str) -> None:
    if wrong:
        raise ValueError(reason)


def _check_inference(rule: Teacher, loss: Any, teacher_prior: Any, activation: Any) -> None:
    for name, given in (("loss", loss), ("teacher_prior", teacher_prior)):
        _refuse(
            given is not None,
            f"a Bayes-optimal student knows how the data were made, so it takes no {name}: "
            "leave that out, or choose setting='gibbs'",
        )
    _refuse(activation != "linear", "a Bayes-optimal student has its teacher's activation")
    _refuse(
        isinstance(rule, Activation) and not rule.fixed,
        "Bayes-optimal inference is supported only for an activation with no parameters, since "
        "its inverses are laid out when the model is built: fix them with functools.partial",
    )


def _check_minimum(student: Prior, energy: Loss, net: Architecture, prior: Any, loss: Any) -> None:
    advice = "use setting='gibbs' at a low temperature"
    _refuse(
        not (isinstance(student, Penalty) and student.convex),
        f"setting='minimum' needs a finite convex penalty, unlike {_shown(prior)}: {advice}",
    )
    _refuse(
        not energy.convex,
        f"setting='minimum' needs a loss that is convex in the student's field, and {_shown(loss)} "
        f"is not, with this activation: {advice}",
    )
    _refuse(net is not PERCEPTRON, f"the loss of a tree is not convex in its weights: {advice}")


def _domains(
    given: Mapping[str, Parameter] | None, weights: Weights, examples: Examples
) -> Mapping[str, Parameter]:
    own = [*weights.parameters, *examples.parameters]
    if not isinstance(given, Mapping | None):
        raise TypeError(f"parameters must map names to jaxrs.Parameter(...), not {given!r}")
    for name in given or {}:
        _refuse(name not in own, f"nothing takes the parameter {name!r}: {suggest(name, own)}")
    return given or {}
