"""Dumps with an offset on each row: xxd, hexdump, od, certutil, PowerShell's Format-Hex."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from ralph_hil.frames.readers.reader import MAX_CAPTURE_BYTES, Line, LineError, Piece, Reader

REPEAT_MARK = "*"
REDUMP = "Dump it again with 'xxd' or 'hexdump -C', or give the raw file."
_ROW = re.compile(r"\s*(?:0x)?(?P<offset>[0-9A-Fa-f]{4,16})(?:(?P<colon>h?:)|(?=\s)|$)\s*(?P<rest>.*)")
_WORDS = re.compile(r"(?:[0-9A-Fa-f]{2})+(?:(?:[ \t-]|  )(?:[0-9A-Fa-f]{2})+)*(?=\s|$)")
_TITLE_LINES = 12
_USUAL_WIDTH = 16
_OD_DIGITS = 7
_OD_START = "0" * _OD_DIGITS + " "
_REPEATED_BYTES = 1 << 16


class _Row(NamedTuple):
    offset: str
    has_colon: bool
    words: list[str]
    text: str  # the column beside the hex


class Dump(Reader):
    """Offsets are checked, so a missing row is noticed, and they say how many rows a `*` stands for."""

    name = "a hex dump"

    def __init__(self, radix: int, width: int, is_swapped: bool, first_line: int) -> None:
        super().__init__()
        self._radix = radix
        self._width = width
        self._is_swapped = is_swapped
        self._first_line = first_line

    @classmethod
    def recognise(cls, head: Sequence[Line]) -> Self | None:
        start = next((index for index, line in enumerate(head[:_TITLE_LINES]) if _starts_a_dump(line)), None)
        if start is None:
            return None
        lines = head[start:]
        rows = [row for line in lines[:2] if (row := _row(line.text))]
        if not rows or not _is_hex(rows[0]):
            raise LineError(lines[0], "this dump is not in hex", REDUMP)
        is_certain = int(rows[0].offset, 16) == 0 or rows[0].has_colon
        if len(rows) < 2 and not is_certain:
            return None
        readings = [cls(radix, width, _is_swapped(rows[0]), lines[0].number) for radix, width in _row_sizes(rows)]
        return cls._only_possible(readings, lines, is_certain)

    @classmethod
    def _only_possible(cls, readings: list[Self], lines: Sequence[Line], is_certain: bool) -> Self | None:
        lengths = {reading: length for reading in readings if (length := reading._length(lines)) is not None}
        if len(set(lengths.values())) > 1:
            mark = next((line for line in lines if line.text.strip() == REPEAT_MARK), lines[-1])
            problem = "the offsets could be hex (hexdump) or octal (od), so the number of repeated rows is unknown"
            raise LineError(mark, problem, REDUMP)
        return next(iter(lengths), readings[0] if is_certain else None)

    def pieces(self, lines: Iterable[Line]) -> Iterator[Piece]:
        for data, times in self._rows(lines):
            at_once = max(1, _REPEATED_BYTES // max(len(data), 1))
            for done in range(0, times, at_once):
                yield None, data * min(at_once, times - done)

    def _length(self, lines: Sequence[Line]) -> int | None:
        """None if the offsets do not add up. `lines` may stop anywhere."""
        while lines[-1].text.strip() == REPEAT_MARK:
            lines = lines[:-1]
        try:
            return sum(len(data) * times for data, times in self._rows(lines))
        except LineError:
            return None

    def _rows(self, lines: Iterable[Line]) -> Iterator[tuple[bytes, int]]:
        """Each row with its number of repeats. The next offset is awaited, as od pads the last word."""
        data, offset, mark = b"", 0, None
        for line in lines:
            if line.number < self._first_line:
                continue
            if line.text.strip() == REPEAT_MARK:
                mark = line
            elif row := _row(line.text):
                next_offset = self._offset(row, line)
                if data:
                    yield self._until(data, next_offset - offset, mark is not None, line, is_end=not row.words)
                data, offset, mark = self._bytes(row), next_offset, None
            else:
                self.count("text line")
        if mark:
            raise LineError(mark, "no offset follows, so the number of repeated rows is unknown", REDUMP)
        yield data, 1

    def _offset(self, row: _Row, line: Line) -> int:
        try:
            offset = int(row.offset, self._radix)
        except ValueError:
            raise LineError(line, "the offset is not in the radix of the others", REDUMP) from None
        if offset > MAX_CAPTURE_BYTES:
            raise LineError(line, f"the dump stands for more than {MAX_CAPTURE_BYTES:,} bytes", "Dump a part of it.")
        return offset

    def _until(self, data: bytes, distance: int, repeats: bool, line: Line, is_end: bool) -> tuple[bytes, int]:
        if repeats and distance > 0 and distance % len(data) == 0:
            return data, distance // len(data)
        if distance == len(data) or (is_end and self._is_swapped and 0 < len(data) - distance < 8):
            return data[:distance], 1
        problem = f"the offset is {distance:,} bytes on, but the row before holds {len(data)}"
        raise LineError(line, problem, f"A row is missing or damaged. {REDUMP}")

    def _bytes(self, row: _Row) -> bytes:
        if self._is_swapped:
            return b"".join(bytes.fromhex(word)[::-1] for word in row.words)[: self._width]
        return bytes.fromhex("".join(row.words))[: self._width]


def _row(text: str) -> _Row | None:
    match = _ROW.fullmatch(text)
    if not match:
        return None
    rest, has_colon = match["rest"], bool(match["colon"])
    if len(match["offset"]) == _OD_DIGITS:
        rest = re.sub(" +", " ", rest)  # hexdump -x spreads its words out
    words = _WORDS.match(rest)
    area = words[0] if words else ""
    # The text column can look like hex. xxd sets it off by two spaces, which others put between rows' halves.
    if has_colon and (double := area.find("  ")) > 0 and len(area[:double].split()) != 8 + (len(area.split()[0]) > 2):
        area = area[:double]
    elif (last := area.rfind("  ")) > 0 and rest[last:].strip() == _as_text(
        bytes.fromhex(area[:last].replace("-", ""))
    ):
        area = area[:last]
    if rest and not area:
        return None
    return _Row(match["offset"], has_colon, area.replace("-", " ").split(), rest[len(area) :].strip())


def _as_text(data: bytes) -> str:
    return "".join(chr(byte) if 0x20 <= byte < 0x7F else "." for byte in data).strip()


def _starts_a_dump(line: Line) -> bool:
    if line.text.startswith(_OD_START):
        return True
    row = _row(line.text)
    return bool(row and row.words and (len(row.offset) > len(row.words[0]) or (row.has_colon and len(row.offset) > 6)))


def _is_hex(first: _Row) -> bool:
    """Octal words have six digits, and xxd -b prints six groups of bits."""
    is_bits = len(first.words) == 6 and all(re.fullmatch("[01]{8}", word) for word in first.words)
    return bool(first.words) and len(first.words[0]) != 6 and not is_bits


def _row_sizes(rows: Sequence[_Row]) -> list[tuple[int, int]]:
    """Each radix that the offsets may be in, with the bytes in a full row."""
    first, found = rows[0], sum(map(len, rows[0].words)) // 2
    if len(rows) < 2 or not rows[1].words:
        width = found if first.has_colon or found >= 2 * _USUAL_WIDTH else _USUAL_WIDTH
        # od counts in seven octal digits. So does bare hexdump, in hex, but only with 16-bit words.
        radixes = (16,) if len(first.offset) != _OD_DIGITS else (16, 8) if len(first.words[0]) == 4 else (8,)
        return [(radix, width) for radix in radixes]
    distances = {}
    for radix in (16, 8, 10):
        with suppress(ValueError):
            distances[radix] = int(rows[1].offset, radix) - int(first.offset, radix)
    # Where none fits, either the text column was taken for more hex, or a row is missing.
    exact = [(radix, found) for radix, distance in distances.items() if distance == found]
    return exact or [(16, distances[16] if first.text and 0 < distances[16] < found else found)]


def _is_swapped(first: _Row) -> bool:
    """Bare hexdump and od -x print little-endian words. So does xxd -e, which its text column gives away."""
    if not first.has_colon:
        return len(first.words[0]) > 2
    swapped = b"".join(bytes.fromhex(word)[::-1] for word in first.words)
    return first.text == _as_text(swapped) != _as_text(bytes.fromhex("".join(first.words)))
