"""An asynchronous serial character, bit by bit: what a receiver makes of a sender with other settings."""

from functools import lru_cache
from typing import NamedTuple


class Character(NamedTuple):
    word: int  # the data bits, and above them the parity bit
    framed: bool
    parity_ok: bool


class LineFormat(NamedTuple):
    baud: float
    data_bits: int = 8
    parity: str = "N"  # pyserial's letters
    stop_bits: float = 1.0

    def __str__(self) -> str:
        return f"{self.baud:,.0f} baud {self.data_bits}{self.parity}{self.stop_bits:g}"

    @property
    def word_bits(self) -> int:
        return self.data_bits + (self.parity != "N")

    @property
    def character_s(self) -> float:
        return (1 + self.word_bits + self.stop_bits) / self.baud

    def data(self, word: int) -> int:
        return word & (1 << self.data_bits) - 1

    def word(self, value: int) -> int:
        data = self.data(value)
        odd = data.bit_count() & 1
        return data | {"E": odd, "O": 1 - odd, "M": 1}.get(self.parity, 0) << self.data_bits

    def receive(self, value: int, sender: "LineFormat") -> tuple[Character, ...]:
        return _sample(self, value, sender)


@lru_cache(maxsize=2048)
def _sample(receiver: LineFormat, value: int, sender: LineFormat) -> tuple[Character, ...]:
    """Each falling edge that finds the receiver idle starts a character, sampled in the middle of its own bits."""
    levels = (-1 << sender.word_bits | sender.word(value)) << 1  # start bit first, high for ever after the word
    step = sender.baud / receiver.baud
    characters, idle_from = [], 0.0
    for edge in range(sender.word_bits + 1):
        falls = not levels >> edge & 1 and (edge == 0 or levels >> edge - 1 & 1)
        if not falls or edge < idle_from:
            continue
        *bits, stop = (levels >> int(edge + (bit + 1.5) * step) & 1 for bit in range(receiver.word_bits + 1))
        word = sum(level << bit for bit, level in enumerate(bits))
        characters.append(Character(word, bool(stop), receiver.word(word) == word))
        idle_from = edge + (receiver.word_bits + 1.5) * step
    return tuple(characters)
