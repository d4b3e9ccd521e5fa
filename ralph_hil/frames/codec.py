"""A layout as a `construct` structure: values to bytes and back."""

import functools
import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import construct

from ralph_hil.config.layout import FrameField, Layout
from ralph_hil.errors import UsageError
from ralph_hil.frames.checksum import checksum_function

Counts = Sequence[float]


class FrameCodec:
    """Counts are the numbers on the wire; values are counts with their scale and offset applied."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.size = layout.size
        length = _number(layout.length_type).build(layout.length_value) if layout.length_size else b""
        self.prefix: bytes = layout.header + length
        self.payload = slice(len(self.prefix), len(self.prefix) + layout.payload_size)
        self.crc = slice(self.payload.stop, self.payload.stop + layout.crc_size)
        self.covered = self.coverage(layout.crc.covers if layout.crc else "payload")
        self.shape = re.compile(
            b"%b.{%d}%b" % (re.escape(self.prefix), self.crc.stop - self.payload.start, re.escape(layout.trailer)),
            re.DOTALL,
        )
        self.scalers = [_scaler(field) for field in layout.fields]
        self._names = [field.name for field in layout.fields]
        self._payload = construct.Sequence(*(_number(field.type) for field in layout.fields))
        self.counts = _compile(self._payload, self.payload.start)
        self.crc_matches = self._crc_check()

    def coverage(self, covers: str) -> slice:
        starts = {"payload": self.payload.start, "length+payload": len(self.layout.header)}
        return slice(starts.get(covers, 0), self.payload.stop)

    def pack(self, values: Mapping[str, float]) -> bytes:
        return self.seal(self._payload.build([_count(field, values[field.name]) for field in self.layout.fields]))

    def seal(self, payload: bytes) -> bytes:
        """The whole frame around a payload."""
        body, spec = self.prefix + payload, self.layout.crc
        crc = checksum_function(spec)(body[self.covered]).to_bytes(spec.size, spec.byte_order) if spec else b""
        return body + crc + self.layout.trailer

    def values(self, frame: bytes) -> dict[str, float]:
        counts = self.counts(frame)
        return {name: scale(count) for name, scale, count in zip(self._names, self.scalers, counts, strict=False)}

    def _crc_check(self) -> Callable[[bytes], bool]:
        spec, covered, crc = self.layout.crc, self.covered, self.crc
        if spec is None:
            return lambda frame: True
        compute, index, byte_order = checksum_function(spec), crc.start, spec.byte_order
        if spec.size == 1:
            return lambda frame: compute(frame[covered]) == frame[index]
        return lambda frame: compute(frame[covered]) == int.from_bytes(frame[crc], byte_order)


def format_bytes(data: bytes, limit: int = 32) -> str:
    return data[:limit].hex(" ").upper() + (" ..." if len(data) > limit else "")


def format_value(field: FrameField, value: float) -> str:
    """With as many decimals as one count is worth."""
    if field.is_float or not math.isfinite(value):
        return f"{value:.7g} {field.unit}".rstrip()
    decimals = next((n for n in range(6) if round(field.scale, n) == field.scale), 4)
    decimals = max(decimals, next((n for n in range(6) if round(field.offset, n) == field.offset), 4))
    return f"{value if abs(field.scale) < 1e-4 else format(value, f'.{decimals}f')} {field.unit}".rstrip()


def format_values(layout: Layout, values: Mapping[str, float]) -> str:
    return ", ".join(f"{field.name} {format_value(field, values[field.name])}" for field in layout.fields)


def _number(type_name: str) -> Any:
    """i16be is construct's Int16sb, and f32le its Float32l."""
    kind, bits, order = type_name[0], type_name.strip("uifble"), "l" if type_name.endswith("le") else "b"
    name = f"Float{bits}{order}" if kind == "f" else f"Int{bits}{'s' if kind == 'i' else 'u'}{order}"
    return getattr(construct, name)


def _compile(payload: Any, offset: int) -> Callable[[bytes], Counts]:
    """Fuse the structure into one `struct` format where its fields allow it, else use construct's own compiler."""
    formats = [getattr(field, "fmtstr", "") for field in payload.subcons]
    orders = {text[0] for text in formats if text and struct.calcsize(text) > 1}
    if all(formats) and len(orders) <= 1:
        return struct.Struct(f"{orders.pop() if orders else '>'}{offset}x{''.join(f[1] for f in formats)}").unpack_from
    parse = functools.cache(payload.compile)
    return lambda frame: parse().parse(frame[offset:])


def _scaler(field: FrameField) -> Callable[[float], float]:
    if field.is_float:
        return lambda count: count * field.scale + field.offset
    # In whole numbers, so that 35 counts of 0.01 are 0.35, and not 0.35000000000000003 and over a limit.
    scale, offset = Fraction(str(field.scale)), Fraction(str(field.offset))
    divisor = math.lcm(scale.denominator, offset.denominator)
    factor, shift = int(scale * divisor), int(offset * divisor)
    if divisor == 1:
        return lambda count: count * factor + shift
    return lambda count: (count * factor + shift) / divisor


def _count(field: FrameField, value: float) -> float:
    count = (value - field.offset) / field.scale
    if field.is_float:
        return count
    lowest, highest = field.raw_limits
    if not (math.isfinite(count) and lowest <= round(count) <= highest):
        raise UsageError(f"{field.name} {value:g} does not fit a {field.type}.", "Use a value that the field can hold.")
    return round(count)
