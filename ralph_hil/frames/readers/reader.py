"""What every form of capture has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ralph_hil.frames.findings import plural

MAX_CAPTURE_BYTES = 1 << 30
_QUOTED_CHARACTERS = 60

Piece = tuple[float | None, bytes]  # when it arrived, if the file says, and what


class Line(NamedTuple):
    """A very long line comes in parts, each with the same number."""

    number: int
    text: str


class LineError(Exception):
    """A line that cannot be read, or can be read in two ways."""

    def __init__(self, line: Line, problem: str, remedy: str) -> None:
        super().__init__(problem)
        text = line.text.strip()
        self.number = line.number
        self.problem = f"{problem}: {text[:_QUOTED_CHARACTERS]!r}{'...' if len(text) > _QUOTED_CHARACTERS else ''}"
        self.remedy = remedy


class Reader(ABC):
    """One form of text capture. The timing attributes are final only once every piece has been read."""

    name: str
    jitter_s = 0.0
    start_s: float | None = None
    boot_time_s = 0.0
    end_s: float | None = None

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}

    @abstractmethod
    def pieces(self, lines: Iterable[Line]) -> Iterator[Piece]: ...

    def count(self, noun: str) -> None:
        self.counts[noun] = self.counts.get(noun, 0) + 1

    def notes(self) -> list[str]:
        return [f"The file has {plural(count, noun)}." for noun, count in self.counts.items()]


class ChannelFilter:
    """Keeps one of a logic analyser's decoders: two directions read as one stream would be nonsense."""

    def __init__(self, wanted: str | None) -> None:
        self._is_chosen = wanted is not None
        self._kept = wanted

    def keeps(self, channel: str, line: Line) -> bool:
        self._kept = channel if self._kept is None else self._kept
        if channel != self._kept and not self._is_chosen:
            problem = f"the file holds more than one channel, {self._kept!r} and {channel!r}"
            raise LineError(line, problem, "Choose the board's output with --channel NAME.")
        return channel == self._kept
