"""The code in the README and the docs runs as written."""

import pathlib
import re
import shlex

import matplotlib.pyplot as plt
import pytest

import jaxrs
from jaxrs._cli.main import main

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def case(page):
    slow = page.stem in ("networks", "spin-glasses", "solving", "optimisation")
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] if slow else [])


@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.splitlines():
                main(shlex.split(line)[1:])
                for path in re.findall(r"--(?:out|plot) (\S+)", line):
                    assert (tmp_path / path).stat().st_size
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
    for name in jaxrs.models.__all__:
        assert name in text
