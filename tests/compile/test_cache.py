"""Kernels on disk. A new `Kernel` or `Model` knows no more than a new process would."""

import os
import pathlib
import signal
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrs
from jaxrs import Model, Order, solve
from jaxrs._compile import cache, compiler
from jaxrs._compile.kernel import Kernel, Kernels
from tests.examples import close

X = np.arange(3.0)


@pytest.fixture(autouse=True, scope="module")
def _settings_are_known():
    """Finding them compiles a little, which is not to be counted."""
    compiler.settings("point", "cpu")


def run(factor=2.0):
    close(Kernel(lambda x: factor * jnp.cumsum(x))(X), factor * np.cumsum(X))


def test_a_kernel_is_compiled_once_for_each_program(folder, compiled):
    for factor in (2.0, 2.0, np.nextafter(2, 3), 2.0):
        run(factor)
    assert len(compiled) == len([*folder.iterdir()]) == 2


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x[:99] + bytes([x[99] ^ 1]) + x[100:]],
    ids=["empty", "cut short", "one bit wrong"],
)
def test_a_damaged_entry_is_replaced(folder, compiled, damage):
    run()
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    run()
    run()
    assert len(compiled) == 2


def test_another_users_entry_is_not_run(folder, compiled, monkeypatch):
    run()
    monkeypatch.setattr(os, "getuid", lambda own=os.getuid: own() + 1)
    run()
    assert len(compiled) == 2


def test_what_jax_has_in_its_own_cache_is_not_saved_without_its_code(folder, configure):
    configure("jax_persistent_cache_min_compile_time_secs", 0)
    run()
    next(folder.iterdir()).unlink()
    run()
    run()


def test_the_entries_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 3500)
    paths = {name: folder / f"{name}.kernel" for name in "abcd"}
    for age, name in enumerate("abc"):
        cache.write(paths[name], np.random.default_rng(age).bytes(1000))
        os.utime(paths[name], (age, age))
    (folder / "notes.txt").write_bytes(bytes(9999))
    cache.write(paths["d"], cache.read(paths["a"]))
    assert sorted(file.stem for file in folder.iterdir()) == ["a", "c", "d", "notes"]


def test_a_reader_never_sees_part_of_an_entry(folder):
    path, contents = folder / "a.kernel", [np.random.default_rng(k).bytes(10**5) for k in range(4)]

    def race(content):
        return [cache.write(path, content) or cache.read(path) in contents for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert np.all([*pool.map(race, contents)])
    assert [*folder.iterdir()] == [path]


def test_a_folder_that_cannot_be_made_is_no_error(folder, compiled):
    folder.write_text("A file is in the way, which stops even the superuser.")
    run()
    run()
    assert len(compiled) == 2


@pytest.mark.parametrize(
    ("platform", "environment", "settings", "expected"),
    [
        ("linux", {}, {}, "/home/ada/.cache/jaxrs"),
        ("linux", {"XDG_CACHE_HOME": "/scratch"}, {}, "/scratch/jaxrs"),
        ("darwin", {}, {}, "/home/ada/Library/Caches/jaxrs"),
        ("win32", {"LOCALAPPDATA": "/local"}, {}, "/local/jaxrs"),
        (
            "linux",
            {"JAXRS_CACHE": "~/kernels"},
            {"compilation_cache_dir": "/a"},
            "/home/ada/kernels",
        ),
        ("linux", {}, {"compilation_cache_dir": "/a"}, "/a/jaxrs"),
        ("linux", {}, {"compilation_cache_dir": "gs://bucket"}, "/home/ada/.cache/jaxrs"),
        ("linux", {"JAXRS_CACHE": "OFF"}, {}, None),
        ("linux", {}, {"compilation_cache_dir": ""}, None),
        ("linux", {}, {"enable_compilation_cache": False}, None),
        ("linux", {}, {"compilation_cache_max_size": 0}, None),
    ],
)
def test_where_it_is(monkeypatch, configure, platform, environment, settings, expected):
    monkeypatch.setattr(os, "environ", {"HOME": "/home/ada", **environment})
    monkeypatch.setattr(cache, "sys", types.SimpleNamespace(platform=platform))
    for name, value in ({"compilation_cache_dir": None} | settings).items():
        configure(f"jax_{name}", value)
    assert cache.folder() == (expected and pathlib.Path(expected))


def test_an_entry_belongs_to_one_version_processor_and_setting(folder, monkeypatch, configure):
    changes = [
        lambda: None,
        lambda: monkeypatch.setattr(cache, "_source", lambda: "the next version"),
        lambda: monkeypatch.setattr(cache, "_processor", lambda: ["no vectors"]),
        lambda: monkeypatch.setattr(jax, "__version__", "9"),
        lambda: monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true"),
        lambda: configure("jax_default_matmul_precision", "bfloat16"),
    ]
    paths = {change() or cache.path_of(jax.devices()[0], "facts") for change in changes}
    assert len(paths) == len(changes)


def test_nothing_is_kept_once_the_source_has_changed_under_a_running_process(monkeypatch):
    monkeypatch.setattr(jaxrs, "_IMPORTED", 0.0)
    assert cache.path_of(jax.devices()[0], "facts") is None


def test_a_formula_that_changes_after_it_was_named_is_not_saved_under_that_name(folder):
    box = types.SimpleNamespace(factor=2.0)
    early, late = (Kernels(lambda: f"factor {box.factor}") for _ in range(2))
    early.get("names the model", lambda x: x)(X)
    box.factor = 3.0
    early.get("scale", lambda x: box.factor * x)(X)
    box.factor = 2.0
    close(late.get("scale", lambda x: box.factor * x)(X), 2 * X)


def test_a_model_is_known_by_what_it_computes(folder, compiled):
    """The same function, of the same name, reads other numbers from an object."""
    box = types.SimpleNamespace(centre=1.0, upper=5.0)

    def solved():
        order = {"x": Order(None, lambda: box.upper, "min")}
        before = len(compiled)
        state = solve(Model(lambda x, a: (x - a * box.centre) ** 2, order), a=2.0)
        return round(float(state["x"]), 9) if state.ok else None, len(compiled) > before

    assert [solved(), solved()] == [(2, True), (2, False)]
    box.centre = 2.0
    assert solved() == (4, True)
    box.upper = 3.0
    assert solved() == (None, True)


ALGEBRA = """
import jax.numpy as jnp, numpy as np
from jaxrs._compile.kernel import Kernel
def function(x):
    return jnp.linalg.inv(x)[0, 0], jnp.linalg.eigvalsh(x)[0], jnp.fft.fft(x[0])[1].real
print(*Kernel(function, packed=True)(np.array([[2.0, 0.5], [0.5, 2.0]])))
"""


def test_linear_algebra_works_in_a_process_that_has_compiled_none(folder):
    for _ in range(2):
        printed = subprocess.check_output([sys.executable, "-c", ALGEBRA])
        close([*map(float, printed.split())], [8 / 15, 1.5, 1.5])
        assert len([*folder.iterdir()]) == 1


PROCESS = """
import os, signal, sys
import jax, jaxrs
from tests.examples import SK
compiled, compile_ = [], jax.stages.Lowered.compile
jax.stages.Lowered.compile = lambda *given: compiled.append(0) or compile_(*given)
if "killed" in sys.argv:
    os.replace = lambda *given: os.kill(os.getpid(), signal.SIGKILL)
print(float(jaxrs.solve(SK, temperature=0.5, field=0.1)["q"]), len(compiled))
"""


@pytest.mark.slow
def test_a_later_process_starts_warm_after_a_kill_and_a_race(tmp_path):
    bare = {k: v for k, v in os.environ.items() if not k.startswith(("JAX", "XDG"))}
    how = {"cwd": pathlib.Path(__file__).parents[2], "env": bare | {"HOME": str(tmp_path)}}

    def process(*flags):
        command = [sys.executable, "-c", PROCESS, *flags]
        return subprocess.run(command, capture_output=True, text=True, **how)

    assert process("killed").returncode == -signal.SIGKILL
    assert {file.suffix for file in tmp_path.rglob("*.kernel*")} == {".kernel-part"}
    with ThreadPoolExecutor(2) as pool:
        runs = [*pool.map(process, "ab"), process()]
    assert [run.stderr for run in runs] == [""] * 3
    answers, counts = zip(*(run.stdout.split() for run in runs), strict=True)
    assert len(set(answers)) == 1
    assert int(counts[0]) > int(counts[2]) == 0
