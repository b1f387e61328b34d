"""Finding the model that a command names."""

import inspect
import pathlib
import re
import runpy
import sys
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

from jaxrs import models
from jaxrs._problem.formulas import suggest
from jaxrs._problem.model import Model


def built_in() -> dict[str, Any]:
    """The classes in `jaxrs.models`, by their names at the shell."""
    return {
        re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower(): getattr(models, name)
        for name in models.__all__
    }


def structural(name: str, given: Iterable[str]) -> list[str]:
    """The names that a built-in model is built from, as it is from prior=-1,0,1."""
    takes = inspect.signature(built_in()[name]).parameters if name in built_in() else {}
    return [key for key in given if key in takes]


def load(name: str, ansatz: str | None, words: Mapping[str, Any]) -> Model:
    """A built-in model, or `file.py:name` for a model or a function that builds one from words."""
    path, _, attribute = name.rpartition(":")
    if name.endswith(".py"):
        raise ValueError(f"say which model in the file: {name}:NAME")
    if path:
        found = _from_file(pathlib.Path(path), attribute)
    elif name in built_in():
        found = built_in()[name]
    else:
        raise ValueError(f"unknown model {name!r}: {suggest(name, built_in())}, or file.py:name")
    if isinstance(found, Model) and ansatz:
        raise ValueError(f"{name} is already built, so --ansatz cannot apply to it")
    structure = {**words, **({} if ansatz is None else {"ansatz": ansatz})}
    takes = list(inspect.signature(found).parameters) if callable(found) else []
    for key, word in structure.items():
        if key not in takes:
            built = f"{name} is built from {', '.join(takes)}, and " if takes else ""
            raise ValueError(f"cannot read {key}={word}: {built}a parameter takes numbers")
    if callable(found):
        if name in built_in() and (missing := lacking(found, structure)):
            raise TypeError(f"{name} needs {missing[0]}=...: see `jaxrs models {name}`")
        found = None if lacking(found, structure) else found(**structure)
    if not isinstance(found, Model):
        raise TypeError(f"{name} is not a jaxrs.Model, nor a function that builds one")
    return found


def lacking(function: Any, words: Iterable[str]) -> list[str]:
    """The arguments of a function that have no default, and are not among the words."""
    return [
        name
        for name, x in inspect.signature(function).parameters.items()
        if x.default is x.empty
        and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
        and name not in words
    ]


def _from_file(path: pathlib.Path, attribute: str) -> object:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    sys.path.insert(0, str(path.resolve().parent))  # As for a script, so that it finds its helpers.
    try:
        names = runpy.run_path(str(path), run_name=f"model_in_{path.stem}")
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise RuntimeError(f"{path}{line}: {type(error).__name__}: {error}") from error
    if attribute not in names:
        known = [name for name, value in names.items() if isinstance(value, Model)]
        raise ValueError(f"{path} has no {attribute!r}: {suggest(attribute, known)}")
    return names[attribute]
