"""Telling console text from stray bytes."""

import re

_ASCII_TEXT = bytes(range(0x20, 0x7F)) + b"\a\b\t\n\f\r\x1b"
_LATIN_DEGREES = re.compile(rb"\xb0(?=[CF])")
_CONTROL = re.compile(rb"[\x00-\x06\x0b\x0e-\x1a\x1c-\x1f\x7f]")
# A few random bytes often spell a character or two; a line, or this many bytes, rarely does.
_CONVINCING_BYTES = 6


def is_text(line: bytes) -> bool:
    """Printable ASCII with terminal controls, or a line in UTF-8 or GB2312."""
    if not line.translate(None, _ASCII_TEXT):
        return True
    if _CONTROL.search(line) or (len(line) < _CONVINCING_BYTES and not line.endswith((b"\n", b"\r"))):
        return False
    return _decode(line) is not None


def stray_bytes(data: bytes) -> bytes:
    """The unprintable bytes of the lines that are not text."""
    if not data.translate(None, _ASCII_TEXT):
        return b""
    return b"".join(line for line in data.splitlines(keepends=True) if not is_text(line)).translate(None, _ASCII_TEXT)


def readable(data: bytes) -> str:
    """As text that is safe to show: no control character or escape sequence is left."""
    text = _decode(data) or data.decode("ascii", "replace")
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
    return "".join(character if character.isprintable() else " " for character in text).strip()


def _decode(line: bytes) -> str | None:
    # GB2312 rather than GBK, in which nearly any two bytes are a character.
    for encoding in ("utf-8", "gb2312"):
        try:
            return line.decode(encoding)
        except UnicodeDecodeError:
            continue
    return line.decode("latin-1") if _LATIN_DEGREES.sub(b"", line).isascii() else None
