"""What a check of a model's declarations has found."""

import dataclasses
import textwrap
from collections.abc import Iterable, Iterator

from jaxrs._problem.definition import Definition
from jaxrs._problem.model import Model, model_of
from jaxrs._problem.status import Status
from jaxrs._solve.inquiry import causes, readings
from jaxrs._solve.inquiry.readings import Trial
from jaxrs._solve.inquiry.searches import Search, listed

_MAY_BE_MISDECLARED = (Status.NO_SOLUTION, Status.UNSTABLE, Status.NOT_CONVERGED, Status.DEGENERATE)
_KINDS = {"min": "a minimum", "max": "a maximum"}


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """The result of `check`. Print it.

    Attributes:
        ok: Whether the declarations give a stable state, and nothing speaks against them.
        text: What looks wrong, and the declaration that works.
        suggestions: The model with each such declaration, ready to solve, the likeliest first.
    """

    ok: bool
    text: str
    suggestions: tuple[Model, ...] = ()

    def __repr__(self) -> str:
        return self.text


def diagnosed(search: Search) -> Diagnosis:
    """Judge the declarations by a search with them."""
    model = search.solver.landscape.declared
    if model.inner:
        title = f"{model.name} was assembled from parts, so it has no declarations to doubt."
        return Diagnosis(search.status == Status.OK, f"{title}\n{explanation(search)}")
    declared = readings.tried(search)
    doubtful = search.status in (Status.OK, *_MAY_BE_MISDECLARED)
    others = readings.working(declared) if doubtful else []
    ok = declared.fits and not any(other.escaped < declared.escaped for other in others)
    verdict = "nothing looks wrong" if ok else "something looks wrong"
    title = f"{model.name} at {listed(search.params)}" if search.params else model.name
    lines = [*_findings(declared, ok, with_causes=not others)]
    lines += _advice(
        model, others, "This works too, and may suit it better" if ok else "This works"
    )
    if not ok and not others and doubtful:
        lines += [_NO_OTHER]
    models = tuple(model_of(other.search.solver.landscape.declared) for other in others)
    return Diagnosis(ok, paragraph(f"{title}: {verdict}.", lines), models)


def explanation(search: Search) -> str:
    """Why a state is flagged or, if it is not, how it was found."""
    status, model = search.status, search.solver.landscape.declared
    if model.inner and status not in (Status.OUT_OF_DOMAIN, Status.DIVERGES):
        return paragraph(
            f"{status.name}: {status.message}.", [model.inner.advice] * (status != Status.OK)
        )
    lines = [*(causes.withheld_values if status == Status.OK else causes.causes)(search)]
    if status in _MAY_BE_MISDECLARED[:3] and not search.ended_in(Status.OK) and not model.built_in:
        others = readings.working(readings.tried(search))
        # Another declaration that works is the remedy, so no other is offered beside it.
        lines = _advice(model, others, "This works") if others else [*lines, _NO_OTHER]
    return paragraph(f"{status.name}: {status.message}.", [*lines, *causes.summary(search)])


def paragraph(title: str, lines: Iterable[str]) -> str:
    """Indented under their title. A line that quotes code stays as it is."""
    filled = (x if "\n" in x else textwrap.fill(x, 96, break_on_hyphens=False) for x in lines)
    return "\n".join([textwrap.fill(title, 98), *(textwrap.indent(x, "  ") for x in filled)])


_NO_OTHER = "Neither the opposite sign nor another role for one variable gives a stable state."


def _findings(declared: Trial, ok: bool, with_causes: bool) -> Iterator[str]:
    """Where another declaration works, the causes of a failure would only suggest false cures."""
    search = declared.search
    if search.status != Status.OK:
        yield f"No answer ({search.status.name})."
        yield from causes.causes(search) if with_causes else ()
        return
    place = search.place(search.choice.outputs[: search.solver.chart.points.size])
    if ok:
        yield f"There is a stable state at {place}."
    elif not declared.fits:
        yield f"The state at {place} does not have the curvatures that its roles ask for."
    else:
        yield f"There is a state at {place}, but {declared.escaped:.0%} of the starts run away."


def _advice(model: Definition, others: list[Trial], lead: str) -> list[str]:
    lines: list[str] = []
    for other in others:
        reading, search = other.reading, other.search
        if reading is None or reading.name is None:
            why = f"The function looks like −{model.potential}, as many papers print it."
            change = "return its negative"
        else:
            name, old = reading.name, model.order[reading.name].role
            kind = f"{model.potential} has {_KINDS.get(reading.role)} in {name}"
            if reading.role == "conjugate":
                kind = f"{name} is a conjugate, whose equation determines an overlap"
            why = f'{name} is declared "{old}", but {kind}.'
            change = f'declare {name} with the role "{reading.role}"'
        place = search.place(search.choice.outputs[: search.solver.chart.points.size])
        lines.append(f"{'Or else: ' * bool(lines)}{why} {lead}: {change}. It gives {place}.")
    return lines
