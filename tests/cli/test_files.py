"""Users' own names and labels in what is written."""

import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrs
from jaxrs._cli.files import Files, write_csv


def table(**variables):
    stream = io.StringIO()
    write_csv(xr.Dataset(variables | {"like": ("a", [0])}), "like", stream)
    return pd.read_csv(io.StringIO(stream.getvalue())).iloc[0].to_dict()


def test_an_observable_and_an_element_of_the_same_name_are_both_kept():
    row = table(m=(("a", "k"), [[1, 2]]), m_1=("a", [3]))
    assert row == {"m[0]": 1, "m[1]": 2, "m_1": 3, "like": 0}


def test_a_heading_is_no_formula():
    assert table(**{"=1+1": ("a", [3])}) == {"'=1+1": 3, "like": 0}


def test_names_are_checked_before_the_work(tmp_path):
    Files([tmp_path / "scan.csv"], None, False).check(["E/N"])
    with pytest.raises(ValueError, match="netCDF file cannot hold a variable named 'E/N'"):
        Files([tmp_path / "scan.nc"], None, False).check(["E/N"])


def test_greek_is_printed_under_any_code_page():
    command = [sys.executable, "-m", "jaxrs", "models", "binary-perceptron"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert "γ" in done.stdout.decode()


@pytest.mark.filterwarnings("error:Glyph")
def test_any_label_is_drawn():
    coords = {"a": ("a", np.arange(9.0), {"long_name": r"$\bm{a}$"}), "_b": [1, 2]}
    result = xr.Dataset({"y": (("a", "_b"), np.ones((9, 2)))}, coords)
    result = result.assign(ok=result["y"] > 0, status=(0 * result["y"]).astype(np.int8))
    ax = np.ravel(jaxrs.plot.sweep(result, "y"))[0]
    ax.figure.savefig(io.BytesIO())
    assert ax.get_xlabel() == r"\$\bm{a}\$"
    assert [x.get_text()[-6:] for x in ax.get_legend().get_texts()] == ["_b = 1", "_b = 2"]
