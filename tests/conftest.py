import gc
import os
import pathlib
import subprocess
import sys

import hypothesis
import jax
import matplotlib as mpl
import pytest

import jaxrs  # noqa: F401  (turns on float64 before any test makes an array)
from jaxrs._compile import compiler
from jaxrs._compile.kernel import Kernel

cache = os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(pathlib.Path(__file__).parents[1] / ".jax_cache")
)
jax.config.update("jax_compilation_cache_dir", cache)
mpl.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--redraw", action="store_true", help="save the figures of the manual's pages")


def pytest_configure(config):
    """The tests compile much and run little, and the quick ones run least.

    Level 0 does not fuse a product with a sum, so it also tries the tests on other rounding.
    """
    level = 0 if config.option.markexpr == "not slow" else 1
    quick = f"--xla_backend_optimization_level={level}"
    quicker = f"{quick} --xla_cpu_use_fusion_emitters=false"
    quicker += " --xla_cpu_parallel_codegen_split_count=1"
    if "XLA_FLAGS" not in os.environ:  # A flag that this XLA lacks is fatal, so a child tries them.
        trial = [sys.executable, "-c", "import jax; jax.numpy.arange(2) + 1"]
        child = subprocess.run(trial, env=os.environ | {"XLA_FLAGS": quicker}, capture_output=True)
        os.environ["XLA_FLAGS"] = quick if child.returncode else quicker
    compiler.SETTINGS["point"]["xla_backend_optimization_level"] = level
    compiler.SETTINGS["point"]["xla_cpu_parallel_codegen_split_count"] = 1
    compiler.SETTINGS["batch"] |= compiler.SETTINGS["point"]


@pytest.fixture(autouse=True, scope="module")
def _spare_the_collector():
    """JAX's caches hold millions of objects, which every full collection would walk again."""
    yield
    gc.freeze()


@pytest.fixture(autouse=True)
def _spare_the_mappings():
    """Each compiled kernel maps memory, and Linux kills a process that has 65,530 mappings.

    The models of the test modules live to the end, so their kernels have to be dropped by hand.
    """
    mappings = pathlib.Path("/proc/self/maps")
    if mappings.exists() and mappings.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()
        gc.unfreeze()
        for kernel in gc.get_objects():
            if type(kernel) is Kernel:
                kernel._compiled.clear()
        gc.collect()
