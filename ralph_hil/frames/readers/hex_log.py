"""Hex text, bare or as a terminal's log: [TIME] DIRECTION BYTES."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from ralph_hil.frames.readers.hex_bytes import (
    looks_like_data,
    parse_decimal,
    parse_hex,
    without_comments,
    without_remark,
)
from ralph_hil.frames.readers.reader import Line, LineError, Piece, Reader
from ralph_hil.frames.readers.stamps import Clock, without_dates

# A terminal stamps a line when it draws it: the USB adapter, the scheduler and its own packing delay all add.
TERMINAL_JITTER_S = 0.05

# SSCOM writes 发→◇ and 收←◆, and LLCOM a bare ← for sent and → for received. NetAssist writes "# SEND HEX>".
_DIRECTION = re.compile(
    r"""[\s,;|"]*(?:
        [^\s◇◆]{0,6}(?:(?P<sscom_sent>◇)|◆)
      | \#\s*(?:(?P<assistant_sent>SEND)|RECV)\b.*
      | [\[<(【]?(?:(?P<sent>txd?|sen[dt]|out|write|发送?)|rxd?|recv|received?|in|read|接?收到?)
        (?:\s*(?:\(\s*\d+\s*\)|\[\d+\]|数据|data))?(?![a-z\d\u4e00-\u9fff])[\s\])】:<>=←→,;|"-]*
      | (?P<arrow_sent>←) | → | (?P<unclear>->|<-|>>+|<<+)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_LABEL = re.compile(r"\s*\d+:\s(?!.*:)|(?=[^:\]=]*[^\s\dA-Fa-fXx:\]=,;|-]).{1,80}[:\]=]\s*|\s*\[\d+\]")
_LEADING_NUMBER = re.compile(r'\s*"?(\d{1,15})(?: ?ms)?"?[\s,;:|]+(?=\S)')
_NUMBERED_LINES, _NUMBERED_LINES_IF_LIKE_BYTES = 3, 12
_HEX_LINE = "HEX:"
_LLCOM_RECEIVED = re.compile(r"\[[\d/:. -]+\] *→")


class _Entry(NamedTuple):
    line: Line
    time_s: float | None
    is_sent: bool | None  # None: the line names no direction
    arrow: str
    payload: str


class HexLog(Reader):
    """A line with no time or direction of its own continues the one before."""

    def __init__(self, head: Sequence[Line]) -> None:
        super().__init__()
        self._is_numbered = _is_numbered(head)
        entries = [_entry(line, Clock()) for line in self._without_numbers(head)]
        self._only_hex_lines = is_llcom(head)
        self._is_decimal = _is_decimal([entry.payload for entry in entries])
        self._is_timed = self._has_times(entries)
        self._arrow = ""
        self.name = "a timestamped log" if self._is_timed else "decimal text" if self._is_decimal else "hex text"

    @classmethod
    def recognise(cls, head: Sequence[Line]) -> Self | None:
        if _is_numbered(head):
            return cls(head)
        payloads = [_entry(line, Clock()).payload for line in head]
        is_all_hex = bool(payloads) and all(parse_hex(payload) is not None for payload in payloads)
        return cls(head) if is_all_hex or _is_decimal(payloads) or any(map(looks_like_data, payloads)) else None

    def pieces(self, lines: Iterable[Line]) -> Iterator[Piece]:
        clock = Clock()
        time_s: float | None = None
        is_sent = was_stamped = has_received = False
        last_sent: Line | None = None
        for line in self._without_numbers(lines):
            entry = _entry(line, clock)
            self._check_arrow(entry)
            if entry.time_s is not None or entry.is_sent is not None:
                is_sent = bool(entry.is_sent)
            if entry.time_s is not None:
                time_s, was_stamped = entry.time_s, True
                self.jitter_s = TERMINAL_JITTER_S + clock.resolution_s
            if is_sent:
                last_sent = line
                self.count("sent line")
            elif (data := self._data(entry)) is not None:
                has_received = True
                yield time_s if self._is_timed and was_stamped else None, data
        if last_sent and not has_received:
            raise LineError(last_sent, "every line is marked as sent", "Save what the terminal received.")

    def notes(self) -> list[str]:
        numbered = ["Each line starts with a rising number, which was taken for neither a byte nor a time."]
        return (numbered if self._is_numbered else []) + super().notes()

    def _without_numbers(self, lines: Iterable[Line]) -> Iterable[Line]:
        return map(_without_number, lines) if self._is_numbered else lines

    def _data(self, entry: _Entry) -> bytes | None:
        if not entry.payload or (self._only_hex_lines and not entry.line.text.startswith(_HEX_LINE)):
            return None
        if (data := self._parse(entry.payload)) is not None:
            return data
        if looks_like_data(entry.payload):
            if data := self._parse(without_remark(entry.payload)):
                return data
            raise LineError(entry.line, _why_not_hex(entry.payload), "Correct the line, or start it with # to skip it.")
        self.count("text line")
        return None

    def _parse(self, payload: str) -> bytes | None:
        parse = parse_decimal if self._is_decimal else parse_hex
        if label := _LABEL.match(payload):
            # "temperature: 25" is console text, not a label and one byte.
            data = parse(payload[label.end() :])
            if data is not None and len(data) > 2:
                return data
        return parse(payload) if without_dates(payload).strip() or ":" in payload else None

    def _has_times(self, entries: Sequence[_Entry]) -> bool:
        """A time on a title or status line alone says nothing about the data below it."""
        stamps_with_data = 0
        is_waiting = False
        for entry in entries:
            has_data = bool(entry.payload and self._parse(entry.payload))
            if entry.time_s is not None and (has_data or entry.is_sent is not None):
                return True
            if entry.time_s is not None:
                is_waiting = not entry.payload
            elif has_data and is_waiting:
                stamps_with_data, is_waiting = stamps_with_data + 1, False
        return stamps_with_data > 1

    def _check_arrow(self, entry: _Entry) -> None:
        self._arrow = self._arrow or entry.arrow
        if entry.arrow and entry.arrow != self._arrow:
            problem = f"lines are marked both {self._arrow} and {entry.arrow}, and either could mean received"
            raise LineError(entry.line, problem, "Remove the sent lines, or mark them TX: and the others RX:.")


def is_llcom(head: Sequence[Line]) -> bool:
    """LLCOM shows each message twice: as text, which may hold anything, and then on a line of hex."""
    has_arrows = any(_LLCOM_RECEIVED.match(line.text) for line in head)
    return has_arrows and any(line.text.startswith(_HEX_LINE) for line in head)


def _entry(line: Line, clock: Clock) -> _Entry:
    time_s, rest = clock.split(line.text)
    match = _DIRECTION.match(rest)
    if not match:
        return _Entry(line, time_s, None, "", without_comments(rest).strip())
    is_sent = any(match[group] for group in ("sscom_sent", "assistant_sent", "sent", "arrow_sent"))
    later_s, rest = clock.split(rest[match.end() :]) if time_s is None else (time_s, rest[match.end() :])
    return _Entry(line, later_s, is_sent, (match["unclear"] or "")[:2], without_comments(rest).strip())


def _without_number(line: Line) -> Line:
    match = _LEADING_NUMBER.match(line.text)
    return Line(line.number, line.text[match.end() :]) if match else line


def _is_numbered(head: Sequence[Line]) -> bool:
    """Each line of bytes starts with an index, or with a time in a unit that the file does not give."""
    unstamped = (line for line in head if Clock().split(line.text)[0] is None)
    lines = [line for line in unstamped if _holds_bytes(_without_number(line).text)]
    numbers = [match[1] for line in lines if (match := _LEADING_NUMBER.match(line.text))]
    is_like_bytes = all(len(number) == 2 for number in numbers)
    values = list(map(int, numbers))
    enough = _NUMBERED_LINES_IF_LIKE_BYTES if is_like_bytes else _NUMBERED_LINES
    return len(numbers) == len(lines) and len(set(values)) >= enough and values == sorted(values)


def _holds_bytes(text: str) -> bool:
    return bool(parse_hex(text) or parse_decimal(text))


def _is_decimal(payloads: Sequence[str]) -> bool:
    """No line of bytes has a letter, and some number has three digits, which no byte has in hex."""
    numbers = [data for payload in payloads if (data := parse_decimal(payload))]
    has_hex = any(parse_decimal(payload) is None and looks_like_data(payload) for payload in payloads)
    return not has_hex and sum(map(len, numbers)) > 2 and max(map(max, numbers)) >= 100


def _why_not_hex(payload: str) -> str:
    word = next((word for word in re.split(r"[\s,;:]+", payload) if parse_hex(word) is None), payload)
    if re.fullmatch(r"[0-9A-Fa-f]+", word):
        return f"{word[:20]!r} has an odd number of hex digits, in"
    return f"{word[:20]!r} is not hex, in a line of bytes"
