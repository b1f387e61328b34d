import os
import pathlib

import hypothesis
import matplotlib as mpl

import jaxrs  # noqa: F401  (turns on float64 before any test makes an array)

os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(pathlib.Path(__file__).parents[1] / ".jax_cache")
)
mpl.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
