"""Shows what a running call waits for."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ansible import constants
from ansible.utils.display import Display

from .text import printable

POLL_SECONDS = 3.0
LAST_POLL_SECONDS = 30.0

display = Display()


@contextmanager
def relayed(host: str, last_line: Callable[[], str]) -> Iterator[None]:
    """While the body runs, prints the progress file's last line whenever it has changed."""
    ended = threading.Event()
    printing = threading.Lock()

    def relay() -> None:
        # Python runs handlers only in the main thread. If this one took Ctrl-C, the main thread would sleep on in its
        # call, and the drain would go on after the playbook has ended.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        shown = ""
        while not ended.wait(POLL_SECONDS):
            try:
                line = last_line()
            except Exception:
                # A failed poll does not matter. If the host is really gone, the call itself says so.
                continue
            with printing:
                if line and line != shown and not ended.is_set():
                    display.display(printable(f"[{host}] {line}"))
                    shown = line

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield
    finally:
        with printing:
            ended.set()
        # A poll in flight is left behind, unless the connection logs: a worker that exits while one of its threads
        # prints would keep the lock on Ansible's result queue for ever.
        if display.verbosity > 2 or constants.DEFAULT_DEBUG:
            thread.join(LAST_POLL_SECONDS)
