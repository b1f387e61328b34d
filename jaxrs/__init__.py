"""Write a replica free energy once; get its saddle points, their stability and their gradients.

Importing jaxrs turns on float64 in JAX, unless `JAX_ENABLE_X64` says otherwise. JAX itself is
loaded only when one of the names below is first used, so that the command line starts at once.
"""

import importlib as _importlib
import os as _os
import sys as _sys
import time as _time
import typing as _typing

if _typing.TYPE_CHECKING:
    from jaxrs import models, parts, plot
    from jaxrs._numerics.gaussian import gaussian_mean
    from jaxrs._numerics.special import H, log2cosh, log_H
    from jaxrs._optimize.optimize import optimize
    from jaxrs._optimize.optimum import Optimum
    from jaxrs._phases.curve import Curve, trace
    from jaxrs._phases.diagram import Diagram, phase_diagram
    from jaxrs._problem.declarations import BoundaryState, Breaking, Order, Parameter
    from jaxrs._problem.freezing import frozen
    from jaxrs._problem.model import Model
    from jaxrs._problem.options import Options
    from jaxrs._problem.state import State
    from jaxrs._problem.status import Status
    from jaxrs._simulate.simulate import simulate
    from jaxrs._simulate.statistics import extrapolate
    from jaxrs._solve.inquiry.diagnosis import Diagnosis
    from jaxrs._solve.solve import check, solve, states
    from jaxrs._sweep.sweep import sweep

__version__ = "0.1.0"
_IMPORTED = _time.time()

__all__ = [
    "BoundaryState",
    "Breaking",
    "Curve",
    "Diagnosis",
    "Diagram",
    "H",
    "Model",
    "Optimum",
    "Options",
    "Order",
    "Parameter",
    "State",
    "Status",
    "check",
    "extrapolate",
    "frozen",
    "gaussian_mean",
    "log2cosh",
    "log_H",
    "models",
    "optimize",
    "parts",
    "phase_diagram",
    "plot",
    "simulate",
    "solve",
    "states",
    "sweep",
    "trace",
]

_HOMES = {
    "_numerics.gaussian": ["gaussian_mean"],
    "_numerics.special": ["H", "log2cosh", "log_H"],
    "_optimize.optimize": ["optimize"],
    "_optimize.optimum": ["Optimum"],
    "_phases.curve": ["Curve", "trace"],
    "_phases.diagram": ["Diagram", "phase_diagram"],
    "_problem.declarations": ["BoundaryState", "Breaking", "Order", "Parameter"],
    "_problem.model": ["Model"],
    "_problem.options": ["Options"],
    "_problem.state": ["State"],
    "_problem.status": ["Status"],
    "_simulate.simulate": ["simulate"],
    "_simulate.statistics": ["extrapolate"],
    "_solve.inquiry.diagnosis": ["Diagnosis"],
    "_solve.solve": ["check", "solve", "states"],
    "_sweep.sweep": ["sweep"],
    "_problem.freezing": ["frozen"],
}

if "JAX_ENABLE_X64" not in _os.environ:
    _os.environ["JAX_ENABLE_X64"] = "1"
    if "jax" in _sys.modules:
        _sys.modules["jax"].config.update("jax_enable_x64", True)


def __getattr__(name: str) -> object:
    if name in ("models", "parts", "plot"):
        return _importlib.import_module(f"jaxrs.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(_importlib.import_module(f"jaxrs.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'jaxrs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
