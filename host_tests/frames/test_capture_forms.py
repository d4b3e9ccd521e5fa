import struct
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from host_tests.frames.samples import frame, frames
from ralph_hil.config.layout import Layout
from ralph_hil.errors import UsageError
from ralph_hil.frames.readers.capture_file import open_capture

# The repeats make dump tools print their `*`, and 0x6666 puts "ff" in a text column.
FRAMES = [*frames(3), *[frame(25, 40)] * 9, frame(-0.02, 0.1), frame(262.14, 40), frame()]
DATA = b"".join(FRAMES)
PUTTY = "=~=~=~=~=~=~=~=~=~=~=~= PuTTY log 2023.03.31 09:06:06 =~=~=~=~=~=~=~=~=~=~=~=\r\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "capture.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_capture(path, Layout(), **options) as capture:
            pieces = [piece for piece in capture.pieces() if piece[1]]
        return b"".join(data for _, data in pieces), [time_s for time_s, _ in pieces if time_s is not None]

    return read


def rows(data, width=16):
    return [(start, data[start : start + width]) for start in range(0, len(data), width)]


def column(data):
    return "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data)


def squeezed(data, row, end):
    lines, previous = [], None
    for start, chunk in rows(data):
        lines += [row(start, chunk)] if chunk != previous else ["*"] if lines[-1] != "*" else []
        previous = chunk
    return "\n".join([*lines, end % len(data), ""])


def words(chunk):
    return " ".join(f"{word:04x}" for (word,) in struct.iter_unpack("<H", chunk + b"\0" * (len(chunk) % 2)))


def per_frame(template, spell=lambda data: data.hex(" ").upper()):
    return "".join(template.format(n=n, hex=spell(data)) for n, data in enumerate(FRAMES))


def per_byte(header, template, spell=lambda byte: f"0x{byte:02X}"):
    return header + "".join(template.format(t=n // 8 - 2 + n % 8 * 1e-4, v=spell(b)) for n, b in enumerate(DATA))


def logic_ascii(byte):
    names = {9: "\\t", 10: "\\n", 13: "\\r", 32: "' '", 44: "COMMA"}
    return names.get(byte, chr(byte) if 32 < byte < 127 else f"'{byte}'")


ANY_BYTES = {
    "spaces": lambda data: data.hex(" ").upper(),
    "xxd -p": lambda data: "\n".join(chunk.hex() for _, chunk in rows(data, 30)),
    "C array": lambda data: "unsigned char x[] = {\n  " + ", ".join(f"0x{b:02x}" for b in data) + "\n};\nint n = 48;\n",
    "xxd": lambda data: "".join(f"{at:08x}: {c.hex(' ', -2):<39}  {column(c)}\n" for at, c in rows(data)),
    "xxd -g1": lambda data: "".join(f"{at:08x}: {c.hex(' '):<47}  {column(c)}\n" for at, c in rows(data)),
    "xxd -c8": lambda data: "".join(f"{at:08x}: {c.hex(' ', -2):<19}  {column(c)}\n" for at, c in rows(data, 8)),
    "xxd -c8 -g1": lambda data: "".join(f"{at:08x}: {c.hex(' '):<23}  {column(c)}\n" for at, c in rows(data, 8)),
    "hexdump -C": lambda data: squeezed(
        data, lambda at, c: f"{at:08x}  {c[:8].hex(' '):<23}  {c[8:].hex(' '):<23}  |{column(c)}|", "%08x"
    ),
    "od -t x1": lambda data: squeezed(data, lambda at, c: f"{at:07o} {c.hex(' ')}", "%07o"),
    "od -Ax -tx1z": lambda data: squeezed(data, lambda at, c: f"{at:06x} {c.hex(' '):<47}  >{column(c)}<", "%06x"),
    "Format-Hex": lambda data: (
        "\n           Path: C:\\a.bin\n\n           00 01 02 03 04 05 06 07 08 09 0A 0B 0C 0D 0E 0F\n\n"
        + "".join(f"{at:08X}   {c.hex(' ').upper():<47}  {column(c)}\n" for at, c in rows(data))
    ),
}
UNTIMED = {name: write(DATA) for name, write in ANY_BYTES.items()} | {
    **{
        f"separator {sep!r}": sep.join(f"{b:02x}" for b in DATA)
        for sep in ["", ",", ", ", ";", ":", "-", "\t", "\n", "，"]
    },
    "escapes": "".join(f"\\x{byte:02x}" for byte in DATA),
    "h suffix": " ".join(f"{byte:02X}H" for byte in DATA),
    "printf %X": " ".join(f"{byte:X}" for byte in DATA),
    "decimal": str(list(DATA)),
    "words": DATA.hex(" ", -4),
    "title and comments": "Bench 2, exported 2024-03-05 10:21\n\n" + per_frame("{hex}  # frame {n}\n") + "End\n",
    "labels": per_frame("Frame {n}: {hex}\n"),
    "line numbers": per_frame("{n} {hex}\n"),
    "milliseconds": per_frame("{n}250 {hex}\n").replace("0250", "250", 1),
    "milliseconds from 1000, with a title": "tick, data\n" + per_frame("1{n:02}000, {hex}\n"),
    "CSV with an index": "Index,Value\n" + "".join(f"{n},0x{byte:02X}\n" for n, byte in enumerate(DATA)),
    "decimal CSV with an index": "No;Data\n" + "".join(f'"{n + 1}";"{byte}"\n' for n, byte in enumerate(DATA)),
    "directions": per_frame("TX：01 03 00 00\nRX：{hex}\n"),
    "tio": "[11:18:07.209] Connected\n" + per_frame("{hex} ") + "\n[11:19:00.000] Disconnected\n",
    "PuTTY of hex": PUTTY + per_frame("{hex}\n"),
    "hexdump": squeezed(DATA, lambda at, c: f"{at:07x} {words(c)}", "%07x"),
    "od -x": squeezed(DATA, lambda at, c: f"{at:07o} {words(c)}", "%07o"),
    "hexdump -v": "".join(f"{at:07x} {words(c)}\n" for at, c in rows(DATA)) + f"{len(DATA):07x}\n",
    "od -Ad": squeezed(DATA, lambda at, c: f"{at:07d} {c.hex(' ')}", "%07d"),
    "remarks": per_frame("{hex} (8 bytes)\n"),
    "zeros after a power cut": per_frame("{hex}\n") + "\0" * 100,
    "sigrok": per_byte("", "uart-1: {v}\n", lambda byte: f"{byte:02X}"),
    "sigrok with bits": per_byte(
        "", "uart-1: Start bit\nuart-1: 0\nuart-1: 1\nuart-1: {v}\nuart-1: Stop bit\n", "{:02X}".format
    ),
    "sigrok decimal": per_byte("", "100-200 uart-1: {v}\n", str),
}
SALEAE = "Time [s],Value,Parity Error,Framing Error\n"
TIMED = {
    "SSCOM": per_frame("[10:21:{n:02}.400]发→◇AA 04 00 □\n[10:21:{n:02}.970]收←◆{hex} \n"),
    "SSCOM in English, wrapped": per_frame("[10:21:{n:02}.4]OUT→◇01 02\n03 04 05□\n[10:21:{n:02}.970]IN←◆\n{hex}\n"),
    "LLCOM": per_frame(
        "[2021-12-01 10:18:{n:02}.0001] ← 12\nHEX:31 32\n[2021-12-01 10:18:{n:02}.0032] → ab\nHEX:{hex}\n"
    ),
    "NetAssist": per_frame(
        "[2022-04-26 12:55:{n:02}.1]# SEND HEX>\n01 E0\n\n[2022-04-26 12:55:{n:02}.5]# RECV HEX/8 <<<\n{hex}\n"
    ),
    "time above": per_frame("[2022/4/26 12:55:{n:02}:120]\nRX：{hex}\n"),
    "minicom": per_frame("[2024-01-02 03:04:{n:02}] {hex}\n"),
    "Arduino": per_frame("10:21:{n:02}.970 -> {hex}\n"),
    "seconds": per_frame("{n}.250 {hex}\n"),
    "Saleae": per_byte(SALEAE, "{t:.15f},{v},,\n"),
    "Saleae decimal": per_byte(SALEAE, "{t:.9f},{v},,\n", str),
    "Saleae ASCII": per_byte(SALEAE, "{t:.9f},{v},,\n", logic_ascii),
    "Saleae binary": per_byte(SALEAE, "{t:.9f},{v},,\n", "0b{:08b}".format),
    "Saleae in German Excel": per_byte("Export\n" + SALEAE.replace(",", ";"), "{t:.9f};{v};;\n").replace(".", ","),
    "Logic 2": per_byte('name,type,start_time,duration,"data"\n', '"Async Serial","data",{t},0.00098958,{v}\n'),
    "Logic 2 with dates": "name,type,start_time,duration,data\n"
    + "".join(
        f'"A","data",2024-07-06T21:54:{n // 8:02}.10597760{n % 8}+00:00,8e-05,0x{b:02X}\n' for n, b in enumerate(DATA)
    ),
}
SAVINGS = {
    "utf-8": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gbk": lambda text: text.encode("gbk"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("form", [*UNTIMED, *TIMED])
def test_every_form_gives_the_same_bytes_however_it_was_saved(read, form):
    for saving, save in SAVINGS.items():
        data, times_s = read(save((UNTIMED | TIMED)[form]))
        assert data == DATA, saving
        if form in TIMED:
            assert times_s[-1] - times_s[0] == pytest.approx(len(FRAMES) - 1, abs=0.001)
        else:
            assert times_s == []


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        b"\xff\xfe" + DATA,
        b"\x00\x0a" + DATA,
        b"HEX: 00 11 22 33\r\n" + DATA,
        b"boot\r\n" * 20_000 + DATA,
        b"hello\n",
        b"",
    ],
    ids=["plain", "like a BOM", "like UTF-16", "hex banner", "long banner", "only text", "empty"],
)
def test_raw_bytes_are_not_taken_for_text(read, data):
    assert read(data) == (data, [])
    assert read(PUTTY.encode() + data)[0] == data


def test_rising_first_bytes_and_hours_are_no_line_numbers(read):
    assert read("".join(f"{hour}:00:00 AA 04 09\n" for hour in (8, 9, 10)))[1] == [28800, 32400, 36000]
    assert read("10 AA 04\n11 09 C4\n12 0F A0\n")[0] == bytes.fromhex("10AA04 1109C4 120FA0")


@pytest.mark.parametrize("separator", ["", " ", ", 0x"])
def test_one_line_longer_than_any_buffer(read, separator):
    assert read(separator.join(f"{byte:02x}" for byte in DATA * 700))[0] == DATA * 700


@pytest.mark.parametrize(
    "stamps",
    [("23:59:59.5", "00:00:00.5"), ("11:59:59.5 AM", "12:00:00.5 PM"), ("2024-02-29 23:59:59", "2024-03-01 00:00:00")],
)
def test_time_keeps_counting_past_midnight_and_noon(read, stamps):
    _, (first_s, second_s) = read("".join(f"[{stamp}] AA 04 09\n" for stamp in stamps))
    assert second_s - first_s == 1


TWO_CHANNELS = "name,type,start_time,duration,data\nRX,data,0.1,0,0x01\nTX,data,0.2,0,0x02\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("AA 04 09 C4\nAA 04 09 G4 0F A0\n", ":2: 'G4' is not hex"),
        ("aa0409c40fa03b55a\n", "odd number of hex digits"),
        (" aa 04 09 c4 0f a0 3b 55\n*\n", ":2: repeated rows were left out"),
        (squeezed(frame() * 8, lambda at, c: f"{at:07o} {words(c)}", "%07o"), "hex .hexdump. or octal .od."),
        (UNTIMED["xxd"].replace("00000020", "00000030"), ":3: the offset is 32 bytes on"),
        (UNTIMED["hexdump -C"].split("*")[0] + "*\n", "no offset follows"),
        (UNTIMED["hexdump -C"].split("*")[0] + "*\nfffffff0\n", "stands for more than"),
        ("-> AA 04 09\n<- AA 04 09\n", "either could mean received"),
        ("0000000 252 004 007 320\n0000004\n", "not in hex"),
        ("AA 04 09 C4\nAA 04 ??\n", ":2: '..' is not hex"),
        ("".join(f" {words(chunk)}\n" for _, chunk in rows(DATA)), ":1: .* only with their bytes swapped"),
        ("TX: AA 04 09\n", "every line is marked as sent"),
        ("[10:21:17.970]收←◆".encode("gbk") + frame(), "saved in text mode"),
        (TWO_CHANNELS, "more than one channel"),
        (SALEAE + "0.1,0xAA,,\n0.2,0x1AA,,\n", ":3: '0x1AA' is not a byte"),
        (SALEAE + "0.1,0xAA,,\n#####,0x04,,\n", ":3: the time cannot be read"),
        ('# ralph-hil capture {"version": 2}\n', "newer ralph-hil"),
        (b"PK\x03\x04" + DATA, "zip archive"),
    ],
    ids=lambda value: "" if len(value) > 40 or isinstance(value, bytes) else value,
)
def test_an_ambiguous_or_damaged_file_is_refused_with_the_cause(read, content, expected):
    with pytest.raises(UsageError, match=expected):
        read(content)


def test_a_channel_can_be_chosen(read):
    assert read(TWO_CHANNELS, channel="TX") == (b"\x02", [0.2])


PROPERTY = settings(
    max_examples=150, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
# Bytes that make a dump's text column look like hex.
AWKWARD = st.lists(st.one_of(st.sampled_from([b"ff", b" ", b"  ", b"41", b"|", b"\0" * 32]), st.binary(max_size=6)))


@seed(5)
@PROPERTY
@given(st.sampled_from(sorted(ANY_BYTES)), AWKWARD)
def test_any_bytes_survive_any_dump(read, form, pieces):
    data = b"\xaa\x04\x09" + b"".join(pieces)
    assert read(ANY_BYTES[form](data))[0] == data


@seed(6)
@PROPERTY
@given(
    st.sampled_from([*UNTIMED, *TIMED]),
    st.integers(0, 300),
    st.integers(0, 20),
    st.text('\n\0 *:,."[]019aefx-', max_size=5),
)
def test_no_damage_ends_in_a_traceback(read, form, start, removed, inserted):
    text = (UNTIMED | TIMED)[form]
    with suppress(UsageError):
        data, _ = read(text[:start] + inserted + text[start + removed :])
        assert len(data) < 1 << 30
