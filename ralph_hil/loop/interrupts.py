"""Steps that a first Ctrl-C lets finish."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put the first interrupt off until the block ends. A second one breaks in, and the journal covers that."""
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in numbers if is_main and signal.getsignal(number) is signal.default_int_handler]
    waiting = False

    def put_off(*_: object) -> None:
        nonlocal waiting
        if waiting:
            raise KeyboardInterrupt
        waiting = True

    for number in ours:
        signal.signal(number, put_off)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.default_int_handler)
    if waiting:
        raise KeyboardInterrupt
