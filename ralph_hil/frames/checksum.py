"""A checksum's parameters as a function of bytes."""

import functools
import operator
from collections.abc import Callable

import crcmod

from ralph_hil.config.checksum import Checksum


def checksum_function(spec: Checksum) -> Callable[[bytes], int]:
    mask = (1 << spec.width) - 1
    init, xor_out = spec.init, spec.xor_out
    match spec.algorithm:
        case "sum":
            return lambda data: (sum(data, init) & mask) ^ xor_out
        case "negated-sum":
            return lambda data: (-sum(data, init) & mask) ^ xor_out
        case "inverted-sum":
            return lambda data: (~sum(data, init) & mask) ^ xor_out
        case "xor":
            return lambda data: functools.reduce(operator.xor, data, init) ^ xor_out
    # crcmod wants the polynomial with its top bit, and as initCrc the CRC of an empty message.
    register = int(f"{init:0{spec.width}b}"[::-1], 2) if spec.reflect else init
    function: Callable[[bytes], int] = crcmod.mkCrcFun(
        1 << spec.width | spec.poly, initCrc=register ^ xor_out, rev=spec.reflect, xorOut=xor_out
    )
    return function


def describe_checksum(spec: Checksum) -> str:
    digits = spec.width // 4
    if spec.algorithm == "crc":
        parts = [f"CRC-{spec.width}", f"polynomial 0x{spec.poly:0{digits}X}", f"initial value 0x{spec.init:0{digits}X}"]
        parts.append("reflected" if spec.reflect else "not reflected")
    else:
        parts = [f"{spec.width}-bit {spec.algorithm.replace('-', ' ')} of the bytes"]
        parts += [f"starting from 0x{spec.init:0{digits}X}"] if spec.init else []
    parts += [f"final XOR 0x{spec.xor_out:0{digits}X}"] if spec.xor_out else []
    parts += [f"{spec.byte_order}-endian"] if spec.size > 1 else []
    return ", ".join([*parts, f"over {spec.covers}"])
