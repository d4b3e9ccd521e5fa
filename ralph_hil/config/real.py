"""A board on the bench: a pyOCD target and probe, and a serial port."""

from ralph_hil.config.board import BoardSection

AUTO = "auto"


class RealBoard(BoardSection):
    target: str
    probe: str = AUTO
    port: str = AUTO
