"""What a board has sent and the test has not taken yet: frames in one queue, console text in another."""

import re
from collections import deque

from ralph_hil.config.layout import Layout
from ralph_hil.frames.capture import Chunk
from ralph_hil.frames.codec import format_bytes
from ralph_hil.frames.console_text import readable, stray_bytes
from ralph_hil.frames.decoder import Frame, Noise, StreamDecoder

MAX_FRAMES = 100_000
MAX_CONSOLE_BYTES = 1 << 18
_QUOTED_BYTES = 120
_ENCODINGS = ("utf-8", "gb18030")


class Inbox:
    def __init__(self, layout: Layout | None) -> None:
        self.frames: deque[Frame] = deque(maxlen=MAX_FRAMES)
        self._console = b""
        self._decoder = StreamDecoder(layout) if layout else None

    def add(self, chunk: Chunk) -> None:
        self._sort(self._decoder.feed(chunk.data, chunk.time_s) if self._decoder else [Noise(chunk.data)])

    def release_held(self) -> None:
        """Take as text the last bytes, which looked like the start of a frame."""
        if self._decoder:
            self._sort(self._decoder.finish())

    def take_text(self, pattern: re.Pattern[str], more_may_follow: bool) -> re.Match[str] | None:
        """The first match. It and the text before it are used up."""
        for encoding in _ENCODINGS:
            text = self._console.decode(encoding, "surrogateescape")
            match = pattern.search(text)
            # Or `\d+` would be content with the first digit.
            if match and not (more_may_follow and match.end() == len(text)):
                self._console = text[match.end() :].encode(encoding, "surrogateescape")
                return match
        return None

    def clear(self) -> None:
        self.frames.clear()
        self._console = b""

    def describe_text(self) -> str:
        last = self._console[-_QUOTED_BYTES:]
        if not last:
            return "Nothing else arrived."
        shown = format_bytes(last, _QUOTED_BYTES) if stray_bytes(last) else f'"{readable(last)}"'
        return f"Outside any frame, the last to arrive was {shown}"

    def _sort(self, events: list[Frame | Noise]) -> None:
        for event in events:
            if isinstance(event, Frame):
                self.frames.append(event)
            else:
                self._console = (self._console + event.data)[-MAX_CONSOLE_BYTES:]
