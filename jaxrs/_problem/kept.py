"""What has been traced and compiled for a model. It lives as long as the model does."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_Thing = TypeVar("_Thing")

_MOST_KEPT = 32  # For one model. A loop that changes a global makes a new thing at every turn.


class Kept:
    """Things by their keys, of which those used longest ago are dropped. A copy is empty."""

    def __init__(self) -> None:
        self._things: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, ()

    def get(self, key: Hashable, make: Callable[[], _Thing]) -> _Thing:
        """The thing with this key, made now if there is none."""
        with self._lock:
            thing: _Thing = self._things.pop(key) if key in self._things else make()
            self._things[key] = thing
            if len(self._things) > _MOST_KEPT:
                del self._things[next(iter(self._things))]
            return thing

    def find(self, key: Hashable) -> Any:
        """The same, or None."""
        return self._things.get(key)
