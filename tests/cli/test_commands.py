import io
import json
import os
import pathlib
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrs
from jaxrs._cli.assignments import parse
from jaxrs._cli.main import main
from tests.examples import close, magnet_spinodal, magnetisation

HOT = "binary-perceptron --ansatz high_t"
MAGNET = f"{pathlib.Path(__file__).parents[1] / 'examples.py'}:MAGNET"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(command):
        code = 0
        try:
            main([word.replace("MAGNET", MAGNET) for word in command.split()])
        except SystemExit as stop:
            code = stop.code
        return (code, *capsys.readouterr())

    return run


def test_models(run):
    assert "tree-committee" in run("models")[1]
    assert "alpha_beta  in [0, inf)" in run(f"models {HOT}")[1]
    assert "field        in (-inf, inf), default 0.0" in run("models MAGNET")[1]


@pytest.mark.slow
def test_composing_at_the_shell(run):
    assert "Name its parts" in run("models network")[1]
    assert "mixture: Each order" in run("models pspin")[1]
    assert "pspin needs mixture=" in run("solve pspin temperature=0.5")[2]
    assert "m, which is solved for unless" in run("models sk ansatz=1rsb")[1]
    ridge = "network teacher=linear loss=square setting=minimum alpha=0.5 weight_decay=0.1"
    state = json.loads(run(f"solve {ridge} noise=0.25 --json")[1])
    close(2 * state["gen_error_noisy"], 0.9095224838)
    assert "unlike [-1.0, 0.0, 1.0]" in run(f"solve {ridge} prior=-1,0,1")[2]
    assert "m has several values" in run("solve sk --ansatz 1rsb temperature=0.5 m=0.2,0.3")[2]


def test_solve(run):
    code, out, _ = run("solve MAGNET temperature=0.5 field=0.1")
    assert code == 0
    assert f"{magnetisation(0.5, 0.1):.10g}" in out
    perfect, poor = json.loads(run(f"solve {HOT} alpha_beta=2 gamma=1 --all --json")[1])
    assert (perfect["R"], perfect["R_hat"]) == (1, "inf")
    assert json.loads(
        run(f"solve {HOT} alpha_beta=2 gamma=1 --init R=0 --json")[1]
    ) == pytest.approx(poor)


def test_sweep_writes_every_format(run):
    code, out, err = run(
        f"sweep {HOT} alpha_beta=0:3:20 gamma=0.9,1 --out a.nc --out a.csv --plot a.png"
    )
    assert (code, out) == (0, "")
    assert err.startswith("40 of 40 OK")
    assert sorted(os.listdir()) == ["a.csv", "a.nc", "a.png"]
    model = jaxrs.models.BinaryPerceptron("high_t")
    expected = jaxrs.sweep(model, alpha_beta=np.linspace(0, 3, 20), gamma=[0.9, 1])
    xr.testing.assert_identical(xr.load_dataset("a.nc"), expected)
    table = pd.read_csv("a.csv", index_col=["alpha_beta", "gamma"])
    close(table["R_hat"].to_xarray(), expected["R_hat"], 1e-13, 0)
    assert set(table["status"]) == {"ok"}
    assert plt.imread("a.png").std() > 0


def test_a_stored_sweep_of_format_1_opens():
    stored = xr.load_dataset(pathlib.Path(__file__).parents[1] / "data/sweep_format_1.nc")
    assert stored.attrs["jaxrs_format"] == 1
    fresh = jaxrs.sweep(jaxrs.models.BinaryPerceptron("high_t"), params=dict(stored.coords))
    xr.testing.assert_allclose(stored, fresh[list(stored.data_vars)], rtol=1e-8, atol=1e-11)


def test_sweep_prints_csv_and_reports_flagged_points(run):
    code, out, err = run("sweep MAGNET temperature=0.05:5:3:log field=0.1 --state 1")
    table = pd.read_csv(io.StringIO(out))
    assert code == 0
    close(table["temperature"], [0.05, 0.5, 5])
    assert table["status"].tolist() == ["ok", "ok", "no_solution"]
    assert "1 of 3 NO_SOLUTION" in err


def test_vectors_at_the_shell(run):
    pathlib.Path("own.py").write_text(
        "import jaxrs\n"
        "def build():\n"
        "    return jaxrs.Model(lambda x, a, b: ((x - a * b) ** 2).sum(),\n"
        "        {'x': jaxrs.Order(None, None, 'min', shape=2)},\n"
        "        parameters={'a': jaxrs.Parameter(rank=1)})\n"
    )
    table = pd.read_csv(io.StringIO(run("sweep own.py:build a=1,2 b=1:3:3")[1]))
    close(table[["a_1", "x_1"]], [[2, 2], [2, 4], [2, 6]])


def test_a_file_is_replaced_only_on_request(run):
    pathlib.Path("a.csv").write_text("mine")
    assert run("sweep MAGNET temperature=1,2 --out a.csv")[0] == 1
    assert run("sweep MAGNET temperature=-1,2 --out a.csv --force")[0] == 1
    assert pathlib.Path("a.csv").read_text() == "mine"
    assert run("sweep MAGNET temperature=1,2 --out a.csv --force")[0] == 0
    assert len(pd.read_csv("a.csv")) == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve binary-perceptrn alpha=1", "did you mean 'binary-perceptron'"),
        ("solve nowhere.py:x", "no file nowhere.py"),
        ("solve broken.py:x", "broken.py, line 2: ZeroDivisionError"),
        ("solve broken.py", "say which model"),
        ("solve MAGNETS", "did you mean 'MAGNET'"),
        ("solve MAGNET temperature=1 --ansatz rs", "already built"),
        ("solve MAGNET", "needs a value for temperature"),
        ("solve MAGNET temperature", "expected name=value"),
        ("solve MAGNET temperature=warm", "cannot read temperature=warm"),
        ("solve MAGNET temperature=nan", "temperature must be in"),
        ("solve MAGNET temperature=1 temperature=2", "given twice"),
        ("solve MAGNET temperature=1,2", "jaxrs sweep"),
        ("solve MAGNET temperature=0.5 --init m=0", "UNSTABLE"),
        ("solve MAGNET --colour", "--colour"),
        ("sweep MAGNET temperature=1:2:0.1", "not a step"),
        ("sweep MAGNET temperature=1:2", "start:stop:count"),
        ("sweep MAGNET temperature=1:2:1e6 field=0:1:1e6", "GB"),
        ("sweep MAGNET temperature=1:2:1e6 field=0:1:1e6 --out no/a.nc", "cannot write no/a.nc"),
        ("sweep MAGNET temperature=1,2 --out a.txt", ".nc or .csv"),
        ("sweep MAGNET temperature=1,2 --plot a.png --show x", "cannot plot 'x'"),
        ("sweep MAGNET temperature=1 --plot a.png", "1 to 3 parameters"),
    ],
)
def test_errors_are_one_line(run, command, message):
    pathlib.Path("broken.py").write_text("\nx = 1 / 0\n")
    code, out, err = run(command)
    assert code != 0
    assert out == ""
    assert err.count("\n") == 1
    assert message in err
    assert os.listdir() == ["broken.py"]


def test_help_does_not_load_jax():
    command = [sys.executable, "-X", "importtime", "-m", "jaxrs", "sweep", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "start:stop:count" in done.stdout
    assert not {"jax", "numpy"} & set(done.stderr.split())


def test_trace(run):
    code, out, err = run(
        "trace MAGNET field=-1:1 temperature=0.5 --zero energy --json "
        "--out a.csv --out a.nc --plot a.png"
    )
    assert (code, err) == (0, "")
    edge, found = magnet_spinodal(0.5), json.loads(out)
    close(found["spinodal"], [-edge, edge])
    assert (found["continuous"], found["energy"]) == ([], [])
    table, saved = pd.read_csv("a.csv"), xr.load_dataset("a.nc")
    close(table["m"], saved["m"])
    assert {*table["stretch_kind"].dropna()} == {"equilibrium", "metastable", "unstable"}
    assert plt.imread("a.png").std() > 0
    assert "spinodal      none" in run("trace MAGNET temperature=2:3:50")[1]


def test_phase(run):
    code, out, _ = run(
        "phase MAGNET field=-0.5:0.5 temperature=0.3:1.5 --out a.csv --out a.nc --plot a.png"
    )
    assert code == 0
    assert "temperature = 1\n" in out.partition("cusp")[2]
    assert {*pd.read_csv("a.csv")["line_kind"]} == {"spinodal", "first_order", "cusp"}
    assert xr.load_dataset("a.nc")["stable_states"].max() == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trace MAGNET temperature=1", "needs one range"),
        ("trace MAGNET temperature=1:x", "a range start:stop"),
        ("trace MAGNET temperature=1:2 --zero mm", "no output 'mm'"),
        ("phase MAGNET temperature=1:2", "needs two ranges"),
        ("phase MAGNET temperature=1:2 field=0:1 --out no/a.nc", "cannot write"),
    ],
)
def test_errors_of_trace_and_phase(run, command, message):
    code, out, err = run(command)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err


@pytest.mark.slow
def test_optimize(run):
    command = "optimize linear-student gen_error --over weight_decay=1 alpha=1 noise=0.2"
    found = json.loads(run(f"{command} temperature=0.5 --json")[1])
    assert found["status"] == "OK"
    close([found["params"]["weight_decay"], found["objective"]], [1.6, found["state"]["gen_error"]])
    code, out, _ = run(f"{command} temperature=3")
    assert (code, out.split()[:2]) == (0, ["Optimum", "(AT_INFINITY:"])
    code, out, err = run(f"{command} temperature=0,0.5,3")
    close(pd.read_csv(io.StringIO(out))["weight_decay"], [0.2, 1.6, np.inf])
    assert "1 of 3 AT_INFINITY" in err
    assert "NOT_CONVERGED" in run(f"{command} --steps 1")[2]
    assert "built from teacher, prior" in run(f"{command} teachers=tanh")[2]
    assert "name the output" in run("optimize linear-student alpha=1 --over weight_decay=1")[2]


def test_vectors_matrices_and_files(tmp_path):
    (tmp_path / "m.csv").write_text("1, 2\n3, 4\n")
    values = parse(["a=1,2;3,4", f"b=@{tmp_path / 'm.csv'}", "c=5,0:1:3"])
    close([values["a"], values["b"]], [[[1, 2], [3, 4]]] * 2)
    assert (values["c"][0], values["c"][1].sizes) == (5, {"c_1": 3})
    with pytest.raises(ValueError, match="cannot read d=@absent"):
        parse(["d=@absent"])


def test_simulate(run):
    command = "simulate linear-student alpha=0.51 weight_decay=0.3 --samples 4 --size 10"
    table = pd.read_csv(io.StringIO(run(f"{command} time=0,5")[1]))
    assert table[["time", "alpha_used", "status"]].values.tolist() == [
        [0, 0.5, "ok"],
        [5, 0.5, "ok"],
    ]
    assert table["R"][0] == 0 < table["R"][1]
    assert "several sizes" in run(f"{command} --extrapolate")[2]
    assert "has no sampler" in run("simulate hopfield alpha=0.1 temperature=1 --size 10")[2]


def test_a_store_and_a_table_of_points(run):
    pathlib.Path("design.csv").write_text("\ufefftemperature, field\r\n0.5,0.1\r\n\r\n2,0.3\r\n")
    assert run("sweep MAGNET --points design.csv --store scan.zarr")[:2] == (0, "")
    close(xr.open_zarr("scan.zarr")["m"], [magnetisation(0.5, 0.1), magnetisation(2, 0.3)])
    assert "2 of 2 OK" in run("sweep MAGNET --points design.csv --store scan.zarr")[2]
    assert "holds another sweep" in run("sweep MAGNET temperature=1,2 --store scan.zarr")[2]
    assert "given twice" in run("sweep MAGNET field=1 --points design.csv")[2]
    pathlib.Path("design.csv").write_text("temperature;field\n0,5;0.1\n")
    assert "line 2 of design.csv has '0,5'" in run("sweep MAGNET --points design.csv")[2]
    assert "HOST:PORT" in run("sweep MAGNET temperature=1,2 --scheduler nowhere")[2]


def test_info(run):
    assert "precision    float64" in run("info")[1]


def test_a_count_builds_a_model_and_a_scale_can_be_logarithmic(run):
    assert (
        "SoftCommittee(4, activation='relu')"
        in run("models soft-committee units=4 activation=relu")[1]
    )
    scan = "sweep MAGNET temperature=1.5:3:9 field=0.1"
    assert run(f"{scan} --plot m.png --log m --tolerance 1e-5")[0] == 0
    assert "--log names 'mm', which is not drawn" in run(f"{scan} --plot n.png --log mm")[2]
    assert "add --plot" in run(f"{scan} --log m")[2]
