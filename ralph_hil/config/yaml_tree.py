"""YAML text to plain data, within limits, with nothing converted that could not be converted back.

YAML 1.1 reads the probe serial 0670 as 440, `no` as false and 1:30 as 90. Here a scalar is text, unless it is a
number that still prints as it was typed; the model that receives it decides what it means.
"""

import re
from pathlib import Path
from typing import Any, Self

import yaml

from ralph_hil.config.yaml_scanner import ForgivingLoader, locate, remedy, tidy
from ralph_hil.errors import UsageError

MAX_DEPTH = 20
MAX_VALUES = 10_000

Place = tuple[str | int, ...]

_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F][0-9a-fA-F_]{0,39}|0[bB][01][01_]{0,79}|0|[1-9][0-9_]{0,39})")
_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE_KEY = "<<"
_WIDE_OPENERS = tuple("“”‘’【［｛＂＇")


class TypedInteger(int):
    """An integer whose `str` is the text it was read from."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text.replace("_", ""), 0)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


class YamlTree:
    """`data`, and in `lines` the line of every key and list item."""

    def __init__(self, text: str, path: Path) -> None:
        self.lines: dict[Place, int] = {(): 1}
        self._path = path
        self._values = 0
        text = tidy(text)
        try:
            self.data = self._read(text)
        except yaml.MarkedYAMLError as error:
            index = locate(error)
            advice = remedy("".join(text.split("\n")[index : index + 1]))
            raise UsageError(f"{path}:{index + 1}: not valid YAML: {str(error.problem)[:200]}.", advice) from error
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise UsageError(f"{path}:{line}: a control character is in the text.", "Retype that line.") from error

    def _read(self, text: str) -> Any:
        self._check_depth(text)
        nodes = [node for node in yaml.compose_all(text, ForgivingLoader) if node.value != ""]
        if len(nodes) > 1:
            raise self._refusal(nodes[1], "a second YAML document starts here.", "Remove the '---' line above it.")
        return self._convert(nodes[0], ()) if nodes else None

    def _check_depth(self, text: str) -> None:
        """Composing recurses, so nesting is measured first."""
        depth = 0
        for count, event in enumerate(yaml.parse(text, ForgivingLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            self._check_limits(event, depth, count // 2)

    def _check_limits(self, where: yaml.Node | yaml.Event, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(where, f"nested more than {MAX_DEPTH} levels deep.", "Check its brackets and aliases.")
        if values > MAX_VALUES:
            raise self._refusal(where, f"more than {MAX_VALUES:,} values, aliases counted.", "Make the file smaller.")

    def _convert(self, node: yaml.Node, place: Place) -> Any:
        self._values += 1
        self._check_limits(node, len(place), self._values)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self._child(item, item, (*place, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.startswith("!"):
            raise self._refusal(node, f"'{node.tag}' is read as a YAML tag.", "Put quotes around the value.")
        if not node.style and node.value in _NULLS:
            return None
        if not node.style and node.value.startswith(_WIDE_OPENERS):
            raise self._refusal(
                node, f"{node.value[0]} is full-width punctuation.", "Retype it with an ASCII keyboard layout."
            )
        if _INTEGER.fullmatch(node.value):
            return TypedInteger(node.value)
        # JSON writes a rare character as two escapes.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _child(self, start: yaml.Node, value: yaml.Node, place: Place) -> Any:
        self.lines[place] = start.start_mark.line + 1
        return self._convert(value, place)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key, "a key must be a plain word.", "Put quotes around text that has { or [.")
            if key.value in own:
                first = self.lines[(*place, key.value)]
                raise self._refusal(key, f"'{key.value}' is already set on line {first}.", "Keep one of the two.")
            own[key.value] = self._child(key, value, (*place, key.value))
        merged = own.pop(_MERGE_KEY, [])
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                raise self._refusal(node, "'<<' needs a mapping.", "Write it like <<: *name.")
            own = source | own
        return own

    def _refusal(self, where: yaml.Node | yaml.Event, problem: str, advice: str) -> UsageError:
        line = where.start_mark.line + 1 if where.start_mark else 1
        return UsageError(f"{self._path}:{line}: {problem}", advice)
