"""Time the first answers of a notebook, in a first process and in the next, beside another commit.

The four calls are a `solve`, a sweep of 100 points, a `trace` and a `grad`. Each process is new,
and has a home of its own with nothing set. Imports are timed apart.
"""

import argparse
import gc
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parents[2]
NETWORK = {"temperature": 0.5, "gamma": 0.99}
# The model, its varied parameter with a range, the others, and the output to differentiate.
CASES = {
    "perceptron": ("BinaryPerceptron", "alpha", (0.1, 3), NETWORK, "gen_error"),
    "tree": ("TreeCommittee", "alpha", (0.1, 3), NETWORK | {"delta": 0.95}, "gen_error"),
    "typed perceptron": ("perceptron", "alpha", (0.1, 3), NETWORK, "R"),
    "typed spike": ("spike", "scaled_noise", (0.5, 3), {"density": 0.1}, "mse"),
}
FOUR = ("solve", "sweep", "trace", "grad")


def calls(title, further):
    """Runs in a process of its own. Prints the seconds of each call."""
    begun = time.perf_counter()
    import jax
    import numpy as np

    from experiments import typed
    from jaxrs import Options, models, solve, sweep, trace

    seconds = {"imports": time.perf_counter() - begun}
    name, varied, ends, fixed, output = CASES[title]
    model = getattr(typed, name, None) or getattr(models, name)()

    def at(value, **more):
        return solve(model, **fixed, **{varied: value}, **more)

    jobs = {
        "solve": lambda: float(at(1.0)[output]),
        "init=": lambda: float(at(1.1, init=at(1.0))[output]),
        "starts=": lambda: float(at(1.1, options=Options(starts=100))[output]),
        "sweep": lambda: sweep(model, **fixed, **{varied: np.linspace(*ends, 100)}),
        "trace": lambda: trace(model, **fixed, **{varied: ends}),
        "grad": lambda: float(jax.grad(lambda value: at(value)[output])(1.0)),
    }
    for call in jobs if further else FOUR:
        begun = time.perf_counter()
        jobs[call]()
        seconds[call] = time.perf_counter() - begun
    print(json.dumps(seconds))


def dropped_models(count):
    """Build and solve models that all differ, keep none, and print the memory as it goes."""
    import jax.numpy as jnp
    import psutil

    import jaxrs

    def spin_glass(coupling):
        def beta_f(q, temperature):
            beta = coupling / temperature
            site = jaxrs.gaussian_mean(lambda z: jaxrs.log2cosh(beta * (jnp.sqrt(q) * z + 0.1)))
            return -(beta**2) / 4 * (1 - q) ** 2 - site

        return jaxrs.Model(beta_f, {"q": jaxrs.Order(0, 1, "max")})

    for number in range(1, count + 1):
        assert jaxrs.solve(spin_glass(1 + number / count), temperature=0.8).ok
        if number % max(count // 10, 1) == 0:
            used = psutil.Process().memory_info().rss / 1e6
            print(
                f"{number:>5} models {used:7.0f} MB {len(gc.get_objects()):>10,} objects",
                flush=True,
            )


def in_a_process(checkout, home, *arguments):
    unset = ("JAX", "XLA", "XDG_CACHE_HOME")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(unset)}
    environment |= {"PYTHONPATH": f"{checkout}{os.pathsep}{ROOT}", "HOME": str(home)}
    # With -m, this checkout's jaxrs would come before the one that is asked for.
    command = [sys.executable, __file__, "--calls", *arguments]
    return json.loads(subprocess.check_output(command, env=environment))


def show(label, runs, beside=None):
    seconds = {call: statistics.median(run[call] for run in runs) for call in runs[0]}
    total = sum(seconds[call] for call in FOUR)
    parts = "  ".join(f"{call} {value:5.2f}" for call, value in seconds.items())
    ratio = f" = {total / beside:.3f} of that" if beside else ""
    print(f"  {label:<14}{total:5.1f} s{ratio:<16}  ({parts})", flush=True)
    return total


def main(titles, against, turns):
    with tempfile.TemporaryDirectory() as folder:
        old = pathlib.Path(folder, "old")
        old.mkdir()
        archive = subprocess.check_output(["git", "archive", against, "jaxrs"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        for title in titles:
            print(title, flush=True)
            runs = []
            for turn in range(turns):  # They take turns, since a machine's speed drifts.
                home = pathlib.Path(folder, f"{title} {turn}")
                theirs = in_a_process(old, pathlib.Path(folder, "nobody"), title)
                runs.append(
                    [theirs, *(in_a_process(ROOT, home, title, "--further") for _ in range(2))]
                )
            theirs, first, later = zip(*runs, strict=True)
            beside = show(against, theirs)
            show("first process", first, beside)
            show("next process", later, beside)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--against", default="ac414d0", help="the commit to compare with")
    parser.add_argument("--turns", type=int, default=3, help="runs of which to take the medians")
    parser.add_argument("--models", type=int, help="drop so many models instead, and show memory")
    parser.add_argument("--calls", help=argparse.SUPPRESS)
    parser.add_argument("--further", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.calls:
        calls(given.calls, given.further)
    elif given.models:
        os.environ["JAXRS_CACHE"] = "off"
        dropped_models(given.models)
    else:
        main(given.titles or CASES, given.against, given.turns)
