"""The annotations that `sigrok-cli -P uart` prints."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from ralph_hil.frames.readers.reader import ChannelFilter, Line, LineError, Piece, Reader

_ANNOTATION = re.compile(r'\s*(?:\d+-\d+ )?(?P<channel>uart(?:-\d+)?): ?(?:[rt]x-data: )?"?(?P<text>.*?)"?')
_BYTE = re.compile(r"[0-9A-Fa-f]{2}")
_NO_DATA = re.compile(r"[01]|(?:Start|Stop|Parity) bit|Break condition")
_ERROR = re.compile(r"(?:Frame|Parity) error")


class Sigrok(Reader):
    """Sample numbers are no times without the sample rate, which the output leaves out."""

    name = "sigrok-cli output"

    def __init__(self, is_decimal: bool, channel: str | None) -> None:
        super().__init__()
        self._is_decimal = is_decimal
        self._channels = ChannelFilter(channel)

    @classmethod
    def recognise(cls, head: Sequence[Line], channel: str | None) -> Self | None:
        texts = [match["text"] for line in head if (match := _ANNOTATION.fullmatch(line.text))]
        if 2 * len(texts) <= len(head):
            return None
        # With bits among them, decimal 0 and 1 could not be told from data.
        return cls(any(re.fullmatch(r"[12]\d\d", text) for text in texts) and "Start bit" not in texts, channel)

    def pieces(self, lines: Iterable[Line]) -> Iterator[Piece]:
        for line in lines:
            match = _ANNOTATION.fullmatch(line.text)
            if not match:
                self.count("text line")
            elif self._channels.keeps(match["channel"], line) and (data := self._data(match["text"], line)):
                yield None, data

    def _data(self, text: str, line: Line) -> bytes:
        if self._is_decimal and re.fullmatch(r"\d{1,3}", text) and int(text) <= 0xFF:
            return bytes([int(text)])
        if _BYTE.fullmatch(text):
            return bytes.fromhex(text)
        if _ERROR.fullmatch(text):
            self.count("framing or parity error")
        elif not _NO_DATA.fullmatch(text):
            raise LineError(line, "this is not a byte in hex", "Run sigrok-cli with format=hex and -A uart=rx-data.")
        return b""
