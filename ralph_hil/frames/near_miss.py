"""Why bytes that nearly fit the layout do not: which part of the frame is off, and how."""

import itertools
import re
from collections import Counter

from ralph_hil.config.layout import Layout
from ralph_hil.frames.codec import FrameCodec, format_bytes
from ralph_hil.frames.console_text import stray_bytes
from ralph_hil.frames.description import outline
from ralph_hil.frames.near_crc import explain_crc

_EXAMINED_BYTES = 8192
_EXAMINED_FRAMES = 8
_LENGTH_MEANINGS = ("payload", "payload+crc", "rest", "frame")


def explain_noise(noise: bytes, layout: Layout, good_frames: int) -> list[str]:
    codec, noise = FrameCodec(layout), noise[:_EXAMINED_BYTES]
    hint = _translated_newline(noise, codec) or _wrong_crc(noise, codec, good_frames) or _wrong_marker(noise, codec)
    hint = hint or _cut_at_zero(noise, codec, good_frames) or _wrong_size(noise, codec)
    hint = hint or (_stray(noise, codec) if good_frames else _nothing_like_a_frame(noise, codec))
    return [hint] if hint else []


def _translated_newline(noise: bytes, codec: FrameCodec) -> str:
    for frame in codec.shape.findall(noise.replace(b"\r\n", b"\n")):
        if frame not in noise and codec.crc_matches(frame):
            return (
                f"The byte 0A in {format_bytes(frame)} is sent as 0D 0A: the frame goes through a text routine that "
                "turns LF into CR LF. Write it straight to the UART."
            )
    return ""


def _cut_at_zero(noise: bytes, codec: FrameCodec, good_frames: int) -> str:
    """Only some frames are short, and the same ones each time: lost bytes would not repeat."""
    before, *starts = noise.split(codec.prefix)
    if not good_frames or before or b"\0" in noise or len(starts) < 2 or len(set(starts)) > 1:
        return ""
    if len(cut := codec.prefix + starts[0]) >= codec.crc.stop:
        return ""
    return (
        f"Some frames end early ({format_bytes(cut)}). If the next byte is 00, the frame is sent as a C string: "
        "send it by its length, not with strlen or %s."
    )


def _wrong_crc(noise: bytes, codec: FrameCodec, good_frames: int) -> str:
    frames = [frame for frame in codec.shape.findall(noise) if not codec.crc_matches(frame)]
    if not frames or (not codec.layout.trailer and _usual_size(noise, codec) not in (0, codec.size)):
        return ""
    if good_frames > len(frames):
        return (
            f"Most frames are good, but {format_bytes(frames[0])} has a wrong CRC: the line is noisy, "
            "or the buffer changes while it is being sent."
        )
    return explain_crc(list(dict.fromkeys(frames))[:_EXAMINED_FRAMES], codec)


def _wrong_marker(noise: bytes, codec: FrameCodec) -> str:
    """Frames of the right size in which one of the fixed parts differs."""
    layout = codec.layout
    places = {
        "len": slice(len(layout.header), len(codec.prefix)),
        "trailer": slice(codec.crc.stop, codec.size),
        "header": slice(0, len(layout.header)),
    }
    model = codec.seal(bytes(layout.payload_size))
    windows = [noise[start : start + codec.size] for start in range(len(noise) - codec.size + 1)]
    for name, place in places.items():
        fitting = [frame for frame in windows if frame[place] != model[place] and _fits_but(frame, place, model, codec)]
        # In enough garbage one window fits by chance; a fault repeats.
        if fitting and len(fitting) * codec.size * 8 >= len(stray_bytes(noise)):
            return _describe_marker(name, fitting[0][place], model[place], codec)
    return ""


def _fits_but(frame: bytes, place: slice, model: bytes, codec: FrameCodec) -> bool:
    mended = frame[: place.start] + model[place] + frame[place.stop :]
    return bool(codec.shape.fullmatch(mended)) and (codec.crc_matches(mended) or codec.crc_matches(frame))


def _describe_marker(name: str, found: bytes, expected: bytes, codec: FrameCodec) -> str:
    layout = codec.layout
    if name == "trailer" and found[:1] == layout.header[:1]:
        return f"The trailer {format_bytes(expected)} is missing: the next frame starts in its place."
    text = f"The {name} is {format_bytes(found)} where {format_bytes(expected)} is expected"
    if name != "len":
        return f"{text}."
    number = int.from_bytes(found, "little" if layout.length_type == "u16le" else "big")
    counted = [m for m in _LENGTH_MEANINGS if layout.model_copy(update={"length": m}).length_value == number]
    return text + (f": it counts '{counted[0]}', and the layout says '{layout.length}'." if counted else ".")


def _usual_size(noise: bytes, codec: FrameCodec) -> int:
    """The distance at which headers repeat, or 0."""
    marker = codec.prefix if noise.count(codec.prefix) > 1 else codec.layout.header
    starts = [match.start() for match in re.finditer(re.escape(marker), noise)]
    distances = Counter(after - before for before, after in itertools.pairwise(starts))
    for distance, count in distances.most_common(1):
        if distance > len(codec.prefix) and 2 * count > len(starts) - 1 and 4 * distance * count >= len(noise):
            return distance
    return 0


def _wrong_size(noise: bytes, codec: FrameCodec) -> str:
    size = _usual_size(noise, codec)
    if size in (0, codec.size):
        return ""
    start = noise.find(codec.layout.header)
    return (
        f"A frame is {size} bytes long ({format_bytes(noise[start : start + size])}), "
        f"and the layout has {codec.size}: {outline(codec.layout)}."
    )


def _stray(noise: bytes, codec: FrameCodec) -> str:
    stray = stray_bytes(noise)
    if stray and not stray.strip(b"\0"):
        return "The stray bytes are all 00: a string is sent with its terminator, or a buffer is longer than the frame."
    if noise.startswith(codec.prefix):
        return "A frame was cut short: bytes were lost, or other output was written into the middle of it."
    return ""


def _nothing_like_a_frame(noise: bytes, codec: FrameCodec) -> str:
    if not stray_bytes(noise):
        as_hex = rb"[ ,]*(?:0x)?".join(b"%02x" % byte for byte in codec.prefix)
        is_hex = re.search(as_hex, noise, re.IGNORECASE)
        return "The frames are printed as hex text; they must be sent as bytes." if is_hex else ""
    if noise.startswith(codec.prefix) and len(noise) < codec.size:
        return "A frame starts and never ends."
    swapped = b"".join(noise[start : start + 2][::-1] for start in range(0, len(noise), 2))
    if codec.layout.crc and sum(map(codec.crc_matches, codec.shape.findall(swapped))) > 1:
        return "The bytes are swapped in pairs, as 'od -x' prints them and as 16-bit words are stored."
    if _usual_size(noise, codec) == codec.size:
        return f"Frames have the right size, but more than one part is wrong. Expected: {outline(codec.layout)}."
    return f"Nothing resembles {outline(codec.layout)}: the baud rate differs, or the layout is another."
