import os
import pathlib

import hypothesis
import jax
import matplotlib as mpl

import jaxrs  # noqa: F401  (turns on float64 before any test makes an array)
from jaxrs._numerics import compiler

cache = os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(pathlib.Path(__file__).parents[1] / ".jax_cache")
)
jax.config.update("jax_compilation_cache_dir", cache)
# The tests compile much and run little. Neither setting changes a result.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
compiler._SETTINGS["batch"] |= compiler._SETTINGS["point"]
mpl.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
