"""Which STM32 a project is for, and with what crystal."""

import re
from dataclasses import dataclass
from pathlib import Path

from ralph_hil.errors import UsageError
from ralph_hil.onboarding.recognise import text_of

# The family and line, then pin count and flash size where they are given.
_PART = re.compile(
    r"(?i)(?:stm32|nucleo_|disco_|black_|bluepill_|blackpill_)([a-z]{1,2}\d[\da-z]\d)([a-wyz][\da-wyz])?"
)
_CRYSTAL = re.compile(r"(?m)^RCC\.HSE_VALUE=(\d+)|HSE_VALUE[ \t=(]+(?:uint32_t\))?[ \t]*(\d{7,8})")


@dataclass(frozen=True)
class Chip:
    line: str  # such as f407
    variant: str  # such as vg; may be empty

    @property
    def has_virtual_board(self) -> bool:
        return self.line in ("f405", "f407")

    @property
    def target(self) -> str:
        """As pyOCD names it."""
        return f"stm32{self.line}{self.variant or ('vg' if self.has_virtual_board else '')}"


def _text(path: Path) -> str:
    """A file that cannot be read is one clue less."""
    try:
        return text_of(path)
    except UsageError:
        return ""


def _code(path: Path) -> str:
    return re.sub(r"[#;].*", "", _text(path))


def find_chip(project_file: Path, files: list[Path]) -> Chip | None:
    """The project file's word counts most. Other files may only add the variant, or stand in where it is silent."""
    named = re.findall(r"<Device>(.*?)</Device>", _text(project_file))[:1] or [_code(project_file)]
    named += [line for path in files if path.suffix == ".ioc" for line in re.findall(r"Mcu\.UserName=.*", _text(path))]
    named += [path.name for path in files if path.suffix.lower() in (".ld", ".s", ".sct", ".icf")]
    named += [_code(path) for path in files if path.name == "CMakeLists.txt" or path.suffix in (".cmake", ".mk")]
    chips = [Chip(line.lower(), variant.lower()) for clue in named for line, variant in _PART.findall(clue)]
    return next((chip for chip in chips if chip.line == chips[0].line and chip.variant), chips[0] if chips else None)


def find_crystal_hz(project_file: Path, files: list[Path]) -> int | None:
    configurations = [path for path in files if path.suffix == ".ioc" or path.name.endswith("_hal_conf.h")]
    matches = (_CRYSTAL.search(_text(path)) for path in (project_file, *configurations))
    return next((int(match[1] or match[2]) for match in matches if match), None)
