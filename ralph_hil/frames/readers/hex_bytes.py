"""Bytes written as numbers, with any separator."""

import re

from ralph_hil.frames.readers.stamps import without_dates

_SEPARATORS = str.maketrans(dict.fromkeys(",;:-|_/[](){}<>\"'□", " "))
_DECORATION = re.compile(r"(?:0[xX]|\\[xX]|[$%])(?=[0-9A-Fa-f])|(?<=[0-9A-Fa-f])[hH]\b|\bb(?=['\"])")
_DOT_BETWEEN_BYTES = re.compile(r"[0-9A-Fa-f]{2}(?:\.[0-9A-Fa-f]{2}){2,}")
_COMMENT = re.compile(r"/\*.{0,200}?\*/|(?:#|//).*")
_REMARK = re.compile(r"  [|>].{0,80}$| \([^()]{1,80}\)$")  # a text column, or "(8 bytes)"
_DECIMAL = re.compile(r"(?:\d{1,3} +)*\d{1,3}")
# Bytes in a row, or a long word of hex digits: too much to skip as a title or a status line.
_LOOKS_LIKE_DATA = re.compile(
    r"(?<!\w)[0-9A-F]{2}(?: +[0-9A-F]{2}){2}(?!\w)|(?=\d{0,11}[A-F])[0-9A-F]{12}|^[A-F][0-9A-F] [0-9A-F]{2}\b",
    re.IGNORECASE,
)


def without_comments(text: str) -> str:
    return _COMMENT.sub(" ", text)


def without_remark(text: str) -> str:
    return _REMARK.sub("", text)


def parse_hex(text: str) -> bytes | None:
    """None unless all of `text` is bytes. A lone digit is a byte, as printf's %X writes it."""
    try:
        return bytes.fromhex(text)
    except ValueError:
        words = _words(text)
    try:
        return bytes.fromhex(" ".join(word.zfill(2) for word in words))
    except ValueError:
        return None


def parse_decimal(text: str) -> bytes | None:
    words = text.translate(_SEPARATORS).split()
    return bytes(map(int, words)) if _DECIMAL.fullmatch(" ".join(words)) and max(map(int, words)) <= 0xFF else None


def looks_like_data(text: str) -> bool:
    return _LOOKS_LIKE_DATA.search(" ".join(_words(without_dates(text)))) is not None


def _words(text: str) -> list[str]:
    text = _DOT_BETWEEN_BYTES.sub(lambda match: match[0].replace(".", " "), text)
    return _DECORATION.sub(" ", text).translate(_SEPARATORS).split()
