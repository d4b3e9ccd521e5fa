"""Frames packed by hand, so that the codec is not tested against itself."""

import struct


def crc8(data: bytes, poly: int = 0x31, crc: int = 0xFF) -> int:
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ (poly if crc & 0x80 else 0)) & 0xFF
    return crc


def seal(payload: bytes) -> bytes:
    return b"\xaa\x04" + payload + bytes([crc8(payload), 0x55])


def frame(temperature: float = 25.0, humidity: float = 40.0) -> bytes:
    return seal(struct.pack(">hH", round(temperature * 100), round(humidity * 100)))


def frames(count: int = 6) -> list[bytes]:
    return [frame(20 + index % 100 * 0.37, 40 + index % 50) for index in range(count)]


def damaged(good: bytes, index: int) -> bytes:
    return good[:index] + bytes([good[index] ^ 1]) + good[index + 1 :]
