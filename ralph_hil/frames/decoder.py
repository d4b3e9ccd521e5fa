"""Bytes in any chunking to frames, and to the noise between them."""

from dataclasses import dataclass

from ralph_hil.config.layout import Layout
from ralph_hil.frames.codec import FrameCodec


@dataclass(slots=True)
class Frame:
    """A frame whose shape and CRC are right. `time_s` is that of the chunk that completed it."""

    values: dict[str, float]
    raw: bytes
    time_s: float | None = None


@dataclass(slots=True)
class Noise:
    """Bytes outside any good frame: console text, a cut or bad frame, garbage. One stretch may come in pieces."""

    data: bytes
    time_s: float | None = None


Run = list[bytes]  # good frames that follow one another with nothing between


class StreamDecoder:
    """Holds back less than one frame. Every byte comes out exactly once, in order."""

    def __init__(self, layout: Layout) -> None:
        self.codec = FrameCodec(layout)
        self._held = b""
        self._time_s: float | None = None

    def feed(self, data: bytes, time_s: float | None = None) -> list[Frame | Noise]:
        self._time_s = time_s
        return self.events(self.split(data), time_s)

    def finish(self) -> list[Frame | Noise]:
        """What was held back as the possible start of a frame."""
        held = self.flush()
        return [Noise(held, self._time_s)] if held else []

    def events(self, pieces: list[Run | bytes], time_s: float | None) -> list[Frame | Noise]:
        events: list[Frame | Noise] = []
        values = self.codec.values
        for piece in pieces:
            if isinstance(piece, bytes):
                events.append(Noise(piece, time_s))
            else:
                events += [Frame(values(raw), raw, time_s) for raw in piece]
        return events

    def split(self, data: bytes) -> list[Run | bytes]:
        """`feed` without the values: runs of frames, and noise."""
        data = self._held + data
        search, crc_matches = self.codec.shape.search, self.codec.crc_matches
        pieces: list[Run | bytes] = []
        run: Run = []
        consumed = position = 0
        while match := search(data, position):
            raw, start = match[0], match.start()
            if not crc_matches(raw):
                # Nothing is escaped, so the real frame may begin inside this one.
                position = start + 1
                continue
            if start > consumed:
                pieces.append(data[consumed:start])
                run = []
            if not run:
                pieces.append(run)
            run.append(raw)
            consumed = position = match.end()
        keep_from = self._possible_start(data, consumed)
        if keep_from > consumed:
            pieces.append(data[consumed:keep_from])
        self._held = data[keep_from:]
        return pieces

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held

    def _possible_start(self, data: bytes, consumed: int) -> int:
        start = data.find(self.codec.prefix[0], max(consumed, len(data) - self.codec.size + 1))
        return len(data) if start < 0 else start
