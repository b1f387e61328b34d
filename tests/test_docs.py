"""The code in the README, the docs and the help runs as written."""

import pathlib
import re
import shlex

import matplotlib.pyplot as plt
import pytest

import jaxrs
from jaxrs._cli.main import cli, main

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICK = ("sweeps",)


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run(line):
    main(shlex.split(line)[1:])
    for path in re.findall(r"--(?:out|plot) (\S+)", line):
        assert pathlib.Path(path).stat().st_size


def case(page):
    return pytest.param(page, id=page.name, marks=[] if page.stem in QUICK else [pytest.mark.slow])


@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.splitlines():
                run(line)
    plt.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("command", cli.commands)
def test_the_examples_in_the_help_work(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main([command, "--help"])
    text = capsys.readouterr().out.replace("\\\n", "")
    examples = re.findall(rf"^ +(jaxrs {command}\b.*)", text, re.M)
    assert examples
    for line in examples:
        run(line)
        printed, report = capsys.readouterr()
        assert printed or re.match(r"(\S+) of \1 OK", report)
        assert "warning" not in report
    plt.close("all")


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_public_name_loads_and_is_documented():
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    for name in jaxrs.__all__:
        assert getattr(jaxrs, name).__doc__
        assert name in text
    for name in (*jaxrs.models.__all__, *jaxrs.parts.__all__):
        assert name in text


def test_the_how_tos_are_short_and_stand_alone():
    examples = [code for _, code in blocks(ROOT / "docs/parts.md")]
    assert len(examples) == 3
    assert all(len(code.splitlines()) < 30 and "import jaxrs" in code for code in examples)
