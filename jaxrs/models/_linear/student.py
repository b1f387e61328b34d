"""The parts put together as a `Model`."""

from collections.abc import Callable
from typing import Any, Self

from jaxrs import Model, Parameter
from jaxrs.models._finite.linear import LinearSampler
from jaxrs.models._linear import settings
from jaxrs.models._linear.data import parameters_of
from jaxrs.models._linear.gaussian_prior import GaussianPrior
from jaxrs.models._linear.settings import Formula
from jaxrs.models._linear.spherical_prior import SphericalPrior
from jaxrs.models._linear.teachers import Activation, teacher_of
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
}
_LABELS = _OUTPUTS | {
    "alpha": r"$\alpha$",
    "noise": "$v$",
    "weight_decay": r"$\lambda$",
    "scaled_decay": r"$\lambda'$",
    "coupling": r"$\lambda_2$",
}


class LinearStudent(Family):
    """A linear perceptron trained by least squares with a penalty, after Dunmur (1994).

    It learns αN examples y = g(W₀·s/√N + η) at temperature T, with the energy
    ½ Σ (W·s/√N − y)² + ½ WᵀLW. Its parameters are `alpha`, `temperature`, `gain` (the size of W₀),
    `noise` (the variance of η over that of the field), and those of its prior. Any of them also
    takes `teacher_input_noise` and `data_input_noise`.

    Args:
        teacher: g. "linear", "tanh", "sign", or a function of one number, in `jax.numpy`.
        prior: "gaussian" for L = `weight_decay`, which may be 0. "blocks" adds the vectors
            `penalty`, `teacher_variance`, `input_variance` and `fractions`. "dense" adds the
            matrices `penalty_matrix`, `teacher_covariance` and `input_covariance`. "rank_one" has
            a teacher with equal weights, and adds `coupling`, a penalty on the student's mean
            weight. "spherical" has W·W = N in place of a penalty.
    """

    def __init__(self, teacher: str | Activation = "linear", *, prior: str = "gaussian") -> None:
        name = type(self).__name__ + "({teacher}, prior={prior})"
        super().__init__(_build, {"teacher": teacher, "prior": prior, "mse": False}, name=name)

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


def _build(teacher: str | Activation, prior: str, mse: bool) -> Model:
    (kind, layout), activation = choose("prior", prior, _PRIORS), teacher_of(teacher)
    parameters = _PARAMETERS | kind.parameters | layout.parameters
    defaults = _DEFAULTS | kind.defaults | layout.defaults

    def formula(method: Callable[..., Any], *unknown: str) -> Formula:
        def call(known: dict[str, Any]) -> Any:
            values = [known.pop(name) for name in unknown]
            return method(kind(layout.read(known), activation, known), *values)

        return formula_of([*unknown, *parameters], call, defaults)

    observables = {"_all": formula(kind.outputs, _UNKNOWN)}
    observables |= {name: _picking(name) for name in _OUTPUTS}
    if mse:
        observables["test_mse"] = lambda gen_error_noisy: 2 * gen_error_noisy
    return Model(
        formula(kind.potential, _UNKNOWN),
        {_UNKNOWN: kind.order},
        parameters=parameters,
        requires=layout.requires,
        diverges=formula(kind.diverges),
        ground_state=True,
        observables=observables,
        # There is one state. This flags it where the teacher is not finite.
        equilibrium=lambda _f, gen_error: _f + 0 * gen_error,
        starts=[{_UNKNOWN: formula(kind.start)}],
        sampler=LinearSampler(teacher, prior == "spherical", mse),
        labels=_LABELS,
    )


def _picking(name: str) -> Formula:
    return lambda _all: _all[name]
