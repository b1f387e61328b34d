"""What the scripts that draw figures share."""

import argparse
import contextlib
import pathlib
import time

import matplotlib as mpl


@contextlib.contextmanager
def folder_of_figures(description, default):
    """The folder that the command line names. Afterwards, say how long the work took."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", type=pathlib.Path, default=default)
    folder, start = parser.parse_args().folder, time.perf_counter()
    folder.mkdir(parents=True, exist_ok=True)
    mpl.use("agg")
    yield folder
    print(f"\nThe figures are in {folder}. All this took {time.perf_counter() - start:.0f} s.")
