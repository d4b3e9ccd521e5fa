"""How frames with a good CRC could be read so that their values are in range."""

import itertools
from collections.abc import Iterator

from ralph_hil.config.layout import FrameField, Layout
from ralph_hil.frames.codec import FrameCodec, format_values
from ralph_hil.frames.range_check import in_range

# What an SHT3x's raw 0x0000 and 0xFFFF convert to (datasheet, section 4.13).
_FAILED_READS_C = {-45.0: "0x0000", 130.0: "0xFFFF"}
_EXAMINED_FIELDS = 8
_OFFERED_READINGS = 2

Reading = tuple[list[FrameField], str]


def explain_values(frames: list[bytes], layout: Layout) -> list[str]:
    codec = FrameCodec(layout)
    rows = [codec.values(frame) for frame in frames]
    wrong = [field for field in layout.fields if not all(in_range(field, row[field.name]) for row in rows)]
    if not wrong:
        return []
    wrong = wrong[:_EXAMINED_FIELDS]
    if failed_read := _failed_read(wrong, rows):
        return [failed_read]
    # Several readings can fit, and only the person who knows the room can tell which is true.
    fits = list(itertools.islice(_fitting_readings(frames, layout, wrong), _OFFERED_READINGS))
    return [f"The values fit {', or '.join(fits)}."] if fits else []


def _fitting_readings(frames: list[bytes], layout: Layout, wrong: list[FrameField]) -> Iterator[str]:
    codec = FrameCodec(layout)
    example = next(frame for frame in frames if _is_out(wrong, codec.values(frame)))
    for fields, words in _other_readings(layout, wrong):
        other = FrameCodec(layout.model_copy(update={"fields": tuple(fields)}))
        if not any(_is_out(fields, other.values(frame)) for frame in frames):
            yield f"{words} ({format_values(other.layout, other.values(example))})"


def _is_out(fields: list[FrameField], row: dict[str, float]) -> bool:
    return not all(in_range(field, row[field.name]) for field in fields)


def _failed_read(wrong: list[FrameField], rows: list[dict[str, float]]) -> str:
    for field, row, (celsius, raw) in itertools.product(wrong, rows, _FAILED_READS_C.items()):
        value = row[field.name]
        if field.quantity == "temperature" and abs(value - celsius) <= 0.011 and not in_range(field, value):
            return f"{celsius:g} °C is what a raw reading of {raw} converts to: a failed sensor read was reported."
    return ""


def _other_readings(layout: Layout, wrong: list[FrameField]) -> Iterator[Reading]:
    fields = list(layout.fields)
    order = "big" if any(field.type.endswith("le") for field in wrong) else "little"
    yield [_other_order(field) for field in fields], f"{order}-endian: the byte order is reversed"
    for first, second in itertools.combinations(range(min(len(fields), _EXAMINED_FIELDS)), 2):
        swapped = fields.copy()
        swapped[first], swapped[second] = fields[second], fields[first]
        yield swapped, f"if {fields[first].name} and {fields[second].name} are swapped"
    for field in wrong if len(fields) > 1 else ():
        yield _with(fields, _other_order(field)), f"if {field.name} alone is {order}-endian: its byte order is reversed"
    for field in wrong:
        if field.type.startswith("u"):
            yield _with(fields, field.model_copy(update={"type": f"i{field.type[1:]}"})), f"if {field.name} is signed"
    if all(field.size == 2 and field.quantity != "none" for field in wrong):
        yield [_as_sensor_ticks(field) for field in fields], "as raw SHT3x readings that were never converted"
    for factor in (10, 100):
        scaled = [
            field.model_copy(update={"scale": field.scale / factor}) if field in wrong else field for field in fields
        ]
        yield scaled, f"if the scale is off, and {' and '.join(f.name for f in wrong)} sent {factor} times too large"


def _with(fields: list[FrameField], replacement: FrameField) -> list[FrameField]:
    return [replacement if field.name == replacement.name else field for field in fields]


def _other_order(field: FrameField) -> FrameField:
    other = {"be": "le", "le": "be"}.get(field.type[-2:])
    return field.model_copy(update={"type": field.type[:-2] + other}) if other else field


def _as_sensor_ticks(field: FrameField) -> FrameField:
    if field.size != 2 or field.quantity == "none":
        return field
    span, offset = (175, -45) if field.quantity == "temperature" else (100, 0)
    return field.model_copy(update={"type": f"u{field.type[1:]}", "scale": span / 0xFFFF, "offset": offset})
