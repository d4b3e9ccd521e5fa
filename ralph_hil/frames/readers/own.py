"""The capture that --save and the gate write."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from ralph_hil.frames.capture import END_MARK, JITTER_MARK, NO_TIME, SIGNATURE, VERSION
from ralph_hil.frames.readers.reader import Line, LineError, Piece, Reader

_RECORD_AGAIN = "The file is damaged; record it again with --save."


class OwnCapture(Reader):
    name = "a ralph-hil capture"

    def __init__(self, header: Line) -> None:
        super().__init__()
        self._header = header
        self._has_ended = False
        try:
            fields = json.loads(header.text.strip().removeprefix(SIGNATURE))
            if fields["version"] > VERSION:
                raise LineError(header, "a newer ralph-hil wrote this capture", "Upgrade ralph-hil.")
            self.jitter_s = _seconds(fields["jitter_s"])
            self.boot_time_s = _seconds(fields["boot_time_s"])
            self.start_s = 0.0 if fields.get("starts_at_zero", True) else None
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise LineError(header, "the header cannot be read", _RECORD_AGAIN) from None

    @classmethod
    def recognise(cls, head: Sequence[Line]) -> Self | None:
        return next((cls(line) for line in head if line.text.strip().startswith(SIGNATURE)), None)

    def pieces(self, lines: Iterable[Line]) -> Iterator[Piece]:
        for line in lines:
            if line.number <= self._header.number:
                continue
            if self._has_ended or line.text.startswith(SIGNATURE):
                raise LineError(line, "more follows the end of the capture", "Keep one capture in each file.")
            try:
                yield from self._record(line.text)
            except ValueError:
                raise LineError(line, "expected a time and bytes", _RECORD_AGAIN) from None

    def notes(self) -> list[str]:
        return [] if self._has_ended else ["The capture was cut off, so silence at its end cannot be seen."]

    def _record(self, text: str) -> list[Piece]:
        time, rest = text.split(maxsplit=1)
        time_s = None if time == NO_TIME else _seconds(time)
        if rest == END_MARK:
            self.end_s, self._has_ended = time_s, True
        elif rest.startswith(JITTER_MARK):
            self.jitter_s = _seconds(rest.removeprefix(JITTER_MARK))
        else:
            return [(time_s, bytes.fromhex(rest))]
        return []


def _seconds(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return float(text)
