"""Dunmur (1994) again: Table 3.1, and the figures of chapters 3 to 6.

`python -m experiments.papers.dunmur [FOLDER]` prints the table and writes the figures.
"""

import jaxrs
from experiments.papers import dunmur_figures
from experiments.papers.drawing import folder_of_figures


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
    with folder_of_figures(__doc__, "results/dunmur") as folder:
        table()
        dunmur_figures.draw(folder)
