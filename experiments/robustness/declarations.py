"""Give each typed model a wrong sign or role, and see whether `check` names the right one.

Run it as `python -m experiments.robustness.declarations`.
"""

import argparse
import dataclasses
import functools
import time

import jaxrs
from experiments import typed

POINTS = {
    "spike": (typed.spike, {"density": 0.1, "scaled_noise": 0.7}),
    "perceptron": (typed.perceptron, {"alpha": 2, "temperature": 0.5, "gamma": 0.9}),
    "soft committee": (typed.soft_committee(5), {"load": 50}),
    "unconstrained": (typed.soft_committee_unconstrained(4), {"load": 50}),
    "mixture": (typed.mixture, {"alpha": 2, "balance": 0.3, "noise": 1, "weight_decay": 0.1}),
    "features": (typed.features, {"alpha": 2, "ratio": 0.3, "weight_decay": 0.1, "noise": 0.25}),
    "kernel": (typed.kernel, {"examples": 100, "ridge": 1e-3, "decay": 2, "source": 0.5}),
}


def mistakes(model):
    """Each wrong model, with the words that put it right."""
    negated = functools.wraps(model.free_energy)(lambda **given: -model.free_energy(**given))
    yield "sign", model.replace(free_energy=negated), "return its negative"
    for name, order in model.order.items():
        direct = sum(x.role != "conjugate" for k, x in model.order.items() if k != name)
        for role in ("min", "max", "conjugate")[: 3 if direct else 2]:
            if role != order.role:
                remedy = f'declare {name} with the role "{order.role}"'
                wrong = model.replace(order={name: dataclasses.replace(order, role=role)})
                yield f"{name} as {role}", wrong, remedy


def main(titles, verbose):
    for title in titles or POINTS:
        model, point = POINTS[title]
        right = jaxrs.check(model, **point)
        print(f"{title}: ok as typed: {right.ok and not right.suggestions}", flush=True)
        for mistake, wrong, remedy in mistakes(model):
            begun, found = time.perf_counter(), jaxrs.check(wrong, **point)
            named = remedy in " ".join(found.text.split())
            outcome = "named" if named else "NOT NAMED"
            verdict = "works as it is" if found.ok else "looks wrong"
            seconds = time.perf_counter() - begun
            print(
                f"  {mistake:<22}{verdict:<16}{outcome:<10}{seconds:.0f} s",
                flush=True,
            )
            if verbose or not named:
                print(found, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", help=f"of the models: {', '.join(POINTS)}")
    parser.add_argument("--verbose", action="store_true", help="print every diagnosis")
    main(**vars(parser.parse_args()))
