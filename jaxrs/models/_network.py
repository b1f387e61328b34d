"""`Network`: any composition of parts, with a name, labels for its plots and a sampler."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

from jaxrs import Model, Parameter, frozen
from jaxrs.models._finite.network import NetworkSampler
from jaxrs.parts import Ansatz, Architecture, Channel, Composition, Family, Loss, Prior

Function = Callable[..., Any]
PriorLike = str | Collection[float] | Mapping[float, float] | Function | Prior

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
    "least_error": r"$\varepsilon_\mathrm{opt}$",
    "excess_error": r"$\varepsilon_g - \varepsilon_\mathrm{opt}$",
    "train_error": r"$\varepsilon_t$",
}


class Network(Family):
    """A student and its teacher, assembled from a prior, a channel and an architecture.

    The student has N weights w and sees αN examples x, with standard normal elements. Its field is
    h = w·x/√N, and the teacher's is z. The channel is the teacher's rule y = g(z + η) together with
    the student's loss. Each part brings its own parameters, which `print(model)` lists.

    A function is written in `jax.numpy`. Its further arguments become parameters, and the library
    finds its kinks and steps. The classes named below are in `jaxrs.parts`.

    Args:
        prior: "binary", "spherical", "gaussian" (`weight_decay`), "l1" (`l1_penalty`),
            "gauss_bernoulli" (`density`); some values, such as (-1, 0, 1), or a dict of values and
            probabilities; a penalty, as a function of w; or a `Prior`.
        teacher: "sign" (`noise`, `flip`), "linear" or "tanh" (`noise`, `gain`), "random" for random
            labels, "larger" for a sign network that the student is part of (`gamma`, and for a
            tree `delta`); g, as a function of z; or a `Channel`.
        loss: "error_count", "margin" (an error is y·h < `margin`), "square", "logistic", "hinge";
            a function of y and h; or a `Loss`. A Bayes-optimal student has none.
        setting: "gibbs" samples at a `temperature`. "minimum" minimises a convex penalty plus a
            loss
            that is convex or smooth. If it is not convex, the `replicon` says where that holds.
            "bayes" knows the teacher's prior and rule, and averages over the posterior.
        ansatz: For "gibbs": "rs", "1rsb" (give `m` to fix it), "2rsb" to "16rsb", "full" or
            "annealed"; "frozen" for discrete weights;
            "high_t" for the networks of Sporre (1995); or an `Ansatz`.
        teacher_prior: As for `prior`. The default is the student's, if that is a distribution
            already, and otherwise "gaussian".
        architecture: "perceptron"; "tree" for a tree committee machine of many sign units; or an
            `Architecture` with a few.
        activation: The student's output, under the square loss or a function: "linear", "tanh" or
            a function of h.
        parameters: The domains of the parameters of your functions.

    Raises:
        ValueError: The parts do not go together. The message says why.
    """

    _NAMED_BY: ClassVar[str | None] = None
    """For a network with a class of its own, the template of the arguments in its name."""

    def __init__(
        self,
        prior: PriorLike = "gaussian",
        teacher: str | Function | Channel = "sign",
        loss: str | Function | Loss | None = None,
        *,
        setting: str = "gibbs",
        ansatz: str | Ansatz = "rs",
        teacher_prior: PriorLike | None = None,
        architecture: str | Architecture = "perceptron",
        activation: str | Function = "linear",
        parameters: Mapping[str, Parameter] | None = None,
    ) -> None:
        self._structure = {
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
        super().__init__(_build, self._structure, name=self._template())

    def _template(self) -> str:
        """The call that makes this network, less the keywords that have their defaults."""
        if self._NAMED_BY is not None:
            return f"{type(self).__name__}({self._NAMED_BY})"
        given = self._structure
        shown = [f"{{{key}}}" for key in ("prior", "teacher", "loss") if given[key] is not None]
        for key, default in (Network.__init__.__kwdefaults__ or {}).items():
            usual = isinstance(given[key], str | None) and given[key] == default
            shown += [f"{key}={{{key}}}"] * (not usual and key != "parameters")
        return f"Network({', '.join(shown)})"

    def _frozen(self) -> "Network":
        """The same network under the ansatz "frozen", which has starts of its own."""
        if self._structure["ansatz"] != "rs":
            raise ValueError(f"only a replica-symmetric model can be frozen, and not {self.name}")
        name = self.name.replace("'rs'", "'frozen'")
        name = f"frozen({name})" if name == self.name else name
        result = Network.__new__(type(self))
        result._structure = structure = self._structure | {"ansatz": "frozen"}  # noqa: SLF001
        Family.__init__(result, _build, structure, name=name.replace("{", "{{").replace("}", "}}"))
        return result


frozen.register(Network, Network._frozen)  # noqa: SLF001


def _build(ansatz: str | Ansatz, **parts: Any) -> Model:
    composition = Composition(**parts)
    model = composition.model(ansatz)
    sampler = NetworkSampler(parts | {"ansatz": ansatz}, model.outputs, composition)
    return model.replace(sampler=sampler, labels=_LABELS)
