"""A table with a time and a byte in each row, as Saleae Logic and other analysers export it."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from ralph_hil.frames.readers.hex_bytes import parse_hex
from ralph_hil.frames.readers.reader import ChannelFilter, Line, LineError, Piece, Reader
from ralph_hil.frames.readers.stamps import Clock

_TITLE_LINES = 12
_TIME_COLUMN = re.compile(r"(?:start[ _]?time|time(?:stamp)?|时间)(?:[ _]*[\[(]?(?P<unit>[muµn]?s)[\])]?)?")
_VALUE_COLUMN = re.compile(r"value|data|hex|byte|rx|decoded protocol result|数据|.*uart.*")
_CHANNEL_COLUMNS = ("name", "analyzer name", "channel")
_UNITS_S = {None: 1.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
# Logic's ASCII radix names what it cannot print.
_NAMED_CHARACTERS = {"\\0": 0, "\\t": 9, "\\n": 10, "\\r": 13, "' '": 32, "": 32, "COMMA": 44, "\\\\": 92}
_MARKED_NUMBER = re.compile(r"(?:.*\()?(?:(?:0[xX]|\\x)(?P<hex>[0-9A-Fa-f]{1,2})|0b(?P<bits>[01 ]{8,11}))\)?")
_SET_HEX = "Export again with the display radix set to hexadecimal."

Radix = Callable[[str], bytes | None]


class _Columns(NamedTuple):
    delimiter: str
    header: Line
    time: int
    unit_s: float
    value: int
    channel: int | None
    errors: list[int]

    def cells(self, line: Line) -> list[str]:
        has_quotes = line.text.count('"') > 1
        cells = _split(line.text, self.delimiter) if has_quotes else line.text.split(self.delimiter)
        return [cell.strip() for cell in cells] + [""] * (max(self.time, self.value, *self.errors) + 1 - len(cells))


class AnalyserCsv(Reader):
    name = "a logic analyser's CSV"
    jitter_s = 0.001

    def __init__(self, columns: _Columns, head: Sequence[Line], channel: str | None) -> None:
        super().__init__()
        self._columns = columns
        self._channels = ChannelFilter(channel)
        self._clock = Clock()
        rows = [columns.cells(line) for line in head if line.number > columns.header.number]
        self._radix = _radix([row[columns.value] for row in rows if self._time_s(row[columns.time]) is not None])
        self._clock = Clock()  # the rows are read again from the first, which must not look like a new day

    @classmethod
    def recognise(cls, head: Sequence[Line], channel: str | None) -> Self | None:
        for line in head[:_TITLE_LINES]:
            for delimiter in ",;\t|":
                if columns := _find_columns(line, delimiter):
                    return cls(columns, head, channel)
        return None

    def pieces(self, lines: Iterable[Line]) -> Iterator[Piece]:
        columns = self._columns
        for line in lines:
            if line.number <= columns.header.number or line.text == columns.header.text:
                continue
            cells = columns.cells(line)
            time_s = self._time_s(cells[columns.time])
            if time_s is None:
                self._skip(cells, line)
            elif not cells[columns.value] and self._radix is not _character:
                self.count("empty row")
            elif columns.channel is None or self._channels.keeps("".join(cells[columns.channel :][:1]), line):
                if any(cells[index].lower() not in ("", "0", "false") for index in columns.errors):
                    self.count("framing or parity error")
                yield time_s, self._bytes(cells[columns.value], line)

    def _time_s(self, cell: str) -> float | None:
        with suppress(ValueError):
            seconds = float(cell.replace(",", ".").replace("−", "-")) * self._columns.unit_s
            return seconds if math.isfinite(seconds) else None
        time_s, rest = self._clock.split(f"[{cell}]")
        if time_s is not None:
            self.jitter_s = max(type(self).jitter_s, self._clock.resolution_s)
        return None if rest else time_s

    def _skip(self, cells: list[str], line: Line) -> None:
        """An empty row or a footer. A byte with a bad time is neither."""
        if _MARKED_NUMBER.fullmatch(cells[self._columns.value]) or cells[self._columns.time][:1].isdigit():
            raise LineError(line, "the time cannot be read", "Give times as seconds, such as 1.25.")
        if any(cells):
            self.count("text line")

    def _bytes(self, cell: str, line: Line) -> bytes:
        data = _marked_number(cell) or self._radix(cell)
        if data is None:
            raise LineError(line, f"{cell[:20]!r} is not a byte", _SET_HEX)
        return data


def _split(text: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [text]


def _find_columns(line: Line, delimiter: str) -> _Columns | None:
    names = [" ".join(cell.lower().split()) for cell in _split(line.text, delimiter)]
    times = [(index, match) for index, name in enumerate(names) if (match := _TIME_COLUMN.fullmatch(name))]
    values = [index for index, name in enumerate(names) if _VALUE_COLUMN.fullmatch(name)]
    if not times or not values:
        return None
    channel = next((index for index, name in enumerate(names) if name in _CHANNEL_COLUMNS), None)
    errors = [index for index, name in enumerate(names) if "error" in name]
    return _Columns(delimiter, line, times[0][0], _UNITS_S[times[0][1]["unit"]], values[0], channel, errors)


def _marked_number(cell: str) -> bytes | None:
    match = _MARKED_NUMBER.fullmatch(cell)
    if not match:
        return None
    return bytes([int(match["hex"], 16) if match["hex"] else int(match["bits"].replace(" ", ""), 2) & 0xFF])


def _radix(cells: Sequence[str]) -> Radix:
    """What a bare value means shows only in the whole column: 55 is hex beside AA, and decimal beside 170."""
    bare = [cell for cell in cells if cell and not cell.lower().startswith(("0x", "0b"))]
    if any(re.fullmatch(r"'\d+'|\\.+", cell) for cell in bare) or (bare and all(len(cell) == 1 for cell in bare)):
        return _character
    if any(re.fullmatch(r"[12]\d\d", cell) for cell in bare):
        return _decimal
    if bare and all(cell.isdigit() and cell == str(int(cell[:9])) for cell in bare):
        return _decimal
    return parse_hex


def _decimal(cell: str) -> bytes | None:
    match = re.fullmatch(r"(\d{1,3})(?:[.,]0+)?", cell)
    return bytes([int(match[1])]) if match and int(match[1]) <= 0xFF else None


def _character(cell: str) -> bytes | None:
    if cell in _NAMED_CHARACTERS:
        return bytes([_NAMED_CHARACTERS[cell]])
    return cell.encode() if len(cell) == 1 and cell.isascii() else _decimal(cell.strip("'"))
