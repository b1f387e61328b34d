"""The finite linear student: its exact Gaussian posterior, or its training."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxrs import Options, Status
from jaxrs.models._finite import chains, langevin, sizes
from jaxrs.models._finite.linear_data import Draws, Regression, layout_of
from jaxrs.models._finite.parts import ACTIVATIONS, Point
from jaxrs.parts import Plan, Sampler

_TESTS = 2**14  # New examples on which a student is tested.


class LinearSampler(Sampler):
    """That of `LinearStudent`."""

    timed = True

    def __init__(
        self,
        teacher: str | Callable[..., Any],
        spherical: bool,
        mse: bool,
        draws: Draws,
        schedule: Callable[..., Array] | None,
    ) -> None:
        self._draws, self._schedule = draws, schedule
        self._g = ACTIVATIONS[teacher] if isinstance(teacher, str) else teacher
        self._spherical, self._mse = spherical, mse

    def plan(self, size: int, point: Point, options: Options, time: np.ndarray | None) -> Plan:
        if point.get("weights", size) != size:
            raise ValueError("a simulation has as many weights as its size: leave weights out")
        if self._schedule and time is None:
            raise ValueError("a student with a schedule has no equilibrium: give it a time")
        method = sizes.method(options, ["exact", "langevin"][self._spherical :], time)
        layout, (count, rows) = layout_of(point, size), sizes.examples(point["alpha"], size)
        steps = options.steps or langevin.STEPS
        values = {
            "known": {name: value for name, value in point.items() if not np.ndim(value)},
            "examples": count,
            "roots": layout.roots,
            "counts": layout.counts,
            "free": layout.free,
            "log_det": layout.log_det,
            "time": time,
            "steps": steps,
        }
        singular = method == "exact" and layout.log_det == -np.inf
        program = _Program(
            self._g,
            self._spherical,
            self._mse,
            size,
            rows,
            singular,
            method,
            self._draws,
            self._schedule,
        )
        used = {"alpha": count / size, **layout.used}
        numbers, chained = size * (4 * rows + 6 * size) + 16 * _TESTS, method == "langevin"
        return Plan(
            method, program, values, used, numbers, steps if chained and time is None else None
        )


@dataclasses.dataclass(frozen=True)
class _Program:
    g: Callable[..., Any]
    spherical: bool
    mse: bool
    size: int
    rows: int
    singular: bool
    method: str
    draws: Draws
    schedule: Callable[..., Array] | None

    def __call__(self, key: Array, values: Mapping[str, Any]) -> dict[str, Any]:
        drawing, testing, training = jax.random.split(key, 3)
        problem = Regression(drawing, values, (self.rows, self.size), self.g, self.draws)
        tests = self.draws.tests(testing, _TESTS)
        if self.method == "langevin":
            outputs = self._trained(problem, values, tests, training)
        else:
            outputs = self._posterior(problem, values, tests)
        return {name: value for name, value in outputs.items() if self.mse or name != "test_mse"}

    def _posterior(
        self, problem: Regression, values: Mapping[str, Any], tests: Array
    ) -> dict[str, Any]:
        """The covariance is T A⁻¹, for the Hessian A. Its null space has 1/`scaled_decay`."""
        known, size, hessian = values["known"], self.size, problem.hessian()
        temperature, spare = known["temperature"], values["free"] - values["examples"]
        if self.singular:
            curvatures, basis = jnp.linalg.eigh(hessian)
            flat = curvatures <= 1e-13 * curvatures[-1]
            root = (
                jnp.where(flat, 0, 1 / jnp.sqrt(jnp.where(flat, 1, curvatures)))[:, None] * basis.T
            )
            loose, volume = flat[:, None] * basis.T, jnp.inf
            spread = temperature**0.5 * root + loose / known.get("scaled_decay", jnp.inf) ** 0.5
            lost = (spare <= 0) & (problem.seen(loose) > 1e-9 * problem.seen(basis))
        else:
            factor = jnp.linalg.cholesky(hessian)
            root = solve_triangular(factor, jnp.eye(size), lower=True)
            volume = (jnp.log(jnp.diag(factor)).sum() - values["log_det"] / 2) / size
            spread = temperature**0.5 * root
            lost = ~(jnp.diag(factor) ** 2 > 1e-11 * jnp.diag(hessian)).all()
        mean = root @ (problem.labels @ problem.inputs) @ root
        least = problem.energies(mean, problem.labels)[1] / size
        # With as many examples as free weights, give or take one, the mean error is infinite.
        pole = (values["free"] > 0) & (jnp.abs(spare) <= 1)
        diverges = pole | ((spare > 0) & (temperature > 0))
        return problem.outputs(tests, mean, spread, 1.0) | {
            "response": jnp.where(spare > 0, jnp.inf, problem.seen(root)),
            "f": least + jnp.where(temperature > 0, temperature * volume, 0),
            "beta_f": jnp.where(least > 0, least / temperature, 0) + volume,
            "status": jnp.select([diverges, lost], [int(Status.DIVERGES), int(Status.DEGENERATE)]),
        }

    def _trained(
        self, problem: Regression, values: Mapping[str, Any], tests: Array, key: Array
    ) -> dict[str, Any]:
        hessian, pull = problem.hessian(), problem.labels @ problem.inputs
        temperature, (starting, moving) = values["known"]["temperature"], jax.random.split(key)
        stiffness = langevin.largest_eigenvalue(lambda w: hessian @ w, self.size)
        dynamics = langevin.Dynamics(
            lambda w: w @ hessian - pull, stiffness, temperature, self.spherical
        )
        starts = jnp.zeros((2, self.size))
        if self.spherical:
            starts = langevin.on_sphere(jax.random.normal(starting, starts.shape))

        def measure(pair: Array) -> dict[str, Array]:
            return problem.outputs(tests, pair.mean(axis=0), (pair[0] - pair[1]) / 2**0.5, 0.5)

        if values["time"] is not None:
            schedule = self.schedule and functools.partial(self.schedule, values["known"])
            records = langevin.training(dynamics, starts, moving, values["time"], schedule)
            return jax.lax.map(measure, records)
        if not self.spherical:
            starts = starts.at[0].set(problem.teacher)
        records = langevin.equilibrium(dynamics, starts, moving, values["steps"])
        outputs = jax.tree.map(jnp.mean, jax.lax.map(measure, records))
        gaps = chains.disagreement(records, problem.teacher, 1e-12)
        gaps = jnp.append(gaps, langevin.unrelaxed(dynamics, starts, records, values["steps"]))
        if self.spherical:
            # Cold students stay at different exact fits, and are right to: they must only be still.
            motion = jnp.sqrt(jnp.mean((records[-1] - records[0]) ** 2))
            gaps = jnp.where(temperature > 0, gaps, motion)
        response = (outputs["q0"] - outputs["q1"]) / temperature
        response = jnp.where(temperature > 1e-20 * outputs["q0"], response, jnp.nan)
        return outputs | {"response": response, "disagreement": gaps}
