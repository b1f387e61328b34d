import io
import sys
import time
import types

import pytest

from jaxrs._compile import waiting as module
from jaxrs._compile.waiting import waiting


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(module, "PATIENCE", 0)
    monkeypatch.setattr(module, "_REFRESH", 0.001)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_terminal_is_told_what_is_going_on_and_is_left_clean(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with waiting("solving \x1b[2Jit"), waiting("compiling"):
        wait_until(lambda: "jaxrs: solving [2Jit, compiling (" in screen.getvalue())
    assert screen.getvalue().split("\r")[-2].isspace()
    assert not {"\n", "\x1b"} & {*screen.getvalue()}


def test_a_notebook_gets_one_line_of_plain_text_which_is_then_emptied(monkeypatch):
    calls = []
    handle = types.SimpleNamespace(
        display=lambda data, raw: calls.append(("display", data)),
        update=lambda data, raw: calls.append(("update", data)),
    )
    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    display = types.SimpleNamespace(DisplayHandle=lambda: handle)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    with waiting("solving <b>it"):
        wait_until(lambda: calls)
    assert [action for action, _ in calls].count("display") == 1
    assert calls[0][1]["text/plain"].startswith("jaxrs: solving <b>it (")
    assert calls[-1] == ("update", {"text/plain": ""})


@pytest.mark.parametrize(
    ("stream", "shown", "patience"),
    [(io.StringIO, None, 0), (Terminal, False, 0), (Terminal, None, 600)],
    ids=["redirected", "turned off", "short"],
)
def test_silence(monkeypatch, stream, shown, patience):
    monkeypatch.setattr(sys, "stderr", screen := stream())
    monkeypatch.setattr(module, "PATIENCE", patience)
    with waiting("solving", shown), waiting("compiling"):
        time.sleep(0.05)
    assert not screen.getvalue()
