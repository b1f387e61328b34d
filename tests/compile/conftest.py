import jax
import pytest

from jaxrs._compile import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, which stays on even if the source is edited while the tests run."""
    monkeypatch.setenv("JAXRS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_source", lambda: "this version")
    return tmp_path / "cache"


@pytest.fixture
def compiled(monkeypatch):
    """A list that grows by one whenever a kernel is compiled."""
    calls, compile_ = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *x: calls.append(x) or compile_(*x))
    return calls


@pytest.fixture
def configure():
    """Changes a setting of JAX's until the test ends."""
    before = {}

    def change(name, value):
        before.setdefault(name, jax.config.values[name])
        jax.config.update(name, value)

    yield change
    for name, value in before.items():
        jax.config.update(name, value)
