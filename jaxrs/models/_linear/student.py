"""The parts put together as a `Model`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jaxrs import Model, Parameter
from jaxrs.models._finite.linear import LinearSampler
from jaxrs.models._finite.linear_data import Draws
from jaxrs.models._linear import settings, variants
from jaxrs.models._linear.data import parameters_of
from jaxrs.models._linear.gaussian_prior import GaussianPrior
from jaxrs.models._linear.settings import Formula, Known
from jaxrs.models._linear.spherical_prior import SphericalPrior
from jaxrs.models._linear.teachers import Activation, own_parameters, teacher_of
from jaxrs.parts import Family, choose, formula_of

_PRIORS: dict[str, tuple[type[GaussianPrior | SphericalPrior], settings.Layout]] = {
    "gaussian": (GaussianPrior, settings.ISOTROPIC),
    "blocks": (GaussianPrior, settings.BLOCKS),
    "dense": (GaussianPrior, settings.DENSE),
    "rank_one": (GaussianPrior, settings.RANK_ONE),
    "spherical": (SphericalPrior, settings.ISOTROPIC),
}

_PARAMETERS = {
    "alpha": Parameter(0),
    "temperature": Parameter(0),
    "noise": Parameter(0),
    "gain": Parameter(0, exclude="lower"),
}
_DEFAULTS = {"temperature": 0.0, "noise": 0.0, "gain": 1.0}

_UNKNOWN = "log_response"
_OUTPUTS = {
    "gen_error": r"$\varepsilon_g$",
    "gen_error_noisy": r"$\varepsilon_g^\mathrm{noisy}$",
    "bruce_saad_error": r"$\varepsilon_\mathrm{BS}$",
    "train_error": r"$\varepsilon_t$",
    "cost": "cost",
    "R": "$R$",
    "q0": "$q_0$",
    "q1": "$q_1$",
    "cosine": r"$\cos\theta$",
    "response": "$X$",
    "effective_gain": "$a$",
    "effective_noise": "$e$",
    "f": "$f$",
    "beta_f": r"$\beta f$",
    "R_hat": r"$\hat R$",
    "q0_hat": r"$\hat q_0$",
    "q1_hat": r"$\hat q_1$",
    "entropy": "$s$",
}
_LABELS = _OUTPUTS | {
    "alpha": r"$\alpha$",
    "noise": "$v$",
    "weight_decay": r"$\lambda$",
    "scaled_decay": r"$\lambda'$",
    "coupling": r"$\lambda_2$",
    "correlation": r"$\rho$",
    "time": "$t$",
    "weights": "$N$",
    "teacher_weight_noise": r"$\Delta$",
}


class LinearStudent(Family):
    """A linear perceptron trained by least squares with a penalty, after Dunmur (1994).

    It learns αN examples y = g(W₀·s/√N + η) at temperature T, with the energy
    ½ Σ (W·s/√N − y)² + ½ WᵀLW. Its parameters are `alpha`, `temperature`, `gain` (the size of W₀),
    `noise` (the variance of η over that of the field), and those of its prior. Any of them also
    takes `teacher_input_noise` and `data_input_noise`.

    Under plain weight decay, one of three more may be given. `time` gives the student after so long
    a training, in place of the equilibrium. For a linear teacher, `weights` = N adds the terms in
    1/N, and `teacher_weight_noise` is the variance of a fixed noise on the teacher's weights.

    Args:
        teacher: g. "linear", "tanh", "sign", or a function of one number, in `jax.numpy`. Its
            further arguments become parameters.
        prior: "gaussian" for L = `weight_decay`, which may be 0. "blocks" adds the vectors
            `penalty`, `teacher_variance`, `input_variance` and `fractions`. "dense" adds the
            matrices `penalty_matrix`, `teacher_covariance` and `input_covariance`. "rank_one" has
            a teacher whose weights have a `correlation`, by default 1, and adds `coupling`, a
            penalty on the student's mean weight. "spherical" has W·W = N in place of a penalty.
        noise_law: That of η: "gaussian", "laplace", "uniform", or "binary" for two values.
        inputs: "gaussian", or "binary" for ±1. The theory is the same, so this is for `simulate`.
        schedule: The temperature during training, as a function of the time. Its further arguments
            become parameters, and `temperature` may be one of them.
    """

    def __init__(
        self,
        teacher: str | Activation = "linear",
        *,
        prior: str = "gaussian",
        noise_law: str = "gaussian",
        inputs: str = "gaussian",
        schedule: Activation | None = None,
    ) -> None:
        given = {"noise_law": noise_law, "inputs": inputs, "schedule": schedule}
        others = {key: value for key, value in given.items() if value not in ("gaussian", None)}
        shown = "".join(f", {key}={{{key}}}" for key in others)
        name = type(self).__name__ + "({teacher}, prior={prior}" + shown + ")"
        structure = {"teacher": teacher, "prior": prior, "mse": False, **others}
        super().__init__(_build, structure, name=name)

    @classmethod
    def from_data(cls, X: Any, y: Any) -> Self:
        """The student that predicts how ridge regression does on data like these.

        For n examples of N columns, `alpha` = n/N and `weight_decay` = λ stand for scikit-learn's
        `Ridge(alpha=λ * N)`. The further output `test_mse` is its mean squared error on new rows.
        The data are centred, as an intercept would centre them, and are not scaled.

        It is a "blocks" student whose defaults are the variances along the principal components,
        the least-squares rule as the teacher, and its residual as the noise. Those are estimates,
        and with fewer than 10 rows for each column they are poor enough for a warning.

        Args:
            X: An array or a DataFrame, with a row for each example. Columns may be constant or
                collinear.
            y: One number for each row.
        """
        student, name = cls.__new__(cls), f"{cls.__name__}.from_data(X, y)"
        structure = {"teacher": "linear", "prior": "blocks", "mse": True}
        Family.__init__(student, _build, structure, name=name, defaults=parameters_of(X, y))
        return student


def _build(
    teacher: str | Activation,
    prior: str,
    mse: bool,
    noise_law: str = "gaussian",
    inputs: str = "gaussian",
    schedule: Activation | None = None,
) -> Model:
    kind, layout = choose("prior", prior, _PRIORS)
    choose("inputs", inputs, dict.fromkeys(["gaussian", "binary"]))
    usual = _PARAMETERS | kind.parameters | layout.parameters | variants.PARAMETERS
    of_teacher = own_parameters(teacher, [*usual, *_OUTPUTS, _UNKNOWN])
    of_schedule = variants.schedule_parameters(schedule, [*usual, *_OUTPUTS, _UNKNOWN, *of_teacher])
    own = {
        name: is_needed
        for name, is_needed in (of_teacher | of_schedule).items()
        if name not in usual
    }
    activation = teacher_of(teacher, [x for x in of_teacher if of_teacher[x]], noise_law)
    parameters = usual | dict.fromkeys(own, Parameter())
    defaults = _DEFAULTS | kind.defaults | layout.defaults | dict.fromkeys(variants.PARAMETERS)
    defaults |= {name: None for name, is_needed in own.items() if not is_needed}
    variant = variants.Variants(prior, teacher == "linear", inputs, schedule, (*of_schedule,))

    def student(known: Known) -> Any:
        g = activation.given({name: known[name] for name in of_teacher if name in known})
        known = variant.at_equilibrium(known)
        return kind(layout.read(known), g, known)

    def formula(function: Callable[[Known], Any], *unknown: str) -> Formula:
        return formula_of([*unknown, *parameters], function, defaults)

    def outputs(known: Known) -> dict[str, Any]:
        found = variant.outputs(student(known), known[_UNKNOWN], known)
        return {name: found.get(name, np.nan) for name in _OUTPUTS}

    observables = {"_all": formula(outputs, _UNKNOWN)} | {name: _picking(name) for name in _OUTPUTS}
    if mse:
        observables["test_mse"] = lambda gen_error_noisy: 2 * gen_error_noisy
    return Model(
        formula(lambda known: student(known).potential(known[_UNKNOWN]), _UNKNOWN),
        {_UNKNOWN: kind.order},
        parameters=parameters,
        requires=layout.requires,
        diverges=formula(lambda known: student(known).diverges()),
        ground_state=True,
        observables=observables,
        # There is one state. This flags it where the teacher is not finite, or 1/N is not small.
        equilibrium=lambda _f, gen_error: _f + 0 * gen_error,
        starts=[{_UNKNOWN: formula(lambda known: student(known).start())}],
        sampler=LinearSampler(
            teacher,
            prior == "spherical",
            mse,
            Draws(noise_law, inputs, (*of_teacher,)),
            variant.schedule,
        ),
        labels=_LABELS,
    )


def _picking(name: str) -> Formula:
    return lambda _all: _all[name]
