"""Ctrl-C between probe transfers, never inside one: a request without its reply leaves the link out of step."""

import signal
import threading
from types import FrameType
from typing import Any, Self

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))


class DeferredInterrupts:
    """Within `with`, a stop signal is only noted. Its handler runs at `deliver` or on leaving."""

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._pending: list[int] = []

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            handled = [number for number in STOP_SIGNALS if callable(signal.getsignal(number))]
            self._handlers = {number: signal.signal(number, self._note) for number in handled}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self.deliver()

    def deliver(self) -> None:
        if self._pending:
            number, self._pending = self._pending[0], []
            self._handlers[number](number, None)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        self._pending.append(number)
