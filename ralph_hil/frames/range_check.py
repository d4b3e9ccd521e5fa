"""Judges the values of good frames."""

import math
from collections.abc import Sequence

from ralph_hil.config.layout import FrameField
from ralph_hil.frames.codec import FrameCodec, format_bytes, format_value
from ralph_hil.frames.decoder import Run
from ralph_hil.frames.findings import FieldRange, Problem, plural

_SAMPLE_FRAMES = 64
_FLOAT32_PRECISION = 1e-7


def in_range(field: FrameField, value: float) -> bool:
    if not math.isfinite(value):
        return False
    slack = abs(value) * _FLOAT32_PRECISION if field.is_float else 0
    return (field.min is None or value + slack >= field.min) and (field.max is None or value - slack <= field.max)


class RangeCheck:
    def __init__(self, codec: FrameCodec) -> None:
        self._codec = codec
        self._outside: dict[str, int] = {}
        self._first_outside: dict[str, str] = {}
        self.seen: dict[str, FieldRange] = {}
        self.sample: list[bytes] = []  # the first frames, and the first that were out of range

    def add(self, run: Run, frames_before: int) -> None:
        if len(self.sample) < _SAMPLE_FRAMES:
            self.sample += run[: _SAMPLE_FRAMES - len(self.sample)]
        columns = zip(*map(self._codec.counts, run), strict=True)
        for field, scale, counts in zip(self._codec.layout.fields, self._codec.scalers, columns, strict=True):
            finite = [count for count in counts if math.isfinite(scale(count))] if field.is_float else counts
            ends = sorted((scale(min(finite)), scale(max(finite)))) if finite else []
            if ends:
                self._widen(field.name, *ends)
            if len(finite) < len(counts) or not (in_range(field, ends[0]) and in_range(field, ends[1])):
                self._record_outside(field, [scale(count) for count in counts], run, frames_before)

    def problems(self) -> list[Problem]:
        return [
            Problem("range", f"{name} is out of range in {plural(count, 'frame')}: {self._first_outside[name]}.")
            for name, count in self._outside.items()
        ]

    def _widen(self, name: str, lowest: float, highest: float) -> None:
        seen = self.seen.get(name)
        if seen is None:
            self.seen[name] = FieldRange(lowest, highest)
        elif lowest < seen.min or highest > seen.max:
            self.seen[name] = FieldRange(min(lowest, seen.min), max(highest, seen.max))

    def _record_outside(self, field: FrameField, values: Sequence[float], run: Run, frames_before: int) -> None:
        outside = [index for index, value in enumerate(values) if not in_range(field, value)]
        self._outside[field.name] = self._outside.get(field.name, 0) + len(outside)
        if field.name not in self._first_outside:
            first = outside[0]
            self.sample.append(run[first])
            self._first_outside[field.name] = (
                f"{format_value(field, values[first])} in frame {frames_before + first + 1:,} "
                f"({format_bytes(run[first])}), expected {_limits(field)}"
            )


def _limits(field: FrameField) -> str:
    if field.min is not None and field.max is not None:
        return f"{field.min:g} to {field.max:g}"
    if field.min is not None:
        return f"at least {field.min:g}"
    return "a finite number" if field.max is None else f"at most {field.max:g}"
