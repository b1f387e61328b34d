"""The guard that keeps every computation in float64."""

import jax


def require_float64() -> None:
    """Raise unless JAX computes in double precision."""
    if jax.dtypes.canonicalize_dtype(float).itemsize != 8:
        raise RuntimeError(
            "jaxrs needs float64, which is turned off: unset JAX_ENABLE_X64, or call "
            "jax.config.update('jax_enable_x64', True) before making any array"
        )
