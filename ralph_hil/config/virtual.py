"""The virtual board: its chip, its wiring and the scenarios that it plays."""

from typing import Annotated, Literal

from pydantic import Field

from ralph_hil.config.board import BoardSection
from ralph_hil.config.section import Section
from ralph_hil.config.values import AnyCase, Hertz, ListOf

Scenario = Literal["track", "corrupt-crc", "unplug"]


class Sensor(Section):
    scl: str = "PB6"
    sda: str = "PB7"
    address: Annotated[int, Field(ge=0, le=0x7F)] = 0x44


class VirtualBoard(BoardSection):
    virtual: Annotated[Literal["stm32f407vg"], AnyCase] = "stm32f407vg"
    scenarios: ListOf[Scenario] = ("track", "corrupt-crc")
    crystal_hz: Annotated[Hertz, Field(alias="crystal")] = 8_000_000
    uart: str | None = None
    sensor: Sensor = Sensor()
