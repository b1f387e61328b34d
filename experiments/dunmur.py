"""Dunmur (1994) again: Table 3.1, and the figures of chapters 3 to 6.

`python experiments/dunmur.py [FOLDER]` prints the table and writes the figures.
"""

import argparse
import pathlib
import time

import dunmur_figures
import matplotlib as mpl

import jaxrs


def table():
    print(
        "Table 3.1: the weight decay that minimises the noisy error of a tanh teacher, at T = 0\n"
    )
    grid = {"noise": [0, 0.2, 1], "gain": [0.5, 1, 2], "alpha": 2}
    best = jaxrs.optimize(dunmur_figures.TANH, "gen_error_noisy", over={"weight_decay": 1}, **grid)
    print(best.params["weight_decay"].to_pandas().round(5))
    distance = abs(best.params["weight_decay"] - best.state["effective_noise"]).max(skipna=False)
    print(f"\nEach is within {distance:.0e} of the effective noise, which it should equal.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=pathlib.Path, default="results/dunmur")
    folder, start = parser.parse_args().folder, time.perf_counter()
    folder.mkdir(parents=True, exist_ok=True)
    mpl.use("agg")
    table()
    count = dunmur_figures.draw(folder)
    print(f"{count} figures are in {folder}. All this took {time.perf_counter() - start:.0f} s.")
