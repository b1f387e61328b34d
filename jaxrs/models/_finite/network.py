"""The sampler of a `Network`: which method suits it, and what size its teacher really has."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrs import Options, Parameter
from jaxrs.models._finite import enumeration, sizes
from jaxrs.models._finite.network_data import Lesson
from jaxrs.models._finite.parts import SIGNS, Parts, Point, Values, is_penalty, prior_of
from jaxrs.models._finite.students import METHODS
from jaxrs.parts import Architecture, Composition, Plan, Sampler

_ENUMERATED = 2**24  # With more students than this, tempering is the default.
_FEWEST_SHARED = 1e-12  # Of a teacher's units: fewer are as good as none.
_VERDICTS = ("ok", "status", "disagreement")


class NetworkSampler(Sampler):
    """For a network of this structure, whose theory has these outputs."""

    def __init__(
        self, structure: Mapping[str, Any], outputs: Collection[str], theory: Composition
    ) -> None:
        prior, setting = prior_of(structure["prior"]), structure["setting"]
        usual = "gaussian" if is_penalty(prior) and setting != "bayes" else prior
        truth = prior_of(structure["teacher_prior"]) or usual
        if structure["teacher"] == "random" and setting != "bayes":
            truth = "gaussian" if truth != prior_of("binary") else truth
        words = {name: structure[name] for name in ("teacher", "loss", "activation", "setting")}
        words |= {"binary": theory.binary, "smooth": theory.smooth}
        layout = structure["architecture"]
        machine = layout if isinstance(layout, Architecture) else None
        self._parts = Parts(prior, truth, tree=layout != "perceptron", machine=machine, **words)
        self._ansatz, self._invertible = structure["ansatz"], theory.invertible
        # Whatever the ansatz, the finite network is the same, and so is its mean overlap q.
        self._outputs = (*outputs, *_VERDICTS, *["q"] * (setting == "gibbs"))
        self.parameters = {"hidden_units": Parameter(1)} if layout == "tree" else {}
        self.timed = "langevin" in self._methods(1)

    def check(self) -> None:
        parts = self._parts
        if self._ansatz == "high_t":
            raise ValueError(
                "the ansatz 'high_t' has no sampler, since its α and T are infinite: simulate the "
                "ansatz 'rs' at a high temperature, with alpha = alpha_beta × temperature"
            )
        if parts.setting == "bayes" and (
            parts.tree or not (parts.teacher in SIGNS or self._invertible)
        ):
            raise ValueError(
                "this network has no sampler: message passing is there for a perceptron whose "
                "teacher is 'sign', 'larger', or an activation that can be inverted"
            )

    def plan(self, size: int, point: Point, options: Options, time: np.ndarray | None) -> Plan:
        parts, method = self._parts, sizes.method(options, self._methods(size), time)
        if method == "enumeration" and size > (limit := enumeration.largest_size(parts.prior)):
            raise ValueError(
                f"enumeration visits every student, so its limit is a size of {limit}, and not "
                f"{size}: use Options(method='tempering'), the default for such a size"
            )
        units = _units(size, parts, point)
        width, (count, rows) = size // units, sizes.examples(point["alpha"], size)
        if parts.prior == "spherical" and width < 2:
            raise ValueError("a unit with spherical weights needs at least 2 of them: raise size")
        counts, used = _blocks(point, width)
        share, spare, noise = self._teacher(point, units, width)
        values: dict[str, Any] = {
            "known": point,
            "examples": count,
            "counts": counts,
            "share": share,
            "spare": spare,
            "time": time,
            "steps": options.steps or METHODS[method][1],
        }
        program = _Program(parts, self._outputs, method, (units, rows, width))
        numbers = 4 * rows * size + 2**18 + 2 * size**2 * (method == "newton")
        numbers += 2**12 * rows * units * (method == "enumeration")
        chained = method in ("langevin", "tempering") and time is None
        used = {"alpha": count / size} | used | noise
        return Plan(method, program, values, used, numbers, values["steps"] if chained else None)

    def _methods(self, size: int) -> list[str]:
        """The default comes first."""
        parts = self._parts
        if parts.setting != "gibbs":
            return ["amp" if parts.setting == "bayes" else "newton"]
        if isinstance(parts.prior, Values):
            few = size <= enumeration.largest_size(parts.prior, _ENUMERATED)
            return ["enumeration", "tempering"][:: 1 if few else -1]
        continuous = parts.prior == "spherical" or is_penalty(parts.prior)
        return ["langevin"] * (continuous and parts.smooth and not parts.tree) + ["tempering"]

    def _teacher(
        self, point: Point, units: int, width: int
    ) -> tuple[float, float, dict[str, float]]:
        """The student's share of a unit's inputs, the units that it lacks, and γ and δ as used."""
        if self._parts.teacher != "larger":
            return float(self._parts.teacher != "random"), 0.0, {}
        name = "delta" if self._parts.tree else "gamma"
        wanted = float(point[name]) ** 2
        share = width / round(width / wanted) if wanted > 1e-100 else 0.0
        if not self._parts.tree:
            return share, 0.0, {name: math.sqrt(share)}
        wanted = float(point["gamma"]) ** 2
        total = 2 * math.floor(units / max(wanted, _FEWEST_SHARED) / 2) + 1  # The nearest odd one.
        gamma = math.sqrt(units / total) * (wanted > _FEWEST_SHARED)
        return share, float(total - units), {"gamma": gamma, name: math.sqrt(share)}


def _units(size: int, parts: Parts, point: Point) -> int:
    given = parts.machine.units if parts.machine else point.get("hidden_units", 1)
    if given % 2 != 1 and not parts.machine:
        raise ValueError(
            f"hidden_units must be an odd integer, so that a vote is never tied, not {given:g}"
        )
    units = int(given)
    if size % units:
        raise ValueError(
            f"the {units} hidden units share the weights equally, so size must be a multiple of "
            f"{units}, such as {size - size % units + units}, and not {size}"
        )
    return units


def _blocks(point: Point, width: int) -> tuple[np.ndarray, dict[str, Any]]:
    count = len(point.get("input_variance", ()))
    if len(point.get("fractions", range(count))) != count:
        raise ValueError("fractions are those of the blocks of input_variance: give one for each")
    if not count:
        return np.array([width]), {}
    counts, fractions = sizes.blocks(point.get("fractions", np.ones(count)), width)
    return counts, {"fractions": fractions}


@dataclasses.dataclass(frozen=True)
class _Program:
    parts: Parts
    outputs: tuple[str, ...]
    method: str
    shape: tuple[int, int, int]

    def __call__(self, key: Array, values: Mapping[str, Any]) -> dict[str, Any]:
        drawing, learning = jax.random.split(key)  # So every method meets the same examples.
        lesson = Lesson(self.parts, drawing, values, self.shape)
        found = METHODS[self.method][0](lesson, learning, values["steps"], values["time"])
        return {name: value for name, value in found.items() if name in self.outputs}
