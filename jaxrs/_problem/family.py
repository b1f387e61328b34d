"""Models that are built from a structure, such as an ansatz or the parts of a network."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from jaxrs._problem.definition import Definition
from jaxrs._problem.fingerprint import is_part
from jaxrs._problem.formulas import title
from jaxrs._problem.model import Model, adopt, definition_of

_MOST_SHARED = 16


class Family(Model):
    """The base of a class of models, each of which a function builds from its structure.

    A subclass takes the structure in its constructor, and passes it on. Its members can then be
    pickled, which a model whose formulas are closures cannot.

    Args:
        build: Takes the structure by keyword, and returns a `Model`.
        structure: Names, whole numbers, functions and parts. A number that could be swept is a
            parameter, and does not belong here.
        name: A template for the name, with the structure's keys in braces: "SK({ansatz})".
        defaults: Values for some parameters, such as those that were fitted to data.
    """

    def __init__(
        self,
        build: Callable[..., Model],
        structure: Mapping[str, Any],
        *,
        name: str,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self._recipe = {"build": build, "structure": structure, "name": name, "defaults": defaults}
        given = {key: part for key, part in structure.items() if callable(part) or is_part(part)}
        shown = {key: title(x) if key in given else repr(x) for key, x in structure.items()}
        name = name.format(**shown)
        words = all(isinstance(part, str | int | frozenset | None) for part in structure.values())
        if words and str(getattr(build, "__module__", "")).startswith("jaxrs.models."):
            definition = _built_in(build, name, **structure)
        else:
            definition = definition_of(build(**structure))
            definition = definition.changed(name=name, origins=tuple(given.values()))
        adopt(self, definition.changed(defaults={**definition.defaults, **(defaults or {})}))

    def __getstate__(self) -> dict[str, Any]:
        """The recipe, and whatever a subclass has added."""
        built = {*Model.__annotations__} - {"name"}
        return {name: value for name, value in vars(self).items() if name not in built}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Family.__init__(self, **state["_recipe"])
        vars(self).update(state)


@functools.lru_cache(maxsize=_MOST_SHARED, typed=True)
def _built_in(build: Callable[..., Model], name: str, /, **structure: Any) -> Definition:
    """The library's own builders read no global, so equal words can share their compiled code."""
    return definition_of(build(**structure)).changed(name=name, built_in=True, origins=())
