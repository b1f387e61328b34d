"""The code in the README, the docs and the help runs as written, and gives what it shows."""

import ast
import pathlib
import re
import shlex
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxrs
from jaxrs._cli.main import cli, main

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GALLERY = sorted(ROOT.glob("docs/gallery/plot_*.py"))
SHOWN = re.compile(r"  # \[?([-\d., ]+)\]?$")
QUICK = ("integrals",)


def blocks(page):
    """The language and the code of each, and the path of the picture that follows it, if any."""
    pattern = r"^```(python|sh)\n(.*?)^```\n(?:\n!\[[^]]*\]\(([^)]+)\))?"
    return re.findall(pattern, page.read_text("utf-8"), re.M | re.S)


def run(line):
    main(shlex.split(line)[1:])
    for path in re.findall(r"--(?:out|plot) (\S+)", line):
        assert pathlib.Path(path).stat().st_size


def execute(code, name, names):
    """A comment that holds only numbers is the value of its expression, to the digits shown."""
    for statement in ast.parse(code).body:
        shown = SHOWN.search(code.splitlines()[statement.end_lineno - 1])
        if not (shown and isinstance(statement, ast.Expr)):
            exec(compile(ast.Module([statement], []), name, "exec"), names)
            continue
        found = eval(compile(ast.Expression(statement.value), name, "eval"), names)
        for value, text in zip(np.ravel(found), shown[1].split(", "), strict=True):
            digits = len(text.partition(".")[2])
            assert abs(value - float(text)) <= 0.5 * 10**-digits, (
                f"{name} shows {text}, not {value}"
            )


def test_a_value_that_a_page_shows_is_checked():
    execute("x = 2\nx / 3, -x  # 0.667, -2.0", "page", {})
    with pytest.raises(AssertionError, match=r"shows 0\.666"):
        execute("2 / 3  # 0.666", "page", {})


def case(page):
    return pytest.param(page, id=page.name, marks=[] if page.stem in QUICK else [pytest.mark.slow])


@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code, picture in blocks(page):
        if language == "python":
            execute(code, page.name, names)
        else:
            for line in code.splitlines():
                run(line)
        if picture:
            assert any(ax.has_data() for ax in plt.gcf().axes)
        if picture and request.config.getoption("--redraw"):
            plt.savefig(page.parent / picture, dpi=100, bbox_inches="tight")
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


def test_every_public_name_loads_and_is_documented():
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    quoted = " ".join(
        re.findall(r"`([^`]+)`", re.sub(r"```math.*?```", "", text, flags=re.S).replace("```", "`"))
    )
    for module in (jaxrs, jaxrs.models, jaxrs.parts, jaxrs.plot):
        for name in module.__all__:
            assert getattr(module, name).__doc__
            assert name in re.findall(r"\w+", quoted)


@pytest.mark.slow
@pytest.mark.parametrize("script", GALLERY, ids=lambda script: script.stem)
def test_the_gallery_gives_what_it_shows(script):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        execute(script.read_text("utf-8"), script.name, {})
    assert any(ax.has_data() for ax in plt.gcf().axes)
    plt.close("all")


def test_the_gallery_is_short_and_is_all_shown():
    page = (ROOT / "docs/gallery/index.md").read_text("utf-8")
    assert len(GALLERY) >= 10
    for script in GALLERY:
        lines = script.read_text("utf-8").splitlines()
        assert len(lines) < 30
        assert SHOWN.search(lines[-1])
        assert script.name in page


def test_the_how_tos_are_short_and_stand_alone():
    examples = [code for _, code, _ in blocks(ROOT / "docs/how-to/new-parts.md")]
    examples += [code for _, code, _ in blocks(ROOT / "docs/how-to/zero-temperature.md")]
    assert len(examples) == 5
    assert all(len(code.splitlines()) < 30 and "import jaxrs" in code for code in examples)
