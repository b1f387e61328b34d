"""A line that says what is going on during a long wait, in a terminal or a notebook."""

import contextlib
import contextvars
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

PATIENCE = 1.5
"""The seconds that pass in silence."""

_REFRESH = 0.5
_doing: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("doing", default=None)


@contextlib.contextmanager
def waiting(text: str, shown: bool | None = None) -> Iterator[None]:
    """Show the text if the work lasts, and clear it afterwards.

    Within another wait, the text is added to that one's, whose `shown` decides.
    """
    if (texts := _doing.get()) is not None:
        texts.append(text)
        try:
            yield
        finally:
            texts.pop()
        return
    texts, over = [text], threading.Event()
    show = None if shown is False else _display()
    watcher = show and threading.Thread(target=_watch, args=(show, texts, over), daemon=True)
    token = _doing.set(texts)
    try:
        if watcher:
            watcher.start()
        yield
    finally:
        _doing.reset(token)
        over.set()
        if watcher:
            watcher.join()


def _watch(show: Callable[[str], None], texts: list[str], over: threading.Event) -> None:
    begun = time.monotonic()
    if over.wait(PATIENCE):
        return None
    while True:
        outer, *inner = texts
        show(f"jaxrs: {', '.join([outer, *inner[-1:]])} ({time.monotonic() - begun:.0f} s)")
        if over.wait(_REFRESH):
            return show("")


def _display() -> Callable[[str], None] | None:
    """What replaces the line, or None if nobody is watching."""
    if os.environ.get("TQDM_DISABLE"):  # It silences the progress bars too.
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        handle = sys.modules["IPython.display"].DisplayHandle()
        actions = iter([handle.display])
        return lambda line: next(actions, handle.update)({"text/plain": line}, raw=True)
    stream = sys.stderr
    if not (hasattr(stream, "isatty") and stream.isatty()):
        return None

    def show(line: str) -> None:
        width = shutil.get_terminal_size().columns - 1
        # A model's name is the user's text, and may not move the cursor.
        line = "".join(filter(str.isprintable, line))
        print(f"\r{line:<{width}.{width}}", end="\r", file=stream, flush=True)

    return show
