"""Is every answer right or flagged, and do the error estimates hold?

Each problem of `families.py` goes through `solve`, and all those of a family through one `sweep`.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxrs
from experiments.robustness.families import FAMILIES, LONG

ACCURACY = 1e-8


class Tally(NamedTuple):
    """For each problem whether it is ok and whether wrong; for each output, estimate over error."""

    ok: np.ndarray
    wrong: np.ndarray
    ratios: np.ndarray

    def __str__(self):
        return (
            f"{self.ok.mean():8.2%} ok {self.wrong.sum():3} wrong "
            f"{np.mean(self.ratios >= 1):8.2%} covered {np.median(self.ratios):5.0f} times over"
        )


def problems(family, count, seed):
    """The parameters of so many, and their truths. One with no known truth is named and
    replaced."""
    random, drawn, truths = np.random.default_rng(seed), [], []
    while len(drawn) < count:
        parameters = family.draw(random)
        if (truth := family.truth(**parameters)) is None:
            print(f"    no truth: {parameters}", flush=True)
        else:
            drawn.append(parameters)
            truths.append(truth)
    return drawn, truths


def solved(family, drawn):
    """For each problem: whether it is ok, its outputs and their errors."""
    states = (jaxrs.solve(family.model, **parameters) for parameters in drawn)
    return [(bool(state.ok), dict(state), state.errors) for state in states]


def swept(family, drawn):
    """The same."""
    options = jaxrs.Options(errors=True, progress=False)
    result = jaxrs.sweep(family.model, params=pd.DataFrame(drawn), options=options)
    values, errors = (
        pd.DataFrame({x: result[prefix + x].values for x in family.model.outputs}).to_dict(
            "records"
        )
        for prefix in ("", "error_of_")
    )
    return list(zip(result["ok"].values, values, errors, strict=True))


def tally(answers, truths):
    wrong, ratios = [], []
    for (ok, values, estimates), truth in zip(answers, truths, strict=True):
        errors = {name: abs(LONG(float(values[name])) - x) for name, (x, _) in truth.items()}
        right = all(errors[name] <= ACCURACY * (abs(x) + size) for name, (x, size) in truth.items())
        wrong.append(ok and not right)
        # An error of exactly 0 is covered by any estimate, and counts as the idlest.
        ratios += [float(estimates[k] / x) if x else np.inf for k, x in errors.items() if ok]
    return Tally(np.array([ok for ok, *_ in answers]), np.array(wrong), np.array(ratios))


def main(titles, count, seed):
    totals = {solved: [], swept: []}
    for title in titles or FAMILIES:
        begun = time.perf_counter()
        drawn, truths = problems(FAMILIES[title], count, seed)
        for way, tallies in totals.items():
            tallies.append(own := tally(way(FAMILIES[title], drawn), truths))
            print(
                f"{title:<22}{way.__name__:<7}{own}  {time.perf_counter() - begun:4.0f} s",
                flush=True,
            )
            for k in [*np.flatnonzero(own.wrong)[:3], *np.flatnonzero(~own.ok)[:3]]:
                print(f"    {'wrong' if own.wrong[k] else 'flagged'}: {drawn[k]}", flush=True)
    for way, tallies in totals.items():
        whole = Tally(*map(np.concatenate, zip(*tallies, strict=True)))
        print(f"{f'all {len(whole.ok):,}':<22}{way.__name__:<7}{whole}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", help=f"of the families: {', '.join(FAMILIES)}")
    parser.add_argument("--count", type=int, default=1000, help="problems of each family")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
