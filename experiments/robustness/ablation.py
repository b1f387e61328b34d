"""Switch off each rule of the search in turn, and count the random points at which that shows.

Every point gets a full search. A rule earns its place if points are lost, or get a worse state,
without it, or if it saves much work. The switch is a traced number, so each model compiles once.
"""

import argparse
import contextlib
import os
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

import jaxrs
from experiments import typed
from experiments.robustness import networks
from jaxrs import Model, Order, models
from jaxrs._numerics import newton, rules
from jaxrs._solve import (
    active_set,
    direction,
    lanes,
    locate,
    machine,
    rounding,
    step,
    step_length,
    tasks,
    track,
    verify,
)
from jaxrs._sweep import work


def argument(index):
    return lambda *given: given[index]


def nothing(*given):
    return 0


# Each rule is a function. This says where it is looked up, and what it gives when it is off.
RULES = {
    "_deserves_a_finer_rule": (verify, nothing),
    "_keeps_escaping": (verify, nothing),
    "_descends_to_a_boundary": (verify, nothing),
    "_wandered": (locate, nothing),
    "_waits": (track, lambda *given: True),
    "with_detours": (track, argument(1)),
    "_untied": (active_set, argument(1)),
    "past_a_zero_pivot": (direction, argument(1)),
    "maxima_first": (direction, argument(1)),
    "breaking_last": (direction, argument(1)),
    "hurried": (step_length, argument(2)),
    "reach": (active_set, lambda *given: newton.LONGEST_STEP),
    "leaving_linearly": (step_length, argument(2)),
    "stopping_at_the_edge": (step_length, argument(1)),
    "_on_a_far_plateau": (step, nothing),
    "_relaxed": (direction, lambda descent, *given: descent.step),
    "levenberg": (direction, argument(1)),
    "towards_a_multiple_root": (step_length, argument(2)),
    "is_swamped": (rounding, lambda *given: False),
    "_went_uphill": (newton, lambda *given: np.False_),
    "_narrowed": (newton, argument(0)),
    "_is_far": (newton, nothing),
}


def spherical_glass(q, m, temperature):
    entropy = (m - 1) / m * jnp.log(1 - q) + jnp.log(1 - (1 - m) * q) / m
    return -(1 - (1 - m) * q**3) / 4 / temperature**2 - entropy / 2


def glass(**about_m):
    order = {"q": Order(0, 1, "max"), "m": Order(0, 1, "max", **about_m)}
    return Model(spherical_glass, order, equilibrium=lambda beta_f: -beta_f)


def random_energy(e, temperature):
    return e / temperature - (jnp.log(2) - e**2)


def cases():
    """A model, the range of each parameter (None for that of `robustness`), and a count."""
    load, decay, heat = (0.05, 20), (1e-6, 10), (0.05, 3)
    cusp = {"alpha": (0.5, 4), "temperature": (0.03, 1), "gamma": (0.95, 0.9999)}
    return {
        "perceptron": (models.BinaryPerceptron(), None, 6000),
        "tree": (models.TreeCommittee(), None, 6000),
        "frozen perceptron": (models.BinaryPerceptron("frozen"), cusp, 600),
        "typed perceptron": (typed.perceptron, cusp, 500),
        "spike": (typed.spike, {"density": (0.01, 0.9), "scaled_noise": (0.01, 5)}, 1000),
        "features": (
            typed.features,
            {"alpha": load, "ratio": (0.1, 5), "weight_decay": decay, "noise": (0.01, 1)},
            500,
        ),
        "mixture": (
            typed.mixture,
            {"alpha": load, "balance": (0.2, 0.5), "noise": (0.3, 3), "weight_decay": (1e-3, 1)},
            64,
        ),
        "committee": (typed.soft_committee(3), {"load": (1, 200)}, 500),
        "glass": (glass(), {"temperature": (0.1, 1.5)}, 1000),
        "glass at m = 1": (glass(include="upper"), {"temperature": (0.1, 1.5)}, 1000),
        "random energy": (
            jaxrs.frozen(Model(random_energy, {"e": Order(None, None, "min")})),
            {"temperature": (0.01, 5)},
            500,
        ),
        "Hopfield": (models.Hopfield(), {"alpha": (0.005, 0.3), "temperature": heat}, 300),
        "one-step SK": (models.SK("1rsb"), {"temperature": (0.2, 1.5), "field": (0.01, 1)}, 32),
        "sensing": (
            models.CompressedSensing(),
            {"alpha": (0.1, 2), "density": (0.05, 0.8), "noise": (1e-6, 1)},
            1000,
        ),
        "logistic": (models.LogisticRegression(), {"alpha": load, "weight_decay": decay}, 300),
        "lasso": (
            models.Network("l1", "linear", "square", setting="minimum"),
            {"alpha": load, "l1_penalty": (1e-4, 10), "noise": (1e-3, 1)},
            1000,
        ),
        "strong lasso": (
            models.Network("l1", "linear", "square", setting="minimum"),
            {"alpha": load, "l1_penalty": (1, 1e4), "noise": (1e-8, 1)},
            1000,
        ),
        "student": (
            models.LinearStudent("tanh"),
            {"alpha": (1e-3, 1e3), "weight_decay": (1e-8, 1e8), "temperature": (1e-3, 1e3)},
            3000,
        ),
        "strong logistic": (
            models.LogisticRegression(),
            {"alpha": (1e-3, 100), "weight_decay": (1, 1e8)},
            300,
        ),
        "Bayes binary": (
            models.Network("binary", "sign", setting="bayes"),
            {"alpha": (0.1, 4)},
            300,
        ),
        "one-step perceptron": (
            models.BinaryPerceptron("1rsb"),
            {"alpha": (0.3, 3), "temperature": (0.1, 1), "gamma": (0.3, 0.99)},
            32,
        ),
        "spherical": (
            models.SphericalPerceptron(),
            {"alpha": load, "temperature": heat, "margin": (0.01, 2), "gamma": (0.1, 1)},
            500,
        ),
    }


def random_points(model, ranges, count, seed):
    if ranges is None:
        return networks.random_points(model, count, seed)
    random = np.random.default_rng(seed)
    return {
        name: xr.DataArray(np.exp(random.uniform(*np.log(ends), count)), dims="point")
        for name, ends in ranges.items()
    }


class Switchboard:
    """`off` is the number of the rule that is off, and `nodes` counts the work of the steps."""

    off, traced, nodes = -1, None, 0

    def switched(self, number, rule, without):
        def either(*given):
            on = rule(*given)
            if isinstance(on, np.ndarray):  # It runs between the kernels.
                return on & (self.off != number)

            def pick(on, off):
                return jnp.where(self.traced == number, off, on).astype(jnp.result_type(on))

            return jax.tree.map(pick, on, without(*given))

        return either

    @contextlib.contextmanager
    def installed(self):
        do, run, board = tasks.Tasks._work, lanes.Lanes.run, self

        def with_switch(*given):
            return np.append(tasks.settings(*given), board.off)

        def switchable(self, row, params, settings):
            board.traced = settings[-1]
            return do(self, row, params, settings[:-1])

        def counted(self, chosen, task):
            steps, nodes = self.field(self.columns.steps), rules.nodes(self.levels[chosen])
            before = steps[chosen]
            run(self, chosen, task)
            board.nodes += nodes @ np.maximum(steps[chosen] - before, 1)

        with contextlib.ExitStack() as stack:
            # The cache knows a kernel by the library's source, of which the switches are no part.
            stack.enter_context(mock.patch.dict(os.environ, JAXRS_CACHE="off"))
            patches = [
                (machine, "settings", with_switch),
                (tasks.Tasks, "_work", switchable),
                (lanes.Lanes, "run", counted),
                (machine.Machine, "walks", False),  # So that every round is counted.
                (work, "_MOST_ONE_BY_ONE", np.inf),
                (work.Work, "_neighbourhood", lambda *given: None),
            ]
            for number, (name, (module, without)) in enumerate(RULES.items()):
                patches.append(
                    (module, name, self.switched(number, getattr(module, name), without))
                )
            for patch in patches:
                stack.enter_context(mock.patch.object(*patch))
            yield self


def main(only, without, seed):
    print("Without each rule: points lost, gained and changed, the work, and a point that shows it")
    with Switchboard().installed() as board:
        for title, (model, ranges, count) in cases().items():
            if only and title not in only:
                continue
            points = random_points(model, ranges, count, seed)

            def solved(off, model=model, points=points):
                board.off, board.nodes = off, 0
                options = jaxrs.Options(threads=1, progress=False)
                result = jaxrs.sweep(model, params=points, options=options)
                energy = result["f" if "f" in result else "beta_f"].values
                return result["ok"].values, energy, board.nodes

            ok, energy, usual = solved(-1)
            print(f"{title}: {ok.sum()} of {count} ok", flush=True)
            for name in without:
                number = [*RULES].index(name)
                now, new, nodes = solved(number)
                lost, changed = ok & ~now, ok & now & ~np.isclose(new, energy, rtol=1e-7)
                counts = lost.sum(), (now & ~ok).sum(), changed.sum()
                if any(counts) or abs(nodes / usual - 1) > 0.05:
                    shown = [
                        {name: float(values[k]) for name, values in points.items()}
                        for k in np.flatnonzero(lost | changed)[:1]
                    ]
                    numbers = "".join(f"{n:6}" for n in counts)
                    print(f"  {name:<24}{numbers}{nodes / usual:7.2f}", *shown, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the titles of some cases")
    parser.add_argument("--without", nargs="+", choices=RULES, default=[*RULES])
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
