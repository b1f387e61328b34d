"""The parts of a network, checked against each other and put together."""

from collections.abc import Mapping
from typing import Any

from jaxrs._numerics.precision import require_float64
from jaxrs._problem.declarations import Parameter
from jaxrs._problem.fingerprint import is_part
from jaxrs._problem.formulas import choose, suggest, title
from jaxrs._problem.model import Model
from jaxrs.parts._architectures import PERCEPTRON, TREE
from jaxrs.parts._channels import UserChannel
from jaxrs.parts._functions import trial_values
from jaxrs.parts._lookup import prior_of, teacher_of
from jaxrs.parts._losses import Cost, ErrorCount, loss_of
from jaxrs.parts._parisi.model import steps_of
from jaxrs.parts._penalties import Gaussian, Penalty
from jaxrs.parts._priors import Finite, Measure, Spherical, UserPrior
from jaxrs.parts._protocols import Ansatz, Architecture
from jaxrs.parts._replicas import named
from jaxrs.parts._replicas.assembly import Terms
from jaxrs.parts._replicas.bayes import Inference
from jaxrs.parts._replicas.examples import Examples, Mistakes
from jaxrs.parts._replicas.extremes import has_cusp
from jaxrs.parts._replicas.hidden_units import HiddenUnits
from jaxrs.parts._replicas.outputs import network_model
from jaxrs.parts._replicas.weights import Spins, Weights
from jaxrs.parts._teachers import Activation, Larger, Random, Sign, Teacher

_ARCHITECTURES = {"perceptron": PERCEPTRON, "tree": TREE}
_SETTINGS = {"gibbs": None, "minimum": named.minimum, "bayes": lambda x: Inference(x).model()}
"""A setting with a model of its own takes no ansatz."""


class Composition:
    """The replica calculation for a student and its teacher, before an ansatz is chosen.

    `models.Network` is this with a name, labels and a sampler, and it describes the arguments.

    Attributes:
        binary: Whether the labels are ±1.
        smooth: Whether there is a loss, and it and the penalty have neither a kink nor a step.
        invertible: In the Bayes setting, whether a label tells the teacher's field z + η.

    Raises:
        ValueError: The parts do not go together. The message says why.
    """

    def __init__(
        self,
        prior: Any,
        teacher: Any,
        loss: Any = None,
        *,
        setting: str = "gibbs",
        teacher_prior: Any = None,
        architecture: str | Architecture = "perceptron",
        activation: Any = "linear",
        parameters: Mapping[str, Parameter] | None = None,
    ) -> None:
        require_float64()
        for part in (prior, teacher, loss, teacher_prior, architecture):
            _refuse_a_class(part)
        choose("setting", setting, _SETTINGS)
        machine = architecture if isinstance(architecture, Architecture) else None
        word = "perceptron" if machine else architecture
        maps = choose("architecture", word, _ARCHITECTURES, ", or an Architecture")
        student, rule = prior_of(prior, "prior"), teacher_of(teacher, maps)
        truth = _teachers_prior(teacher_prior, student, rule, setting)

        if setting == "bayes":
            _check_inference(rule, loss, teacher_prior, activation, machine)
            weights = Weights(truth, truth, ground=False)
            examples = Examples(maps, rule, Cost(), Cost())
        else:
            _refuse(loss is None, "give the student a loss, or choose setting='bayes', with none")
            cost, error = loss_of(loss, activation, rule.binary)
            _refuse(
                cost.of_margin and not rule.binary,
                f"the loss {loss!r} needs labels ±1, and {_shown(teacher)} gives others",
            )
            spins = _are_binary(student, truth) and "gain" not in rule.parameters
            weights = (Spins if spins else Weights)(student, truth, ground=setting == "minimum")
            if machine:
                _check_machine(rule)
                examples = HiddenUnits(machine, rule, cost, error)
            else:
                counted = type(cost) is ErrorCount and isinstance(rule, Sign)
                examples = (Mistakes if counted else Examples)(maps, rule, cost, error)
            if weights.ground:
                _check_minimum(student, examples, prior, loss)
        if weights.student.is_discrete and truth.is_discrete:
            _check_discrete(weights, examples, setting)

        self._setting = setting
        self._terms = Terms(weights, examples, {} if parameters is None else parameters)
        self.binary = rule.binary
        self.smooth = setting != "bayes" and examples.loss.smooth and student.smooth
        self.invertible = (
            setting == "bayes" and isinstance(rule, Activation) and rule.likelihood.invertible
        )

    def model(self, ansatz: str | Ansatz = "rs") -> Model:
        """The model under an ansatz, or the name of one. Only the Gibbs setting has a choice."""
        _refuse_a_class(ansatz)
        terms, build = self._terms, _SETTINGS[self._setting]
        if isinstance(ansatz, Ansatz):
            trial_values(ansatz)
        elif not steps_of(ansatz):
            choose("ansatz", ansatz, named.GIBBS, ", more steps as in 2rsb, full, or an Ansatz")
        _refuse(
            build is not None and ansatz != "rs",
            f"the setting {self._setting!r} is always replica symmetric, so it has no ansatz "
            + _shown(ansatz),
        )
        _check_parameters(terms, ansatz.parameters if isinstance(ansatz, Ansatz) else {})
        if isinstance(ansatz, Ansatz):
            return network_model(named.assembled(terms, ansatz))
        if ansatz not in named.GIBBS:
            return named.many_steps(terms, steps_of(ansatz) or 0)
        model = named.with_excess_error(terms, (build or named.GIBBS[ansatz])(terms))
        return named.with_range_of_overlaps(model) if ansatz == "1rsb" else model


def _teachers_prior(given: Any, student: Measure, rule: Teacher, setting: str) -> Measure:
    """By default the student's, if that is a distribution. On the sphere a weight is Gaussian."""
    if given is not None:
        truth = prior_of(given, "teacher_prior")
    else:
        truth = Gaussian() if isinstance(student, Penalty) and setting != "bayes" else student
    unused = isinstance(rule, Random) and setting != "bayes"  # A mean would give it an overlap.
    return Gaussian() if isinstance(truth, Spherical) or (unused and not truth.even) else truth


def _are_binary(*priors: Measure) -> bool:
    return all(isinstance(prior, Finite) and prior.binary for prior in priors)


def _shown(part: Any) -> str:
    return title(part) if callable(part) or is_part(part) else repr(part)


def _refuse(wrong: bool, reason: str) -> None:
    if wrong:
        raise ValueError(reason)


def _refuse_a_class(part: Any) -> None:
    if isinstance(part, type) and is_part(part):
        raise TypeError(f"give an instance, {part.__name__}(), and not the class")


def _check_inference(
    rule: Teacher, loss: Any, teacher_prior: Any, activation: Any, machine: Architecture | None
) -> None:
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
    _refuse(
        machine is not None,
        "an Architecture is supported in the Gibbs setting. With a sign teacher and no noise, the "
        "loss 'error_count' at temperature=0 samples the posterior",
    )


def _check_machine(rule: Teacher) -> None:
    _refuse(
        isinstance(rule, Activation | Larger),
        "the teacher of an Architecture must be 'sign', 'random' or a Channel",
    )


def _check_minimum(student: Measure, examples: Examples, prior: Any, loss: Any) -> None:
    advice = "use setting='gibbs' at a low temperature"
    _refuse(
        not (isinstance(student, Penalty) and student.convex),
        f"setting='minimum' needs a finite convex penalty, unlike {_shown(prior)}: {advice}",
    )
    _refuse(
        not (examples.loss.convex or examples.loss.smooth),
        f"setting='minimum' needs a loss that is convex in the student's field, or else smooth, "
        f"and {_shown(loss)} is neither, with this activation: {advice}",
    )
    _refuse(
        not examples.is_perceptron, f"the loss of a tree is not convex in its weights: {advice}"
    )


def _check_discrete(weights: Weights, examples: Examples, setting: str) -> None:
    """A discrete student may learn its teacher exactly. That state must be declared, since no
    search can find it, so a network is refused if its parts do not say enough to declare it."""
    rule, priors = examples.teacher, (weights.student, weights.teacher)
    sharp = rule.jumps if isinstance(rule, UserChannel) else isinstance(rule, Sign)
    exact = has_cusp(examples) or (setting == "bayes" and sharp and not isinstance(rule, Random))
    _refuse(
        exact and any(isinstance(prior, UserPrior) for prior in priors),
        "a discrete student can learn this teacher exactly, and that state follows from the values "
        "of the prior: give it as a dict of values and probabilities",
    )
    _refuse(
        exact and isinstance(rule, UserChannel) and not isinstance(examples, HiddenUnits),
        "a discrete student can learn this teacher exactly, and that state is not known for a "
        "Channel: give the teacher as a name or as a function",
    )
    _refuse(
        setting != "bayes" and not examples.is_perceptron and not _are_binary(*priors),
        "a tree with discrete weights in both networks is supported only for 'binary' ones: a good "
        "student of any other comes nearer to its teacher than floating point can follow",
    )


def _check_parameters(terms: Terms, further: Mapping[str, Parameter]) -> None:
    weights, examples, domains = terms
    names = [*weights.parameters, *examples.teacher.parameters, *examples.loss.parameters, *further]
    for name in names:
        _refuse(names.count(name) > 1, f"two parts have a parameter {name!r}: rename yours")
    if not isinstance(domains, Mapping):
        raise TypeError(f"parameters must map names to jaxrs.Parameter(...), not {domains!r}")
    for name in domains:
        _refuse(name not in names, f"nothing takes the parameter {name!r}: {suggest(name, names)}")
